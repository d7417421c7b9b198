"""Regions found from the text alone."""

from functools import partial

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.traffic import Traffic
from evalgap.regions.discovery import discover
from evalgap.regions.discovery.embedder import DEFAULT_EMBEDDER
from evalgap.regions.partition import EXAMPLE_LENGTH, Partition, Search, eval_cells
from evalgap.stats.interval import Integers
from evalgap.stats.stratified import TrafficSample

EVERYTHING_ELSE = "everything else"
UNLIKE_THE_EVAL = "unlike the eval"


def discovered_partition(
    evaluation: Evaluation, traffic: Traffic, confidence: float
) -> Partition | None:
    """None if the samples are too small for any spot to have been found."""
    columns = traffic.columns
    wanted = ["text", "embedding"] if columns.embedding else ["text"]
    items = evaluation.records.unique("item", keep="first").sort("item")
    for name, has_embedding in (
        (evaluation.name, "embedding" in items),
        (traffic.name, traffic.has("embedding")),
    ):
        if columns.embedding and not has_embedding:
            raise InputError(
                f"{name} has no column {quote(columns.embedding)}. Both sides need it."
            )
    rows = traffic.collect(traffic.rows.select(wanted))
    found = discover(
        items["text"],
        rows["text"],
        embedder=columns.embedder or DEFAULT_EMBEDDER,
        eval_vectors=items.get_column("embedding", default=None),
        traffic_vectors=rows.get_column("embedding", default=None),
        traffic_groups=None if traffic.conversations is None else pl.Series(traffic.conversations),
        confidence=confidence,
    )
    if found.smallest_share is None:
        return None

    names = [UNLIKE_THE_EVAL if found.eval_resembles_nothing else spot.name for spot in found.spots]
    # Rows that helped to find a region would overstate its share.
    counts = np.bincount(found.traffic_regions[found.held_out], minlength=len(names) + 1)
    conversations = int(counts.sum())
    if traffic.conversations is not None:
        conversations = len(np.unique(traffic.conversations[found.held_out]))
    of_records = found.eval_regions[evaluation.records["item"].to_numpy()]
    texts = pl.concat([items["text"], rows["text"]])
    spots = dict(enumerate(found.spots, 1))
    return Partition(
        names=[EVERYTHING_ELSE, *names],
        cells=eval_cells(evaluation, pl.Series(of_records)),
        of_traffic=pl.lit(pl.Series(found.traffic_regions)).gather(pl.col("row")),
        sample=TrafficSample(counts, conversations, traffic.longest_conversation),
        blind=np.arange(len(counts)) > 0,
        reached_by=partial(
            _reached_by, texts, np.append(found.eval_regions, found.traffic_regions)
        ),
        search=Search(
            smallest_share=found.smallest_share,
            eval_resembles_nothing=found.eval_resembles_nothing,
            untested_boilerplate=found.untested_boilerplate,
        ),
        examples={
            number: rows["text"]
            .gather(spot.examples)
            .fill_null("")
            .str.slice(0, EXAMPLE_LENGTH)
            .to_list()
            for number, spot in spots.items()
        },
        measured={number: (spot.eval_share, spot.traffic_share) for number, spot in spots.items()},
    )


def _reached_by(texts: pl.Series, regions: Integers, records: pl.DataFrame) -> set[int]:
    if "text" not in records:
        return set()
    is_there = texts.str.strip_chars().is_in(records["text"].implode()).fill_null(False)
    return set(regions[is_there.to_numpy()].tolist())
