"""A joint confidence region for several rates, as a union of boxes.

Bonferroni lets every rate be off by its full margin at once, so the margins add up. Independent
samples are seldom all unlucky together, and this region makes them share one budget instead.

Guarantee. Take for each rate nested limits at levels a₀ > a₁ > … > a_K, and let Nᵢ be the first
step whose limits hold rate i (K + 1 if none does). Valid limits give P(Nᵢ > n) ≤ aₙ. If that also
holds given N₁…Nᵢ₋₁, as it does for independent samples, then ΣNᵢ is stochastically no larger than
a sum of independent variables with P(N > n) = aₙ exactly. That sum's law is a convolution, and the
levels are scaled until it exceeds K with probability `level`. So except with that probability
ΣNᵢ ≤ K: the true rates lie in one of the boxes (n₁…n_k) with Σnᵢ = K. The largest value that a
function takes on any of the boxes is then an upper limit for it.

Any falling levels would be valid. Normal tails only give the region a rounded shape.
"""

from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations

import numpy as np
from scipy.special import ndtr

from evalgap.stats.interval import Floats, Integers
from evalgap.stats.search import crossing

_LARGEST_RADIUS = 10.0


@dataclass(frozen=True)
class Shape:
    """`rates` rates, each bounded on 1 or 2 `sides`, share a budget of `steps` = K.

    A rate that is z standard errors off spends in proportion to z**power.
    """

    rates: int
    sides: int
    steps: int
    power: float


@cache
def boxes(shape: Shape) -> Integers:
    """Every way to share out the budget: one row for each rate, one column for each box."""
    slots = shape.steps + shape.rates - 1
    dividers = np.fromiter(
        chain.from_iterable(combinations(range(slots), shape.rates - 1)), dtype=np.int64
    ).reshape(-1, shape.rates - 1)
    return np.ascontiguousarray(np.diff(dividers, prepend=-1, append=slots).T - 1)


@cache
def levels(shape: Shape, level: float) -> Floats:
    """The level of each one-sided limit at each step, for a region that misses at `level`."""
    reach = ((np.arange(shape.steps + 1) + 0.5) / (shape.steps + 0.5)) ** (1 / shape.power)

    def tails(scale: float) -> Floats:
        return np.asarray(ndtr(-_LARGEST_RADIUS * scale * reach))

    def excess(scale: float) -> float:
        spent = -np.diff(shape.sides * tails(scale), prepend=1)
        total = np.ones(1)
        for _ in range(shape.rates):
            total = np.convolve(total, spent)[: shape.steps + 1]
        return float(1 - total.sum() - level)

    return tails(crossing(excess, guess=0.3, slope=-1))
