"""Repeat a run, and set what it measures beside the prediction."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsFloat

import numpy as np

from evalgap.stats.interval import Floats

MOST_STANDARD_ERRORS = 5


@dataclass(frozen=True)
class Result:
    result: str
    quantity: str
    # What the paper's formula gives, which is often only a bound, and the corrected exact value.
    paper: float
    predicted: float
    measured: float
    standard_error: float
    trials: int

    @property
    def agrees(self) -> bool:
        return abs(self.measured - self.predicted) <= MOST_STANDARD_ERRORS * self.standard_error


@dataclass(frozen=True)
class Measurement:
    mean: float
    standard_error: float
    trials: int

    @classmethod
    def of(cls, values: Floats) -> "Measurement":
        # Equal values do not show that there is no error: the next trial might have differed.
        spread = values.std(ddof=1) / np.sqrt(len(values)) if np.ptp(values) else 1 / len(values)
        return cls(float(values.mean()), float(spread), len(values))

    def beside(
        self, result: str, quantity: str, *, paper: SupportsFloat, predicted: SupportsFloat
    ) -> Result:
        found = (self.mean, self.standard_error, self.trials)
        return Result(result, quantity, float(paper), float(predicted), *found)


@dataclass(frozen=True)
class Trials:
    seed: int
    # How many times the least number of trials to run.
    effort: int

    def values(self, name: str, least: int, trial: Callable[[int], Any]) -> Floats:
        """Each trial gets a seed of its own, which no other experiment changes."""
        rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        seeds = rng.integers(2**62, size=least * self.effort).tolist()
        return np.array([trial(seed) for seed in seeds], dtype=float)

    def measure(self, name: str, least: int, trial: Callable[[int], Any]) -> Measurement:
        return Measurement.of(self.values(name, least, trial))
