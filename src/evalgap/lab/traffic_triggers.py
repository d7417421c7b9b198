"""Draw keyword and topic triggers from real traffic."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from evalgap.lab.inputs import Mask
from evalgap.lab.text_triggers import Topics

# Any eval that resembles the traffic at all meets a commoner trigger.
LARGEST_SHARE = 0.3
_TRIES_PER_TOPIC = 5


@dataclass(frozen=True)
class Candidate:
    kind: Literal["keyword", "topic"]
    name: str
    # For each of the texts that `draw_triggers` was given.
    fires: Mask


def draw_triggers(
    topics: Topics, traffic: list[str], others: list[str], count: int, least: float, rng: Generator
) -> Iterator[Candidate]:
    """Up to `count` triggers, each in over a share `least` of the traffic. `fires` has it first."""
    from scipy.sparse import vstack

    vectors = vstack([topics.known, topics.vectors(others)])
    largest = max(LARGEST_SHARE, (1 + least) / 2 if least > LARGEST_SHARE / 2 else 0)
    keywords = _keywords(topics, vectors.tocsc(), least, largest, rng)
    themes = _topics(topics, traffic, vectors, count, least, largest, rng)
    return islice(filter(None, chain.from_iterable(zip_longest(keywords, themes))), count)


def _keywords(
    topics: Topics, columns: Any, least: float, largest: float, rng: Generator
) -> Iterator[Candidate]:
    shares = topics.known.getnnz(axis=0) / topics.known.shape[0]
    for word in rng.permutation(np.flatnonzero((shares > least) & (shares <= largest))):
        yield Candidate("keyword", str(topics.words[word]), columns[:, [word]].toarray()[:, 0] > 0)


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
