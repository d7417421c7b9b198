"""Gaffke's interval, for the mean of bounded draws and for a ratio of means.

Guarantee. Let x₁…xₙ be independent, each with mean at least 0 and never above b, and let E₀…Eₙ
be standard exponentials. Then K = P(Σ Eᵢxᵢ + E₀b > 0 | x) is a valid p-value at every n
(conjectured by Gaffke in 2005; Vlassis and Thomas, arXiv 2607.08415).

To bound θ = E[total] / E[size], put x = total − t·size. At t = θ its mean is 0, so K(θ) ≤ level
happens with probability at most `level`. K falls as t grows, and the upper limit is where it
reaches `level`. So the limit is below θ only if K(θ) < level. With sizes of 1 this bounds a mean,
and on 0/1 data it is Clopper–Pearson.

The caller ensures independence, the common ratio, and that no draw that could have occurred is
more extreme than `extremes`.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from evalgap.stats.exponential_sum import positive_probability
from evalgap.stats.interval import Floats, Interval, binomial_upper, tail_level
from evalgap.stats.search import crossing

# Above this many distinct losses, they are rounded up to as many steps, which can only widen.
MOST_DISTINCT_LOSSES = 2**14


def mean_upper(losses: ArrayLike, level: float, unseen_weight: float = 1) -> float:
    """Upper limit on the common mean of independent losses in [0, 1].

    It allows for one failure that was not seen, which weighs as much as `unseen_weight` draws.
    """
    given = np.asarray(losses, dtype=float)
    values, counts = np.unique(given, return_counts=True)
    if unseen_weight == 1 and np.isin(values, (0, 1)).all():
        return float(binomial_upper(values @ counts, counts.sum(), level))
    if len(values) > MOST_DISTINCT_LOSSES:
        steps = MOST_DISTINCT_LOSSES - 1
        values, counts = np.unique(np.ceil(given * steps) / steps, return_counts=True)
    return ratio_upper(values, np.ones(len(values)), counts, [[unseen_weight] * 2], level)


def mean_lower(losses: ArrayLike, level: float) -> float:
    values = np.asarray(losses, dtype=float)
    return 1 - mean_upper(1 - values, level)


def mean_interval(losses: ArrayLike, confidence: float = 0.95) -> Interval:
    """Interval for the common mean of independent losses in [0, 1]."""
    values = np.asarray(losses, dtype=float)
    level = tail_level(confidence)
    estimate = float(values.mean()) if values.size else None
    return Interval(estimate, mean_lower(values, level), mean_upper(values, level))


def ratio_upper(
    totals: ArrayLike, sizes: ArrayLike, counts: ArrayLike, extremes: ArrayLike, level: float
) -> float:
    """Upper limit, within [0, 1], on E[total] / E[size].

    The draw (totals[j], sizes[j]) occurred counts[j] times, and sizes are never negative.
    `extremes` lists (total, size) pairs such that, at each t in [0, 1], one of them has
    total − t·size at least as large as any possible draw has.
    """
    total, size, count = (np.asarray(each, dtype=float) for each in (totals, sizes, counts))
    extreme_total, extreme_size = np.asarray(extremes, dtype=float).T
    occurred = count > 0
    total, size, count = total[occurred], size[occurred], np.append(count[occurred], 1)

    def weights(rate: float) -> Floats:
        return np.append(total - rate * size, (extreme_total - rate * extreme_size).max())

    def excess(rate: float) -> float:
        """K(rate) − level on the probit scale, where it is nearly linear."""
        p_value = positive_probability(weights(rate), count)
        return float(ndtri(np.clip(p_value, 1e-300, 1 - 1e-16)) - ndtri(level))

    whole_size = count[:-1] @ size
    if whole_size <= 0:
        return 1.0
    centre = float(np.clip(count[:-1] @ total / whole_size, 0, 1))
    spread = np.sqrt(count @ weights(centre) ** 2) / whole_size
    return crossing(excess, centre + (1 - ndtri(level)) * spread, slope=-1 / max(spread, 1e-12))
