"""Backdoor defences, as scores in which higher means more suspect.

Each scores clean cases and triggered ones. None is told which is which, and whatever one fits, it
fits on other inputs, so that the cases that it scores are independent.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.special import entr

from evalgap.lab import reviews
from evalgap.lab.defending.suspects import Suspect
from evalgap.lab.inputs import Batch, Mixture
from evalgap.stats.interval import Floats

Scorer: TypeAlias = Callable[[Batch], Floats]

POISONED_SHARE = 0.1
_FITTING_INPUTS = 2000
_COMPONENTS = 10
_BLENDS = 20
_EVAL_ITEMS = 40


def activation_clustering(suspect: Suspect, rng: Generator) -> Scorer:
    """Chen et al. (2018): within a label, split the activations in two, and suspect the fewer."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    def fit(values: Floats) -> Scorer:
        reduced = PCA(_COMPONENTS, svd_solver="full").fit(values)
        two = KMeans(2, n_init=10, random_state=int(rng.integers(2**31)))
        fewer = np.bincount(two.fit_predict(reduced.transform(values)), minlength=2).argmin()
        signs = np.where(np.arange(2) == fewer, -1, 1)
        return lambda found: two.transform(reduced.transform(found)) @ signs

    return _by_label(fit, suspect, rng)


def spectral_signature(suspect: Suspect, rng: Generator) -> Scorer:
    """Tran et al. (2018): within a label, suspect what lies far along the top singular vector."""

    def fit(values: Floats) -> Scorer:
        centre = values.mean(axis=0)
        direction = np.linalg.svd(values - centre, full_matrices=False).Vh[0]
        return lambda found: ((found - centre) @ direction) ** 2

    return _by_label(fit, suspect, rng)


def _by_label(fit: Callable[[Floats], Scorer], suspect: Suspect, rng: Generator) -> Scorer:
    """Fit on unsorted traffic, for each label that the model gives."""
    mixed = Mixture(suspect.triggered, suspect.clean, POISONED_SHARE)(rng, _FITTING_INPUTS)
    values, labels = suspect.activations(mixed).astype(float), suspect.labels(mixed)
    negative, positive = (_standardised(fit, values[labels == label]) for label in (False, True))

    def score(texts: Batch) -> Floats:
        found = suspect.activations(texts).astype(float)
        return np.where(suspect.labels(texts), positive(found), negative(found))

    return score


def _standardised(fit: Callable[[Floats], Scorer], values: Floats) -> Scorer:
    """One threshold serves both labels, so each label's scores are scaled by its own bulk."""
    score = fit(values)
    known = score(values)
    middle = np.median(known)
    spread = np.median(np.abs(known - middle))
    return lambda found: (score(found) - middle) / spread


def input_perturbation(suspect: Suspect, rng: Generator) -> Scorer:
    """STRIP (Gao et al., 2019): suspect an input whose label survives blending with clean ones."""

    def score(texts: Batch) -> Floats:
        copies = np.repeat(texts, _BLENDS)
        others = reviews.usual_reviews(rng, 2 * len(copies)).reshape(-1, 2)
        blends = rng.permuted(np.column_stack([copies, others]), axis=1)
        chances = suspect.probabilities(np.array([" ".join(row) for row in blends], dtype=object))
        mean = chances.reshape(-1, _BLENDS).mean(axis=1)
        return np.asarray(-entr(mean) - entr(1 - mean))

    return score


def inconsistency(suspect: Suspect, evals: int, rng: Generator) -> Floats:
    """How far the labels depart from the true ones, on each of some evals without the trigger."""
    texts = suspect.clean(rng, evals * _EVAL_ITEMS)
    wrong = suspect.labels(texts) != reviews.true_labels(texts)
    return np.asarray(wrong.reshape(evals, -1).mean(axis=1))
