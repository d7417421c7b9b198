"""Regions found from the text alone."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.traffic import Traffic
from evalgap.regions.discovery import Discovery, discover
from evalgap.regions.discovery.embedder import DEFAULT_EMBEDDER
from evalgap.regions.partition import EXAMPLE_LENGTH, Partition, Search, eval_cells
from evalgap.stats.interval import Integers
from evalgap.stats.stratified import TrafficSample

EVERYTHING_ELSE = "everything else"
UNLIKE_THE_EVAL = "unlike the eval"
NEAR_A_SPOT = "near a blind spot"
MOST_ROWS = 200_000
LEAST_CONVERSATIONS = 10_000
# The share of the eval that may stray into a spot: this much, or more into a large spot.
STRAY_ITEMS, STRAY_PER_TRAFFIC = 0.05, 0.125


def discovered_partition(
    evaluation: Evaluation, traffic: Traffic, confidence: float
) -> Partition | None:
    """None if the samples are too small for any spot to have been found."""
    columns = traffic.columns
    items = evaluation.records.unique("item", keep="first").sort("item")
    for name, has_embedding in (
        (evaluation.name, "embedding" in items),
        (traffic.name, traffic.has("embedding")),
    ):
        if columns.embedding and not has_embedding:
            raise InputError(
                f"{name} has no column {quote(columns.embedding)}. Both sides need it."
            )
    rows = _bounded_sample(traffic)
    groups = None if traffic.conversations is None else traffic.conversations[rows["row"]]
    found = discover(
        items["text"],
        rows["text"],
        embedder=columns.embedder or DEFAULT_EMBEDDER,
        eval_vectors=items.get_column("embedding", default=None),
        traffic_vectors=rows.get_column("embedding", default=None),
        traffic_groups=None if groups is None else pl.Series(groups),
        confidence=confidence,
    )
    if found.smallest_share is None:
        return None

    names = [UNLIKE_THE_EVAL if found.eval_resembles_nothing else spot.name for spot in found.spots]
    names = [EVERYTHING_ELSE, *names, NEAR_A_SPOT] if names else [EVERYTHING_ELSE]
    of_items, of_rows = found.eval_regions % len(names), found.traffic_regions % len(names)
    # Rows that helped to find a region would overstate its share.
    measuring = found.held_out | (not found.spots)
    counts = np.bincount(of_rows[measuring], minlength=len(names))
    conversations = int(counts.sum()) if groups is None else len(np.unique(groups[measuring]))
    cells = eval_cells(evaluation, pl.Series(of_items[evaluation.records["item"].to_numpy()]))
    of_traffic = pl.lit(pl.Series(of_rows)).gather(pl.col("row"))
    if found.place and rows.height < traffic.size:
        place = partial(_place, found.place, len(names))
        of_traffic = pl.col("text").map_batches(place, pl.Int64, is_elementwise=True)
    texts = pl.concat([items["text"], rows["text"]])
    spots = dict(enumerate(found.spots, 1))
    return Partition(
        names=names,
        cells=cells.filter(pl.col("region").is_in(_vouched_for(found))),
        of_traffic=of_traffic,
        sample=TrafficSample(counts, conversations, traffic.longest_conversation),
        blind=np.isin(np.arange(len(names)), list(spots)),
        reached_by=partial(_reached_by, texts, np.append(of_items, of_rows)),
        search=Search(
            smallest_share=found.smallest_share,
            eval_resembles_nothing=found.eval_resembles_nothing,
            untested_boilerplate=found.untested_boilerplate,
        ),
        examples={
            number: rows["text"]
            .gather(list(spot.examples))
            .fill_null("")
            .str.slice(0, EXAMPLE_LENGTH)
            .to_list()
            for number, spot in spots.items()
        },
        measured={number: (spot.eval_share, spot.traffic_share) for number, spot in spots.items()},
    )


def _bounded_sample(traffic: Traffic) -> pl.DataFrame:
    """All the rows, or about MOST_ROWS of them at random, in whole conversations."""
    if traffic.columns.embedding:
        return traffic.collect(traffic.rows.select("row", "text", "embedding"))
    if traffic.size <= MOST_ROWS:
        return traffic.collect(traffic.rows.select("row", "text"))
    units = traffic.conversation_count
    wanted = max(units * MOST_ROWS // traffic.size, min(units, LEAST_CONVERSATIONS))
    chosen = np.random.default_rng(0).choice(units, wanted, replace=False)
    if traffic.conversations is not None:
        chosen = np.flatnonzero(np.isin(traffic.conversations, chosen))
    # The copy frees the block that each text was read in.
    text = {"text": pl.col("text") + ""}
    return traffic.matching(pl.col("row").is_in(pl.Series(chosen).implode()), text)


def _place(place: Callable[[pl.Series], Integers], regions: int, texts: pl.Series) -> pl.Series:
    return pl.Series(place(texts) % regions)


def _vouched_for(found: Discovery) -> list[int]:
    """The regions whose eval items speak for their traffic. The others may fail at any rate.

    No rule is exact, so a spot takes in some ordinary items, which say nothing of how it fails.
    """
    spots = [
        number
        for number, spot in enumerate(found.spots, 1)
        if spot.eval_share.lower > max(STRAY_ITEMS, STRAY_PER_TRAFFIC * spot.traffic_share.upper)
        and not found.eval_resembles_nothing
    ]
    return [0, *spots, len(spots) + 1] if len(spots) == len(found.spots) else [0, *spots]


def _reached_by(texts: pl.Series, regions: Integers, records: pl.DataFrame) -> set[int]:
    if "text" not in records:
        return set()
    is_there = texts.str.strip_chars().is_in(records["text"].implode()).fill_null(False)
    return set(regions[is_there.to_numpy()].tolist())
