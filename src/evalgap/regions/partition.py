"""A division of the eval and the traffic into the same regions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalgap.readers.evaluation import Evaluation, loss_range
from evalgap.readers.traffic import Traffic
from evalgap.stats.interval import Integers, Interval
from evalgap.stats.stratified import TrafficSample

EXAMPLES = 3
EXAMPLE_LENGTH = 300


@dataclass(frozen=True)
class Search:
    """What a search of the text can say besides its spots."""

    # The least share of traffic at which a spot could have been confirmed.
    smallest_share: float
    eval_resembles_nothing: bool
    # Passages that most of the traffic has and the eval lacks, such as a system prompt.
    untested_boilerplate: tuple[str, ...]
    # The share of traffic in messages so common that each is a region.
    repeated_share: float


@dataclass(frozen=True)
class Partition:
    names: list[str]
    # One row for each eval item in each of its regions: item, region, rate, low and high.
    cells: pl.DataFrame
    # The number of a traffic row's region.
    of_traffic: pl.Expr
    sample: TrafficSample
    blind: NDArray[np.bool_]
    # The blind spots, and what is near them, that these labelled records do not speak for.
    unreached_by: Callable[[pl.DataFrame], set[int]]
    # These come only with regions that were found in the text. `measured` holds ε and δ, from
    # rows that did not propose the region.
    search: Search | None = None
    examples: dict[int, list[str]] | None = None
    measured: dict[int, tuple[Interval, Interval]] = field(default_factory=dict)

    def without_text(self) -> Self:
        """Names come from traffic too, so they give way to numbers."""
        search = self.search
        if search:
            search = replace(search, untested_boilerplate=("…",) * len(search.untested_boilerplate))
        names = [f"region {number}" for number in range(len(self.names))]
        return replace(self, names=names, search=search, examples={})

    @property
    def eval_counts(self) -> Integers:
        return np.bincount(self.cells["region"], minlength=len(self.names))

    @property
    def is_blind(self) -> pl.Expr:
        return self.of_traffic.is_in(np.flatnonzero(self.blind).tolist())


def eval_cells(evaluation: Evaluation, regions: pl.Series) -> pl.DataFrame:
    records = evaluation.records.with_columns(region=regions.cast(pl.Int64))
    return records.group_by("item", "region", maintain_order=True).agg(**loss_range())


def first_examples(
    traffic: Traffic, partition: Partition, wanted: list[int]
) -> dict[int, list[str]]:
    """A few different texts from each wanted region."""
    if partition.examples is not None:
        return partition.examples
    examples: dict[int, list[str]] = {region: [] for region in wanted}
    if not (wanted and traffic.has("text")):
        return examples
    columns = {"region": partition.of_traffic, "text": pl.col("text")}
    for found in traffic.map_batches("Finding examples", partial(_first_texts, wanted), columns):
        for number, texts in found.iter_rows():
            distinct = dict.fromkeys([*examples[number], *filter(None, texts)])
            examples[number] = list(distinct)[:EXAMPLES]
        if all(examples.values()):
            break
    return examples


def _first_texts(wanted: list[int], batch: pl.DataFrame) -> pl.DataFrame:
    text = pl.col("text").head(200).str.slice(0, EXAMPLE_LENGTH).str.strip_chars()
    return batch.filter(pl.col("region").is_in(wanted)).group_by("region").agg(text)
