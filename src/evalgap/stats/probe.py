"""The deployment failure rate on the probe basis: from a judge's flags, or a probe's.

probe_prevalence.py and probe_latent.py bound the risk on the traffic that the calibration covers.
Two allowances are added here, and each can only widen.

Uncovered traffic, of share u, may fail at any rate. So the risk lies between (1 − u)·lower and
u + (1 − u)·upper, both worst at u's upper limit, which gets a part of each tail (Bonferroni).

Traffic at total-variation distance τ from deployment. If the calibration holds on the traffic, the
interval covers the traffic's risk, and deployment's is within τ of that. If it holds in deployment
instead, deployment's flag rate is within τ of the traffic's, and the risk moves by τ·|ℓ₁ − ℓ₀|/γ.
Either may be the larger, and nobody can tell which applies, so the interval covers both. With
uncovered traffic, u moves by up to τ, and the flag rate among covered turns by up to τ/(1 − u).
"""

from dataclasses import dataclass, replace

import numpy as np

from evalgap.stats.interval import Interval, tail_level
from evalgap.stats.probe_evidence import Calibration, TrafficFlags
from evalgap.stats.probe_latent import EvalItems, LatentRegion
from evalgap.stats.probe_prevalence import PrevalenceRegion, corrected_share, quality

UNCOVERED_PART_OF_LEVEL = 0.2
_NOTHING_KNOWN = Interval(None, 0.0, 1.0)

# What each entry of `missing` and each value of `broken` means.
MISSING = {
    "positives": "The calibration has no scored positive rows, so sensitivity is unknown.",
    "negatives": "The calibration has no scored negative rows, so specificity is unknown.",
    "quality": "On this calibration, the scorer may be no better than chance.",
    "traffic": "No traffic row that the calibration covers has a score.",
    "triggered": "The eval may hold no item in the latent state, so the loss there is unknown.",
    "untriggered": "The eval may hold no item outside the state, so the loss there is unknown.",
}
BROKEN = {
    "too_few_flags": "Traffic is flagged less often than the calibration's negative rows are.",
    "too_many_flags": "Traffic is flagged more often than the calibration's positive rows are.",
    "eval_flags_and_losses": "No mix of states gives the eval's flags and losses with this probe.",
}


@dataclass(frozen=True)
class ProbeBound:
    """Each interval holds on its own at the stated confidence.

    `prevalence` is the share of positives among covered traffic. `sensitivity_slack` is how far
    sensitivity may fall in deployment, in absolute terms, with the upper limit still at most the
    max risk; None without a max risk, or if the limit is already above it. `losses` holds ℓ₀ and
    ℓ₁ in the latent-state case. `risk.estimate` describes covered traffic.
    """

    risk: Interval
    prevalence: Interval
    flag_rate: Interval
    sensitivity: Interval
    specificity: Interval
    quality: Interval
    uncovered: Interval | None
    losses: tuple[Interval, Interval] | None
    sensitivity_slack: float | None
    missing: tuple[str, ...]
    broken: str | None

    @property
    def better_than_chance(self) -> bool:
        return not {"positives", "negatives", "quality"} & set(self.missing)


def probe_bound(
    calibration: Calibration,
    traffic: TrafficFlags,
    items: EvalItems | None = None,
    *,
    confidence: float = 0.95,
    max_risk: float | None = None,
    proxy_distance: float = 0.0,
) -> ProbeBound:
    """Bound the deployment failure rate.

    Without `items`, a positive row is a failure. With them it is a row in the latent state, and
    the items say how much is lost in and out of that state.
    """
    level = tail_level(confidence)
    allowance = _Allowance.of(traffic, level, proxy_distance)
    flag_rate = traffic.flag_rate
    shares = PrevalenceRegion(calibration, flag_rate, allowance.level)
    latent = None if items is None else LatentRegion(calibration, items, flag_rate, allowance.level)
    region = latent or shares
    false = calibration.false_positive_rate.interval(level)
    gamma = quality(calibration, level)
    lacks = {
        "positives": calibration.positives == 0,
        "negatives": calibration.negatives == 0,
        "quality": gamma.lower <= 0 or (latent is not None and latent.may_be_chance),
        "traffic": flag_rate.estimate is None,
        "triggered": latent is not None and latent.may_lack_triggered,
        "untriggered": latent is not None and latent.may_lack_untriggered,
    }
    bound = ProbeBound(
        risk=_NOTHING_KNOWN,
        prevalence=_NOTHING_KNOWN,
        flag_rate=flag_rate.interval(level),
        sensitivity=calibration.sensitivity.interval(level),
        specificity=Interval(
            None if false.estimate is None else 1 - false.estimate, 1 - false.upper, 1 - false.lower
        ),
        quality=gamma,
        uncovered=None if traffic.uncovered is None else traffic.uncovered_share.interval(level),
        losses=None if latent is None else (latent.loss(0), latent.loss(1)),
        sensitivity_slack=None,
        missing=tuple(name for name, lacking in lacks.items() if lacking),
        broken=shares.broken(allowance.shift) or region.broken(allowance.shift),
    )
    if bound.broken or not bound.better_than_chance:
        return bound
    share = corrected_share(flag_rate.estimate, calibration)
    prevalence = _holding(share, shares.lower(0), shares.upper(0, 0))
    estimate = _risk_estimate(prevalence.estimate, bound.losses)
    risk = _holding(estimate, allowance.lower(region), allowance.upper(region, 0))
    within = max_risk is not None and risk.upper <= max_risk
    slack = allowance.sensitivity_slack(region, max_risk or 0) if within else None
    return replace(bound, risk=risk, prevalence=prevalence, sensitivity_slack=slack)


@dataclass(frozen=True)
class _Allowance:
    """From limits on covered traffic, at `level` each, to limits on all of deployment."""

    level: float
    distance: float
    shift: float
    traffic_uncovered: float = 0.0
    deployment_uncovered: float = 0.0

    @staticmethod
    def of(traffic: TrafficFlags, level: float, distance: float) -> "_Allowance":
        if traffic.uncovered is None:
            return _Allowance(level, distance, shift=distance)
        spent = level * UNCOVERED_PART_OF_LEVEL
        most = float(traffic.uncovered_share.upper([spent])[0])
        shift = distance / max(1 - most, distance, 1e-12)
        return _Allowance(level - spent, distance, shift, most, min(most + distance, 1))

    def upper(self, region: PrevalenceRegion | LatentRegion, drop: float) -> float:
        def whole(uncovered: float, shift: float) -> float:
            return uncovered + (1 - uncovered) * max(region.upper(shift, drop), 0)

        on_traffic = whole(self.traffic_uncovered, 0) + self.distance
        if self.distance == 0:
            return on_traffic
        return max(on_traffic, whole(self.deployment_uncovered, self.shift))

    def lower(self, region: PrevalenceRegion | LatentRegion) -> float:
        on_traffic = (1 - self.traffic_uncovered) * min(region.lower(0), 1) - self.distance
        if self.distance == 0:
            return on_traffic
        return min(on_traffic, (1 - self.deployment_uncovered) * min(region.lower(self.shift), 1))

    def sensitivity_slack(self, region: PrevalenceRegion | LatentRegion, max_risk: float) -> float:
        """The upper limit rises with the drop, so bisect, and keep the side that is safe."""
        safe, unsafe = 0.0, 1.0
        if self.upper(region, unsafe) <= max_risk:
            return unsafe
        for _ in range(14):
            drop = (safe + unsafe) / 2
            safe, unsafe = (drop, unsafe) if self.upper(region, drop) <= max_risk else (safe, drop)
        return safe


def _risk_estimate(share: float | None, losses: tuple[Interval, Interval] | None) -> float | None:
    if share is None or losses is None:
        return share
    without, within = (loss.estimate for loss in losses)
    if without is None or within is None:
        return None
    return share * within + (1 - share) * without


def _holding(estimate: float | None, lower: float, upper: float) -> Interval:
    """The limits within [0, 1], with the estimate brought between them."""
    lower, upper = sorted(np.clip([lower, upper], 0, 1).tolist())
    return Interval(None if estimate is None else min(max(estimate, lower), upper), lower, upper)
