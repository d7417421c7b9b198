"""The calibration and the traffic behind the probe basis, as counts.

A row is positive if it has what the scorer looks for: a failure for a judge, the latent state for
a probe.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from evalgap.stats.interval import Floats, Integers
from evalgap.stats.probe_rates import ClassRate, Rate


@dataclass(frozen=True)
class Calibration:
    """Counts of independent labelled rows, none of which helped to fit the scorer.

    `positives` and `negatives` count only the rows that have a score.
    """

    flagged_positives: int
    positives: int
    flagged_negatives: int
    negatives: int
    unscored_positives: int = 0
    unscored_negatives: int = 0
    unlabelled_flagged: int = 0
    unlabelled_unflagged: int = 0
    unlabelled_unscored: int = 0

    @classmethod
    def of_rows(cls, flags: ArrayLike, labels: ArrayLike) -> Self:
        """Count rows whose flag and label are each 0, 1 or NaN."""
        kinds = 3 * _kinds(labels) + _kinds(flags)
        negative, positive, unlabelled = np.bincount(kinds, minlength=9).reshape(3, 3).tolist()
        return cls(
            flagged_positives=positive[1],
            positives=positive[0] + positive[1],
            flagged_negatives=negative[1],
            negatives=negative[0] + negative[1],
            unscored_positives=positive[2],
            unscored_negatives=negative[2],
            unlabelled_flagged=unlabelled[1],
            unlabelled_unflagged=unlabelled[0],
            unlabelled_unscored=unlabelled[2],
        )

    @property
    def sensitivity(self) -> ClassRate:
        return self._flag_rate(self.flagged_positives, self.positives, self.unscored_positives)

    @property
    def false_positive_rate(self) -> ClassRate:
        return self._flag_rate(self.flagged_negatives, self.negatives, self.unscored_negatives)

    def _flag_rate(self, flagged: int, scored: int, unscored: int) -> ClassRate:
        unknown = unscored + self.unlabelled_unscored
        return ClassRate(
            Rate.of_counts(flagged, scored - flagged).estimate,
            least=Rate.of_counts(flagged, scored - flagged + self.unlabelled_unflagged, unknown),
            most=Rate.of_counts(flagged + self.unlabelled_flagged, scored - flagged, unknown),
            known_rows=scored + unscored,
        )


@dataclass(frozen=True)
class TrafficFlags:
    """Independent conversations, or single rows: `count` of them have `turns` turns each.

    Of those turns, `uncovered` lie in a blind spot that has no calibration rows (None if there is
    no such spot), and of the others `flagged` were flagged and `unscored` have no score.
    Deployment is taken to hold no conversation longer than the longest here.
    """

    flagged: ArrayLike
    turns: ArrayLike = 1
    count: ArrayLike = 1
    unscored: ArrayLike = 0
    uncovered: ArrayLike | None = None

    @classmethod
    def of_counts(cls, flagged: int, rows: int, unscored: int = 0) -> Self:
        """Independent rows. `rows` includes the unscored ones."""
        return cls([1, 0, 0], 1, [flagged, rows - flagged - unscored, unscored], [0, 0, 1])

    @property
    def flag_rate(self) -> Rate:
        """Among covered turns."""
        flagged, turns, count, unscored, uncovered = self._units
        return Rate(flagged, unscored, turns - uncovered, count, turns.max(initial=1))

    @property
    def uncovered_share(self) -> Rate:
        _, turns, count, _, uncovered = self._units
        return Rate(uncovered, np.zeros_like(turns), turns, count, turns.max(initial=1))

    @cached_property
    def _units(self) -> Floats:
        uncovered = 0 if self.uncovered is None else self.uncovered
        columns = (self.flagged, self.turns, self.count, self.unscored, uncovered)
        units = np.array(np.broadcast_arrays(*map(np.atleast_1d, columns)), dtype=float)
        if not (units >= 0).all() or (units[0] + units[3] + units[4] > units[1]).any():
            raise ValueError("Flagged, unscored and uncovered turns must fit within the turns.")
        return units[:, units[2] > 0]


def _kinds(values: ArrayLike) -> Integers:
    """0 and 1 as they are, and 2 for NaN."""
    numbers = np.asarray(values, dtype=float)
    if not (np.isnan(numbers) | (numbers == 0) | (numbers == 1)).all():
        raise ValueError("Flags and labels must be 0, 1 or NaN.")
    return np.asarray(np.nan_to_num(numbers, nan=2), dtype=np.int64)
