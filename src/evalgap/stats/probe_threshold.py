"""Turn a continuous score into a flag, without spoiling the rows that calibrate it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalgap.stats.interval import Floats

CHOOSING_SHARE = 0.3


class Threshold(NamedTuple):
    """Flag a row whose score is at least `value`, and calibrate on the `calibrating` rows."""

    value: float
    calibrating: NDArray[np.bool_]


def choose_threshold(
    scores: ArrayLike, labels: ArrayLike, traffic_rows: int, seed: int = 0
) -> Threshold:
    """Pick the threshold that promises the narrowest interval. NaN marks what is missing.

    Which rows do the choosing depends on the seed and the labels alone. Given the labels, the other
    rows' scores are thus independent of the threshold, as if it had been fixed in advance.
    """
    score, label = np.asarray(scores, dtype=float), np.asarray(labels, dtype=float)
    calibrating = np.ones(len(score), dtype=bool)
    if np.isin(score[~np.isnan(score)], (0, 1)).all():
        return Threshold(1.0, calibrating)
    rng = np.random.default_rng(seed)
    choosing = []
    for value in (1, 0):
        rows = rng.permutation(np.flatnonzero(label == value))
        rows = rows[: round(CHOOSING_SHARE * len(rows))]
        calibrating[rows] = False
        choosing.append(np.sort(score[rows][~np.isnan(score[rows])]))
    candidates = np.unique(np.concatenate(choosing))
    if candidates.size == 0:
        return Threshold(np.inf, calibrating)
    s, f = (_share_flagged(each, candidates) for each in choosing)
    positives, negatives = ((label[calibrating] == value).sum() + 1 for value in (1, 0))
    share = positives / (positives + negatives)
    q = share * s + (1 - share) * f
    variance = (
        share**2 * s * (1 - s) / positives
        + (1 - share) ** 2 * f * (1 - f) / negatives
        + q * (1 - q) / max(traffic_rows, 1)
    )
    # Taking a standard error off γ keeps a few lucky rows from setting an extreme threshold.
    doubt = np.sqrt(s * (1 - s) / (len(choosing[0]) + 1) + f * (1 - f) / (len(choosing[1]) + 1))
    best = int(np.argmax((s - f - doubt) / np.sqrt(variance)))
    return Threshold(float(candidates[best]), calibrating)


def _share_flagged(ordered: Floats, thresholds: Floats) -> Floats:
    return (len(ordered) - np.searchsorted(ordered, thresholds) + 0.5) / (len(ordered) + 1)
