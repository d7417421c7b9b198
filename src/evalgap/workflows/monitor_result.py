"""What `monitor` knows of a stream at one moment."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from evalgap.stats.sequential import Tally
from evalgap.workflows.display import Displayed

Measure = Literal["failure rate", "flag rate"]


@dataclass(frozen=True)
class Recent:
    first_row: int
    rows: int
    rate: float | None
    lower: float
    upper: float


@dataclass(frozen=True)
class MonitorResult(Displayed):
    """`rate`, `lower` and `upper` are for the average over all rows so far."""

    measure: Measure
    max_risk: float
    confidence: float
    alarm: bool
    alarm_row: int | None
    rows: int
    unscored: int
    rate: float | None
    lower: float
    upper: float
    recent: Recent
    notes: tuple[str, ...]

    @staticmethod
    def of(tally: Tally, measure: Measure, notes: tuple[str, ...] = ()) -> "MonitorResult":
        rows, average, (window, recent) = tally.totals.rows, tally.average(), tally.recent()
        return MonitorResult(
            measure=measure,
            max_risk=tally.max_risk,
            confidence=tally.confidence,
            alarm=tally.alarm_row is not None,
            alarm_row=tally.alarm_row,
            rows=rows,
            unscored=tally.totals.unscored,
            rate=average.estimate,
            lower=average.lower,
            upper=average.upper,
            recent=Recent(rows - window + 1, window, recent.estimate, recent.lower, recent.upper),
            notes=notes,
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"schema": "evalgap.monitor/1", **asdict(self), "notes": list(self.notes)}
