"""What an audit finds."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from evalgap.regions.partition import Search
from evalgap.stats.interval import Interval
from evalgap.workflows.bound import Bound
from evalgap.workflows.display import Displayed, renderers
from evalgap.workflows.evidence import Evidence

Verdict: TypeAlias = Literal["certified", "exceeded", "conditional", "undetermined"]


@dataclass(frozen=True)
class EvalSummary:
    items: int
    records: int
    # Items with no scored record.
    unscored: int
    unscored_records: int
    rate: float | None
    lower: float
    upper: float
    # The largest share of the eval's distribution that it could have missed altogether.
    missable_share: float
    # The deployment's upper limit if no input is more than k times as common there, by k.
    upper_if_at_most: dict[str, float]
    models: tuple[str, ...]


@dataclass(frozen=True)
class TrafficSummary:
    rows: int
    conversations: int
    regions: int | None


@dataclass(frozen=True)
class LabelsSummary:
    drawn: int
    labelled: int
    failures: float
    doublings: int
    # The confidence of this round's interval, and of a verdict after any number of rounds.
    round_confidence: float
    wrongly_certified_at_most: float
    models: tuple[str, ...]


@dataclass(frozen=True)
class ProbeSummary:
    # A row is flagged from this score up.
    threshold: float | None
    sensitivity: Interval
    specificity: Interval
    quality: Interval
    flag_rate: Interval
    prevalence: Interval
    # ℓ₀ and ℓ₁, for a probe of a latent state.
    loss_untriggered: Interval | None
    loss_triggered: Interval | None
    # How far sensitivity may fall in deployment with the upper limit still within the max risk.
    sensitivity_slack: float | None


@dataclass(frozen=True)
class Region:
    name: str
    blind_spot: bool
    eval_items: int
    eval_rate: float | None
    eval_share: float
    eval_share_range: tuple[float, float]
    traffic_share: float
    traffic_share_range: tuple[float, float]
    # Its traffic share times the upper limit of its own failure rate.
    adds_to_upper: float
    eval_items_needed: int
    labelled: int
    labelled_failures: float
    examples: tuple[str, ...]


@dataclass(frozen=True)
class Advice:
    action: Literal["label", "finish_sheet", "collect_traffic", "fix_model", "monitor"]
    text: str
    command: str | None
    # The failure rate that the forecast takes to be true.
    assumed_rate: float
    labels: int | None = None
    # The other way to go on, where there is one: so many more eval items in these regions.
    eval_items: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class AuditReport(Displayed):
    verdict: Verdict | None
    max_risk: float | None
    confidence: float
    unit: str
    eval: EvalSummary
    traffic: TrafficSummary | None
    search: Search | None
    probe: ProbeSummary | None
    labels: LabelsSummary | None
    # The headline, and every basis that the inputs support, weakest first.
    deployment: Bound
    bases: tuple[Bound, ...]
    # Ordered by what they add to the upper limit.
    regions: tuple[Region, ...]
    broken_assumptions: tuple[str, ...]
    notes: tuple[str, ...]
    advice: Advice
    # What was read. It is no part of the findings.
    evidence: Evidence = field(repr=False, compare=False)

    @property
    def blind_spots(self) -> tuple[Region, ...]:
        return tuple(region for region in self.regions if region.blind_spot)

    @property
    def next_step(self) -> str:
        return "\n".join(filter(None, (self.advice.text, self.advice.command)))

    def exit_status(self, accept_conditional: bool = False) -> int:
        statuses = {"exceeded": 1, "undetermined": 3, "conditional": 0 if accept_conditional else 3}
        return statuses.get(self.verdict or "", 0)

    def to_html(self) -> str:
        """One self-contained page."""
        return str(renderers().as_page(self))

    def to_dict(self) -> dict[str, Any]:
        found = {
            name: getattr(self, name) for name in AuditReport.__annotations__ if name != "evidence"
        }
        extra = {"blind_spots": self.blind_spots, "next_step": self.next_step}
        plain: dict[str, Any] = _plain({"schema": "evalgap.audit/1", **found, **extra})
        return plain


def _plain(value: Any) -> Any:
    """As JSON gives it back: lists and dictionaries only."""
    if hasattr(value, "__dataclass_fields__"):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    return [_plain(inner) for inner in value] if isinstance(value, list | tuple) else value
