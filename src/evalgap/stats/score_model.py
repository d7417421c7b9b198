"""A guess at how failures follow a score. A wrong guess costs width, never coverage."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri

from evalgap.stats.interval import Floats

# Bands narrow towards the top, where failures gather. These are the shares above each cut.
_SHARES_ABOVE = np.concatenate([np.arange(0.9, 0.44, -0.075), 2 ** -np.arange(4 / 3, 9, 1 / 3)])
# Log odds gained per standard deviation of rank, for a score with an AUC near 0.9.
USUAL_SLOPE = 2.0
# How far to rely on that slope with nothing to check it against.
UNCHECKED_TRUST = 0.7
FAILURES_THAT_CHECK_A_SCORE = 5


@dataclass(frozen=True)
class ScoreModel:
    """Log odds of failure in each stratum, and the weight they get against a flat guess."""

    log_odds: Floats
    trust: float

    def predict(self, shares: Floats, rates: Floats) -> Floats:
        """For each overall rate, the strata's rates if the log odds shift together to give it."""
        odds = self.log_odds - shares @ self.log_odds
        shift = logit(rates)
        for _ in range(12):
            fitted = expit(odds + shift[:, None])
            mean = fitted @ shares
            slope = fitted * (1 - fitted) @ shares / (mean * (1 - mean))
            shift = shift + np.clip((logit(rates) - logit(mean)) / slope, -2, 2)
        return np.asarray(self.trust * fitted + (1 - self.trust) * rates[:, None])


def score_cuts(scores: Floats) -> Floats:
    """Upper ends of all score bands but the last. Tied scores share a band."""
    ordered = np.sort(scores[~np.isnan(scores)])
    if not ordered.size:
        return ordered
    at = ordered[((1 - _SHARES_ABOVE) * len(ordered)).astype(int)]
    # Cutting below a value too gives a heavily tied one a band of its own.
    below = ordered[np.maximum(np.searchsorted(ordered, at) - 1, 0)]
    tied = np.searchsorted(ordered, at, "right") - np.searchsorted(ordered, at) > len(ordered) / 100
    cuts = np.unique(np.concatenate([at, below[tied]]))
    return np.asarray(cuts[np.isfinite(cuts) & (cuts < ordered[-1])])


def band_ranks(rows: Floats) -> Floats:
    """Each band's mean rank, on the scale of a standard normal."""
    shares = (rows + 1e-3) / (rows + 1e-3).sum()
    edges = ndtri(np.clip(np.concatenate([[0], np.cumsum(shares)]), 0, 1))
    return np.asarray(-np.diff(np.exp(-(edges**2) / 2)) / np.sqrt(2 * np.pi) / shares)


def fit_log_odds(ranks: Floats, items: Floats, failures: Floats) -> Floats:
    """Logistic regression on rank, with a Gaussian-process prior that lets it bend as shown."""
    distance = np.abs(ranks[:, None] - ranks)
    covariance = 9 + 1.5 * np.outer(ranks, ranks) + 0.7 * np.exp(-(distance**2) / 2)
    rate = (failures.sum() + 0.5) / (items.sum() + 1)
    prior = logit(rate) + USUAL_SLOPE / 2 * ranks
    log_odds = np.full(len(ranks), logit(rate))
    for _ in range(15):
        fitted = expit(log_odds)
        curvature = items * fitted * (1 - fitted)
        pull = prior - log_odds + covariance @ (failures - items * fitted)
        step = np.linalg.solve(np.eye(len(ranks)) + covariance * curvature, pull)
        log_odds = log_odds + step / max(1, np.abs(step).max())
    return log_odds
