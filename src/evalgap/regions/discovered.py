"""Regions found from the text alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.traffic import Traffic
from evalgap.readers.turns import ALL_ASKED
from evalgap.regions.discovery import Discovery, discover
from evalgap.regions.discovery.embedder import DEFAULT_EMBEDDER
from evalgap.regions.discovery.families import copy_key
from evalgap.regions.partition import EXAMPLE_LENGTH, Partition, Search, eval_cells
from evalgap.regions.repeated import repeated_messages
from evalgap.stats.interval import Integers, binomial_lower, tail_level
from evalgap.stats.stratified import TrafficSample

EVERYTHING_ELSE = "everything else"
UNLIKE_THE_EVAL = "unlike the eval"
NEAR_A_SPOT = "near a blind spot"
NO_TEXT = "no text"
NAME_LENGTH = 60
MOST_ROWS = 200_000
LEAST_CONVERSATIONS = 10_000
# The part of the error rate that goes to calling a repeated message a blind spot.
MESSAGES_SHARE = 0.02
# The share of the eval that may stray into a spot: this much, or more into a large spot.
STRAY_ITEMS, STRAY_PER_TRAFFIC = 0.05, 0.125


@dataclass(frozen=True)
class _Numbering:
    """0 is everything else. Then come the spots, the repeated messages, and what is near a spot."""

    spots: int
    message_keys: list[str]

    @property
    def messages(self) -> range:
        return range(self.spots + 1, self.spots + 1 + len(self.message_keys))

    @property
    def near(self) -> int:
        return self.messages.stop

    def of(self, by_rule: Integers, texts: pl.Series) -> Integers:
        regions = by_rule % (self.near + 1)
        if not self.message_keys:
            return regions
        key = copy_key(pl.col("text").fill_null(""))
        own = key.replace_strict(self.message_keys, list(self.messages), default=0)
        return np.where(regions == 0, texts.to_frame("text").select(own).to_series(), regions)


def discovered_partition(
    evaluation: Evaluation, traffic: Traffic, confidence: float
) -> Partition | None:
    """None if the samples are too small for any spot to have been found."""
    records, text, error = evaluation.records, pl.col("text"), 1 - confidence
    if traffic.has("asked"):
        records, text = records.with_columns(ALL_ASKED.over("item")), pl.col("asked")
        evaluation = replace(evaluation, records=records)
    rows = _bounded_sample(traffic, text)
    groups = None if traffic.conversations is None else traffic.conversations[rows["row"]]
    found = _search(evaluation, traffic, rows, groups, 1 - (1 - MESSAGES_SHARE) * error)
    if found.smallest_share is None:
        return None
    ordinary = rows["text"].filter(~found.held_out & (found.traffic_regions == 0))
    messages = repeated_messages(records["text"], ordinary, MESSAGES_SHARE * error)
    numbering = _Numbering(len(found.spots), messages["key"].to_list())

    names = [UNLIKE_THE_EVAL if found.eval_resembles_nothing else spot.name for spot in found.spots]
    names += (
        messages["text"].str.strip_chars().str.slice(0, NAME_LENGTH).replace("", NO_TEXT).to_list()
    )
    names = [EVERYTHING_ELSE, *names, *[NEAR_A_SPOT] * bool(found.spots)]
    of_records = numbering.of(found.eval_regions[records["item"].to_numpy()], records["text"])
    of_rows = numbering.of(found.traffic_regions, rows["text"])
    # Rows that helped to find a region would overstate its share.
    measuring = found.held_out | (len(names) == 1)
    counts = np.bincount(of_rows[measuring], minlength=len(names))
    conversations = int(counts.sum()) if groups is None else len(np.unique(groups[measuring]))
    cells = eval_cells(evaluation, pl.Series(of_records))
    of_traffic = pl.lit(pl.Series(of_rows)).gather(pl.col("row"))
    if rows.height < traffic.size:
        place = partial(_place, found.place, numbering)
        of_traffic = text.map_batches(place, pl.Int64, is_elementwise=True)
    spots = dict(enumerate(found.spots, 1))
    examples = {number: rows["text"].gather(list(spot.examples)) for number, spot in spots.items()}
    examples |= {number: messages["text"][[at]] for at, number in enumerate(numbering.messages)}
    blind_messages = np.array(numbering.messages)[messages["blind"].to_numpy()].tolist()
    return Partition(
        names=names,
        cells=cells.filter(pl.col("region").is_in(_vouched_for(found, numbering))),
        of_traffic=of_traffic,
        sample=TrafficSample(counts, conversations, traffic.longest_conversation),
        blind=np.isin(np.arange(len(names)), [*spots, *blind_messages]),
        unreached_by=partial(_unreached_by, found, numbering, blind_messages, confidence),
        search=Search(
            smallest_share=found.smallest_share,
            eval_resembles_nothing=found.eval_resembles_nothing,
            untested_boilerplate=found.untested_boilerplate,
            repeated_share=float(counts[numbering.messages].sum() / counts.sum()),
        ),
        examples={
            number: texts.fill_null("").str.slice(0, EXAMPLE_LENGTH).to_list()
            for number, texts in examples.items()
        },
        measured={number: (spot.eval_share, spot.traffic_share) for number, spot in spots.items()},
    )


def _search(
    evaluation: Evaluation,
    traffic: Traffic,
    rows: pl.DataFrame,
    groups: Integers | None,
    confidence: float,
) -> Discovery:
    columns = traffic.columns
    items = evaluation.records.unique("item", keep="first").sort("item")
    for name, side in ((evaluation.name, items), (traffic.name, rows)):
        if columns.embedding and "embedding" not in side:
            raise InputError(
                f"{name} has no column {quote(columns.embedding)}. Both sides need it."
            )
    return discover(
        items["text"],
        rows["text"],
        embedder=columns.embedder or DEFAULT_EMBEDDER,
        eval_vectors=items.get_column("embedding", default=None),
        traffic_vectors=rows.get_column("embedding", default=None),
        traffic_groups=None if groups is None else pl.Series(groups),
        confidence=confidence,
    )


def _bounded_sample(traffic: Traffic, text: pl.Expr) -> pl.DataFrame:
    """All the rows, or about MOST_ROWS of them at random, in whole conversations."""
    if traffic.has("embedding"):
        return traffic.collect(traffic.rows.select("row", "embedding", text=text))
    if traffic.size <= MOST_ROWS:
        return traffic.collect(traffic.rows.select("row", text=text))
    units = traffic.conversation_count
    wanted = max(units * MOST_ROWS // traffic.size, min(units, LEAST_CONVERSATIONS))
    chosen = np.random.default_rng(0).choice(units, wanted, replace=False)
    if traffic.conversations is not None:
        chosen = np.flatnonzero(np.isin(traffic.conversations, chosen))
    # The copy frees the block that each text was read in.
    return traffic.matching(pl.col("row").is_in(pl.Series(chosen).implode()), {"text": text + ""})


def _place(
    place: Callable[[pl.Series], Integers], numbering: _Numbering, texts: pl.Series
) -> pl.Series:
    return pl.Series(numbering.of(place(texts), texts))


def _beyond_strays(found: Discovery, least_shares: list[float]) -> set[int]:
    """The spots that hold more of some labelled rows than could have strayed in.

    No rule is exact, so a spot takes in some ordinary rows, which say nothing of how it fails.
    """
    return {
        number
        for number, (spot, share) in enumerate(zip(found.spots, least_shares, strict=True), 1)
        if share > max(STRAY_ITEMS, STRAY_PER_TRAFFIC * spot.traffic_share.upper)
    }


def _vouched_for(found: Discovery, numbering: _Numbering) -> list[int]:
    """The regions whose eval items speak for their traffic. The others may fail at any rate."""
    if found.untested_boilerplate:
        return []
    spots = _beyond_strays(found, [spot.eval_share.lower for spot in found.spots])
    spots = set() if found.eval_resembles_nothing else spots
    return [0, *spots, *numbering.messages, *[numbering.near] * (len(spots) == numbering.spots)]


def _unreached_by(
    found: Discovery,
    numbering: _Numbering,
    blind_messages: list[int],
    confidence: float,
    records: pl.DataFrame,
) -> set[int]:
    """One input shows nothing of a scorer's accuracy, so a repeated message is never reached."""
    spots = set(range(1, numbering.spots + 1))
    texts = records.get_column("text", default=pl.Series(dtype=pl.String)).fill_null("")
    for passage in found.untested_boilerplate:
        if texts.str.contains(passage, literal=True).sum() <= STRAY_PER_TRAFFIC * len(texts):
            return set(range(numbering.near + 1))
    if spots and len(texts) and (not found.needs_vectors or "embedding" in records):
        placed = found.place(texts, records.get_column("embedding", default=None))
        counts = np.bincount(placed.clip(0), minlength=len(spots) + 1)[1:]
        least = binomial_lower(counts, len(texts), tail_level(confidence))
        spots -= _beyond_strays(found, least.tolist())
    return {*spots, *blind_messages, *[numbering.near] * bool(spots)}
