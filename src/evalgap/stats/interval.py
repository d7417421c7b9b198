"""The result type of every interval, and the exact interval for counts."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainccinv, betaincinv

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Interval:
    """An equal-tailed interval for a rate. `estimate` is None where there is no evidence."""

    estimate: float | None
    lower: float
    upper: float


def tail_level(confidence: float) -> float:
    """How often each of the two limits may miss."""
    return (1 - confidence) / 2


def binomial_upper(failures: ArrayLike, trials: ArrayLike, level: float) -> Floats:
    """Clopper–Pearson: the rate at which so few failures have probability `level`."""
    failed = np.asarray(failures, dtype=float)
    passed = np.asarray(trials, dtype=float) - failed
    return np.where(passed > 0, betainccinv(failed + 1, np.where(passed > 0, passed, 1), level), 1)


def binomial_lower(failures: ArrayLike, trials: ArrayLike, level: float) -> Floats:
    """Clopper–Pearson: the rate at which so many failures have probability `level`."""
    failed = np.asarray(failures, dtype=float)
    passed = np.asarray(trials, dtype=float) - failed
    return np.where(failed > 0, betaincinv(np.where(failed > 0, failed, 1), passed + 1, level), 0)
