"""What an audit reports of its inputs themselves."""

import numpy as np
import polars as pl

from evalgap import theory
from evalgap.errors import quote_some
from evalgap.figures import counted
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.labels import Labels
from evalgap.regions.find import have_text
from evalgap.stats.gaffke import mean_lower, mean_upper
from evalgap.workflows.audit_report import EvalSummary, LabelsSummary, TrafficSummary
from evalgap.workflows.evidence import Evidence
from evalgap.workflows.label_evidence import round_level

_SHIFTS = (2, 10, 100)


def summarise_eval(evaluation: Evaluation, level: float) -> EvalSummary:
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


def summarise_traffic(evidence: Evidence) -> TrafficSummary | None:
    traffic, partition = evidence.traffic, evidence.partition
    if traffic is None:
        return None
    regions = int(np.count_nonzero(partition.sample.counts)) if partition else None
    return TrafficSummary(traffic.size, traffic.conversation_count, regions)


def summarise_labels(labels: Labels, level: float) -> LabelsSummary:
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


def input_notes(evidence: Evidence) -> tuple[str, ...]:
    traffic, labels = evidence.traffic, evidence.labels
    notes = [
        *evidence.evaluation.notes,
        *(traffic.notes if traffic else ()),
        *(labels.notes if labels else ()),
    ]
    where = traffic.columns.traffic_where if traffic else evidence.columns.traffic_where
    if kept := [f"{name} is {quote_some(values, 3)}" for name, values in where.items()]:
        notes.append(f"Deployment here means only traffic whose {' and whose '.join(kept)}.")
    longest = evidence.design.traffic.longest_conversation if evidence.design else 1
    if traffic:
        longest = traffic.longest_conversation
    elif labels and not labels.design:
        longest = int(np.bincount(labels.rows["conversation"]).max())
    if longest > 1:
        notes.append(
            "Turns of one conversation count as dependent, and none in deployment is taken to be "
            f"longer than the {counted(longest, 'turn')} seen."
        )
    if traffic and not evidence.partition and not labels:
        lack = (
            "too few rows" if have_text(evidence.evaluation, traffic) else "no text on both sides"
        )
        notes.append(f"No search for blind spots was made: {lack}. Name categories with --by.")
    return tuple(dict.fromkeys(notes))
