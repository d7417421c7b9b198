"""Each region's figures."""

import numpy as np
import polars as pl

from evalgap.readers.labels import Labels
from evalgap.readers.traffic import Traffic
from evalgap.regions.partition import Partition, first_examples
from evalgap.stats.budget import items_to_match
from evalgap.stats.interval import Floats, Integers, Interval, binomial_lower, binomial_upper
from evalgap.workflows.audit_report import Region
from evalgap.workflows.label_evidence import label_weights
from evalgap.workflows.region_evidence import region_means

MOST_SPOTS_WITH_EXAMPLES = 50


def labels_by_region(labels: Labels | None, traffic: Traffic, partition: Partition) -> pl.DataFrame:
    """For each region with labels: how many, their failures, and their weighted rate."""
    if labels is None:
        return pl.DataFrame(
            schema={"region": pl.Int64, "labelled": pl.Int64, "failures": pl.Float64}
        )
    rows = labels.rows.with_columns(weight=label_weights(labels)).filter(
        pl.col("low") == pl.col("high")
    )
    found = traffic.with_ids(
        rows["id"].to_list(), {"id": pl.col("id"), "number": partition.of_traffic}
    )
    found = found.select(pl.col("id").cast(pl.String), region="number").unique("id", keep="first")
    weight, loss = pl.col("weight"), pl.col("low")
    return (
        rows.join(found, on="id", maintain_order="left")
        .group_by("region")
        .agg(labelled=pl.len(), failures=loss.sum(), rate=(weight * loss).sum() / weight.sum())
        .sort("region")
    )


def describe_regions(
    partition: Partition,
    traffic: Traffic,
    labelled: pl.DataFrame,
    items_needed: Integers | None,
    level: float,
) -> tuple[Region, ...]:
    """The regions that have traffic, by what they add to the upper limit."""
    sizes, shares, rows = (
        partition.eval_counts,
        partition.sample.shares,
        partition.sample.effective_rows,
    )
    failures = sizes * np.nan_to_num(region_means(partition, "high"))
    adds = shares * binomial_upper(failures, sizes, level)
    order = [int(region) for region in np.argsort(-adds, kind="stable") if shares[region] > 0]
    spots = [region for region in order if partition.blind[region]][:MOST_SPOTS_WITH_EXAMPLES]
    examples = first_examples(traffic, partition, spots)
    if items_needed is None:
        items_needed = items_to_match(sizes, shares, sizes.sum())
    rates = region_means(partition, "rate")
    counted = _shares(sizes.astype(float), sizes.sum(), level), _shares(shares * rows, rows, level)
    measured = dict(enumerate(zip(*counted, strict=True))) | partition.measured
    labels = {region: (count, failed) for region, count, failed, *_ in labelled.iter_rows()}
    return tuple(
        Region(
            name=partition.names[region],
            blind_spot=bool(partition.blind[region]),
            eval_items=int(sizes[region]),
            eval_rate=None if np.isnan(rates[region]) else float(rates[region]),
            eval_share=in_eval.estimate or 0.0,
            eval_share_range=(in_eval.lower, in_eval.upper),
            traffic_share=in_traffic.estimate or 0.0,
            traffic_share_range=(in_traffic.lower, in_traffic.upper),
            adds_to_upper=float(adds[region]),
            eval_items_needed=int(items_needed[region]),
            labelled=labels.get(region, (0, 0.0))[0],
            labelled_failures=labels.get(region, (0, 0.0))[1],
            examples=tuple(examples.get(region, ())),
        )
        for region in order
        for in_eval, in_traffic in [measured[region]]
    )


def _shares(counts: Floats, total: float, level: float) -> list[Interval]:
    limits = binomial_lower(counts, total, level), binomial_upper(counts, total, level)
    return [
        Interval(*figures) for figures in np.column_stack([counts / (total or 1), *limits]).tolist()
    ]
