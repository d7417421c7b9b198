"""Give an audit's tables the scores of a probe file."""

import os
from dataclasses import replace

import polars as pl

from evalgap.errors import InputError, quote
from evalgap.probes.file import PROBE_ID, SCORE, Probe, load_probe
from evalgap.readers.columns import Columns, distinct
from evalgap.readers.table import PLACE, Table


def opened(probe: Probe | str | os.PathLike[str]) -> Probe:
    return probe if isinstance(probe, Probe) else load_probe(os.fspath(probe))


def with_probe_scores(table: Table, probe: Probe, columns: Columns) -> Table:
    """As it is if `probe score` wrote it, and otherwise scored now."""
    if table.find(SCORE):
        if others := set(distinct([table], table.require(PROBE_ID, "--probe"))) - {probe.id}:
            raise InputError(
                f"{table.name} was scored by the probe {quote(min(others))}, not by this one "
                f"({probe.id}). Score it again with `evalgap probe score`."
            )
        return table
    text = columns.locate(table, "text")
    if probe.reading is None or text is None:
        raise InputError(f"{table.name} has no {SCORE} column. Add it with `evalgap probe score`.")
    from evalgap.workflows.probe_score import score_probe

    rows = table.collect({"text": table.column(text)})
    scored = score_probe(rows.drop(PLACE), probe)
    score = pl.Series(SCORE, scored.scores, nan_to_null=True)
    return replace(table, rows=table.rows.with_columns(score), notes=table.notes + scored.notes)
