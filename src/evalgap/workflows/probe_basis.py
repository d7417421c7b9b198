"""The `probe` basis: what a calibrated judge's or probe's flags on traffic say of deployment."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from evalgap.figures import percent
from evalgap.readers.traffic import Traffic
from evalgap.stats import probe
from evalgap.stats.interval import Interval, tail_level
from evalgap.stats.probe_evidence import TrafficFlags
from evalgap.stats.stratified import stratified_upper
from evalgap.workflows.audit_report import ProbeSummary
from evalgap.workflows.bound import Bound, UpperParts, traffic_assumption
from evalgap.workflows.evidence import Evidence
from evalgap.workflows.scorers import Scorer, find_scorer

_FOR_A_JUDGE = {
    "positives": "No failure with a score is there to calibrate on, so the judge's sensitivity is "
    "unknown. Give separately labelled rows, with failures among them, as --calibration FILE.",
    "negatives": "No pass with a score is there to calibrate on, so the judge's specificity is "
    "unknown. Give separately labelled rows as --calibration FILE.",
    "quality": "The judge may be no better than chance. A higher score must mean likelier to fail.",
}
# Where no calibration gives a threshold, a score above this share of the eval's counts as high.
_HIGH_SCORE_QUANTILE = 0.95
_KINDS_OF_TURN = {
    "flagged": pl.col("flagged").fill_null(False) & ~pl.col("uncovered"),
    "unscored": pl.col("flagged").is_null() & ~pl.col("uncovered"),
    "uncovered": pl.col("uncovered"),
}


@dataclass(frozen=True)
class ProbeFindings:
    bound: Bound
    summary: ProbeSummary | None = None
    broken: str | None = None
    notes: tuple[str, ...] = ()


def probe_findings(evidence: Evidence, traffic: Traffic) -> ProbeFindings:
    scorer = find_scorer(evidence, traffic)
    if isinstance(scorer, str):
        found = ProbeFindings(Bound("probe", None, 0.0, 1.0, (), set_aside=scorer))
    else:
        found = _calibrated(evidence, traffic, scorer)
    if found.bound.set_aside and evidence.columns.unit == "turn":
        return _with_raw_flags(found, evidence, traffic)
    return found


def _calibrated(evidence: Evidence, traffic: Traffic, scorer: Scorer) -> ProbeFindings:
    settings, distance = evidence.settings, evidence.settings.proxy_distance or 0
    flags = _traffic_flags(traffic, scorer.threshold, _uncovered(evidence, scorer))
    options = {"confidence": settings.confidence, "proxy_distance": distance}
    found, *others = (
        probe.probe_bound(each, flags, scorer.items, max_risk=settings.max_risk, **options)
        for each in scorer.calibrations
    )
    # Counting repeats once can misjudge a common input, and counting them all overstates the
    # evidence. An interval that holds both is right if either is.
    counts = [found, *(other for other in others if other.better_than_chance and not other.broken)]
    lower, upper = min(c.risk.lower for c in counts), max(c.risk.upper for c in counts)
    slacks = [c.sensitivity_slack for c in counts if c.sensitivity_slack is not None]

    reasons = probe.MISSING | ({} if evidence.probe else _FOR_A_JUDGE)
    missing = tuple(reasons[name] for name in found.missing)
    estimate = found.risk.estimate
    uncovered = (found.uncovered.estimate or 0) if found.uncovered else 0
    parts = UpperParts.of(upper, (estimate or 0) * (1 - uncovered), 0, uncovered, distance)
    bound = Bound(
        basis="probe",
        estimate=estimate,
        lower=lower,
        upper=upper,
        assumptions=(scorer.assumption, traffic_assumption(distance)),
        upper_parts=None if estimate is None else parts,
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
        sensitivity_slack=min(slacks) if len(slacks) == len(counts) else None,
    )
    if bound.set_aside:
        return ProbeFindings(bound, summary)
    broken = found.broken and f"{probe.BROKEN[found.broken]} The calibration does not carry over."
    return ProbeFindings(bound, summary, broken, missing + scorer.notes)


def _with_raw_flags(found: ProbeFindings, evidence: Evidence, traffic: Traffic) -> ProbeFindings:
    """Even an uncalibrated scorer can show that traffic is unlike the eval in the same regions."""
    records, partition = evidence.evaluation.records, evidence.partition
    scores = records.get_column("score", default=pl.Series([], dtype=pl.Float64)).drop_nulls()
    if scores.is_empty():
        return found
    threshold = evidence.settings.flag_threshold
    if threshold is None:
        high = np.nextafter(np.quantile(scores, _HIGH_SCORE_QUANTILE, method="lower"), np.inf)
        threshold = 0.5 if scores.is_in([0.0, 1.0]).all() else float(high)
    level = tail_level(evidence.settings.confidence)
    in_traffic = _traffic_flags(traffic, threshold, None).flag_rate.interval(level)
    rates = (
        f"The score is {threshold:.3g} or more on {percent(in_traffic.estimate or 0)} of traffic, "
        f"and on {percent((scores >= threshold).to_numpy().mean())} of the eval"
    )
    if partition:
        flagged = records.group_by("item").agg(
            flags=(pl.col("score") >= threshold).fill_null(True).mean()
        )
        cells = partition.cells.join(flagged, on="item", maintain_order="left")
        columns = (cells[name].to_numpy() for name in ("region", "item", "flags"))
        regions, items, flags = columns
        if in_traffic.lower > stratified_upper(regions, items, flags, partition.sample, level):
            return replace(found, broken=f"{rates}, which the mix of regions does not explain.")
    return replace(found, notes=(f"{rates}.",))


def _uncovered(evidence: Evidence, scorer: Scorer) -> pl.Expr | None:
    """Whether a traffic row helped to make the scorer, or is in a spot that it was not tried in."""
    partition, cases = evidence.partition, []
    if scorer.familiar_rows is not None:
        cases.append(pl.col("row").is_in(scorer.familiar_rows.implode()))
    if partition and (bare := set.intersection(*map(partition.unreached_by, scorer.witnesses))):
        cases.append(partition.of_traffic.is_in(sorted(bare)))
    return pl.any_horizontal(cases) if cases else None


def _traffic_flags(traffic: Traffic, threshold: float, is_bare: pl.Expr | None) -> TrafficFlags:
    columns = {
        "flagged": pl.col("score") >= threshold,
        "uncovered": pl.lit(False) if is_bare is None else is_bare,
    }
    if traffic.conversations is None:
        tallies = traffic.map_batches("Counting flags", partial(_tally, list(columns)), columns)
        units = pl.concat(tallies).with_columns(**_KINDS_OF_TURN, turns=1)
    else:
        turns = traffic.collect(traffic.rows.select(**columns)).select(**_KINDS_OF_TURN)
        totals = turns.group_by(pl.Series("conversation", traffic.conversations))
        units = _tally([*_KINDS_OF_TURN, "turns"], totals.agg(pl.all().sum(), turns=pl.len()))
    flags = TrafficFlags(**{column.name: column.to_numpy() for column in units.sort(pl.all())})
    return replace(flags, uncovered=None) if is_bare is None else flags


def _tally(columns: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by(columns).len("count")
