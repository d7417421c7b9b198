"""Limits on the share of positives in traffic, from a scorer that errs.

With sensitivity s and false-positive rate f, a share θ of positives is flagged at the rate
q = θs + (1 − θ)f. Where s ≥ s₋, f ≥ f₋ and q ≤ q₊, then, θs₋ + (1 − θ)f₋ ≤ q₊, whatever the sign
of s − f. The upper limit is the largest θ that meets this anywhere in a confidence region for the
three rates (probe_region.py). The lower limit is the same with flags and classes swapped. The
three samples are independent: given the labels, positives and negatives are separate rows.
"""

from functools import cache

import numpy as np

from evalgap.stats.interval import Floats, Interval
from evalgap.stats.probe_boxes import Shape, levels
from evalgap.stats.probe_evidence import Calibration
from evalgap.stats.probe_rates import Rate
from evalgap.stats.probe_region import Region

QUALITY_SHAPE = Shape(rates=2, sides=1, steps=24, power=2)


def most_positives(flag_rate: Floats, sensitivity: Floats, false_rate: Floats) -> Floats:
    """The largest θ in [0, 1] with θ·sensitivity + (1 − θ)·false_rate ≤ flag_rate; else −∞."""
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (flag_rate - false_rate) / (sensitivity - false_rate)
    return np.where(sensitivity <= flag_rate, 1, np.where(false_rate <= flag_rate, share, -np.inf))


def least_positives(flag_rate: Floats, sensitivity: Floats, false_rate: Floats) -> Floats:
    """The least θ in [0, 1] with θ·sensitivity + (1 − θ)·false_rate ≥ flag_rate; else ∞."""
    return 1 - most_positives(1 - flag_rate, 1 - false_rate, 1 - sensitivity)


def quality(calibration: Calibration, level: float) -> Interval:
    """γ = sensitivity + specificity − 1."""
    steps = levels(QUALITY_SHAPE, level)
    caught, false = calibration.sensitivity, calibration.false_positive_rate
    known = caught.estimate is not None and false.estimate is not None
    return Interval(
        (caught.estimate or 0) - (false.estimate or 0) if known else None,
        float((caught.lower(steps) - false.upper(steps)[::-1]).min()),
        float((caught.upper(steps) - false.lower(steps)[::-1]).max()),
    )


def corrected_share(flag_rate: float | None, calibration: Calibration) -> float | None:
    """(q − f)/γ, not clipped; None if that is unknown or the scorer looks no better than chance."""
    caught, false = calibration.sensitivity.estimate, calibration.false_positive_rate.estimate
    if flag_rate is None or caught is None or false is None or caught <= false:
        return None
    return (flag_rate - false) / (caught - false)


def shortfall_and_excess(flag_rate: Rate, calibration: Calibration) -> tuple[float, float]:
    """How far the observed flag rate lies below f, and above s.

    A flag rate that is only just explicable would squeeze the interval to a point. Adding these
    to its limits keeps the width that a share of 0 or 1 would get, and can only widen.
    """
    observed = flag_rate.estimate
    caught, false = calibration.sensitivity.estimate, calibration.false_positive_rate.estimate
    if observed is None or caught is None or false is None:
        return 0.0, 0.0
    return max(false - observed, 0.0), max(observed - caught, 0.0)


class PrevalenceRegion:
    """The two one-sided regions of q, s and f, from which limits on θ follow."""

    def __init__(self, calibration: Calibration, flag_rate: Rate, level: float) -> None:
        caught, false = calibration.sensitivity, calibration.false_positive_rate
        self._regions = (
            Region(flag_rate, caught, false, level),
            Region(flag_rate.mirrored(), false.mirrored(), caught.mirrored(), level),
        )
        self._widening = shortfall_and_excess(flag_rate, calibration)
        self._most = cache(self._most_of_class)

    def broken(self, shift: float) -> str | None:
        """Which way the flag rate, moved by up to `shift`, defies the calibration."""
        names = ("too_few_flags", "too_many_flags")
        for name, region, outside in zip(names, self._regions, self._widening, strict=True):
            if outside > 0 and region.highest(lambda q, s, f: q - np.minimum(s, f)) + shift < 0:
                return name
        return None

    def upper(self, shift: float, drop: float) -> float:
        """With the flag rate moved by up to `shift`, and sensitivity lower by up to `drop`."""
        return self._most(0, shift, drop)

    def lower(self, shift: float) -> float:
        return 1 - self._most(1, shift, 0)

    def _most_of_class(self, side: int, shift: float, drop: float) -> float:
        shift += self._widening[side]
        return self._regions[side].highest(lambda q, s, f: most_positives(q + shift, s - drop, f))
