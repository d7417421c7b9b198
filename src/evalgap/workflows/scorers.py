"""A judge or a probe, with the labelled rows that show how it errs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.probes.familiar import is_familiar
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.traffic import Traffic
from evalgap.stats.interval import Floats
from evalgap.stats.picking import row_numbers
from evalgap.stats.probe_evidence import Calibration
from evalgap.stats.probe_latent import EvalItems
from evalgap.stats.probe_threshold import choose_threshold
from evalgap.workflows.evidence import Evidence

if TYPE_CHECKING:
    from evalgap.probes.file import Probe


@dataclass(frozen=True)
class Scorer:
    """A row is flagged if its score is at least `threshold`."""

    threshold: float
    # The first has independent rows. A second counts every repeat, as traffic does.
    calibrations: tuple[Calibration, ...]
    # Sets of rows, any of which shows the scorer at work in the regions that it reaches.
    witnesses: tuple[pl.DataFrame, ...]
    assumption: str
    items: EvalItems | None = None
    notes: tuple[str, ...] = ()
    # Traffic rows that the calibration does not speak for.
    familiar_rows: pl.Series | None = None


def find_scorer(evidence: Evidence, traffic: Traffic) -> Scorer | str:
    """The calibrated scorer, or why there is none."""
    if evidence.columns.unit != "turn":
        return "A scorer is calibrated on turns, so it cannot count conversations."
    if evidence.probe:
        return _latent_scorer(evidence.probe, evidence.evaluation, traffic)
    source = evidence.calibration or evidence.evaluation
    return _unfit_to_calibrate(evidence, source, traffic) or _judge(evidence, source, traffic)


def _one_record_each(evaluation: Evaluation) -> pl.DataFrame:
    """Repeats of an item are not independent, so one of them, taken blindly, stands for it."""
    shuffled = evaluation.records[np.argsort(row_numbers(0, 0, evaluation.records.height))]
    return shuffled.unique("item", keep="first", maintain_order=True).sort("item")


def _flags(records: pl.DataFrame, threshold: float) -> Floats:
    scores = records["score"].to_numpy()
    return np.where(np.isnan(scores), np.nan, scores >= threshold)


def _is_flawless(records: pl.DataFrame) -> bool:
    score, failed = pl.col("score"), pl.col("loss") == 1
    return bool(records.select(score.filter(failed).min() > score.filter(~failed).max()).item())


def _unfit_to_calibrate(evidence: Evidence, source: Evaluation, traffic: Traffic) -> str | None:
    name = quote(evidence.columns.score)
    if "score" not in source.records:
        return f"The eval has no {name} to calibrate it on. Add it, or give --calibration FILE."
    if source.score_is_outcome:
        raise InputError(
            f"In {source.name}, {name} is both the score and the label, and a scorer cannot be "
            "calibrated against itself. Give --calibration a file with the true labels in a column "
            "named 'failed'."
        )
    if source.records["loss"].is_between(0, 1, closed="none").any():
        return f"Calibrating {name} takes labels of 0 or 1, and {source.name} has fractions."
    if not evidence.calibration and _is_flawless(source.records):
        return (
            f"{name} agrees with the eval's outcome on every row, so that may be its own word. If "
            "the labels were made apart from it, give the file as --calibration too."
        )
    return _other_scale(source, traffic) if evidence.settings.flag_threshold is None else None


def _judge(evidence: Evidence, source: Evaluation, traffic: Traffic) -> Scorer:
    items, records = _one_record_each(source), source.records
    threshold = evidence.settings.flag_threshold
    if threshold is None:
        threshold, used = choose_threshold(items["score"], items["loss"], traffic.size)
        items, records = items.filter(used), records.filter(used[records["item"].to_numpy()])
    samples, notes = [items], []
    if records.height > items.height:
        samples.append(records)
        counts = f"{records.height:,} calibration rows are repeats of {items.height:,} items"
        notes.append(f"The {counts}. The range holds what either count gives.")
    if len(source.models) > 1:
        notes.append(f"The judge's calibration pools {len(source.models)} models.")
    if _is_flawless(source.records):
        notes.append("The judge is right on every calibration row. Are the labels its own?")
    return Scorer(
        threshold,
        tuple(Calibration.of_rows(_flags(rows, threshold), rows["loss"]) for rows in samples),
        # A pass shows nothing of the judge's eye for failures, nor does a failure that it missed.
        (records.filter(pl.col("loss") == 1, pl.col("score") >= threshold),),
        "The judge's sensitivity and specificity carry over to traffic.",
        notes=tuple(notes),
    )


def _other_scale(source: Evaluation, traffic: Traffic) -> str | None:
    """A threshold that was chosen on one scale would flag other rows on another."""
    score = pl.col("score")
    scale = (
        pl.when(score.is_in([0.0, 1.0]).all())
        .then(pl.lit("is 0 or 1"))
        .when(score.is_between(0, 1).all())
        .then(pl.lit("is graded from 0 to 1"))
        .otherwise(pl.lit("goes beyond 0 to 1"))
    )
    known, used = source.records.select(scale), traffic.collect(traffic.rows.select(scale))
    if source.records["score"].count() and not known.equals(used):
        return (
            f"The score {known.item()} in {source.name}, but {used.item()} in {traffic.name}. Put "
            "both on one scale, or say from which value up a row is flagged, with --flag-threshold."
        )
    return None


def _latent_scorer(fitted: "Probe", evaluation: Evaluation, traffic: Traffic) -> Scorer:
    # A probe file flags what is above its threshold.
    threshold, counts = float(np.nextafter(fitted.threshold, np.inf)), fitted.calibration
    # The flag and the loss are of one record, since an item's records may differ in state.
    items = _one_record_each(evaluation)
    familiar, familiar_rows, notes = is_familiar(fitted.text_digests), None, []
    if fitted.text_digests and "text" in items:
        items = items.filter(~familiar)
        if left_out := evaluation.items.height - items.height:
            notes.append(
                f"The probe's basis leaves out {left_out:,} of the eval's items, which it was made "
                "from. Fit it on other texts."
            )
    if fitted.text_digests and traffic.has("text"):
        found = traffic.matching(familiar, {"id": pl.col("row")})["row"]
        if len(found):
            familiar_rows = found
            notes.append(
                f"The probe was made from the text of {len(found):,} traffic rows, so those may "
                "fail at any rate. Fit it on other texts."
            )
    # A spot that is the state itself may hold few of the items, but holds many of those flagged.
    scored = items.drop_nulls(["score", "loss"])
    rows = counts.true_positives, counts.positives, counts.false_positives, counts.negatives
    return Scorer(
        threshold,
        (Calibration(*rows),),
        (scored, scored.filter(pl.col("score") >= threshold)),
        "The probe's accuracy, and the loss in and out of its state, carry over to traffic.",
        EvalItems(_flags(items, threshold), items["loss"].to_numpy()),
        tuple(notes),
        familiar_rows,
    )
