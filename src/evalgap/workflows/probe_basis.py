"""The `probe` basis: what a calibrated judge's or probe's flags on traffic say of deployment."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.traffic import Traffic
from evalgap.stats import probe
from evalgap.stats.interval import Floats, Interval
from evalgap.stats.picking import row_numbers
from evalgap.stats.probe_evidence import Calibration, TrafficFlags
from evalgap.stats.probe_latent import EvalItems
from evalgap.stats.probe_threshold import choose_threshold
from evalgap.workflows.audit_report import ProbeSummary
from evalgap.workflows.bound import Bound, UpperParts, traffic_assumption
from evalgap.workflows.evidence import Evidence

if TYPE_CHECKING:
    from evalgap.probes.file import Probe

_FOR_A_JUDGE = {
    "positives": "No failure with a score is there to calibrate on, so the judge's sensitivity is "
    "unknown. Give separately labelled rows, with failures among them, as --calibration FILE.",
    "negatives": "No pass with a score is there to calibrate on, so the judge's specificity is "
    "unknown. Give separately labelled rows as --calibration FILE.",
}


@dataclass(frozen=True)
class ProbeFindings:
    bound: Bound
    summary: ProbeSummary | None = None
    broken: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Scorer:
    """A row is flagged if its score is at least `threshold`."""

    threshold: float
    calibration: Calibration
    # The rows that show how the scorer behaves in their regions.
    witnesses: pl.DataFrame
    assumption: str
    items: EvalItems | None = None


def probe_findings(evidence: Evidence, traffic: Traffic) -> ProbeFindings:
    scorer: _Scorer | str = "A scorer is calibrated on turns, so it cannot count conversations."
    if evidence.columns.unit == "turn":
        fitted = evidence.probe
        scorer = (
            _latent_scorer(fitted, evidence.evaluation) if fitted else _judge(evidence, traffic)
        )
    if isinstance(scorer, str):
        return ProbeFindings(Bound("probe", None, 0.0, 1.0, (), set_aside=scorer))
    settings = evidence.settings
    found = probe.probe_bound(
        scorer.calibration,
        _traffic_flags(evidence, traffic, scorer),
        scorer.items,
        confidence=settings.confidence,
        max_risk=settings.max_risk,
        proxy_distance=settings.proxy_distance or 0,
    )
    reasons = probe.MISSING | ({} if evidence.probe else _FOR_A_JUDGE)
    missing = tuple(reasons[name] for name in found.missing)
    risk, uncovered = found.risk, (found.uncovered.estimate or 0) if found.uncovered else 0
    seen = (risk.estimate or 0) * (1 - uncovered)
    parts = UpperParts.of(risk.upper, seen, 0, uncovered, settings.proxy_distance or 0)
    bound = Bound(
        basis="probe",
        **asdict(risk),
        assumptions=(scorer.assumption, traffic_assumption(settings.proxy_distance)),
        upper_parts=None if risk.estimate is None else parts,
        set_aside=None if found.better_than_chance else missing[0],
    )
    losses: tuple[Interval | None, Interval | None] = found.losses or (None, None)
    summary = ProbeSummary(
        threshold=scorer.threshold if np.isfinite(scorer.threshold) else None,
        sensitivity=found.sensitivity,
        specificity=found.specificity,
        quality=found.quality,
        flag_rate=found.flag_rate,
        prevalence=found.prevalence,
        loss_untriggered=losses[0],
        loss_triggered=losses[1],
        sensitivity_slack=found.sensitivity_slack,
    )
    if bound.set_aside:
        return ProbeFindings(bound, summary)
    broken = found.broken and f"{probe.BROKEN[found.broken]} The calibration does not carry over."
    return ProbeFindings(bound, summary, broken, missing)


def _one_record_each(evaluation: Evaluation) -> pl.DataFrame:
    """Repeats of an item are not independent, so one of them, taken blindly, stands for it."""
    shuffled = evaluation.records[np.argsort(row_numbers(0, 0, evaluation.records.height))]
    return shuffled.unique("item", keep="first", maintain_order=True).sort("item")


def _flags(scores: Floats, threshold: float) -> Floats:
    return np.where(np.isnan(scores), np.nan, scores >= threshold)


def _judge(evidence: Evidence, traffic: Traffic) -> _Scorer | str:
    """The calibrated judge, or why there is none."""
    source, name = evidence.calibration or evidence.evaluation, quote(evidence.columns.score)
    if "score" not in source.records:
        return f"The eval has no {name} to calibrate it on. Add it, or give --calibration FILE."
    if source.score_is_outcome:
        raise InputError(
            f"In {source.name}, {name} is both the score and the label, and a scorer cannot be "
            "calibrated against itself. Give separately labelled rows as --calibration FILE."
        )
    records = _one_record_each(source)
    scores, labels = (records[column].to_numpy().astype(float) for column in ("score", "loss"))
    if ((labels > 0) & (labels < 1)).any():
        return f"Calibrating {name} takes labels of 0 or 1, and {source.name} has fractions."
    failing, passing = (scores[(labels == label) & ~np.isnan(scores)] for label in (1, 0))
    is_flawless = failing.size and passing.size and failing.min() > passing.max()
    if is_flawless and not evidence.calibration:
        return (
            f"{name} agrees with the eval's outcome on every row, so that may be its own word. If "
            "the labels were made apart from it, give the file as --calibration too."
        )
    threshold = evidence.settings.flag_threshold
    used = np.ones(len(labels), dtype=bool)
    if threshold is None:
        threshold, used = choose_threshold(scores, labels, traffic.size)
    return _Scorer(
        threshold,
        Calibration.of_rows(_flags(scores, threshold)[used], labels[used]),
        records.filter(used & ~np.isnan(scores + labels)),
        "The judge's sensitivity and specificity carry over to traffic.",
    )


def _latent_scorer(fitted: "Probe", evaluation: Evaluation) -> _Scorer:
    # A probe file flags what is above its threshold.
    threshold, counts = float(np.nextafter(fitted.threshold, np.inf)), fitted.calibration
    records, items = _one_record_each(evaluation), evaluation.items.sort("item")
    flags = _flags(records["score"].to_numpy(), threshold)
    return _Scorer(
        threshold,
        Calibration(
            counts.true_positives, counts.positives, counts.false_positives, counts.negatives
        ),
        records.drop_nulls(["score", "loss"]),
        "The probe's accuracy, and the loss in and out of its state, carry over to traffic.",
        EvalItems(flags, *(items[column].to_numpy() for column in ("rate", "low", "high"))),
    )


def _traffic_flags(evidence: Evidence, traffic: Traffic, scorer: _Scorer) -> TrafficFlags:
    partition, bare_spots, is_bare = evidence.partition, set(), pl.lit(False)
    if partition and partition.blind.any():
        bare_spots = set(np.flatnonzero(partition.blind).tolist()) - partition.reached_by(
            scorer.witnesses
        )
        is_bare = partition.of_traffic.is_in(sorted(bare_spots))
    score = pl.col("score")
    columns = {
        "flagged": (score >= scorer.threshold).fill_null(False) & ~is_bare,
        "unscored": score.is_null() & ~is_bare,
        "uncovered": is_bare,
    }
    if traffic.conversations is None:
        tally = partial(_tally, list(columns))
        units = pl.concat(traffic.map_batches("Counting flags", tally, columns)).with_columns(
            turns=1
        )
    else:
        turns = traffic.collect(traffic.rows.select(**columns))
        totals = turns.group_by(pl.Series("conversation", traffic.conversations))
        units = _tally([*columns, "turns"], totals.agg(pl.all().sum(), turns=pl.len()))
    counted = {column.name: column.to_numpy() for column in units.sort(pl.all())}
    return TrafficFlags(**counted | ({} if bare_spots else {"uncovered": None}))


def _tally(columns: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by(columns).len("count")
