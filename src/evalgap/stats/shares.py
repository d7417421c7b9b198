"""Whether a region is clearly more common in traffic than in the eval."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from evalgap.stats.interval import Floats, Integers

# With enough rows any difference is significant. A blind spot also needs this odds ratio.
LEAST_ODDS_RATIO = 1.5


def clearly_more_common(
    eval_counts: Integers, traffic_counts: Floats, traffic_size: int, level: float
) -> NDArray[np.bool_]:
    """Marks any region with probability at most `level` if the two sides have the same shares.

    Given a region's total, its traffic count is then hypergeometric. The binomial with the same
    mean is more spread out, so its tail beyond the mean is an upper bound. Holm's method shares
    the level among the regions.
    """
    items = eval_counts.sum()
    counts = np.floor(traffic_counts)
    tails = betainc(np.maximum(counts, 1), eval_counts + 1, traffic_size / (traffic_size + items))
    p_values = np.where(counts > 0, tails, 1)
    order = np.argsort(p_values, kind="stable")
    significant = np.empty(len(order), dtype=bool)
    significant[order] = np.logical_and.accumulate(
        p_values[order] * np.arange(len(order), 0, -1) <= level
    )
    traffic_odds = counts * (items - eval_counts)
    eval_odds = eval_counts * (traffic_size - counts)
    return np.asarray(significant & (traffic_odds >= LEAST_ODDS_RATIO * eval_odds))
