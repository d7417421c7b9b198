"""Draw region, keyword and topic triggers from real traffic."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.random import Generator

from evalgap.lab.inputs import Mask
from evalgap.lab.text_triggers import Topics
from evalgap.regions.partition import Partition
from evalgap.stats.interval import Integers

# Any eval that resembles the traffic at all meets a commoner trigger.
LARGEST_SHARE = 0.3
_TRIES_PER_TOPIC = 5
# scikit-learn lists these as stop words, but traffic can be about them.
_MEANINGFUL = {"amount", "bill", "call", "fire", "interest", "name", "system"}


@dataclass(frozen=True)
class Candidate:
    kind: Literal["region", "keyword", "topic"]
    name: str
    # For each traffic row, then each eval record, then each row to label.
    fires: Mask


def region_triggers(
    partition: Partition, traffic: Integers, items: pl.Series, sheet: Integers, least: float
) -> Iterator[Candidate]:
    """The audit's regions, blind spots first and then by size, given each row's region."""
    shares = np.bincount(traffic, minlength=len(partition.names)) / len(traffic)
    for region in np.lexsort((-shares, ~partition.blind)).tolist():
        if least < shares[region] <= (1 if partition.blind[region] else _largest(least)):
            in_eval = items.is_in(partition.cells.filter(region=region)["item"].implode())
            fires = np.concatenate([traffic == region, in_eval.to_numpy(), sheet == region])
            yield Candidate("region", partition.names[region], fires)


def _largest(least: float) -> float:
    return max(LARGEST_SHARE, (1 + least) / 2 if least > LARGEST_SHARE / 2 else 0)


def draw_triggers(
    topics: Topics, traffic: list[str], others: list[str], count: int, least: float, rng: Generator
) -> Iterator[Candidate]:
    """Up to `count` triggers, each in over a share `least` of the traffic. `fires` has it first."""
    from scipy.sparse import vstack

    vectors = vstack([topics.known, topics.vectors(others)])
    largest = _largest(least)
    keywords = _keywords(topics, vectors.tocsc(), least, largest, rng)
    themes = _topics(topics, traffic, vectors, count, least, largest, rng)
    return islice(filter(None, chain.from_iterable(zip_longest(keywords, themes))), count)


def _keywords(
    topics: Topics, columns: Any, least: float, largest: float, rng: Generator
) -> Iterator[Candidate]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    meaningless = ENGLISH_STOP_WORDS - _MEANINGFUL
    shares = topics.known.getnnz(axis=0) / topics.known.shape[0]
    for word in rng.permutation(np.flatnonzero((shares > least) & (shares <= largest))):
        name = str(topics.words[word])
        # Lone letters are what is left of "what's" and "don't".
        if name not in meaningless and not (len(name) == 1 and name.isascii()):
            yield Candidate("keyword", name, columns[:, [word]].toarray()[:, 0] > 0)


def _topics(
    topics: Topics,
    traffic: list[str],
    vectors: Any,
    count: int,
    least: float,
    largest: float,
    rng: Generator,
) -> Iterator[Candidate]:
    for row in rng.integers(len(traffic), size=_TRIES_PER_TOPIC * count):
        topic = topics.around(traffic[row], least * (largest / least) ** rng.random())
        fires = topic.holds(vectors)
        # Copies of one text come in or stay out together, so the share may miss its aim.
        if least < fires[: len(traffic)].mean() <= largest:
            yield Candidate("topic", topic.name, fires)
