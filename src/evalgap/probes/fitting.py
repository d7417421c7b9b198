"""From labelled texts or activations to a calibrated probe."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from evalgap.errors import InputError, quote
from evalgap.probes import linear
from evalgap.probes.baseline import text_only_scores
from evalgap.probes.familiar import digests
from evalgap.probes.file import Calibration, Direction, Method, Precision, Probe, Reading
from evalgap.probes.linear import METHODS, Candidate, States
from evalgap.probes.split import Split, split, text_key
from evalgap.progress import progress
from evalgap.stats.interval import Floats, Integers

if TYPE_CHECKING:
    from evalgap.probes.extractor import Extractor

MOST_AUC_LOST_TO_ROUNDING = 0.01


@dataclass(frozen=True)
class Accuracy:
    """Measured on the calibration rows."""

    counts: Calibration
    auc: float


@dataclass(frozen=True)
class Fit:
    probe: Probe
    accuracy: Accuracy
    text_only: Accuracy | None
    candidates: list[Candidate]
    split: Split
    truncated: int = 0
    notes: tuple[str, ...] = ()


def fit_activations(
    activations: ArrayLike,
    states: ArrayLike,
    *,
    texts: pl.Series | None = None,
    links: Sequence[pl.Series] = (),
    layers: Sequence[int] | None = None,
    methods: Sequence[Method] = METHODS,
    model: str = "own activations",
    seed: int = 0,
) -> Fit:
    """Fit on (rows, width) or (rows, layers, width). Equal values in a link keep rows together."""
    values, labels = with_layers(np.asarray(activations)), np.asarray(states)
    if labels.shape != (len(values),) or not np.isin(labels, (0, 1)).all():
        raise InputError(f"Give one state, 0 or 1, for each of the {len(values):,} rows.")
    if not np.isfinite(values).all():
        raise InputError("Some activations are NaN or infinite. Leave those rows out.")
    labels = labels.astype(bool)
    layers = layers or range(values.shape[1])
    if not all(0 <= layer < values.shape[1] for layer in layers):
        raise InputError(
            f"The activations have the layers 0 to {values.shape[1] - 1}. Choose among those."
        )
    inputs = pl.Series([hashlib.sha256(row.tobytes()).digest() for row in values], dtype=pl.Binary)
    parts = split(labels, inputs, links if texts is None else [text_key(texts), *links], seed)
    candidates = linear.sweep(
        lambda layer, rows: values[rows, layer], labels, parts, layers, methods
    )
    direction = linear.best(candidates).direction
    scores = direction.score(values[parts.calibration, direction.layer])
    origin = {"model": model, "fingerprint": None, "reading": None, "layers": values.shape[1]}
    return _calibrate(candidates, direction, scores, labels, texts, parts, origin)


def fit_texts(
    open_model: Callable[[Precision], "Extractor"],
    settle_reading: Callable[["Extractor"], Reading],
    texts: pl.Series,
    states: States,
    *,
    links: Sequence[pl.Series],
    layers: Sequence[int] | None,
    methods: Sequence[Method],
    precision: Precision,
    seed: int,
) -> Fit:
    """Calibration rows run only up to the chosen layer, exactly as scoring will run them."""
    parts = split(states, texts, [text_key(texts), *links], seed)
    cut: set[int] = set()

    def extract(model: "Extractor", rows: Integers, layers: Sequence[int]) -> NDArray[np.float32]:
        with progress("Reading activations", len(rows)) as advance:
            found = model.activations(texts[rows].to_list(), layers, settle_reading(model), advance)
        cut.update(rows[found.truncated].tolist())
        if len(bad := rows[~np.isfinite(found.values).all(axis=(1, 2))]):
            raise InputError(
                f"{model.name} gives no activations for the text {quote(texts[int(bad[0])])}. "
                "Leave it out."
            )
        return found.values

    def sweep(model: "Extractor", layers: Sequence[int]) -> list[Candidate]:
        seen = np.union1d(parts.fitting, parts.choosing)
        values = partial(_pick, extract(model, seen, layers), seen, layers)
        return linear.sweep(values, states, parts, layers, methods)

    model = open_model(precision)
    candidates = sweep(model, layers or range(1, model.depth + 1))
    chosen, notes = linear.best(candidates), []
    if model.rounded:
        exact_model = open_model("float32")
        exact = linear.best(sweep(exact_model, [chosen.direction.layer]))
        if exact.auc - chosen.auc > MOST_AUC_LOST_TO_ROUNDING:
            notes.append(
                f"The probe uses float32: {precision} lowered its AUC from {exact.auc:.3f} to "
                f"{chosen.auc:.3f}."
            )
            model, chosen = exact_model, exact
    direction = chosen.direction
    scores = direction.score(extract(model, parts.calibration, [direction.layer])[:, 0])
    origin = {
        "model": model.name,
        "fingerprint": model.fingerprint,
        "reading": settle_reading(model),
        "layers": model.depth + 1,
    }
    fit = _calibrate(candidates, direction, scores, states, texts, parts, origin)
    return replace(fit, truncated=len(cut), notes=tuple(notes))


def with_layers(values: NDArray[Any]) -> NDArray[Any]:
    if values.ndim not in (2, 3) or values.dtype.kind not in "fiu" or 0 in values.shape[1:]:
        raise InputError(
            f"The activations are {values.dtype} of shape {values.shape}. Give numbers of shape "
            "(rows, width) or (rows, layers, width)."
        )
    return values[:, None] if values.ndim == 2 else values


def _pick(
    values: NDArray[Any], seen: Integers, layers: Sequence[int], layer: int, rows: Integers
) -> NDArray[Any]:
    return values[:, layers.index(layer)][np.searchsorted(seen, rows)]


def _calibrate(
    candidates: list[Candidate],
    direction: Direction,
    scores: Floats,
    states: States,
    texts: pl.Series | None,
    parts: Split,
    origin: dict[str, Any],
) -> Fit:
    def measure(scores: Floats, threshold: float) -> Accuracy:
        truth = states[parts.calibration]
        return Accuracy(linear.count(scores > threshold, truth), linear.auc(scores, truth))

    accuracy, text_only = measure(scores, direction.threshold), None
    known: list[str] = []
    if texts is not None and texts.count():
        known = digests(texts).drop_nulls().unique().sort().to_list()
        choosing, calibration = text_only_scores(texts.fill_null(""), states, parts)
        text_only = measure(calibration, linear.best_threshold(choosing, states[parts.choosing]))
    probe = Probe(
        **dict(direction), **origin, calibration=accuracy.counts, text_digests=tuple(known)
    )
    return Fit(probe, accuracy, text_only, candidates, parts)
