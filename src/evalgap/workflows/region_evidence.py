"""The `regions` basis: what the eval says of deployment, region by region."""

import numpy as np
import polars as pl

from evalgap.readers.evaluation import Evaluation
from evalgap.regions.partition import Partition
from evalgap.stats.interval import Floats, tail_level
from evalgap.stats.stratified import stratified_upper
from evalgap.workflows.bound import Bound, UpperParts, traffic_assumption
from evalgap.workflows.evidence import Evidence


def region_means(partition: Partition, column: str) -> Floats:
    """The mean of the items' `column` in each region; NaN where there is none."""
    means = np.full(len(partition.names), np.nan)
    found = partition.cells.group_by("region").agg(pl.mean(column))
    means[found["region"].to_numpy()] = found[column].to_numpy()
    return means


def regions_bound(evidence: Evidence, partition: Partition) -> Bound:
    regions, items = (partition.cells[column].to_numpy() for column in ("region", "item"))
    low, high = (partition.cells[column].to_numpy() for column in ("low", "high"))
    shares, level = partition.sample.shares, tail_level(evidence.settings.confidence)
    uncovered = float(shares[partition.eval_counts == 0].sum())
    seen, seen_or_unscored = (
        float(np.nansum(shares * region_means(partition, side))) for side in ("low", "high")
    )
    # A limit may always be widened. Here it is, if need be, to hold what the samples show.
    upper = stratified_upper(regions, items, high, partition.sample, level)
    upper = min(max(upper, seen_or_unscored + uncovered), 1)
    lower = min(1 - stratified_upper(regions, items, 1 - low, partition.sample, level), seen)

    rates = region_means(partition, "rate")
    known = ~np.isnan(rates) & (shares > 0)
    estimate = float(np.average(rates[known], weights=shares[known])) if known.any() else None
    return Bound(
        basis="regions",
        estimate=estimate,
        lower=lower,
        upper=upper,
        assumptions=(
            "Within a region, traffic fails as often as the eval does.",
            traffic_assumption(),
        ),
        upper_parts=UpperParts.of(upper, seen, seen_or_unscored - seen, uncovered),
        set_aside=_why_unfit(evidence.evaluation, evidence.columns.unit),
    )


def _why_unfit(evaluation: Evaluation, unit: str) -> str | None:
    """Why the eval's mean over items cannot stand for traffic's rate, if it cannot."""
    records = evaluation.records
    if evaluation.absent:
        return (
            f"The eval lacks {evaluation.absent:,} of its run's items, which may be the failures."
        )
    if unit == "conversation" and "conversation" not in records:
        return (
            "The eval's rows are not marked as conversations, which have more chances to fail than "
            "single turns. If each is one, give the eval a conversation_id column."
        )
    if unit == "turn" and "conversation" in records:
        turns = records.select(
            pl.when(pl.col("conversation").is_not_null())
            .then(pl.len().over("conversation"))
            .otherwise(1)
        )
        if turns.n_unique() > 1:
            return (
                "The eval's conversations differ in length and count once each, so their mean is "
                "no rate of turns. Use --unit conversation."
            )
    return None
