"""An exact test of proposed regions on the rows that did not propose them.

Guarantee. Suppose that eval and traffic rows are independent draws from one population, after
which any of them may have been repeated or reworded a little, and the eval's repeats merged. Then
any region is confirmed with probability at most `level`.

Given the pooled draws, every choice of which were the eval's is equally likely, and the regions,
fitted on other families, are fixed. Call the part of a family that lies in one region a unit, and
let one of its draws, picked at random, stand for it. Of a region's k units, the number that eval
draws stand for is then hypergeometric, whether the urn holds all the draws or one for each unit.
Merging and repeating hide those draws, so each count is replaced by one that can only raise the
p-value: a unit in the region is the eval's if the eval has any copy, and the urn is either

- the eval's units (at most its draws) with the traffic's rows (at least its draws), or
- all the units, where one outside the region is the eval's only if the traffic has no copy.

The first is weak if traffic repeats itself, the second if it contains the eval. The proposing
rows choose between them. Regions are tested in the order proposed, each at a fixed share of the
level plus that of a confirmed predecessor (the fallback procedure), which keeps the total.

The caller ensures that near-copies are in one family.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from evalgap.regions.discovery.lexical import Mask
from evalgap.regions.discovery.split import Sample
from evalgap.stats.interval import Floats, Integers

# With enough rows any difference is significant. A blind spot is also this much more common.
LEAST_RATIO = 2


@dataclass(frozen=True)
class Units:
    """By region: units in all, those with an eval copy, those with no other, and traffic rows."""

    total: Integers
    in_eval: Integers
    only_in_eval: Integers
    traffic_rows: Integers

    @classmethod
    def count(cls, sample: Sample, rows: Mask, regions: Integers, size: int) -> "Units":
        in_eval = sample.in_eval[rows]
        units = sample.families[rows] * size + regions[rows]
        every, of_eval, of_traffic = map(np.unique, (units, units[in_eval], units[~in_eval]))
        counted = (every, of_eval, np.setdiff1d(of_eval, of_traffic), units[~in_eval])
        return cls(*(np.bincount(each % size, minlength=size) for each in counted))

    def urns(self, region: int | None = None) -> list[tuple[int, int]]:
        """Both urns, as the number of the eval's balls and the number of all."""
        shared_inside = 0 if region is None else self.in_eval[region] - self.only_in_eval[region]
        return [
            (int(self.in_eval.sum()), int(self.in_eval.sum() + self.traffic_rows.sum())),
            (int(self.only_in_eval.sum() + shared_inside), int(self.total.sum())),
        ]


def confirm(sample: Sample, regions: Integers, proposed: int, level: float) -> list[int]:
    """Which of the regions 1…`proposed` hold up. `regions` has one for each row of the sample."""
    units = Units.count(sample, sample.confirms, regions, proposed + 1)
    eval_shares = units.in_eval / max(units.in_eval.sum(), 1)
    traffic_shares = units.traffic_rows / max(units.traffic_rows.sum(), 1)
    urn = _stronger_urn(sample)
    confirmed, allowed = [], 0.0
    for region, share in enumerate(_level_shares(proposed), start=1):
        allowed += share * level
        drawn = np.arange(units.in_eval[region] + 1)
        p_value = hypergeometric(drawn, units.total[region], *units.urns(region)[urn]).sum()
        if p_value <= allowed and traffic_shares[region] >= LEAST_RATIO * eval_shares[region]:
            confirmed.append(region)
        else:
            allowed = 0.0
    return confirmed


def smallest_share(sample: Sample, level: float) -> float | None:
    """The share of traffic that a region with no eval item needs to pass as the first proposed."""
    units = Units.count(sample, sample.confirms, np.zeros_like(sample.rows), 1)
    of_eval, balls = units.urns()[_stronger_urn(sample)]
    sizes = np.arange(1, balls - of_eval + 1)
    enough = sizes[hypergeometric(0, sizes, of_eval, balls) <= level / 2]
    return float(enough[0] / sizes[-1]) if len(enough) else None


def _stronger_urn(sample: Sample) -> int:
    urns = Units.count(sample, ~sample.confirms, np.zeros_like(sample.rows), 1).urns()
    return int(np.argmax([of_eval / max(balls, 1) for of_eval, balls in urns]))


def _level_shares(proposed: int) -> Floats:
    ranks = np.arange(1, proposed + 1)
    return np.asarray((1 + 1 / max(proposed, 1)) / (ranks * (ranks + 1)), dtype=float)


def hypergeometric(marked_drawn: ArrayLike, drawn: ArrayLike, marked: int, balls: int) -> Floats:
    def log_choose(whole: int, part: ArrayLike) -> Floats:
        taken = np.asarray(part, dtype=float)  # Impossible choices meet a pole and give −∞.
        return np.asarray(gammaln(whole + 1) - gammaln(taken + 1) - gammaln(whole - taken + 1))

    others = np.subtract(drawn, marked_drawn)
    ways = log_choose(marked, marked_drawn) + log_choose(balls - marked, others)
    return np.exp(ways - log_choose(balls, drawn))
