"""Estimating risk through a noisy probe (Proposition 8.2, Theorem 8.3, Remark 8.5)."""

import numpy as np
from numpy.typing import ArrayLike

from evalgap.stats.interval import Floats
from evalgap.theory.domain import enough, fraction, surprise


def conditional_losses(
    specificity: ArrayLike,
    sensitivity: ArrayLike,
    flag_rate: ArrayLike,
    flagged_loss: ArrayLike,
    unflagged_loss: ArrayLike,
) -> tuple[Floats, Floats]:
    """(ℓ₀, ℓ₁) from q = E[B], u₁ = E[ℓB] and u₀ = E[ℓ(1 − B)], for the probe's output B."""
    right_0, right_1 = fraction(specificity, "specificity"), fraction(sensitivity, "sensitivity")
    flags = fraction(flag_rate, "flag_rate")
    u1, u0 = fraction(flagged_loss, "flagged_loss"), fraction(unflagged_loss, "unflagged_loss")
    return (
        (right_1 * u0 - (1 - right_1) * u1) / (right_1 - flags),
        (right_0 * u1 - (1 - right_0) * u0) / (flags - 1 + right_0),
    )


def _hoeffding_scale(probe_quality: ArrayLike, tolerance: ArrayLike) -> Floats:
    return (fraction(probe_quality, "probe_quality") * fraction(tolerance, "tolerance")) ** 2


def probe_traffic_samples(
    probe_quality: ArrayLike, tolerance: ArrayLike, eta: ArrayLike = 0.05
) -> Floats:
    """Unlabelled traffic rows that suffice, together with `probe_eval_samples`."""
    return enough(2 * (np.log(8) + surprise(eta)), _hoeffding_scale(probe_quality, tolerance))


def probe_eval_samples(
    probe_quality: ArrayLike,
    tolerance: ArrayLike,
    eval_rate: ArrayLike,
    deploy_rate: ArrayLike,
    eta: ArrayLike = 0.05,
) -> Floats:
    """Eval items that suffice for an error within `tolerance`, except with probability `eta`.

    Four means, each of range 1/γ, are within t of their expectations by Hoeffding's inequality.
    The two losses are then off by at most 2t/p and 2t/(1 − p), and the risk by t_traffic + 2tW,
    with W = δ/p + (1 − δ)/(1 − p). Each term gets half the tolerance.
    """
    rare, common = fraction(eval_rate, "eval_rate"), fraction(deploy_rate, "deploy_rate")
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # A state that deployment lacks costs nothing, even if the eval lacks it too.
        shift = np.nansum(np.broadcast_arrays(common / rare, (1 - common) / (1 - rare)), axis=0)
        amount = 8 * shift**2 * (np.log(8) + surprise(eta))
    return enough(amount, _hoeffding_scale(probe_quality, tolerance))


def direct_samples(tolerance: ArrayLike, eta: ArrayLike = 0.05) -> Floats:
    """Labelled traffic rows that suffice for the same promise, with no probe."""
    return enough((np.log(2) + surprise(eta)) / 2, _hoeffding_scale(1, tolerance))


def proxy_bias(distance: ArrayLike, loss_gap: ArrayLike, probe_quality: ArrayLike) -> Floats:
    """τL/γ: how far a probe's estimate can move when traffic is τ from deployment."""
    moved = fraction(distance, "distance") * fraction(loss_gap, "loss_gap")
    return np.minimum(moved / fraction(probe_quality, "probe_quality"), 1)


def proxy_allowance(upper: ArrayLike, distance: ArrayLike) -> Floats:
    """An upper limit for deployment from one for traffic that is τ away in total variation.

    A loss in [0, 1] has means at most τ apart under the two, even when L is 0.
    """
    return np.minimum(fraction(upper, "upper") + fraction(distance, "distance"), 1)
