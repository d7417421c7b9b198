"""A name and typical examples for a region, from a sample of its rows."""

import numpy as np
import polars as pl

from evalgap.regions.discovery.lexical import (
    TRAITS,
    Mask,
    Sparse,
    Vocabulary,
    clip,
    features,
    tokens,
)
from evalgap.stats.interval import Integers

MOST_ROWS = 1_000
LONGEST_READ = 2_000
NAME_PARTS = 4
LONGEST_PART = 24
EXAMPLES = 5
# "Devanagari script" tells a reader more than one of its words, and an apostrophe far less.
_WORTH = (
    pl.when(pl.col("kind") == 0)
    .then(1.25)
    .when(pl.col("term").str.contains(r"^[a-z'’\".,-]$"))
    .then(0.3)
    .otherwise(1.0)
)


def name(inside: pl.Series, outside: pl.Series) -> str:
    """The words and traits that most of the region has and the rest lacks, the clearest first."""
    terms, others = _terms(inside), _terms(outside)
    common = others.group_by("term").agg(elsewhere=pl.len() / len(outside))
    terms = terms.join(common, on="term", how="left").fill_null(0)
    parts: list[str] = []
    while len(parts) < NAME_PARTS and terms.height:
        share, elsewhere = pl.len() / len(inside), pl.first("elsewhere")
        # Each further part is judged on the rows that the name does not describe yet.
        scored = terms.group_by("term", "kind").agg(
            score=(share * (share / (elsewhere + 0.005)).log()).round(2)
        )
        scored = scored.with_columns(pl.col("score") * _WORTH)
        term, _, score = scored.sort(-pl.col("score"), "kind", "term").row(0)
        if parts and score <= 0.05:
            break
        parts.append(term if len(term) <= LONGEST_PART else term[: LONGEST_PART - 1] + "…")
        terms = terms.filter(~(pl.col("term") == term).any().over("row"))
    return ", ".join(parts)


def _terms(texts: pl.Series) -> pl.DataFrame:
    """Each row's traits, words and phrases. The lower `kind` wins a tie."""
    texts = clip(texts, LONGEST_READ)
    rows, traits = features(texts)[:, : len(TRAITS)].nonzero()
    row, word = pl.col("row"), pl.col("word")
    words = tokens(texts).filter(~word.str.contains(r"\p{C}"))
    spelt = word.str.contains(r"^\w+$")
    pair = pl.concat_str(word.shift(), word, separator=" ")
    found = [
        pl.DataFrame({"row": rows, "term": pl.Series(TRAITS).gather(traits)}),
        words.filter(spelt).select(row, term=word),
        words.select(row, term=pl.when(spelt, spelt.shift(), row == row.shift()).then(pair)),
        words.filter(~spelt).select(row, term=word),
    ]
    kinds = [part.with_columns(kind=kind) for kind, part in enumerate(found)]
    return pl.concat(kinds, how="vertical_relaxed").drop_nulls().unique(["row", "term"])


def typical(texts: pl.Series) -> Integers:
    """The places of a few texts that are like the others, but not like one another."""
    distinct = texts.is_first_distinct().to_numpy()
    matrix = features(clip(texts, LONGEST_READ))
    weights: Sparse = Vocabulary.fit(matrix).weigh(matrix)
    merit = weights @ np.asarray(weights.mean(axis=0)) + 1e-6
    chosen: list[int] = []
    left: Mask = distinct.copy()
    while len(chosen) < EXAMPLES and left.any():
        chosen.append(int(np.where(left, merit, -1).argmax()))
        left[chosen[-1]] = False
        merit *= np.maximum(1 - weights @ weights[[chosen[-1]]].toarray()[0], 0)
    return np.array(chosen, np.int64)
