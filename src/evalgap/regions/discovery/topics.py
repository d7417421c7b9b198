"""Topics that the eval lacks, found in the embeddings of all the sampled rows.

A small or broad topic has too few rows to be both proposed on one half and confirmed on the other.
So here each row is scored by a fit that leaves it out, and the whole search is then repeated with
the sides shuffled, which shows how much it finds where there is nothing.

Guarantee. If eval and traffic rows are independent draws from one population, then given the
pooled draws the real sides are one more shuffle. So their evidence ranks among the top `level` of
all with probability at most `level`, whatever the search does. Repeats of a draw are one family,
and change nothing. Texts so popular that they are drawn twice lie outside this argument. Families
on both sides count as the eval's and are not shuffled, so that the eval looks richer among popular
texts, which works against a report there. The tests simulate that case.

The caller ensures that neither the vectors nor their order depend on the sides.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from evalgap.regions.discovery.confirm import LEAST_RATIO
from evalgap.regions.discovery.kernels import largest, ridge_inverse
from evalgap.regions.discovery.lexical import Mask, Matrix
from evalgap.regions.discovery.propose import log_ratio
from evalgap.regions.discovery.rules import unit_length

NEIGHBOURS, SMOOTHING_STEPS, OWN_WEIGHT = 8, 3, 0.2
DIMENSIONS = 96
RIDGE_PER_ITEM, LEAST_RIDGE = 0.002, 1.0
POWER_STEPS = 25
LARGEST_SHARE = 1 / 3
MOST_TOPICS = 5
FEWEST_FAMILIES = 60
# There are enough shuffles for the threshold to be the one of this rank, so that it is steady.
RANK, MOST_SHUFFLES = 4, 1_000
ROWS_AT_ONCE = 500


def lacking_topics(
    vectors: Matrix,
    in_eval: Mask,
    in_traffic: Mask,
    level: float,
    seed: int,
    advance: Callable[[float], None] = lambda _: None,
) -> list[Mask]:
    """Topics that do not overlap, the clearest first. Each row is a family, on either side."""
    if len(vectors) < FEWEST_FAMILIES or not in_eval.any():
        return []
    points = _smoothed(vectors)
    evidence, members = _best_topic(points, in_eval)
    threshold = _threshold(points, in_eval, in_eval != in_traffic, evidence, level, seed, advance)
    found: list[Mask] = []
    free = np.ones(len(points), bool)
    while evidence > threshold and len(found) < MOST_TOPICS:
        topic = np.zeros_like(free)
        topic[free] = members
        if in_traffic[topic].sum() / in_traffic.sum() < LEAST_RATIO * topic[in_eval].mean():
            break
        found.append(topic)
        free &= ~topic
        evidence, members = _best_topic(points[free], in_eval[free])
    return found


def _smoothed(vectors: Matrix) -> Matrix:
    """Each vector drawn towards its neighbours, which keeps its topic and drops its phrasing."""
    own = unit_length(vectors - vectors.mean(axis=0))
    blocks = np.split(own, range(ROWS_AT_ONCE, len(own), ROWS_AT_ONCE))
    nearest = np.concatenate([largest(block @ own.T, NEIGHBOURS + 1)[:, 1:] for block in blocks])
    weights = np.full(nearest.size, (1 - OWN_WEIGHT) / NEIGHBOURS, np.float32)
    starts = np.arange(len(own) + 1) * NEIGHBOURS
    links = csr_array((weights, nearest.ravel(), starts), shape=(len(own), len(own)))
    points = own
    for _ in range(SMOOTHING_STEPS):
        points = unit_length(OWN_WEIGHT * own + links @ points)
    points -= points.mean(axis=0)
    return unit_length(points @ np.linalg.eigh(points.T @ points)[1][:, -DIMENSIONS:])


def _best_topic(points: Matrix, in_eval: Mask) -> tuple[float, Mask]:
    """The evidence at the best cut in the scores, and the rows above the likely cuts' mean."""
    if in_eval.all():
        return -math.inf, in_eval
    scores = _scores(points, in_eval)
    order = np.argsort(-scores, kind="stable")[: math.ceil(LARGEST_SHARE * len(scores))]
    items = in_eval[order].cumsum()
    totals = (~in_eval).sum(), in_eval.sum()
    evidence = log_ratio(np.arange(1, len(order) + 1) - items, items, *totals)
    cut = np.average(scores[order], weights=np.exp(evidence - evidence.max()))
    return float(evidence.max()), scores >= min(cut, scores[order[0]])


def _scores(points: Matrix, in_eval: Mask) -> Matrix:
    """As `kernels.Contrast` does, but in few dimensions, which is quick enough to repeat."""
    items, rows = points[in_eval], points[~in_eval]
    ridge = max(RIDGE_PER_ITEM * len(items), LEAST_RIDGE)
    unexplained = points @ ridge_inverse(items.T @ items, ridge)
    leverage = np.einsum("ij,ij->i", unexplained, points)
    of_rows, own = unexplained[~in_eval], leverage[~in_eval]
    scores, likeness = np.empty_like(leverage), np.ones_like(own)
    for _ in range(POWER_STEPS):
        # The root keeps a broad topic from shrinking to its tightest part.
        weights = np.sqrt(np.maximum(likeness, 0) / max(likeness.max(), 1e-12))
        direction = weights @ rows
        likeness = of_rows @ direction - own * weights
    scores[~in_eval] = likeness
    scores[in_eval] = unexplained[in_eval] @ direction / (1 - leverage[in_eval])
    return np.asarray(scores)


def _threshold(
    points: Matrix,
    in_eval: Mask,
    one_sided: Mask,
    evidence: float,
    level: float,
    seed: int,
    advance: Callable[[float], None],
) -> float:
    """What at most `level` of all shuffles exceed; infinite once `evidence` is known not to."""
    rng, shuffles = np.random.default_rng([seed, 5]), min(math.ceil(RANK / level), MOST_SHUFFLES)
    rank = int(level * (shuffles + 1))
    highest = [-math.inf] * rank
    for _ in range(shuffles):
        if not rank or highest[0] >= evidence:
            return math.inf
        shuffled = in_eval.copy()
        shuffled[one_sided] = rng.permutation(in_eval[one_sided])
        found = _best_topic(points, shuffled)[0]
        highest = sorted([*highest, found])[1:]
        advance(1 / shuffles)
    return highest[0]
