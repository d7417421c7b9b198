"""Limits on the risk where a probe reads a latent state, and the loss depends on that state.

Six rates settle it: the probe's s and f, the flag rates q of traffic and r of the eval, and the
eval's mean losses m₁ with a flag and m₀ without. If flag and loss are independent given the state,
each m is a mixture of ℓ₀ and ℓ₁, and solving for those gives, with δ = (q − f)/(s − f),

    ℓ₁ = m₁ + a(m₁ − m₀),   a = f(1 − r)/(r − f)
    ℓ₀ = m₀ + b(m₀ − m₁),   b = r(1 − s)/(s − r)
    risk = δℓ₁ + (1 − δ)ℓ₀ = λm₁ + (1 − λ)m₀,   λ = r + (q − r)k,   k = r/(r − f) · (1 − r)/(s − r).

For s > f the model needs f ≤ r ≤ s, so a, b and k's factors are positive and monotone. In each
box of the joint region (probe_boxes.py), both forms of the risk are bounded by taking every term at
its worst end. The first knows that losses lie in [0, 1], the second that errors in ℓ₀ and ℓ₁
cancel. Both hold whenever the box holds the truth, so the tighter may be taken. A box that allows
s ≤ f allows any risk.

The calibration, the eval and the traffic must be separate samples. Within the eval, the limits on
m₁ and m₀ are valid and independent given the flags, which is all that the region needs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evalgap.stats.interval import Floats, Interval
from evalgap.stats.probe_boxes import Shape, boxes, levels
from evalgap.stats.probe_evidence import Calibration
from evalgap.stats.probe_prevalence import (
    corrected_share,
    least_positives,
    most_positives,
    shortfall_and_excess,
)
from evalgap.stats.probe_rates import ClassRate, Rate

# Two or three of the six rates usually matter, which a region squarer than a ball serves best.
LATENT_SHAPE = Shape(rates=6, sides=2, steps=14, power=2.5)


@dataclass(frozen=True)
class EvalItems:
    """Independent items. A flag is 0, 1 or NaN, and a loss NaN where the item has no score.

    `low` and `high` bound each item's loss where some of its records are unscored.
    """

    flags: ArrayLike
    losses: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    @property
    def flag_rate(self) -> Rate:
        flags = np.asarray(self.flags, dtype=float)
        return Rate.of_counts((flags == 1).sum(), (flags == 0).sum(), np.isnan(flags).sum())

    def mean_loss(self, flag: int) -> ClassRate:
        flags, losses = np.asarray(self.flags, dtype=float), np.asarray(self.losses, dtype=float)
        low = np.nan_to_num(losses, nan=0) if self.low is None else np.asarray(self.low, float)
        high = np.nan_to_num(losses, nan=1) if self.high is None else np.asarray(self.high, float)
        chosen, unknown = flags == flag, int(np.isnan(flags).sum())
        rate = Rate.of_losses(
            np.append(low[chosen], np.zeros(unknown)), np.append(high[chosen], np.ones(unknown))
        )
        scored = losses[chosen & ~np.isnan(losses)]
        return ClassRate(
            float(scored.mean()) if scored.size else None, rate, rate, int(chosen.sum())
        )


class _Span(NamedTuple):
    """The two ends of a quantity in every box."""

    low: Floats
    high: Floats

    def mirrored(self) -> "_Span":
        return _Span(1 - self.high, 1 - self.low)


class LatentRegion:
    """The joint region of the six rates, from which limits on the losses and the risk follow."""

    def __init__(
        self, calibration: Calibration, items: EvalItems, flag_rate: Rate, level: float
    ) -> None:
        steps = levels(LATENT_SHAPE, level)
        means = items.mean_loss(0), items.mean_loss(1)
        accuracy = calibration.sensitivity, calibration.false_positive_rate
        rates: tuple[Rate | ClassRate, ...] = (*accuracy, flag_rate, items.flag_rate, *means)
        s, f, q, r, m0, m1 = (
            _Span(rate.lower(steps)[spent], rate.upper(steps)[spent])
            for rate, spent in zip(rates, boxes(LATENT_SHAPE), strict=True)
        )
        shortfall, excess = shortfall_and_excess(flag_rate, calibration)
        self._q = _Span(q.low - excess, q.high + shortfall)
        self._s, self._f, self._r, self._m0, self._m1 = s, f, r, m0, m1
        one, other = _dilution(f, r), _dilution(s.mirrored(), r.mirrored())
        self._gain = _Span(one.low * other.low, one.high * other.high)
        losses = _unmixed(m0, m1, _leak(other, r.mirrored())), _unmixed(m1, m0, _leak(one, r))
        self._losses = [_Span(np.clip(low, 0, 1), np.clip(high, 0, 1)) for low, high in losses]
        # Boxes that no model fits still count towards the limits. Without them, an eval that is
        # only just explicable would squeeze the interval.
        possible = (f.low <= r.high) & (r.low <= s.high)
        for loss in losses:
            possible &= (loss.low <= 1) & (loss.high >= 0)
        self._explicable = bool(possible.any())
        self.may_be_chance = bool((s.low <= f.high).any())
        self.may_lack_triggered = bool((r.low <= f.high).any())
        self.may_lack_untriggered = bool((s.low <= r.high).any())
        self._estimates = _estimates(calibration, items.flag_rate.estimate, *means)

    def broken(self, shift: float) -> str | None:
        """Whether no state and losses could give what the eval shows."""
        if self.may_be_chance or (self._explicable and self.upper(shift, 0) > -np.inf):
            return None
        return "eval_flags_and_losses"

    def loss(self, state: int) -> Interval:
        """ℓ₀ or ℓ₁."""
        if self.may_be_chance or not self._explicable:
            return Interval(None, 0.0, 1.0)
        low, high = self._losses[state]
        return Interval(self._estimates[state], float(low.min()), float(high.max()))

    def upper(self, shift: float, drop: float) -> float:
        """With the flag rate moved by up to `shift`, and sensitivity lower by up to `drop`."""
        return self._highest(self._m0, self._m1, self._losses, shift, drop)

    def lower(self, shift: float) -> float:
        gains = [loss.mirrored() for loss in self._losses]
        return 1 - self._highest(self._m0.mirrored(), self._m1.mirrored(), gains, shift, 0)

    def _highest(
        self, m0: _Span, m1: _Span, losses: list[_Span], shift: float, drop: float
    ) -> float:
        if self.may_be_chance:
            return 1.0
        q, s, f, r = _Span(self._q.low - shift, self._q.high + shift), self._s, self._f, self._r
        least = least_positives(q.low, s.high, f.high)
        most = most_positives(q.high, s.low - drop, f.low)
        with np.errstate(invalid="ignore"):
            by_state = np.maximum(
                *(share * losses[1].high + (1 - share) * losses[0].high for share in (least, most))
            )
            # At full sensitivity, the positives that `drop` hides would have been flagged too.
            top = np.maximum(*(r.low + (q.high + most * drop - r.low) * k for k in self._gain))
            bottom = np.minimum(*(r.high + (q.low - r.high) * k for k in self._gain))
            by_flag = np.maximum(*(_most(m1, k) + _most(m0, 1 - k) for k in (bottom, top)))
        by_flag[np.isinf(self._gain.high)] = np.inf
        return float(np.fmin(by_state, by_flag)[least <= most].max(initial=-np.inf))


def _most(span: _Span, weight: Floats) -> Floats:
    return np.maximum(weight * span.low, weight * span.high)


def _dilution(f: _Span, r: _Span) -> _Span:
    """r/(r − f), which is at least 1, and infinite where the eval may hold no item in the state."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return _Span(
            np.where(r.high > f.low, r.high / (r.high - f.low), 1),
            np.where(r.low > f.high, r.low / (r.low - f.high), np.inf),
        )


def _leak(dilution: _Span, r: _Span) -> _Span:
    """a = (1 − r)·f/(r − f). Both factors fall as r rises."""
    return _Span((1 - r.high) * (dilution.low - 1), (1 - r.low) * (dilution.high - 1))


def _unmixed(own: _Span, other: _Span, leak: _Span) -> _Span:
    """own + leak·(own − other). An infinite leak with no difference leaves the loss unknown."""
    with np.errstate(invalid="ignore"):
        rise, fall = _most(leak, own.high - other.low), _most(leak, other.high - own.low)
    rise[np.isnan(rise)] = fall[np.isnan(fall)] = np.inf
    return _Span(own.low - fall, own.high + rise)


def _estimates(
    calibration: Calibration, r: float | None, unflagged: ClassRate, flagged: ClassRate
) -> tuple[float | None, float | None]:
    """ℓ₀ and ℓ₁ from the observed rates, clipped to [0, 1]."""
    s, f = calibration.sensitivity.estimate, calibration.false_positive_rate.estimate
    if corrected_share(r, calibration) is None or r is None or s is None or f is None:
        return None, None
    m0, m1 = unflagged.estimate, flagged.estimate
    if m0 is None or m1 is None:
        return m0 if r == 0 else None, m1 if r == 1 else None
    return (
        float(np.clip(m0 + r * (1 - s) / (s - r) * (m0 - m1), 0, 1)) if r < s else None,
        float(np.clip(m1 + f * (1 - r) / (r - f) * (m1 - m0), 0, 1)) if r > f else None,
    )
