"""Turn what is known of the traffic's strata into a design for drawing labels.

Stratum 2·band + blind holds the rows of one score band, outside or inside a blind spot. The last
band holds rows that have no score.
"""

import numpy as np
from scipy.special import expit

from evalgap.stats.allocation import BLIND_SPOT_PRIORITY, SAFE_FLOOR, allocate, expected_margin
from evalgap.stats.interval import Floats, Integers
from evalgap.stats.score_model import (
    FAILURES_THAT_CHECK_A_SCORE,
    UNCHECKED_TRUST,
    USUAL_SLOPE,
    ScoreModel,
    band_ranks,
    fit_log_odds,
)
from evalgap.stats.weighted import Strata

_USUAL_RATE = 0.05
_FLOORS = np.linspace(0.3, 1, 15)
_LEVEL = 0.025


def stratum_count(cuts: Floats) -> int:
    return 2 * (len(cuts) + 2)


def bands_of(scores: Floats, cuts: Floats) -> Integers:
    return np.where(np.isnan(scores), len(cuts) + 1, np.searchsorted(cuts, scores))


def design_strata(
    rows: Floats,
    labels: float,
    known_items: Floats,
    known_failures: Floats,
    max_risk: float | None = None,
) -> Strata:
    """`rows` is by stratum. The known items and failures are an eval's, by band.

    With `max_risk`, the design aims at the one limit that would give a verdict.
    """
    band_rows = rows[::2] + rows[1::2]
    ranks = np.append(band_ranks(band_rows[:-1]), 0)
    failures = known_failures[:-1].sum()
    checked = min(failures, known_items[:-1].sum() - failures) >= FAILURES_THAT_CHECK_A_SCORE
    if checked:
        log_odds = fit_log_odds(ranks[:-1], known_items[:-1], known_failures[:-1])
        log_odds = np.append(log_odds, log_odds[np.abs(ranks[:-1] - 1).argmin()])
    else:
        log_odds = USUAL_SLOPE * ranks
    model = ScoreModel(np.repeat(log_odds, 2), 1.0 if checked else UNCHECKED_TRUST)

    used = rows > 0
    shares = rows / rows.sum()
    planned_rate = _USUAL_RATE if max_risk is None else max(max_risk / 2, 1e-6)
    usual = ScoreModel(model.log_odds, 1).predict(shares, np.array([planned_rate]))[0]
    rates = np.clip(expit(model.log_odds) if checked else usual, 1e-6, 1 - 1e-6)
    # Unchecked, a high score is never taken as so sure that it needs few labels.
    doubt = rates if checked else np.minimum(rates, 0.5)
    blind = np.arange(len(rows)) % 2 == 1
    priority = np.sqrt(doubt * (1 - doubt)) * np.where(blind, BLIND_SPOT_PRIORITY, 1)

    floors = np.array([SAFE_FLOOR])
    if not (used & blind).any() and (checked or max_risk is not None):
        floors = _FLOORS if checked else np.append(floors, _FLOORS[_FLOORS > SAFE_FLOOR])
    options = allocate(rows[used], priority[used], labels, floors)
    above = expected_margin(rows[used], rates[used], options, _LEVEL)
    below = expected_margin(rows[used], 1 - rates[used], options, _LEVEL)
    cost = above + below
    if max_risk is not None:
        cost = above if rates @ shares < max_risk else below
    # Strata that the file lacks get a probability too, so that q is defined for any row.
    probabilities = np.full(len(rows), options[cost.argmin()].max())
    probabilities[used] = options[cost.argmin()]
    if np.ptp(model.log_odds[used]) == 0 or labels >= rows.sum():
        model = ScoreModel(np.zeros(len(rows)), 0.0)
    return Strata(rows, probabilities, model)
