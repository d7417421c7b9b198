"""A candidate model's replies to drawn prompts, as a sheet to label."""

import polars as pl

from evalgap.errors import InputError
from evalgap.figures import counted
from evalgap.readers import cells
from evalgap.readers.columns import Columns, distinct
from evalgap.readers.design_search import DesignSource, find_design
from evalgap.readers.formats import Source, read_tables
from evalgap.readers.labels import identified
from evalgap.readers.sheet import blank_sheet
from evalgap.readers.table import PLACE, Table, names_of
from evalgap.workflows.draw import Draw


def replies(log: Source, design: DesignSource = None) -> Draw:
    """The draw whose prompts `log` answers, with each prompt's first reply on its sheet."""
    tables = read_tables(log, "the log", Columns().header_names)
    drawn_by = find_design(tables, design)
    models = distinct(tables, "model")
    if len(models) > 1:
        raise InputError(f"{names_of(tables)} has replies of {len(models)} models. Give one's log.")
    parts = [identified(table, drawn_by, *_shown(table)).drop("text") for table in tables]
    rows = pl.concat(parts, how="diagonal").rename({"prompt": "text"}, strict=False)
    rows = rows.sort(pl.col("reply").is_null(), maintain_order=True)
    rows = rows.unique("id", keep="first", maintain_order=True)
    notes = []
    if lacking := len(drawn_by.drawn.ids) - rows["reply"].count():
        notes.append(
            f"The log has no reply for {counted(lacking, 'drawn prompt')}. Each counts as a "
            "failure in the upper limit, unless an earlier round's --labels are given too."
        )
    rows = rows.drop_nulls("reply")
    rerun = drawn_by.model_copy(update={"models": models, "rerun": True})
    return Draw(blank_sheet(rows), rerun, rows, tuple(notes))


def _shown(table: Table) -> list[pl.Series]:
    found = {role: Columns().locate(table, role) for role in ("history", "text", "reply")}
    if not found["reply"]:
        raise InputError(
            f"{table.name} has no replies. Give the log of a run on the drawn prompts."
        )
    found["prompt"] = found.pop("text")
    wanted = {role: cells.text(table, name) for role, name in found.items() if name}
    return table.collect(wanted).drop(PLACE).get_columns()
