"""How likely each stratum's rows should be to be drawn."""

import numpy as np
from scipy.special import ndtri

from evalgap.stats.interval import Floats

# The least probability, as a share of uniform. The exact interval allows for one unseen failure
# at the largest weight, so starving any stratum is dear. With nothing to vouch for the score or
# for a blind spot, this floor caps what a useless guess can cost.
SAFE_FLOOR = 0.78
BLIND_SPOT_PRIORITY = 2.5


def allocate(rows: Floats, priority: Floats, labels: float, floors: Floats) -> Floats:
    """For each floor, probabilities that follow `priority` and draw `labels` rows on average."""
    uniform = labels / rows.sum()
    if uniform >= 1 or np.ptp(priority) == 0:
        return np.full((len(floors), len(rows)), min(uniform, 1.0))
    allocations = []
    for least in floors * uniform:
        # The number drawn is piecewise linear in the scale, with these corners.
        scales = np.sort(np.concatenate([least / priority, 1 / priority]))
        drawn = np.clip(scales[:, None] * priority, least, 1) @ rows
        allocations.append(np.clip(np.interp(labels, drawn, scales) * priority, least, 1))
    return np.array(allocations)


def expected_margin(rows: Floats, rates: Floats, probabilities: Floats, level: float) -> Floats:
    """Roughly how far the upper limit will lie above the truth. It only ranks designs.

    Cornish–Fisher, on the cumulants of the sum that gives the exact limit.
    """
    weights = 1 / probabilities
    spread = rates * (1 - rates)
    between = rows @ (rates - rates @ rows / rows.sum()) ** 2
    unseen = ((1 - rates) * weights).max(axis=-1)
    variance = weights @ (rows * spread) + between + unseen**2
    skew = 2 * (weights**2 @ (rows * spread * (1 - 2 * rates)) + unseen**3) / variance
    deviations = -ndtri(level)
    margin = unseen + deviations * np.sqrt(variance) + skew * (deviations**2 - 1) / 6
    return np.asarray(margin / rows.sum())
