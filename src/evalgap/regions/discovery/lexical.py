"""The lexical view: which words, word pairs, word pieces, scripts and layouts a text has."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

Matrix: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = "csr_array[np.float32, tuple[int, int]]"

COLUMNS = 1 << 22
LONGEST_TEXT = 12_000
BATCH_BYTES = 1_500_000
PIECE = 4
PIECES_PER_WORD = 12

# Scripts without spaces give one token a character. So does each mark or symbol.
_TOKEN = r"[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+|\S"
_SCRIPTS = (
    *("Arabic", "Armenian", "Bengali", "Cyrillic", "Devanagari", "Ethiopic", "Georgian", "Greek"),
    *("Gujarati", "Gurmukhi", "Han", "Hangul", "Hebrew", "Hiragana", "Kannada", "Khmer"),
    *("Malayalam", "Myanmar", "Sinhala", "Tamil", "Telugu", "Thai"),
)
WORD_TRAITS = {f"{script} script": rf"\p{{{script}}}" for script in _SCRIPTS} | {
    "accented letters": r"[\p{Latin}&&[^a-z]]",
    "emoji": r"\p{Extended_Pictographic}",
    "digits inside words": r"[a-z][0-9]+[a-z]",
    "very long words": r"^.{25}",
}
TEXT_TRAITS = {
    "no text": r"^\s*$",
    "all capitals": r"^[^a-z]*[A-Z]{2}[^a-z]*$",
    "several lines": r"\S\s*\n\s*\S",
}
TRAITS = [*WORD_TRAITS, *TEXT_TRAITS]
"""The names of the first columns. The rest are hashed."""


def clip(texts: pl.Series, length: int) -> pl.Series:
    """Keep both ends of a long text: a request usually stands before or after its material."""
    long = texts.str.len_chars() > length
    if not long.any():
        return texts
    return (texts.str.head(length // 2) + " " + texts.str.tail(length // 2)).zip_with(long, texts)


def batches(texts: pl.Series) -> Iterator[slice]:
    """Runs of rows that are small enough to take apart in memory."""
    sizes = texts.str.len_bytes().fill_null(0).cast(pl.Int64) + 8
    starts = np.flatnonzero(np.diff(sizes.cum_sum().to_numpy() // BATCH_BYTES, prepend=-1))
    for start, stop in zip(starts, [*starts[1:], len(texts)], strict=True):
        yield slice(int(start), int(stop))


def tokens(texts: pl.Series) -> pl.DataFrame:
    """One `row` and `word` for each token, in order."""
    words = clip(texts, LONGEST_TEXT).str.to_lowercase().str.extract_all(_TOKEN)
    return words.to_frame("word").with_row_index("row").explode("word").drop_nulls()


def features(texts: pl.Series) -> Sparse:
    """A 0/1 matrix of texts by features. Each row depends on its own text alone."""
    found = tokens(texts)
    words = found["word"].unique(maintain_order=True)
    places = found["word"].replace_strict(words, np.arange(len(words)), return_dtype=pl.UInt32)
    has_word = presence(found["row"], places, (len(texts), len(words)))
    word, row = pl.col("word"), pl.col("row")
    pairs = found.select(row, column=_column(word.hash(1) ^ word.shift().hash(2)))
    rest = pl.concat(
        [
            pairs.filter(row == row.shift()),
            # The whole text, so that one much repeated message can be a region.
            texts.to_frame("word").with_row_index("row").select(row, column=_column(word.hash(3))),
            *_traits(texts, TEXT_TRAITS),
        ]
    )
    others = presence(rest["row"], rest["column"], (len(texts), COLUMNS))
    matrix: Sparse = has_word @ _word_features(words) + others
    matrix.data[:] = 1
    return matrix


def presence(rows: pl.Series, columns: pl.Series, shape: tuple[int, int]) -> Sparse:
    places = (rows.cast(pl.Int32).to_numpy(), columns.cast(pl.Int32).to_numpy())
    return csr_array((np.ones(len(rows), np.float32), places), shape=shape)


def _word_features(words: pl.Series) -> Sparse:
    padded = ("<" + words + ">").to_frame("word").with_row_index("row")
    word = pl.col("word")
    parts = [padded.select("row", column=_column(word.hash(4))), *_traits(words, WORD_TRAITS)]
    for start in range(PIECES_PER_WORD):
        padded = padded.filter(word.str.len_chars() >= start + PIECE)
        parts.append(padded.select("row", column=_column(word.str.slice(start, PIECE).hash(5))))
    found = pl.concat(parts)
    return presence(found["row"], found["column"], (len(words), COLUMNS))


def _traits(texts: pl.Series, patterns: dict[str, str]) -> Iterator[pl.DataFrame]:
    for name, pattern in patterns.items():
        rows = texts.str.contains(pattern).arg_true().to_frame("row")
        yield rows.with_columns(column=pl.lit(TRAITS.index(name), pl.UInt64))


def _column(hashes: pl.Expr) -> pl.Expr:
    return hashes % (COLUMNS - len(TRAITS)) + len(TRAITS)


@dataclass(frozen=True)
class Vocabulary:
    """TF-IDF weights for the features that at least two of the fitted texts have."""

    texts: int
    # The features that any of them has, and how many do.
    seen: NDArray[np.int32]
    texts_with: Matrix

    @classmethod
    def fit(cls, matrix: Sparse) -> "Vocabulary":
        seen, counts = np.unique(matrix.indices, return_counts=True)
        return cls(matrix.shape[0], seen.astype(np.int32), counts.astype(np.float32))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Every task on a cluster carries a copy, which must leave out the large `rarity`."""
        return Vocabulary, (self.texts, self.seen, self.texts_with)

    @cached_property
    def columns(self) -> NDArray[np.int32]:
        return self.seen[self.texts_with >= 2]

    @cached_property
    def rarity(self) -> Matrix:
        rarity = np.full(COLUMNS, np.log(np.float32(self.texts + 2)), np.float32)
        rarity[self.seen] = np.log((self.texts + 2) / (self.texts_with + 1))
        return rarity

    def weigh(self, matrix: Sparse) -> Sparse:
        weighted = matrix.copy()
        weighted.data = self.rarity[matrix.indices] ** 2
        weighted.data /= np.repeat(weighted.sum(axis=1), np.diff(matrix.indptr))
        np.sqrt(weighted.data, out=weighted.data)
        return weighted[:, self.columns]
