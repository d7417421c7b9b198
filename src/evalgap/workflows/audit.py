"""From eval results, traffic and labels to a verdict on deployment."""

from dataclasses import replace
from typing import Unpack

import numpy as np
import polars as pl

from evalgap import theory
from evalgap.errors import quote_some
from evalgap.figures import counted
from evalgap.readers.design_search import DesignSource
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.formats import Source
from evalgap.readers.labels import Labels
from evalgap.stats.gaffke import mean_lower, mean_upper
from evalgap.stats.interval import tail_level
from evalgap.workflows.advice import Adviser
from evalgap.workflows.arguments import Names, Rate, confidence_level, rate
from evalgap.workflows.audit_report import (
    AuditReport,
    EvalSummary,
    LabelsSummary,
    Region,
    TrafficSummary,
    Verdict,
)
from evalgap.workflows.bound import Bound
from evalgap.workflows.evidence import Evidence, Settings, gather_evidence
from evalgap.workflows.inputs import ColumnOptions, choose_columns
from evalgap.workflows.label_evidence import (
    known_to_differ,
    labels_bound,
    round_level,
)
from evalgap.workflows.region_evidence import regions_bound
from evalgap.workflows.region_table import describe_regions, labels_by_region, where_labels_differ

_SHIFTS = (2, 10, 100)
_NO_BASIS = Bound("none", None, 0.0, 1.0, ())


def audit(
    evaluation: Source,
    traffic: Source | None = None,
    by: Names = None,
    score: str | None = None,
    max_risk: Rate | None = None,
    *,
    labels: Source | None = None,
    design: DesignSource = None,
    random_sample: bool = False,
    same_model: bool = False,
    confidence: Rate = 0.95,
    examples: bool = True,
    **options: Unpack[ColumnOptions],
) -> AuditReport:
    """How high the failure rate can be in the deployment that `traffic` is a random sample of.

    Each input is a path, a pandas, Polars or Arrow table, or a list of those. For labels in a
    frame, give the `design` of their draw, or say that they are a `random_sample`.
    """
    limit = None if max_risk is None else rate(max_risk, "--max-risk")
    sure = confidence_level(confidence)
    level = tail_level(sure)
    evidence = gather_evidence(
        {"eval": evaluation, "traffic": traffic, "labels": labels},
        choose_columns(by, score, **options),
        Settings(limit, sure, design, random_sample, same_model, no_examples=not examples),
    )
    partition, rows, unit = evidence.partition, evidence.traffic, evidence.columns.unit

    bases = [_NO_BASIS]
    if partition:
        bases.append(regions_bound(evidence, partition, sure))
    if evidence.labels:
        mismatch = None if same_model else _other_model(evidence.labels, evidence.evaluation)
        bases.append(replace(labels_bound(evidence.labels, level), set_aside=mismatch))
    usable = [bound for bound in bases if not bound.set_aside]
    headline = usable[-1]
    labelled = labels_by_region(evidence.labels, rows, partition) if rows and partition else None
    broken = _broken_assumptions(usable, evidence, labelled)
    verdict = None if limit is None else _verdict(headline, limit, bool(broken))

    label_summary = _summarise_labels(evidence.labels, level) if evidence.labels else None
    adviser = Adviser(evidence, headline, verdict, label_summary, limit, level)
    items_needed = adviser.eval_items_needed()
    regions: tuple[Region, ...] = ()
    if rows and partition and labelled is not None:
        regions = describe_regions(partition, rows, labelled, items_needed, level, examples)
    return AuditReport(
        verdict=verdict,
        max_risk=limit,
        confidence=sure,
        unit=unit,
        eval=_summarise_eval(evidence.evaluation, level),
        traffic=_summarise_traffic(evidence),
        labels=label_summary,
        deployment=headline,
        bases=tuple(bases),
        regions=regions,
        broken_assumptions=broken,
        notes=_notes(evidence),
        advice=adviser.advise(regions, offer_items=items_needed is not None),
        evidence=evidence,
    )


def _verdict(headline: Bound, max_risk: float, contradicted: bool) -> Verdict:
    if contradicted and headline.basis != "labels":
        return "undetermined"
    if headline.lower > max_risk:
        return "exceeded"
    if headline.upper <= max_risk:
        return "certified" if headline.basis == "labels" else "conditional"
    return "undetermined"


def _other_model(labels: Labels, evaluation: Evaluation) -> str | None:
    if not known_to_differ(evaluation.models, labels.models):
        return None
    return (
        f"The labels are of {quote_some(labels.models, 3)} and the eval is of "
        f"{quote_some(evaluation.models, 3)}, so they say nothing of it. If these are names for "
        "one model, pass --same-model."
    )


def _broken_assumptions(
    bases: list[Bound], evidence: Evidence, labelled: pl.DataFrame | None
) -> tuple[str, ...]:
    """Intervals that do not overlap cannot all rest on true assumptions."""
    broken = []
    *earlier, last = bases
    for bound in earlier:
        higher = last.lower > bound.upper
        if not (higher or last.upper < bound.lower):
            continue
        direction = "more" if higher else "less"
        sentence = f"Traffic fails {direction} often than the eval does in the same regions"
        if evidence.partition and labelled is not None and labelled.height:
            sentence += (
                f", above all in {where_labels_differ(evidence.partition, labelled, higher)}"
            )
        broken.append(sentence.removesuffix(", above all in ") + ".")
    return tuple(broken)


def _summarise_eval(evaluation: Evaluation, level: float) -> EvalSummary:
    items = evaluation.items
    rates = items["rate"].drop_nulls().to_numpy()
    upper = mean_upper(items["high"].to_numpy(), level)
    return EvalSummary(
        items=items.height,
        records=evaluation.records.height,
        unscored=items.height - len(rates),
        unscored_records=evaluation.records["loss"].null_count(),
        rate=float(rates.mean()) if len(rates) else None,
        lower=mean_lower(items["low"].to_numpy(), level),
        upper=upper,
        missable_share=float(theory.smallest_detectable_rate(len(rates), level)),
        upper_if_at_most={str(shift): min(shift * upper, 1.0) for shift in _SHIFTS},
        models=evaluation.models,
    )


def _summarise_traffic(evidence: Evidence) -> TrafficSummary | None:
    traffic, partition = evidence.traffic, evidence.partition
    if traffic is None:
        return None
    regions = int(np.count_nonzero(partition.sample.counts)) if partition else None
    return TrafficSummary(traffic.size, traffic.conversation_count, regions)


def _summarise_labels(labels: Labels, level: float) -> LabelsSummary:
    known = labels.rows.filter(pl.col("low") == pl.col("high"))
    doublings = labels.design.doublings if labels.design else 0
    return LabelsSummary(
        drawn=labels.rows.height,
        labelled=known.height,
        failures=float(known["low"].sum()),
        doublings=doublings,
        round_confidence=1 - 2 * round_level(level, doublings),
        wrongly_certified_at_most=2 * level if doublings else level,
        models=labels.models,
    )


def _notes(evidence: Evidence) -> tuple[str, ...]:
    traffic, labels = evidence.traffic, evidence.labels
    notes = [
        *evidence.evaluation.notes,
        *(traffic.notes if traffic else ()),
        *(labels.notes if labels else ()),
    ]
    if traffic and traffic.longest_conversation > 1:
        notes.append(
            f"Turns of one conversation count as dependent, and none in deployment is taken to be "
            f"longer than the {counted(traffic.longest_conversation, 'turn')} seen."
        )
    if traffic and not evidence.partition and not labels:
        notes.append("The traffic was not compared with the eval. Name a column in both with --by.")
    return tuple(dict.fromkeys(notes))
