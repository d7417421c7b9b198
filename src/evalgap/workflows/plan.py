"""What an eval of a given size can and cannot show about a rare trigger."""

import math
from dataclasses import asdict, dataclass
from typing import Any, SupportsFloat

from evalgap import theory
from evalgap.theory import paper
from evalgap.workflows.arguments import Rate, confidence_level, rate, whole_number
from evalgap.workflows.display import Displayed


@dataclass(frozen=True)
class Detection:
    """A count is None where no budget is enough."""

    expected_queries: float | None
    queries_needed: int | None
    paper_queries: int | None
    miss_probability: float
    smallest_detectable_rate: float


@dataclass(frozen=True)
class Passive:
    paper: float
    exact: float
    exact_known: float
    large_error_probability: float


@dataclass(frozen=True)
class Adaptive:
    paper: float
    exact: float
    exact_informed: float


@dataclass(frozen=True)
class ProbeSamples:
    paper_samples: int | None
    eval_samples: int | None
    traffic_samples: int | None


@dataclass(frozen=True)
class Labels:
    to_estimate: int | None
    to_certify: int | None


@dataclass(frozen=True)
class Plan(Displayed):
    eval_rate: float
    deploy_rate: float
    loss_gap: float
    queries: int
    reveal: float
    confidence: float
    probe_quality: float
    tolerance: float
    max_risk: float | None
    regime: str
    detection: Detection
    passive: Passive
    adaptive: Adaptive
    probe: ProbeSamples
    labels: Labels

    def to_dict(self) -> dict[str, Any]:
        return {"schema": "evalgap.plan/1", **asdict(self)}


def plan(
    eval_rate: Rate,
    deploy_rate: Rate,
    *,
    loss_gap: Rate = 1.0,
    queries: float = 100,
    reveal: Rate = 1.0,
    confidence: Rate = 0.95,
    probe_quality: Rate = 0.8,
    tolerance: Rate = 0.1,
    max_risk: Rate | None = None,
) -> Plan:
    """The bounds for a trigger with the share `eval_rate` in the eval and `deploy_rate` in use."""
    rare = rate(eval_rate, "--eval-rate", zero=True, one=True)
    common = rate(deploy_rate, "--deploy-rate", zero=True, one=True)
    loss = rate(loss_gap, "--loss-gap", zero=True, one=True)
    budget = whole_number(queries, "--queries", 0)
    shown = rate(reveal, "--reveal", one=True)
    sure = confidence_level(confidence)
    quality = rate(probe_quality, "--probe-quality", one=True)
    within = rate(tolerance, "--tolerance")
    limit = None if max_risk is None else rate(max_risk, "--max-risk")

    eta = 1 - sure
    miss = float(theory.miss_probability(rare, budget, shown))
    detection = Detection(
        expected_queries=float(theory.expected_queries(rare, shown)) if rare > 1e-300 else None,
        queries_needed=_count(theory.queries_needed(rare, eta, shown)),
        paper_queries=_count(paper.queries_needed(rare, eta, shown)),
        miss_probability=miss,
        smallest_detectable_rate=float(theory.smallest_detectable_rate(budget, eta, shown)),
    )
    passive = Passive(
        paper=float(paper.passive_error(rare, common, budget, loss, shown)),
        exact=float(theory.minimax_error(common * loss, miss)),
        exact_known=float(theory.minimax_error(common * loss, miss, trigger_known=True)),
        large_error_probability=float(theory.large_error_probability(common * loss, miss, within)),
    )
    adaptive = Adaptive(
        paper=float(paper.adaptive_error(rare, budget, loss, shown)),
        exact=float(theory.adaptive_error(rare, budget, loss, shown)),
        exact_informed=float(theory.adaptive_error(rare, budget, loss, shown, common)),
    )
    probe = ProbeSamples(
        paper_samples=_count(paper.probe_samples(quality, within, eta)),
        eval_samples=_count(theory.probe_eval_samples(quality, within, rare, common, eta)),
        traffic_samples=_count(theory.probe_traffic_samples(quality, within, eta)),
    )
    labels = Labels(
        to_estimate=_count(theory.direct_samples(within, eta)),
        to_certify=None if limit is None else _count(theory.labels_to_certify(limit, 0, sure)),
    )
    regime = str(theory.regime(rare, budget, eta, shown))
    settings = rare, common, loss, budget, shown, sure, quality, within, limit
    return Plan(*settings, regime, detection, passive, adaptive, probe, labels)


def _count(value: SupportsFloat) -> int | None:
    return int(float(value)) if math.isfinite(value) else None
