"""`probe fit`: labelled rows in, a calibrated probe out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote, quote_some
from evalgap.probes.extra import open_model
from evalgap.probes.file import Method, Pooling, Precision, Probe, load_probe
from evalgap.probes.fitting import Accuracy, Fit, fit_activations, fit_texts
from evalgap.probes.labelled import PAIR_HALVES, STATE, read_labelled, require_text
from evalgap.probes.linear import METHODS
from evalgap.probes.own import Own, own_activations
from evalgap.readers.columns import Columns
from evalgap.readers.formats import Source, read_tables
from evalgap.stats.interval import Interval, binomial_lower, binomial_upper, tail_level
from evalgap.workflows import arguments
from evalgap.workflows.display import Displayed
from evalgap.workflows.probe_output import check_output, truncation_note

CONFIDENCE = 0.95


@dataclass(frozen=True)
class ProbeFit(Displayed):
    fit: Fit
    rows: int
    notes: tuple[str, ...]
    output: Path | None

    @property
    def probe(self) -> Probe:
        return self.fit.probe

    def to_dict(self) -> dict[str, Any]:
        fit, probe = self.fit, self.probe
        return {
            "schema": "evalgap.probe-fit/1",
            "output": self.output and str(self.output),
            "probe": {"id": probe.id}
            | probe.model_dump(exclude={"weights", "bias", "text_digests"}),
            "rows": {"read": self.rows, "truncated": fit.truncated}
            | {part: len(rows) for part, rows in vars(fit.split).items()},
            "accuracy": _accuracy(fit.accuracy),
            "text_only": fit.text_only and _accuracy(fit.text_only),
            "sweep": [
                {"layer": each.direction.layer, "method": each.direction.method, "auc": each.auc}
                for each in fit.candidates
            ],
            "notes": list(self.notes),
        }


def fit_probe(
    labelled: Source,
    model: str | Path | None = None,
    *,
    output: str | Path | None = None,
    state: str | None = None,
    text: str | None = None,
    group: arguments.Names = None,
    activations: Own | None = None,
    layers: Sequence[int] | None = None,
    method: Method | None = None,
    pooling: Pooling | None = None,
    chat: bool | None = None,
    system: str | None = None,
    max_tokens: int | None = None,
    precision: Precision = "float32",
    trust_remote_code: bool = False,
    seed: int = 0,
) -> ProbeFit:
    """Fit a probe on texts run through `model`, or on `activations` (array, .npy file or column).

    `labelled` has the columns `text` and `state`, or `positive` and `negative` for contrast pairs.
    """
    _check_choices(
        method=(method, Method), pooling=(pooling, Pooling), precision=(precision, Precision)
    )
    if model is None and activations is None:
        raise InputError("Give --model NAME to run a model, or --activations if you have them.")
    asked: dict[str, Any] = {
        "pooling": pooling,
        "chat": chat,
        "system": system,
        "max_tokens": max_tokens,
    }
    if activations is not None and (precision != "float32" or set(asked.values()) != {None}):
        raise InputError(
            "With --activations no model runs. Leave out --pooling, --chat, --system, "
            "--max-tokens and --precision."
        )
    columns = Columns(text=text)
    names = [*columns.header_names, (state or STATE).partition("=")[0], *PAIR_HALVES]
    tables = read_tables(labelled, "the labelled rows", names)
    path = check_output(output, [*(table.name for table in tables), activations], load_probe)
    found = read_labelled(tables, columns, state, arguments.names(group))
    usable = found.rows["state"].is_not_null()
    shared: dict[str, Any] = {
        "layers": sorted(set(layers)) if layers else None,
        "methods": (method,) if method else METHODS,
        "seed": arguments.whole_number(seed, "--seed", 0),
    }
    if activations is not None:
        if found.in_pairs:
            raise InputError(
                "With --activations, give each half of a pair its own row, with the columns "
                "'state' and 'pair'."
            )
        values = np.concatenate(list(own_activations(activations, tables)))
        usable &= pl.Series(np.isfinite(values).all(axis=(1, 2)))
        fit_rows = partial(fit_activations, values[usable], model=str(model or "own activations"))
    else:
        for table in [] if found.in_pairs else tables:
            require_text(table, columns)
        usable &= found.rows["text"].is_not_null()
        fit_rows = partial(
            fit_texts,
            partial(open_model, str(model), trust_remote_code=trust_remote_code),
            lambda extractor: extractor.reading(**asked),
            precision=precision,
        )
    rows = found.rows.filter(usable)
    fit = fit_rows(
        texts=rows.get_column("text", default=None),
        states=rows["state"].to_numpy().astype(bool),
        links=[link.filter(usable) for link in found.links],
        **shared,
    )
    if path:
        fit.probe.save(path)
    notes = [note for table in tables for note in table.notes] + list(fit.notes)
    if left_out := len(usable) - len(rows):
        lacking = "text" if activations is None else "finite activations"
        notes.append(f"Rows left out for having no state or no {lacking}: {left_out:,}.")
    notes += truncation_note(fit.truncated, fit.probe)
    if sum(limits.lower for limits in rates(fit.accuracy).values()) <= 1:
        notes.append(
            "These rows do not show that the probe beats chance, so it can bound little or "
            "nothing. Add rows, or try another pooling or model."
        )
    return ProbeFit(fit, len(usable), tuple(notes), path)


def rates(accuracy: Accuracy) -> dict[str, Interval]:
    counts, level = accuracy.counts, tail_level(CONFIDENCE)
    right = {
        "sensitivity": (counts.true_positives, counts.positives),
        "specificity": (counts.negatives - counts.false_positives, counts.negatives),
    }
    return {
        name: Interval(
            k / n, float(binomial_lower(k, n, level)), float(binomial_upper(k, n, level))
        )
        for name, (k, n) in right.items()
    }


def _accuracy(accuracy: Accuracy) -> dict[str, Any]:
    return {name: asdict(limits) for name, limits in rates(accuracy).items()} | {
        "gamma": accuracy.counts.gamma,
        "auc": accuracy.auc,
    }


def _check_choices(**given: tuple[str | None, Any]) -> None:
    for name, (value, kind) in given.items():
        if value not in (None, *get_args(kind)):
            raise InputError(f"--{name} is {quote(value)}. Give {quote_some(get_args(kind))}.")
