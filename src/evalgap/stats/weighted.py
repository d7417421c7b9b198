"""The interval for the deployment's rate θ from labels on rows drawn with known probabilities.

Each traffic row is drawn with probability q. For a candidate rate t, give it the value

    x = (g − t) + drawn·(y − g)/q,    g = f + t − mean(f),

where y is its loss and f a prediction fixed before labelling. The draw makes the second term
average y − g, so the rows' values are independent with mean θ − t whatever f is, and Gaffke's
test of t applies. It bounds the deployment, not just the file, because every row counts as a
draw. With equal q and constant f, undrawn rows have x = 0 and this is Clopper–Pearson.

The best f depends on θ, which is unknown. But a test of t may use the f that would be best if t
were true. So [0, 1] is cut into steps, each with its own f. Within a step the p-value falls as t
grows; the limit is the highest t, in any step, that is not rejected.

The argument takes q and f as fixed functions of a row. They do depend on the file, through the
sizes of a few dozen strata; the tests show coverage down to files of 50 rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from evalgap.stats.exponential_sum import positive_probability
from evalgap.stats.gaffke import mean_upper, ratio_upper
from evalgap.stats.interval import Floats, Integers, Interval
from evalgap.stats.score_model import ScoreModel

_STEP_LOG_ODDS = np.arange(-6, 6.1, 0.4)
_STEP_RATES = expit(_STEP_LOG_ODDS)
_STEP_EDGES = np.concatenate([[0], expit(_STEP_LOG_ODDS[1:] - 0.2), [1]])


@dataclass(frozen=True)
class Strata:
    rows: Floats
    probabilities: Floats
    model: ScoreModel


def weighted_interval(
    strata: Strata, drawn: Integers, low: Floats, high: Floats, level: float
) -> Interval:
    """`drawn` holds each drawn row's stratum; its loss is known to lie in [low, high]."""
    shares = strata.rows / strata.rows.sum()
    predictions = strata.model.predict(shares, _STEP_RATES)
    # Taken in two steps so that a constant prediction leaves exact zeros.
    offsets = predictions - predictions[:, :1]
    offsets -= (offsets @ shares)[:, None]
    upper = _upper(strata, offsets, drawn, high, level)
    lower = 1 - _upper(strata, -offsets[::-1], drawn, 1 - low, level)
    known = low == high
    if not known.any():
        return Interval(None, lower, upper)
    weights = 1 / strata.probabilities[drawn[known]]
    estimate = np.average(low[known], weights=weights)
    if estimate > 0:
        step = np.searchsorted(_STEP_EDGES[1:-1], estimate)
        estimate -= np.average(offsets[step, drawn[known]], weights=weights)
    return Interval(float(np.clip(estimate, lower, upper)), lower, upper)


def _upper(strata: Strata, offsets: Floats, drawn: Integers, losses: Floats, level: float) -> float:
    """`offsets` holds f − mean(f), by step and stratum."""
    if not offsets.any() and np.ptp(strata.probabilities) == 0:
        return mean_upper(losses, level)
    kinds, repeats = np.unique(drawn + 1j * losses, return_counts=True)
    stratum, loss = kinds.real.astype(int), kinds.imag
    weights = 1 / strata.probabilities
    undrawn = strata.rows - np.bincount(drawn, minlength=len(weights))
    counts = np.concatenate([undrawn, repeats])
    sizes = np.concatenate([np.zeros(len(weights)), weights[stratum]])
    for step in reversed(range(len(offsets))):
        start, offset = _STEP_EDGES[step], offsets[step]
        totals = np.append(offset, offset[stratum] + (loss - offset[stratum]) * weights[stratum])
        # The most that a row can add: drawn and failed, or not drawn.
        extremes = np.column_stack(
            [np.append(offset + (1 - offset) * weights, offset.max()), np.append(weights, 0)]
        )
        values = np.append(totals - start * sizes, (extremes @ [1, -start]).max())
        if not _rejected(values, np.append(counts, 1), level):
            break
    return min(float(_STEP_EDGES[step + 1]), ratio_upper(totals, sizes, counts, extremes, level))


def _rejected(values: Floats, counts: Floats, level: float) -> bool:
    mean, variance = counts @ values, counts @ values**2
    # Cantelli's inequality settles the far steps without the integral.
    if mean < 0 and variance <= level * (variance + mean**2):
        return True
    return positive_probability(values[counts > 0], counts[counts > 0]) <= level


def grouped_interval(
    groups: Integers, weights: Floats, low: Floats, high: Floats, heaviest: float, level: float
) -> Interval:
    """The same with constant f, for rows that are independent only between groups.

    A group's value is Σ (y − t)/q over its drawn rows. `heaviest` bounds Σ 1/q in any group.
    """
    sizes = np.bincount(groups, weights)

    def upper(losses: Floats) -> float:
        totals = np.bincount(groups, weights * losses)
        kinds, counts = np.unique(totals + 1j * sizes, return_counts=True)
        return ratio_upper(kinds.real, kinds.imag, counts, [(heaviest, heaviest)], level)

    known = low == high
    estimate = float(np.average(low[known], weights=weights[known])) if known.any() else None
    return Interval(estimate, 1 - upper(1 - low), upper(high))
