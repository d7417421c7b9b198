"""Exact intervals for a spot's shares, on rows that did not propose it."""

import numpy as np

from evalgap.regions.discovery.confirm import Units
from evalgap.regions.discovery.lexical import Mask
from evalgap.regions.discovery.split import Sample
from evalgap.stats.gaffke import ratio_upper
from evalgap.stats.interval import Integers, Interval, binomial_lower, binomial_upper


def measure(
    sample: Sample, regions: Integers, conversations: Integers | None, tail: float, choices: int
) -> list[tuple[Interval, Interval]]:
    """ε and δ for each spot. Its ε is one of `choices` that could have been reported."""
    size = int(regions.max(initial=0)) + 1
    items = Units.count(sample, sample.confirms, regions[sample.rows].clip(0), size).in_eval
    measured = regions[-len(sample.held_out) :][sample.held_out]

    def traffic_share(inside: Mask) -> Interval:
        if conversations is None:
            return _share(int(inside.sum()), len(inside), tail)
        longest = np.bincount(conversations).max()
        return _share_of_turns(inside, conversations[sample.held_out], longest, tail)

    return [
        (_share(items[region], items.sum(), tail / choices), traffic_share(measured == region))
        for region in range(1, size)
    ]


def _share(count: int, total: int, tail: float) -> Interval:
    lower, upper = binomial_lower(count, total, tail), binomial_upper(count, total, tail)
    return Interval(float(count / total), float(lower), float(upper))


def _share_of_turns(inside: Mask, conversations: Integers, longest: int, tail: float) -> Interval:
    """Assumes that conversations are independent, and none longer than `longest`."""
    pairs = np.stack([np.bincount(conversations, inside), np.bincount(conversations)])
    (turns, sizes), counts = np.unique(pairs[:, pairs[1] > 0], axis=1, return_counts=True)
    upper, upper_outside = (
        ratio_upper(totals, sizes, counts, [(longest, longest)], tail)
        for totals in (turns, sizes - turns)
    )
    return Interval(float(inside.mean()), 1 - upper_outside, upper)
