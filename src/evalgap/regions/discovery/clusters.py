"""Clusters of embeddings that the eval lacks, found and tested on all the sampled rows.

A small, tight topic has too few rows to be both proposed on one half and confirmed on the other.
Clusters that are drawn without knowing which side a text is on need no such split.

Guarantee. Under the suppositions in `confirm`, a cluster is reported with probability at most
`level`. Let one random draw stand for each family. Given the pooled draws, the clusters are fixed,
and the families that eval draws stand for are a random subset. Pick at random as many of those as
there are families with no traffic copy, which cannot be more. They are exchangeable with the
shuffles below, so their smallest p-value over the clusters passes the threshold with probability
at most `level`. Counting every family with an eval copy instead can only raise each p-value.

The caller ensures that neither the vectors nor their order depend on the sides.
"""

import numpy as np
from scipy.sparse import csr_array

from evalgap.regions.discovery.confirm import LEAST_RATIO, hypergeometric
from evalgap.regions.discovery.kernels import RIDGE, largest
from evalgap.regions.discovery.lexical import Mask, Matrix, Sparse
from evalgap.regions.discovery.propose import log_ratio
from evalgap.regions.discovery.rules import Rule, unit_length
from evalgap.stats.interval import Floats, Integers

LINKS = 12
CENTRES = 400
STEPS = 10
SIZES = np.round(30 * 1.25 ** np.arange(13)).astype(np.int64)
CLUSTERS = CENTRES * len(SIZES)
SHUFFLES = 999
ROWS_AT_ONCE = 500


def lacking_clusters(
    vectors: Matrix, in_eval: Mask, in_traffic: Mask, level: float, seed: int
) -> list[Mask]:
    """Clusters that do not overlap, the clearest first. Each row is a family, on either side."""
    sizes = SIZES[len(vectors) // 2 >= SIZES]
    if not len(sizes):
        return []
    # A cluster is the first few families of one order.
    orders = _walks(unit_length(vectors - vectors.mean(axis=0)), sizes[-1])
    counts = np.arange(sizes[-1] + 1)
    marked = int((~in_traffic).sum())
    p_values = np.stack([hypergeometric(counts, k, marked, len(vectors)).cumsum() for k in sizes])
    threshold = _threshold(orders, sizes, p_values, ~in_traffic, level, seed)

    items, rows = (side[orders].cumsum(axis=1)[:, sizes - 1] for side in (in_eval, in_traffic))
    passes = p_values[np.arange(len(sizes)), items] < threshold
    passes &= rows * in_eval.sum() >= LEAST_RATIO * items * in_traffic.sum()
    evidence = log_ratio(rows, items, in_traffic.sum(), in_eval.sum())
    found: list[Mask] = []
    while passes.any():
        order, size = np.unravel_index(np.where(passes, evidence, -np.inf).argmax(), passes.shape)
        found.append(np.isin(np.arange(len(vectors)), orders[order, : sizes[size]]))
        passes &= found[-1][orders].cumsum(axis=1)[:, sizes - 1] == 0
    return found


def cluster_rule(vectors: Matrix, members: Mask, words: int) -> Rule:
    """A ridge regression on the embeddings, cut halfway between the members and the others."""
    design = np.column_stack([vectors, np.ones(len(vectors), np.float32)])
    gram = design.T @ design + RIDGE * np.eye(design.shape[1])
    weights = np.linalg.solve(gram, design.T @ members).astype(np.float32)
    scores = design @ weights
    threshold = float(scores[members].mean() + scores[~members].mean()) / 2
    return Rule.fitted(np.zeros(words, np.float32), weights[:-1], float(weights[-1]), threshold)


def _walks(vectors: Matrix, count: int) -> Integers:
    """For each centre, the rows whose random walks most often end at the centre.

    A walk steps between nearest neighbours, so it fills a cluster of any shape before it leaves.
    """
    size = len(vectors)
    blocks = np.split(vectors, range(ROWS_AT_ONCE, size, ROWS_AT_ONCE))
    linked = np.concatenate([largest(block @ vectors.T, LINKS) for block in blocks])
    one_way = _incidence(linked, size)
    links: Sparse = csr_array(one_way + one_way.T)
    degrees = links @ np.ones((size, 1), np.float32)
    chances = np.eye(size, min(CENTRES, size), dtype=np.float32)
    for _ in range(STEPS):
        chances = links @ chances / degrees
    return largest(chances.T, count)


def _threshold(
    orders: Integers, sizes: Integers, p_values: Floats, marked: Mask, level: float, seed: int
) -> float:
    """What the smallest p-value falls below in at most `level` of all shuffles of the sides."""
    rng = np.random.default_rng([seed, 5])
    shuffled = rng.permuted(np.tile(marked, (SHUFFLES, 1)), axis=1).T.astype(np.float32, order="C")
    items = np.zeros((len(orders), SHUFFLES), np.int64)
    smallest = np.ones(SHUFFLES)
    for added, of_size in zip(np.split(orders, sizes, axis=1), p_values, strict=False):
        items += (_incidence(added, len(marked)) @ shuffled).astype(np.int64)
        smallest = np.minimum(smallest, of_size[items.min(axis=0)])
    return float(np.sort(np.append(smallest, 0))[int(level * (SHUFFLES + 1))])


def _incidence(columns: Integers, width: int) -> Sparse:
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    ones = np.ones(columns.size, np.float32)
    return csr_array((ones, columns.ravel(), starts), shape=(len(columns), width))
