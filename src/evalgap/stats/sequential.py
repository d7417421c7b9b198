"""Intervals and an alarm for a stream of losses, valid however often one looks.

Row i has a loss xᵢ in [0, 1], whose mean given all earlier rows is μᵢ. For any tilt λ, with
g = e^λ − 1, the factor (1 + g·xᵢ)/(1 + g·μᵢ) is positive and has mean 1. Products of such factors,
and weighted averages of the products, are martingales that start at 1. By Ville's inequality the
chance that one ever reaches 1/α is at most α.

Intervals. Convexity gives 1 + g·x ≥ e^(λx), and Jensen's inequality Π(1 + g·μᵢ) ≤ (1 + g·μ̄)ⁿ. So
the martingale is at least Σ weight·e^(λΣx)/(1 + g·μ̄)ⁿ, which involves only the average μ̄ of the
means: they may drift in any way. The lower limit is the μ̄ at which this reaches 1/α, and the upper
limit is the same for 1 − x. Recent rows are counted from a mark, and the marks share α between
them, so that every window ever shown is covered at once.

Alarm. If no μᵢ is above the max risk m, the factors (1 + g·xᵢ)/(1 + g·m) have mean at most 1. A new
product starts every few rows, so a long quiet stretch cannot bury a later rise. The starts' weights
sum to 1, so with each weight held idle until its start the total is a supermartingale, and the
chance of ever raising a false alarm is at most α. Half the weight starts at row 1, with the tilts
of the interval, so a lower limit above m implies an alarm.

Every running sum is taken row by row from its saved value, so no cut into batches changes a bit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evalgap.stats.interval import Floats, Integers, Interval, tail_level
from evalgap.stats.search import crossing

# Saved tallies depend on these five: changing one needs a new version of the monitor's state.
TILTS = 4 * 0.5 ** np.arange(14)
_LOG_WEIGHTS = np.log(TILTS**0.25 / (TILTS**0.25).sum())
_GAINS = np.expm1(TILTS)
ROWS_BETWEEN_STARTS = 32
MARKS_IN_WINDOW = 4

# Small enough for a batch's table of rows by tilts to stay in the processor's cache.
_ROWS_AT_ONCE = 2**13


class Totals(NamedTuple):
    """Sums over the rows so far. An unscored row adds nothing to `loss`."""

    rows: int = 0
    loss: float = 0.0
    unscored: int = 0


_NO_ROWS = Totals()


@dataclass(frozen=True)
class Tally:
    """All that must be kept of a stream. `marks` holds the totals at the last few marks.

    For each tilt, `growth` is Σ log(1 + g·x), and `stakes` is the log of the sum over starts of
    their weight divided by the product up to them. Both stop changing at the alarm.
    """

    max_risk: float
    confidence: float
    window: int
    totals: Totals = _NO_ROWS
    marks: tuple[Totals, ...] = (_NO_ROWS,)
    growth: tuple[float, ...] = (0.0,) * len(TILTS)
    stakes: tuple[float, ...] = (float(np.log(0.5)),) * len(TILTS)
    alarm_row: int | None = None

    def after(self, losses: Floats) -> "Tally":
        """The tally with more rows, where NaN is an unscored one."""
        tally = self
        for start in range(0, len(losses), _ROWS_AT_ONCE):
            batch = losses[start : start + _ROWS_AT_ONCE]
            unscored = np.isnan(batch)
            # An alarm claims that the rate is high, so for it an unscored row is a pass.
            least = np.where(unscored, 0, batch)
            if tally.alarm_row is None:
                tally = tally._after_bets(least)
            tally = tally._after_sums(least, np.flatnonzero(unscored))
        return tally

    def average(self) -> Interval:
        """For the mean of μ over all rows so far."""
        return _interval(self.totals, tail_level(self.confidence))

    def recent(self) -> tuple[int, Interval]:
        """How many rows count as recent, and the interval for the mean of μ over them."""
        mark, now = self.marks[0], self.totals
        since = Totals(now.rows - mark.rows, now.loss - mark.loss, now.unscored - mark.unscored)
        share = float(_shares(np.array(mark.rows // self._rows_between_marks)))
        return since.rows, _interval(since, tail_level(self.confidence) * share)

    @property
    def _rows_between_marks(self) -> int:
        return -(-self.window // MARKS_IN_WINDOW)

    def _after_sums(self, losses: Floats, unscored: Integers) -> "Tally":
        before, step = self.totals, self._rows_between_marks
        sums = np.cumsum(np.append(before.loss, losses))

        def totals_at(row: int) -> Totals:
            taken = row - before.rows
            missing = before.unscored + int(np.searchsorted(unscored, taken))
            return Totals(row, float(sums[taken]), missing)

        rows = before.rows + len(losses)
        oldest = max(rows - self.window, 0) // step * step
        new = range(max(oldest, (before.rows // step + 1) * step), rows + 1, step)
        marks = (*(mark for mark in self.marks if mark.rows >= oldest), *map(totals_at, new))
        return replace(self, totals=totals_at(rows), marks=marks)

    def _after_bets(self, losses: Floats) -> "Tally":
        before, cost = self.totals.rows, np.log1p(_GAINS * self.max_risk)[:, None]
        # The total falls at a loss of 0, so only the other rows need a look.
        lossy = np.flatnonzero(losses)
        gains = np.log1p(_GAINS[:, None] * losses[lossy])
        growth = np.cumsum(np.column_stack([self.growth, gains]), axis=1)
        rows = before + lossy + 1

        # A product that starts at k takes in the rows after row k.
        first = max(-(-before // ROWS_BETWEEN_STARTS), 1)
        numbers = np.arange(first, -(-(before + len(losses)) // ROWS_BETWEEN_STARTS))
        starts = numbers * ROWS_BETWEEN_STARTS
        skipped = growth[:, np.searchsorted(rows, starts, side="right")] - cost * starts
        entering = np.log(_shares(numbers - 1) / 2) - skipped
        stakes = np.logaddexp.accumulate(np.column_stack([self.stakes, entering]), axis=1)

        started = np.searchsorted(starts, rows)
        wealth = (stakes + _LOG_WEIGHTS[:, None])[:, started] + growth[:, 1:] - cost * rows
        goal = -np.log1p(-self.confidence)
        close = np.flatnonzero(wealth.max(axis=0) >= goal - np.log(len(TILTS)))
        alarms = close[np.logaddexp.reduce(wealth[:, close], axis=0) >= goal]
        row = int(rows[alarms[0]]) if alarms.size else None
        grown, staked = (alarms[0] + 1, started[alarms[0]]) if alarms.size else (-1, -1)
        return replace(
            self,
            growth=tuple(growth[:, grown].tolist()),
            stakes=tuple(stakes[:, staked].tolist()),
            alarm_row=row,
        )


def _shares(numbers: Integers) -> Floats:
    """Weights for 0, 1, 2… that sum to 1 and fall slowly: 1/log(e + j) − 1/log(e + j + 1)."""
    place = np.e + numbers
    return np.asarray(np.log1p(1 / place) / (np.log(place) * np.log(place + 1)))


def _interval(totals: Totals, level: float) -> Interval:
    rows, loss, unscored = totals
    scored = rows - unscored
    return Interval(
        min(loss / scored, 1.0) if scored else None,
        1 - _upper(rows - loss, rows, level),
        _upper(loss + unscored, rows, level),
    )


def _upper(loss: float, rows: int, level: float) -> float:
    if loss >= rows:
        return 1.0

    def excess(rate: float) -> float:
        wealth = _LOG_WEIGHTS + TILTS * (rows - loss) - rows * np.log1p(_GAINS * (1 - rate))
        return float(-np.log(level) - np.logaddexp.reduce(wealth))

    margin = 4 * np.sqrt(loss * (1 - loss / rows) + 1) / rows
    return crossing(excess, loss / rows + margin, slope=-10 / margin)
