"""How much more evidence would probably give a verdict. This is advice, not a guarantee."""

import numpy as np
from scipy.special import bdtrik, ndtri

from evalgap.stats.interval import Floats, Integers, binomial_upper
from evalgap.stats.search import least_count
from evalgap.stats.stratified import SEPARATE_SHARE, TrafficSample, pooled_upper

POWER = 0.8
MOST_LABELS = 10**7


def labels_to_settle(rate: float, max_risk: float, level: float) -> int | None:
    """The size of a uniform draw that gives a verdict about 80% of the time, if `rate` is true."""
    if rate > max_risk:
        rate, max_risk = 1 - rate, 1 - max_risk

    def settles(size: int) -> bool:
        # A draw has its size only on average.
        drawn = max(size - np.sqrt(size), 1)
        none_fail = drawn * np.log1p(-rate) >= np.log(POWER)
        failures = 0 if none_fail else bdtrik(POWER, drawn, rate) + 0.5
        return bool(binomial_upper(failures, drawn, level) <= max_risk)

    return least_count(settles, MOST_LABELS, precision=0.01)


def items_to_match(sizes: Integers, shares: Floats, total: float) -> Integers:
    """The eval items to add so that each region has its share of `total`."""
    return np.asarray(np.maximum(np.ceil(total * shares) - sizes, 0), dtype=np.int64)


def items_to_settle(
    sizes: Integers,
    means: Floats,
    rate: float,
    traffic: TrafficSample,
    max_risk: float,
    level: float,
    most: int,
) -> Integers | None:
    """Eval items by region that would bring the limit to `max_risk`, if they fail at `rate`."""

    def settles(total: int) -> bool:
        added = items_to_match(sizes, traffic.shares, total)
        unlucky = rate + ndtri(POWER) * np.sqrt(rate * (1 - rate) / max(added.sum(), 1))
        grown = (sizes + added).astype(float)
        mixed = (sizes * means + added * min(unlucky, 1)) / np.maximum(grown, 1)
        return pooled_upper(grown, mixed, traffic, level * (1 - SEPARATE_SHARE)) <= max_risk

    total = least_count(settles, most, precision=0.1) if settles(most) else None
    return None if total is None else items_to_match(sizes, traffic.shares, total)
