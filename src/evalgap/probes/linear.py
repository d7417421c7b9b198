"""Fit linear directions, and choose one on rows that did not fit it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evalgap.probes.file import Calibration, Direction, Method
from evalgap.probes.split import Split
from evalgap.progress import progress
from evalgap.stats.interval import Floats, Integers

States: TypeAlias = NDArray[np.bool_]

METHODS: tuple[Method, ...] = ("logistic", "mean-difference")


@dataclass(frozen=True)
class Candidate:
    """A direction, and how it did on the choosing rows."""

    direction: Direction
    auc: float
    separation: float


def sweep(
    layer_values: Callable[[int, Integers], NDArray[Any]],
    states: States,
    parts: Split,
    layers: Sequence[int],
    methods: Sequence[Method],
) -> list[Candidate]:
    """One candidate for each layer and method. `layer_values(layer, rows)` is (rows, width)."""
    fitting, choosing = parts.fitting, parts.choosing
    candidates = []
    with progress("Fitting probes", len(layers)) as advance:
        for layer in layers:
            seen = layer_values(layer, fitting).astype(np.float64)
            unseen = layer_values(layer, choosing).astype(np.float64)
            for method in methods:
                weights, bias = _fit(method, seen, states[fitting])
                scores = unseen @ weights + bias
                direction = Direction(
                    layer=layer,
                    method=method,
                    threshold=best_threshold(scores, states[choosing]),
                    bias=bias,
                    weights=tuple(weights.tolist()),
                )
                quality = auc(scores, states[choosing]), _separation(scores, states[choosing])
                candidates.append(Candidate(direction, *quality))
            advance(1)
    return candidates


def best(candidates: Sequence[Candidate]) -> Candidate:
    """Several layers often rank a small set perfectly. The widest gap then decides."""
    return max(candidates, key=lambda candidate: (candidate.auc, candidate.separation))


def best_threshold(scores: Floats, states: States) -> float:
    """The cut with the highest γ = sensitivity + specificity − 1, midway between two scores."""
    values, position = np.unique(scores, return_inverse=True)
    if len(values) == 1:
        return float(values[0])
    gain = np.where(states, -int(np.sum(~states)), int(np.sum(states)))
    cut = int(np.bincount(position, gain).cumsum()[:-1].argmax())
    return float((values[cut] + values[cut + 1]) / 2)


def auc(scores: Floats, states: States) -> float:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(states, scores))


def count(flags: States, states: States) -> Calibration:
    return Calibration(
        positives=int(np.sum(states)),
        true_positives=int(np.sum(flags & states)),
        negatives=int(np.sum(~states)),
        false_positives=int(np.sum(flags & ~states)),
    )


def _separation(scores: Floats, states: States) -> float:
    spread = np.sqrt(scores[states].var() + scores[~states].var())
    return float((scores[states].mean() - scores[~states].mean()) / max(spread, 1e-12))


def _fit(method: Method, values: Floats, states: States) -> tuple[Floats, float]:
    """Fit on standardised coordinates: a few huge ones would otherwise drown out the rest."""
    centre, spread = values.mean(axis=0), values.std(axis=0)
    # A coordinate that varies only by rounding must not be scaled up into a feature.
    spread = np.maximum(spread, 1e-4 * np.abs(centre))
    spread[spread == 0] = 1
    fitter = _logistic if method == "logistic" else _mean_difference
    weights, bias = fitter((values - centre) / spread, states)
    return weights / spread, float(bias - weights / spread @ centre)


def _logistic(values: Floats, states: States) -> tuple[Floats, float]:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000).fit(values, states)
    return fitted.coef_[0], fitted.intercept_[0]


def _mean_difference(values: Floats, states: States) -> tuple[Floats, float]:
    """Scaled so that the two states' means score −1 and 1."""
    with_state, without = values[states].mean(axis=0), values[~states].mean(axis=0)
    gap = with_state - without
    weights = 2 * gap / (gap @ gap or 1)
    return weights, float(-weights @ (with_state + without) / 2)
