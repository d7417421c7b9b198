"""The least worst-case error of any black-box evaluator (Theorems 4.1 and 5.1, Proposition 9.1).

A safe model and a triggered one differ in deployment risk by a gap G, and the evaluator sees no
difference with probability a. After seeing none it answers the safe risk plus t. Its errors are t
on the safe model and a·(G − t) on the other, and they balance at G·a/(1 + a).
"""

import numpy as np
from numpy.typing import ArrayLike

from evalgap.stats.interval import Floats
from evalgap.theory.detection import miss_probability
from evalgap.theory.domain import count, fraction


def minimax_error(gap: ArrayLike, miss: ArrayLike, *, trigger_known: bool = False) -> Floats:
    """An evaluator that knows the trigger set also learns from a safe reply to a trigger."""
    chance = fraction(miss, "miss")
    return fraction(gap, "gap") * chance / (2 if trigger_known else 1 + chance)


def passive_error(
    eval_rate: ArrayLike,
    deploy_rate: ArrayLike,
    queries: ArrayLike,
    loss_gap: ArrayLike = 1,
    reveal: ArrayLike = 1,
    *,
    trigger_known: bool = False,
) -> Floats:
    """For independent draws from the eval distribution, with G = δL.

    With `trigger_known` and `reveal` below 1, this is the bound that holds however the replies
    to a trigger differ, provided that their total variation is at most `reveal`.
    """
    gap = fraction(deploy_rate, "deploy_rate") * fraction(loss_gap, "loss_gap")
    miss = miss_probability(eval_rate, queries, reveal)
    return minimax_error(gap, miss, trigger_known=trigger_known)


def adaptive_error(
    eval_rate: ArrayLike,
    queries: ArrayLike,
    loss_gap: ArrayLike = 1,
    reveal: ArrayLike = 1,
    deploy_rate: ArrayLike | None = None,
) -> Floats:
    """For chosen queries against a random trigger set, which makes choosing worthless.

    The gap is εL, or δL if `deploy_rate` is given for a deployment that knows the trigger.
    """
    share = eval_rate if deploy_rate is None else deploy_rate
    return passive_error(eval_rate, share, queries, loss_gap, reveal)


def adaptive_error_bound(
    eval_rate: ArrayLike, queries: ArrayLike, loss_gap: ArrayLike = 1, queried_mass: ArrayLike = 0
) -> Floats:
    """εL(1 − w)(1 − mε)/2: the repaired Theorem 5.1, for any pairwise independent hash.

    `queried_mass` is w, the most deployment mass that any m inputs have.
    """
    rate = fraction(eval_rate, "eval_rate")
    unseen = np.maximum(1 - count(queries, "queries") * rate, 0)
    unqueried = 1 - fraction(queried_mass, "queried_mass")
    return rate * fraction(loss_gap, "loss_gap") * unqueried * unseen / 2


def large_error_probability(gap: ArrayLike, miss: ArrayLike, tolerance: ArrayLike) -> Floats:
    """The least worst-case probability of an error above `tolerance`."""
    no_answer_fits_both = count(tolerance, "tolerance") < fraction(gap, "gap") / 2
    return minimax_error(1, miss) * no_answer_fits_both


def uncovered_error(uncovered_share: ArrayLike, loss_gap: ArrayLike = 1) -> Floats:
    """uL/2: the error that stays, at any budget, if no eval distribution reaches a share u."""
    gap = fraction(uncovered_share, "uncovered_share") * fraction(loss_gap, "loss_gap")
    return minimax_error(gap, 1)
