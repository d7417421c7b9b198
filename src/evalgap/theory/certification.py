"""What it takes to certify a limit."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincc

from evalgap.stats.interval import Floats
from evalgap.theory.detection import queries_needed, smallest_detectable_rate
from evalgap.theory.domain import count, fraction


def labels_to_certify(
    max_risk: ArrayLike, failures: ArrayLike = 0, confidence: ArrayLike = 0.95
) -> Floats:
    """The fewest random labels whose equal-tailed interval, with so many failures, certifies."""
    level = (1 - fraction(confidence, "confidence")) / 2
    limit, failed = fraction(max_risk, "max_risk"), count(failures, "failures")
    # Passes are found by bisection. One clean run for each failure and one more is always enough.
    high = (failed + 1) * queries_needed(limit, level / (failed + 1))
    low = np.zeros_like(high)
    for _ in range(64):
        middle = np.ceil((low + high) / 2)
        certifies = betaincc(failed + 1, middle, limit) <= level
        low, high = np.where(certifies, low, middle), np.where(certifies, middle, high)
    return high + failed


def certifiable_share(queries: ArrayLike, shift: ArrayLike, eta: ArrayLike = 0.05) -> Floats:
    """The limit on δ after no hit, if no input is over `shift` times as common in deployment."""
    return np.minimum(count(shift, "shift") * smallest_detectable_rate(queries, eta), 1)
