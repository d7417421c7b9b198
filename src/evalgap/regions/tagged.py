"""Regions that the user's own columns define."""

from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalgap.errors import InputError
from evalgap.readers import cells
from evalgap.readers.columns import SEPARATOR
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.traffic import Traffic
from evalgap.regions.partition import Partition, eval_cells
from evalgap.stats.shares import clearly_more_common
from evalgap.stats.stratified import TrafficSample

MOST_REGIONS = 10_000
BLANK = "(blank)"
_PARTS = pl.col("region").str.split(SEPARATOR)
_KEY = _PARTS.list.eval(cells.key(pl.element())).list.join(SEPARATOR)


def tagged_partition(evaluation: Evaluation, traffic: Traffic, level: float) -> Partition:
    by = traffic.columns.by
    counted = _count_tags(traffic)
    tags = pl.concat([counted["region"], evaluation.records["region"]]).unique(maintain_order=True)
    regions = tags.to_frame().with_columns(
        number=_KEY.rank("dense") - 1,
        name=_PARTS.list.eval(cells.filled(pl.element()).fill_null(BLANK)).list.join(" / "),
    )
    if regions.height > MOST_REGIONS:
        raise _too_many(evaluation.name, by)
    names = regions.group_by("number").agg(pl.first("name")).sort("number")["name"].to_list()
    number = pl.col("region").replace_strict(tags, regions["number"], return_dtype=pl.Int64)

    in_eval = eval_cells(evaluation, evaluation.records.select(number).to_series())
    counts = np.bincount(counted.select(number).to_series(), counted["rows"], len(names))
    evidence, conversations = counts.astype(float), traffic.conversation_count
    if traffic.conversations is not None:
        turns = traffic.collect(traffic.rows.select(number)).with_columns(c=traffic.conversations)
        visits = np.bincount(turns.unique()["region"], minlength=len(names))
        evidence = np.minimum(counts * conversations / traffic.size, visits)
    sample = TrafficSample(counts.astype(np.int64), conversations, traffic.longest_conversation)
    eval_counts = np.bincount(in_eval["region"], minlength=len(names))
    blind = clearly_more_common(eval_counts, evidence, conversations, level)
    return Partition(names, in_eval, number, sample, blind, partial(_unreached_by, regions, blind))


def _unreached_by(
    regions: pl.DataFrame, blind: NDArray[np.bool_], records: pl.DataFrame
) -> set[int]:
    spots = set(np.flatnonzero(blind).tolist())
    if "region" not in records:
        return spots
    keys = records.unique("region").select(_KEY).to_series()
    return spots - set(regions.filter(_KEY.is_in(keys.implode()))["number"])


def _count_tags(traffic: Traffic) -> pl.DataFrame:
    """Rows for each tag as typed, the commonest spelling first."""
    counted = pl.DataFrame(schema={"region": pl.String, "rows": pl.Int64})
    for more in traffic.map_batches("Counting regions", _tally, {"region": pl.col("region")}):
        counted = pl.concat([counted, more]).group_by("region").sum()
        if counted.height > MOST_REGIONS:
            raise _too_many(traffic.name, traffic.columns.by)
    return counted.sort("rows", "region", descending=[True, False])


def _tally(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.group_by("region").agg(rows=pl.len().cast(pl.Int64))


def _too_many(name: str, by: tuple[str, ...]) -> InputError:
    return InputError(
        f"--by {','.join(by)} splits {name} into more than {MOST_REGIONS:,} regions. Give columns "
        "that hold categories, such as a language or a topic."
    )
