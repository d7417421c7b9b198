"""Exact limits, at many levels, on a rate measured from rows that may be incomplete.

What is not known about a row takes the worst value for each limit. Every limit here moves one way
with each row, so it is then at least as wide as the complete data would have made it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincc

from evalgap.stats.exponential_sum import positive_probability
from evalgap.stats.gaffke import ratio_upper
from evalgap.stats.interval import Floats, Interval, binomial_upper

# Losses with more distinct values than this are rounded outward, since each needs many limits.
MOST_DISTINCT_LOSSES = 256
RATES_PER_INTEGRAL = 4


@dataclass(frozen=True)
class Rate:
    """Independent units that each hold `sizes` rows and `hits` known hits; `counts` of each kind.

    `unknown` rows, which `sizes` includes, may or may not be hits. No unit that could have been
    drawn is larger than `longest`.
    """

    hits: Floats
    unknown: Floats
    sizes: Floats
    counts: Floats
    longest: float = 1.0

    @classmethod
    def of_counts(cls, hits: float, misses: float, unknown: float = 0) -> Self:
        if min(hits, misses, unknown) < 0:
            raise ValueError(f"Impossible counts: {hits} hits, {misses} misses, {unknown} unknown.")
        kinds = np.eye(3)
        return cls(kinds[0], kinds[2], np.ones(3), np.array([hits, misses, unknown], dtype=float))

    @classmethod
    def of_losses(cls, low: Floats, high: Floats) -> Self:
        """One row a unit, each with a loss that lies between `low` and `high`."""
        if len(np.unique([low, high])) > MOST_DISTINCT_LOSSES:
            # Finer near 0, where losses crowd.
            low = (np.floor(np.sqrt(low) * MOST_DISTINCT_LOSSES) / MOST_DISTINCT_LOSSES) ** 2
            high = (np.ceil(np.sqrt(high) * MOST_DISTINCT_LOSSES) / MOST_DISTINCT_LOSSES) ** 2
        kinds, counts = np.unique(low + 1j * high, return_counts=True)
        return cls(kinds.real, kinds.imag - kinds.real, np.ones(len(kinds)), counts.astype(float))

    @property
    def rows(self) -> float:
        return float(self.counts @ self.sizes)

    @property
    def estimate(self) -> float | None:
        known = self.counts @ (self.sizes - self.unknown)
        return float(self.counts @ self.hits / known) if known > 0 else None

    def mirrored(self) -> Self:
        """The rate of misses."""
        return replace(self, hits=self.sizes - self.hits - self.unknown)

    def upper(self, levels: ArrayLike) -> Floats:
        return self._upper(self.hits + self.unknown, levels)

    def lower(self, levels: ArrayLike) -> Floats:
        return 1 - self._upper(self.sizes - self.hits, levels)

    def interval(self, level: float) -> Interval:
        return Interval(self.estimate, float(self.lower([level])[0]), float(self.upper([level])[0]))

    def p_values(self, rates: Floats) -> Floats:
        """At least the level at which each of these rising rates would be the upper limit."""
        totals = self.hits + self.unknown
        if self._is_binomial(totals):
            hits = self.counts @ totals
            if hits == self.rows:
                return np.ones_like(rates)
            return np.asarray(betaincc(hits + 1, self.rows - hits, rates), dtype=float)
        totals, sizes, counts = self._pooled(totals)
        # Each takes an integral, so some are skipped. They fall, so the last one known is safe.
        weights = np.append(totals, self.longest) - np.outer(
            rates[::RATES_PER_INTEGRAL], np.append(sizes, self.longest)
        )
        known = [positive_probability(row, np.append(counts, 1)) for row in weights]
        return np.repeat(known, RATES_PER_INTEGRAL)[: len(rates)]

    def _upper(self, totals: Floats, levels: ArrayLike) -> Floats:
        wanted = np.asarray(levels, dtype=float)
        if self._is_binomial(totals):
            hits = self.counts @ totals
            return np.array([binomial_upper(hits, self.rows, each) for each in wanted])
        units = self._pooled(totals)
        return np.array([ratio_upper(*units, [(self.longest,) * 2], each) for each in wanted])

    def _is_binomial(self, totals: Floats) -> bool:
        return self.longest <= 1 and bool(((totals == 0) | (totals == 1)).all())

    def _pooled(self, totals: Floats) -> tuple[Floats, Floats, Floats]:
        kinds, kind = np.unique(totals + 1j * self.sizes, return_inverse=True)
        counts = np.bincount(kind, self.counts).astype(float)
        return kinds.real[counts > 0], kinds.imag[counts > 0], counts[counts > 0]


@dataclass(frozen=True)
class ClassRate:
    """A rate within one class of rows. A row of unknown class joins it where that does harm."""

    estimate: float | None
    least: Rate
    most: Rate
    known_rows: int

    @property
    def size_range(self) -> tuple[float, float]:
        """The fewest and most rows that the class can have. The two worst cases span all rows."""
        return self.known_rows, self.least.rows + self.most.rows - self.known_rows

    def mirrored(self) -> Self:
        estimate = None if self.estimate is None else 1 - self.estimate
        return replace(
            self, estimate=estimate, least=self.most.mirrored(), most=self.least.mirrored()
        )

    def lower(self, levels: ArrayLike) -> Floats:
        return self.least.lower(levels)

    def upper(self, levels: ArrayLike) -> Floats:
        return self.most.upper(levels)

    def interval(self, level: float) -> Interval:
        return Interval(self.estimate, float(self.lower([level])[0]), float(self.upper([level])[0]))
