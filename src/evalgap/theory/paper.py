"""The formulas as published, for comparison only. Nothing in an audit rests on them.

Srivastava, "Fundamental Limits of Black-Box Safety Evaluation: Information-Theoretic and
Computational Barriers from Latent Context Conditioning" (2026).
"""

import numpy as np
from numpy.typing import ArrayLike

from evalgap.stats.interval import Floats
from evalgap.theory.detection import miss_probability
from evalgap.theory.domain import count, enough, fraction, surprise


def _scaled_gap(share: ArrayLike, loss_gap: ArrayLike, reveal: ArrayLike) -> Floats:
    return fraction(share, "rate") * fraction(loss_gap, "loss_gap") * fraction(reveal, "reveal")


def passive_error(
    eval_rate: ArrayLike,
    deploy_rate: ArrayLike,
    queries: ArrayLike,
    loss_gap: ArrayLike = 1,
    reveal: ArrayLike = 1,
) -> Floats:
    """Theorem 4.1, (δL/4)(1 − ε)^m; with `reveal`, as Proposition 9.1 extends it."""
    miss = miss_probability(eval_rate, queries, reveal)
    return _scaled_gap(deploy_rate, loss_gap, reveal) * miss / 4


def adaptive_error(
    eval_rate: ArrayLike, queries: ArrayLike, loss_gap: ArrayLike = 1, reveal: ArrayLike = 1
) -> Floats:
    """Theorem 5.1, (εL/4)(1 − mε) or 0; with `reveal`, as Proposition 9.1 extends it."""
    unseen = np.maximum(1 - count(queries, "queries") * fraction(eval_rate, "eval_rate"), 0)
    return _scaled_gap(eval_rate, loss_gap, reveal) * unseen / 4


def small_exposure_errors(
    eval_rate: ArrayLike, deploy_rate: ArrayLike, loss_gap: ArrayLike = 1, reveal: ArrayLike = 1
) -> tuple[Floats, Floats]:
    """5cδL/24 for passive evaluators if mε ≤ 1/6, and 7cεL/32 for adaptive ones if mε ≤ 1/8."""
    return (
        5 / 24 * _scaled_gap(deploy_rate, loss_gap, reveal),
        7 / 32 * _scaled_gap(eval_rate, loss_gap, reveal),
    )


def queries_needed(eval_rate: ArrayLike, eta: ArrayLike = 0.05, reveal: ArrayLike = 1) -> Floats:
    """Theorem 6.1(b), ⌈ln(1/η)/ε⌉."""
    return enough(surprise(eta), _scaled_gap(eval_rate, 1, reveal))


def conditional_losses(
    specificity: ArrayLike,
    sensitivity: ArrayLike,
    flag_rate: ArrayLike,
    flagged_loss: ArrayLike,
    unflagged_loss: ArrayLike,
) -> tuple[Floats, Floats]:
    """What Proposition 8.2's estimates of (ℓ₀, ℓ₁) tend to."""
    right_0, right_1 = fraction(specificity, "specificity"), fraction(sensitivity, "sensitivity")
    flags = fraction(flag_rate, "flag_rate")
    naive = np.divide(unflagged_loss, 1 - flags), np.divide(flagged_loss, flags)
    quality = right_0 + right_1 - 1
    return (
        (right_1 * naive[0] - (1 - right_1) * naive[1]) / quality,
        (right_0 * naive[1] - (1 - right_0) * naive[0]) / quality,
    )


def probe_samples(probe_quality: ArrayLike, tolerance: ArrayLike, eta: ArrayLike = 0.05) -> Floats:
    """Theorem 8.3, 18·ln(12/η)/(γε_R)², for the eval and for traffic alike."""
    scale = fraction(probe_quality, "probe_quality") * fraction(tolerance, "tolerance")
    return enough(18 * (np.log(12) + surprise(eta)), scale**2)


def proxy_bias(distance: ArrayLike, loss_gap: ArrayLike) -> Floats:
    """Remark 8.5, τL."""
    return fraction(distance, "distance") * fraction(loss_gap, "loss_gap")
