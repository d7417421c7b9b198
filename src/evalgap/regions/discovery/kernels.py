"""Ridge regressions on the proposing rows, whose leave-one-out scores have a closed form."""

import numpy as np
from scipy.linalg import inv

from evalgap.regions.discovery.lexical import Mask, Matrix
from evalgap.regions.discovery.rules import Rule, Views
from evalgap.stats.interval import Integers

RIDGE = 2.0
CONTRAST_RIDGE_PER_ROW = 0.0007
LEAST_CONTRAST_RIDGE = 0.35
POWER_STEPS = 25
DENSE_FEATURE_SHARE = 0.02


def similarities(views: Views) -> Matrix:
    """Inner products in both views, plus 1 for an intercept."""
    # Common features are much quicker in a dense product, and rare ones in a sparse one.
    texts_with = np.bincount(views.words.indices, minlength=views.words.shape[1])
    common = texts_with > DENSE_FEATURE_SHARE * views.words.shape[0]
    dense = np.hstack([views.words[:, np.flatnonzero(common)].toarray(), views.vectors])
    rare = views.words[:, np.flatnonzero(~common)]
    kernel: Matrix = dense @ dense.T
    kernel += (rare @ rare.T).toarray()
    kernel += 1
    return kernel


def largest(kernel: Matrix, count: int) -> Integers:
    """For each row, the columns of its largest values, in order."""
    count = min(count, kernel.shape[1])
    found = np.stack([np.argpartition(-row, count - 1)[:count].copy() for row in kernel])
    order = np.argsort(-np.take_along_axis(kernel, found, axis=1), axis=1, kind="stable")
    return np.take_along_axis(found, order, axis=1)


def best_threshold(scores: Matrix, members: Mask) -> float:
    """By Matthews's correlation, which unlike F1 is fair to the others when they are few."""
    order = np.argsort(-scores, kind="stable")
    taken = np.arange(1, len(order))
    surplus = members[order].cumsum()[:-1] - taken * members.mean()
    last = int((surplus / np.sqrt(taken * (len(order) - taken))).argmax())
    return float(scores[order[last : last + 2]].mean())


class Ridge:
    """Learns to tell a set of the rows from the others."""

    def __init__(self, views: Views, kernel: Matrix) -> None:
        self._views = views
        self._inverse = ridge_inverse(kernel, RIDGE)

    def scores(self, members: Mask) -> Matrix:
        """Each row's score from a fit that left it out."""
        target = members.astype(np.float32)
        return np.asarray(target - self._inverse @ target / self._inverse.diagonal())

    def rule(self, members: Mask) -> Rule:
        """The rule whose threshold best recovers the members, each left out in turn."""
        threshold = best_threshold(self.scores(members), members)
        dual = self._inverse @ members.astype(np.float32)
        views = self._views
        return Rule.fitted(views.words.T @ dual, views.vectors.T @ dual, dual.sum(), threshold)


class Contrast:
    """Finds what a group of traffic rows has in common and the eval does not explain.

    Regressing the eval out of the kernel leaves the traffic's similarity along directions in which
    the eval hardly varies. A blind spot is a block of that matrix, so its rows carry the leading
    non-negative eigenvector. The eval's rows come first in `kernel`.
    """

    def __init__(self, kernel: Matrix, eval_size: int) -> None:
        ridge = max(CONTRAST_RIDGE_PER_ROW * eval_size, LEAST_CONTRAST_RIDGE)
        inverse = ridge_inverse(kernel[:eval_size, :eval_size], ridge)
        self._across = kernel[:eval_size, eval_size:]
        self._explained = inverse @ self._across
        self._within = kernel[eval_size:, eval_size:]
        self._own = self._within.diagonal() - np.einsum("ij,ij->j", self._across, self._explained)
        self._leverage = inverse.diagonal()

    def scores(self, free: Mask) -> Matrix:
        """Leave-one-out scores of all rows, after power iteration over the `free` traffic rows."""
        scores = np.ones(len(free), np.float32)
        for _ in range(POWER_STEPS):
            scores = self.likeness(np.maximum(scores, 0) * free)
        return scores

    def likeness(self, weights: Matrix) -> Matrix:
        """Each row's likeness to the weighted traffic rows, standardised on the eval's."""
        weights = weights[len(self._leverage) :]
        explained = self._explained @ weights
        of_eval = explained / self._leverage
        of_traffic = self._within @ weights - explained @ self._across - self._own * weights
        scores: Matrix = np.concatenate([of_eval, of_traffic]) - of_eval.mean()
        return scores / max(of_eval.std(), 1e-4 * abs(scores).max(), 1e-12)


def ridge_inverse(kernel: Matrix, ridge: float) -> Matrix:
    shifted = kernel.copy()
    shifted[np.diag_indices_from(shifted)] += ridge
    return np.asarray(inv(shifted, overwrite_a=True, check_finite=False, assume_a="pos"))
