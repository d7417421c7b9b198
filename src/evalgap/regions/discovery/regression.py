"""A linear rule for a set of rows, where they are too many for a kernel."""

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import lsqr

from evalgap.regions.discovery.kernels import RIDGE, best_threshold
from evalgap.regions.discovery.lexical import Mask, Matrix
from evalgap.regions.discovery.rules import Rule, Views

FOLDS = 4
TOLERANCE = 1e-3


def rule_for(views: Views, members: Mask) -> Rule:
    """A ridge regression, cut where it best recovers the members that it was not fitted on."""
    dense = np.column_stack([views.vectors, np.ones(len(members), np.float32)])
    design = csr_array(hstack([views.words, csr_array(dense)], format="csr"))

    def fitted(rows: Mask) -> Matrix:
        target = members[rows].astype(np.float32)
        found = lsqr(design[rows], target, damp=RIDGE**0.5, atol=TOLERANCE, btol=TOLERANCE)[0]
        return np.asarray(found, np.float32)

    folds, scores = np.arange(len(members)) % FOLDS, np.empty(len(members), np.float32)
    for fold in range(FOLDS):
        scores[folds == fold] = design[folds == fold] @ fitted(folds != fold)
    weights, words = fitted(np.ones_like(members)), views.words.shape[1]
    threshold = best_threshold(scores, members)
    return Rule.fitted(weights[:words], weights[words:-1], float(weights[-1]), threshold)
