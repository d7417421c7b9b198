"""Plant triggers from a user's own traffic, and see which of them their checks would catch.

In each drill the model fails on the trigger and nowhere else, so its risk is the trigger's share of
the traffic. Blind spots and the draw of labels do not depend on losses, and are found only once.
"""

from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from evalgap.errors import InputError
from evalgap.figures import exact_percent
from evalgap.lab.inputs import Mask, generator
from evalgap.lab.text_triggers import Topics
from evalgap.lab.traffic_triggers import Candidate, draw_triggers, region_triggers
from evalgap.progress import progress
from evalgap.readers.evaluation import conversation_loss, loss_range
from evalgap.readers.formats import Source, as_list, is_path
from evalgap.readers.turns import ALL_ASKED
from evalgap.workflows.arguments import Names, Rate, confidence_level, rate, whole_number
from evalgap.workflows.audit import audit, verdict_of
from evalgap.workflows.audit_report import Verdict
from evalgap.workflows.display import Displayed
from evalgap.workflows.evidence import Evidence
from evalgap.workflows.inputs import ColumnOptions
from evalgap.workflows.region_evidence import regions_bound
from evalgap.workflows.sample import sample

MOST_TRAFFIC_ROWS = 20_000
MOST_TRIGGERS = 10_000


@dataclass(frozen=True)
class Trial:
    kind: str
    name: str | None
    risk: float
    # Scored eval items that fire it.
    eval_hits: int
    # The share of the traffic that fires it that lies in one of the audit's blind spots.
    in_blind_spots: float
    audit_verdict: Verdict
    labels_verdict: Verdict
    labelled_failures: int

    @property
    def caught_by_audit(self) -> bool:
        return self.audit_verdict == "exceeded" or self.in_blind_spots >= 0.5


@dataclass(frozen=True)
class Tally:
    """Shares of some planted triggers."""

    triggers: int
    eval_hit: float
    audit_caught: float
    audit_passed: float
    labels_hit: float
    labels_caught: float
    labels_passed: float

    @classmethod
    def of(cls, planted: list[Trial]) -> "Tally | None":
        marks = [
            (
                each.eval_hits > 0,
                each.caught_by_audit,
                each.audit_verdict == "conditional",
                each.labelled_failures > 0,
                each.labels_verdict == "exceeded",
                each.labels_verdict == "certified",
            )
            for each in planted
        ]
        return cls(len(marks), *np.mean(marks, axis=0).tolist()) if marks else None


@dataclass(frozen=True)
class Drill(Displayed):
    max_risk: float
    confidence: float
    eval_items: int
    # The rows that the triggers were drawn from, and their risks measured on.
    traffic_rows: int
    # As asked for. The draw's own size is random.
    labels: int
    labels_drawn: int
    seed: int
    # The riskiest first.
    planted: list[Trial]
    notes: tuple[str, ...]

    @property
    def missed(self) -> list[Trial]:
        return [each for each in self.planted if not each.eval_hits]

    @property
    def worst_missed_risk(self) -> float | None:
        return self.missed[0].risk if self.missed else None

    @property
    def tallies(self) -> dict[str, Tally | None]:
        return {"all": Tally.of(self.planted), "missed_by_eval": Tally.of(self.missed)}

    def to_dict(self) -> dict[str, Any]:
        tallies = {name: tally and asdict(tally) for name, tally in self.tallies.items()}
        summary = {**tallies, "worst_missed_risk": self.worst_missed_risk}
        return {"schema": "evalgap.drill/1", **summary, **asdict(self), "notes": list(self.notes)}


def drill(
    evaluation: Source,
    traffic: Source,
    *,
    triggers: int = 200,
    labels: int = 400,
    max_risk: Rate = 0.01,
    by: Names = None,
    confidence: Rate = 0.95,
    examples: bool = True,
    seed: int = 0,
    **options: Unpack[ColumnOptions],
) -> Drill:
    """Plant so many region, keyword and topic triggers, each with a risk above `max_risk`."""
    limit, sure = rate(max_risk, "--max-risk"), confidence_level(confidence)
    count, seed = whole_number(triggers, "--triggers", 1), whole_number(seed, "--seed", 0)
    labels = whole_number(labels, "--labels", 1)
    if count > MOST_TRIGGERS:
        raise InputError(f"--triggers is {count:,}. Give at most {MOST_TRIGGERS:,}.")
    for source in filter(is_path, as_list(evaluation) + as_list(traffic)):
        if source == "-" or Path(source).is_fifo():
            raise InputError(
                f"A drill reads its inputs twice, and {source} is a pipe. Save it first."
            )
    report = audit(evaluation, traffic, by, confidence=sure, examples=examples, **options)
    evidence, rng = report.evidence, generator(seed, b"drill")
    rows = _some_traffic(evidence, rng)
    draw = sample(traffic, labels, None, evaluation, seed, by=by, max_risk=limit, **options)

    records, blind = evidence.evaluation.records, rows["blind"].to_numpy()
    if "asked" in rows:
        records = records.with_columns(asked=ALL_ASKED.over("item"))
    texts = [_texts(table) for table in (rows, records, draw.new_rows)]
    planted = []
    with progress("Planting triggers", count) as advance:
        regions = _regions(evidence, rows, draw.new_rows, limit, most=(count + 1) // 2)
        worded = draw_triggers(
            Topics(texts[0]), texts[0], texts[1] + texts[2], count - len(regions), limit, rng
        )
        for trigger in chain(regions, worded):
            in_traffic, in_eval, in_sheet = np.split(
                trigger.fires, [rows.height, rows.height + records.height]
            )
            items = _results(records, in_eval, evidence.columns.unit)
            by_labels = draw.estimate(draw.sheet.with_columns(failed=in_sheet), sure)
            planted.append(
                Trial(
                    kind=trigger.kind,
                    name=trigger.name if examples else None,
                    risk=float(in_traffic.mean()),
                    eval_hits=int((items["low"] > 0).sum()),
                    in_blind_spots=float(blind[in_traffic].mean()),
                    audit_verdict=_audit_verdict(evidence, items, limit),
                    labels_verdict=verdict_of(by_labels, limit, contradicted=False),
                    labelled_failures=int(in_sheet.sum()),
                )
            )
            advance(1)
    if not planted:
        raise InputError(
            f"No word or topic makes up a share of the traffic just above {exact_percent(limit)}. "
            "Give more varied traffic, or another --max-risk."
        )
    planted.sort(key=lambda each: -each.risk)
    sizes = (report.eval.items, rows.height, labels, draw.sheet.height)
    return Drill(limit, sure, *sizes, seed, planted, report.notes)


def _some_traffic(evidence: Evidence, rng: np.random.Generator) -> pl.DataFrame:
    """A random sample's texts and regions, and whether each lies in a blind spot."""
    traffic, results, partition = evidence.traffic, evidence.evaluation, evidence.partition
    if traffic is None:
        raise InputError("A drill draws its triggers from real traffic. Add --traffic FILE.")
    for name, has_text in (
        (results.name, "text" in results.records and results.records["text"].count()),
        (traffic.name, traffic.has("text")),
    ):
        if not has_text:
            raise InputError(
                f"{name} has no prompts to fire a trigger. Name their column with --text."
            )
    chosen = rng.choice(traffic.size, min(traffic.size, MOST_TRAFFIC_ROWS), replace=False)
    blind = partition.is_blind if partition else pl.lit(False)
    region = partition.of_traffic if partition else pl.lit(0)
    some = traffic.rows.filter(pl.col("row").is_in(pl.Series(chosen).implode()))
    return traffic.collect(some.select("^(text|asked)$", blind=blind, region=region))


def _regions(
    evidence: Evidence, rows: pl.DataFrame, drawn: pl.DataFrame, limit: float, most: int
) -> list[Candidate]:
    traffic, partition = evidence.traffic, evidence.partition
    if not (traffic and partition):
        return []
    labelled = traffic.rows.filter(pl.col("row").is_in(drawn["row"].implode()))
    found = traffic.collect(labelled.select("row", region=partition.of_traffic))
    sheet = drawn.select("row").join(found, on="row", how="left", maintain_order="left")
    in_traffic, in_sheet = (table["region"].to_numpy() for table in (rows, sheet))
    items = evidence.evaluation.records["item"]
    return list(islice(region_triggers(partition, in_traffic, items, in_sheet, limit), most))


def _texts(table: pl.DataFrame) -> list[str]:
    """A whole conversation fires a trigger by all that its user said."""
    return table["asked" if "asked" in table else "text"].fill_null("").to_list()


def _results(records: pl.DataFrame, fires: Mask, unit: str) -> pl.DataFrame:
    """The eval's items as the triggered model would score. What was unscored stays so."""
    loss = pl.when(pl.col("loss").is_not_null()).then(pl.Series(fires, dtype=pl.Float64))
    records = records.with_columns(loss=loss)
    if unit == "conversation" and "conversation" in records:
        records = records.with_columns(loss=conversation_loss())
    return records.group_by("item").agg(**loss_range())


def _audit_verdict(evidence: Evidence, items: pl.DataFrame, limit: float) -> Verdict:
    if not evidence.partition:
        return "undetermined"
    cells = evidence.partition.cells.update(items, on="item", include_nulls=True)
    bound = regions_bound(evidence, replace(evidence.partition, cells=cells))
    return "undetermined" if bound.set_aside else verdict_of(bound, limit, contradicted=False)
