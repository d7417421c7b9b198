"""Learn candidate regions from the proposing rows, and place any row in them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import vstack

from evalgap.progress import progress
from evalgap.regions.discovery import lexical
from evalgap.regions.discovery.boilerplate import Boilerplate, find_boilerplate
from evalgap.regions.discovery.lexical import Matrix, Vocabulary
from evalgap.regions.discovery.propose import ROUNDS, propose
from evalgap.regions.discovery.rules import Rule, Views, first_match, unit_length
from evalgap.stats.interval import Integers

# Given rows' places and their texts without boilerplate, returns their embeddings.
Embed = Callable[[Integers, pl.Series], Matrix]
MOST_ROWS_AT_ONCE = 20_000


def no_vectors(rows: Integers, _: pl.Series) -> Matrix:
    return np.zeros((len(rows), 0), np.float32)


@dataclass(frozen=True)
class Candidates:
    """A row's region depends only on its own text, or on that and the vector given for it."""

    boilerplate: Boilerplate
    vocabulary: Vocabulary
    embed: Embed
    centre: Matrix
    rules: list[Rule]

    def regions(
        self, texts: pl.Series, rows: Integers, advance: Callable[[float], None] = lambda _: None
    ) -> Integers:
        found = np.zeros(len(rows), np.int64)
        if not self.rules:
            return found
        for start in range(0, len(rows), MOST_ROWS_AT_ONCE):
            some = slice(start, start + MOST_ROWS_AT_ONCE)
            for batch, views in self.views(texts, rows[some]):
                found[some][batch] = first_match(self.rules, views)
                advance(batch.stop - batch.start)
        return found

    def views(self, texts: pl.Series, rows: Integers) -> Iterator[tuple[slice, Views]]:
        """What the rules read, for one run of the rows after another."""
        own = self.boilerplate.remove(texts.gather(rows))
        vectors = unit_length(unit_length(self.embed(rows, own)) - self.centre)
        for batch in lexical.batches(own):
            yield batch, Views(self.vocabulary.weigh(lexical.features(own[batch])), vectors[batch])


def fit(
    texts: pl.Series, proposers: tuple[Integers, Integers], embed: Embed, *, embed_all: bool
) -> Candidates:
    boilerplate = find_boilerplate(*map(texts.gather, proposers))
    if embed_all and len(texts) <= MOST_ROWS_AT_ONCE:
        # In one go, the batches hardly change when rows are added, and so stay in the cache.
        embed(np.arange(len(texts)), boilerplate.remove(texts))
    rows = np.concatenate(proposers)
    own = boilerplate.remove(texts.gather(rows))
    vectors = unit_length(embed(rows, own))
    centre = vectors.mean(axis=0)
    with progress("Looking for blind spots", ROUNDS) as advance:
        matrix = vstack([lexical.features(own[batch]) for batch in lexical.batches(own)], "csr")
        vocabulary = Vocabulary.fit(matrix)
        views = Views(vocabulary.weigh(matrix), unit_length(vectors - centre))
        rules = propose(views, len(proposers[0]), use_vectors=embed_all, advance=advance)
    if not embed_all:
        embed, centre = no_vectors, centre[:0]
    return Candidates(boilerplate, vocabulary, embed, centre, rules)
