"""Labels on traffic: a returned sheet, a candidate model's log, or the user's own sample."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers import cells
from evalgap.readers.columns import Columns, distinct
from evalgap.readers.design import Design
from evalgap.readers.evaluation import conversation_loss, loss_range
from evalgap.readers.losses import Outcome, choose_outcomes, read_losses
from evalgap.readers.sheet import SHEET_COLUMNS
from evalgap.readers.sheet_ids import match_ids
from evalgap.readers.table import PLACE, Table, names_of

# Traffic may have an id twice. This column numbers the rows that share one.
COPY = "__copy"


@dataclass(frozen=True)
class Labels:
    name: str
    # Columns: id; low and high, the loss with blanks as 0 and as 1; conversation, from 0.
    # From a sheet there is one row for each drawn row, with its stratum.
    rows: pl.DataFrame
    models: tuple[str, ...]
    notes: tuple[str, ...]
    design: Design | None = None


def read_drawn_labels(tables: list[Table], design: Design, columns: Columns) -> Labels:
    given = given_labels(tables, design, columns)
    drawn = pl.DataFrame(
        {
            "id": pl.Series(design.drawn.ids, dtype=pl.String),
            "stratum": pl.Series(design.drawn.strata, dtype=pl.Int64),
            "conversation": pl.Series(design.drawn.conversations, dtype=pl.Int64),
        }
    )
    chances = np.array([stratum.probability for stratum in design.strata])
    rows = with_copy_numbers(drawn[np.argsort(chances[design.drawn.strata], kind="stable")])
    rows = rows.join(given, on=["id", COPY], how="left", maintain_order="left")
    rows = rows.with_columns(pl.col("low").fill_null(0), pl.col("high").fill_null(1))
    if rows[COPY].max():
        # Where drawn rows share an id, each limit gives the worst label to the heaviest of them.
        low, high = pl.col("low").sort(), pl.col("high").sort(descending=True)
        rows = rows.with_columns(low.over("id"), high.over("id"))
    models = distinct(tables, "model") or design.models
    return Labels(names_of(tables), rows, tuple(models), _notes(tables), design)


def with_copy_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    are_distinct = rows["id"].n_unique() == rows.height
    copy = pl.lit(0, pl.Int64) if are_distinct else pl.int_range(pl.len()).over("id")
    return rows.with_columns(copy.alias(COPY))


def given_labels(tables: list[Table], design: Design, columns: Columns) -> pl.DataFrame:
    """The rows that have a label: their drawn id, low and high."""
    parts: list[pl.DataFrame] = []
    for table, outcome in zip(tables, _outcomes(tables, columns), strict=True):
        rows = identified(table, design, read_losses(table, outcome, heed_errors=False))
        if table.scores is None:
            rows = rows.drop_nulls("loss").with_columns(low="loss", high="loss")
        else:
            # A log may hold several epochs of a sample.
            rows = rows.group_by("id", maintain_order=True).agg(pl.first(PLACE), **loss_range())
            rows = rows.drop_nulls("rate")
        parts.append(rows.select("id", "low", "high", PLACE, table=len(parts)))
    given = with_copy_numbers(pl.concat(parts, how="vertical_relaxed"))
    times_drawn = pl.Series("id", design.drawn.ids, pl.String).value_counts(name="drawn")
    surplus = given.join(times_drawn, on="id").filter(pl.col(COPY) >= pl.col("drawn"))
    for row in surplus.sort("table", PLACE).head(1).iter_rows(named=True):
        raise tables[row["table"]].error_at(
            row[PLACE],
            f"the id {quote(row['id'])} has more labels than it was drawn. Keep one or, if the id "
            "was edited, put it back.",
        )
    return given


def identified(table: Table, design: Design, *more: pl.Series) -> pl.DataFrame:
    """The table's rows under their drawn ids, with the columns `more`."""
    id_column = table.find("id", design.traffic.id)
    if id_column is None:
        raise InputError(f"{table.name} has no column 'id'. Put the sheet's id column back.")
    # In a log the prompt may have been wrapped, so only a sheet's text is compared.
    text = table.find("text") if table.scores is None else None
    rows = table.collect(
        {
            "id": cells.text(table, id_column),
            "text": cells.text(table, text) if text else pl.lit(None, pl.String),
        }
    ).with_columns(*more)
    has_no_id = pl.col("id").is_null() & ~pl.lit("" in design.drawn.ids)
    if "loss" in rows:
        for place in rows.filter(has_no_id, pl.col("loss").is_not_null())[PLACE]:
            raise table.error_at(place, "a label has no id. Put the id back, or delete the row.")
    rows = rows.filter(~has_no_id).with_columns(pl.col("id").fill_null(""))
    return rows.with_columns(id=match_ids(table, rows, design))


def own_columns(table: Table) -> list[pl.Series]:
    """The columns that labellers added to a sheet."""
    written = {table.find(name) for name in (*SHEET_COLUMNS, "failed")}
    added = {name: cells.text(table, name) for name in table.columns if name not in written}
    return table.collect(added).drop(PLACE).get_columns()


def read_random_labels(tables: list[Table], columns: Columns) -> Labels:
    """A plain random sample. A row that is there twice is still one draw."""
    parts = []
    for table, outcome in zip(tables, _outcomes(tables, columns), strict=True):
        wanted = {
            role: cells.filled(cells.text(table, found)) if found else pl.lit(None, pl.String)
            for role in ("id", "conversation")
            for found in [columns.locate(table, role)]
        }
        parts.append(table.collect(wanted).with_columns(read_losses(table, outcome)))
    records = pl.concat(parts)
    if records.is_empty():
        raise InputError(f"{names_of(tables)} has no rows. Check the step that wrote it.")
    own = pl.format("row {}", pl.int_range(pl.len()))
    turn = pl.concat_str("conversation", pl.coalesce("id", own), separator=":", ignore_nulls=True)
    records = records.with_columns(draw=turn, conversation=pl.coalesce("conversation", turn))
    if columns.unit == "conversation":
        records = records.with_columns(loss=conversation_loss(), draw="conversation")
        records = records.with_columns(id="conversation")
    rows = records.group_by("draw", maintain_order=True).agg(
        pl.first("id", "conversation"), **loss_range()
    )
    rows = rows.with_columns(pl.col("conversation").rank("dense").cast(pl.Int64) - 1)
    return Labels(names_of(tables), rows, tuple(distinct(tables, "model")), _notes(tables))


def _notes(tables: list[Table]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(note for table in tables for note in table.notes))


def _outcomes(tables: list[Table], columns: Columns) -> list[Outcome]:
    return [choose_outcomes([table], label_columns(table, columns))[0] for table in tables]


def label_columns(table: Table, columns: Columns) -> Columns:
    """A table's `failed` is its label, whatever the eval's score is called."""
    if table.scores is None and table.find("failed"):
        return replace(columns, failed=("failed",), passed=(), threshold=None)
    failed, passed = (
        tuple(filter(table.find, names)) for names in (columns.failed, columns.passed)
    )
    threshold = columns.threshold if failed or passed else None
    return replace(columns, failed=failed, passed=passed, threshold=threshold)
