"""Families of copies and near-copies. Each family counts as one piece of evidence."""

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import betainc

from evalgap.regions.discovery.lexical import COLUMNS, Mask, Sparse, batches, presence, tokens
from evalgap.stats.interval import Integers

# Near-copies differ in about two words at most, leaving aside case, numbers and punctuation.
MOST_DIFFERING_PAIRS = 4
LEAST_SHARED = 0.6
# Word pairs as common as a system prompt's say nothing about copying.
COMMON_PAIR_SHARE = 0.1
SKETCHES = 12
# Whatever makes up this much of the traffic is how people use the product, not a retry.
BULK_SHARE = 0.01
LEAST_BULK = 20


def copy_key(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all(r"[\s\p{P}]+", "")


def find_families(texts: pl.Series, in_eval: Mask, level: float) -> Integers:
    """Number the families in the two sides' pooled texts.

    The numbering ignores which side a text is on, as the exact test requires, with two exceptions.
    Together they arise with probability at most `level` if all rows are draws from one population.
    """
    keys = pl.select(copy_key(pl.lit(texts))).to_series()
    copies = keys.rank("dense").to_numpy().astype(np.int64) - 1
    near = _near_copies(texts.gather(np.unique(copies, return_index=True)[1]))
    traffic_rows = int((~in_eval).sum())
    bulk = max(BULK_SHARE * traffic_rows, LEAST_BULK)
    eval_part = in_eval.mean()

    # A large family is a template with its slots filled, and each filling is evidence of its own.
    # First exception: the eval repeats it far more than chance allows.
    large = np.bincount(near) >= bulk
    in_family = [np.bincount(near[copies], side, len(large)) for side in (in_eval, ~in_eval)]
    chance = betainc(np.maximum(in_family[0], 1e-9), in_family[1] + 1, eval_part)
    template = (large & (chance * large.sum() > level / 2))[near[copies]]
    families = np.where(template, len(texts) + copies, near[copies])

    # Second exception: a message in bulk that the eval never saw. Each row of it is evidence.
    rows = np.bincount(copies)
    chance = (1 - eval_part) ** (rows - 1) * traffic_rows / bulk
    pasted = (rows >= bulk) & (np.bincount(copies, in_eval) == 0) & (chance <= level / 2)
    families = np.where(pasted[copies], 2 * len(texts) + np.arange(len(texts)), families)
    return np.unique(families, return_inverse=True)[1].astype(np.int64)


def _near_copies(texts: pl.Series) -> Integers:
    """Compare each text with its neighbours in a few orders of their MinHash sketches."""
    pairs = _word_pairs(texts)
    sizes = np.diff(pairs.indptr)
    rows = np.flatnonzero(sizes)
    hashes = pl.Series(pairs.indices)
    sketches = [
        np.minimum.reduceat(hashes.hash(seed).to_numpy(), pairs.indptr[rows])
        for seed in range(SKETCHES)
    ]
    links = []
    for number in range(SKETCHES):
        order = np.lexsort((sketches[number - 1], sketches[number]))
        alike = np.flatnonzero(np.diff(sketches[number][order]) == 0)
        one, other = rows[order[alike]], rows[order[alike + 1]]
        shared = np.diff((pairs[one] * pairs[other]).indptr)
        longer = np.maximum(sizes[one], sizes[other])
        close = (shared >= LEAST_SHARED * longer) & (longer - shared <= MOST_DIFFERING_PAIRS)
        links.append([one[close], other[close]])
    one, other = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(one)), (one, other)), shape=(len(texts), len(texts)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _word_pairs(texts: pl.Series) -> Sparse:
    row, word = pl.col("row"), pl.col("word")
    pair = (word.hash(1) ^ word.shift().hash(2)) % COLUMNS
    found = pl.concat(
        tokens(texts[batch])
        .filter(word.str.contains(r"\p{L}"))
        .select(row + batch.start, pair=pair.cast(pl.UInt32))
        .filter(row == row.shift())
        for batch in batches(texts)
    )
    matrix = presence(found["row"], found["pair"], (len(texts), COLUMNS))
    most = max(COMMON_PAIR_SHARE * len(texts), LEAST_BULK)
    matrix.data[:] = np.bincount(matrix.indices)[matrix.indices] <= most
    matrix.eliminate_zeros()
    return matrix
