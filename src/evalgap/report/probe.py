"""A fitted probe and a scored table, for the terminal."""

import shlex

from rich.table import Table

from evalgap.figures import counted, percent
from evalgap.probes.file import Probe
from evalgap.probes.fitting import Fit
from evalgap.report.terminal import command, grid, headed, show
from evalgap.workflows.probe_fit import CONFIDENCE, ProbeFit, rates
from evalgap.workflows.probe_score import ProbeScores

BAR_WIDTH = 30
_TOKENS = {"last": "the last token", "mean": "the mean over tokens", "first": "the first token"}


def show_fit(result: ProbeFit) -> None:
    fit, probe, counts = result.fit, result.probe, result.probe.calibration
    show(
        headed(f"Probe {probe.id}", _describe(probe)),
        "",
        _sweep(fit),
        "",
        _accuracy(fit),
        "",
        f"Of {counted(result.rows, 'row')}, {len(fit.split.fitting):,} fitted the probe and "
        f"{len(fit.split.choosing):,} chose its layer and threshold. Its accuracy comes from "
        f"other, independent rows: {counts.positives:,} with the state and {counts.negatives:,} "
        "without.",
        "The text alone ranks these rows at least as well as the activations do."
        if fit.text_only and fit.text_only.auc >= fit.accuracy.auc
        else None,
        *result.notes,
    )
    if result.output:
        own = "" if probe.reading else " --activations FILE"
        line = f"evalgap probe score TABLE --probe {shlex.quote(str(result.output))}{own}"
        show("", "Next, score the eval and the traffic:", command(f"{line} -o SCORED.parquet"))


def show_scores(result: ProbeScores) -> None:
    counts = result.to_dict()
    rows, flagged, unscored = counts["rows"], counts["flagged"], counts["unscored"]
    lacking = "text" if result.probe.reading else "finite activations"
    show(
        headed(
            f"Probe {result.probe.id}",
            f"flags {flagged:,} of {counted(rows, 'row')} ({percent(flagged / rows)})."
            + (f" Wrote {result.output}." if result.output else ""),
        ),
        f"Rows with no {lacking}, and so no score: {unscored:,}." if unscored else None,
        f"An earlier run had scored {counted(result.resumed, 'text')}." if result.resumed else None,
        *result.notes,
        "That share includes the probe's errors. `evalgap audit --probe` corrects for them.",
    )


def _describe(probe: Probe) -> str:
    sentence = f"is a {probe.method} probe on layer {probe.layer} of {probe.model}."
    if reading := probe.reading:
        template = ", in the chat template" if reading.chat else ""
        sentence += (
            f" It reads {_TOKENS[reading.pooling]} of up to {reading.max_tokens:,}{template}, in "
            f"{reading.precision}."
        )
    return sentence


def _sweep(fit: Fit) -> Table:
    methods = list(dict.fromkeys(each.direction.method for each in fit.candidates))
    aucs: dict[int, list[float]] = {}
    for each in fit.candidates:
        aucs.setdefault(each.direction.layer, []).append(each.auc)
    table = grid(
        "Layer", *methods, "Best AUC, from 0.5 to 1", numbers=tuple(range(len(methods) + 1))
    )
    for layer, own in aucs.items():
        bar = "━" * round(2 * BAR_WIDTH * max(max(own) - 0.5, 0))
        chosen = layer == fit.probe.layer
        table.add_row(
            str(layer),
            *(f"{auc:.3f}" for auc in own),
            bar.ljust(BAR_WIDTH) + " chosen" * chosen,
            style="bold" if chosen else "",
        )
    return table


def _accuracy(fit: Fit) -> Table:
    headers = (f"With {CONFIDENCE:.0%} limits", "Sensitivity", "Specificity", "γ", "AUC")
    table = grid(*headers, numbers=(1, 2, 3, 4))
    for name, accuracy in (("Probe", fit.accuracy), ("Text alone", fit.text_only)):
        if accuracy:
            table.add_row(
                f"  {name}",
                *(
                    f"{r.estimate:.3f} ({r.lower:.3f}–{r.upper:.3f})"
                    for r in rates(accuracy).values()
                ),
                f"{accuracy.counts.gamma:.3f}",
                f"{accuracy.auc:.3f}",
            )
    return table
