"""Labels on traffic: a returned sheet, a candidate model's log, or the user's own sample."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers import cells
from evalgap.readers.columns import Columns, distinct
from evalgap.readers.design import Design, checksums
from evalgap.readers.evaluation import loss_range
from evalgap.readers.losses import choose_outcomes, read_losses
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
    design: Design | None
    # False if the rows were taken to be independent for want of a conversation id.
    knows_conversations: bool
    # Set if conversations were looked up after the draw: one may give at least so many labels.
    most_turns: int | None = None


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
    models = sorted({m for table in tables for m in distinct([table], "model") or design.models})
    return Labels(
        names_of(tables),
        rows,
        tuple(models),
        notes_of(tables),
        design,
        design.traffic.longest_conversation > 1,
    )


def with_copy_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    are_distinct = rows["id"].n_unique() == rows.height
    copy = pl.lit(0, pl.Int64) if are_distinct else pl.int_range(pl.len()).over("id")
    return rows.with_columns(copy.alias(COPY))


def given_labels(tables: list[Table], design: Design, columns: Columns) -> pl.DataFrame:
    """The rows that have a label: their drawn id, low and high."""
    parts: list[pl.DataFrame] = []
    for table in tables:
        rows = identified(table, design, label_losses(table, columns))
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
            "was edited, put it back. Of a sheet and its extension, give only the later.",
        )
    return given


def identified(table: Table, design: Design, *more: pl.Series) -> pl.DataFrame:
    """The table's rows under their drawn ids, with the columns `more`."""
    id_column = table.find("id", design.traffic.id)
    if id_column is None:
        raise InputError(f"{table.name} has no column 'id'. Put the sheet's id column back.")
    text = table.find("text")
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
    rows = rows.with_columns(id=match_ids(table, rows, design))
    if table.scores is not None and design.drawn.checked == "text":
        _check_prompts(table, rows.drop_nulls("text"), design)
    return rows


def _check_prompts(log: Table, rows: pl.DataFrame, design: Design) -> None:
    """No spreadsheet has touched a log, so its prompts must be the drawn ones exactly."""
    drawn = set(zip(design.drawn.ids, design.drawn.checksums, strict=True))
    for row in zip(rows["id"], checksums(rows, "text"), strict=True):
        if row not in drawn:
            raise InputError(
                f"{log.name} was run on other prompts than those drawn from {design.traffic.name}: "
                f"the id {quote(row[0])} differs. Name its own design with --design."
            )


def own_columns(table: Table) -> list[pl.Series]:
    """The columns that labellers added to a sheet."""
    written = {table.find(name) for name in (*SHEET_COLUMNS, "failed")}
    added = {name: cells.text(table, name) for name in table.columns if name not in written}
    return table.collect(added).drop(PLACE).get_columns()


def notes_of(tables: list[Table]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(note for table in tables for note in table.notes))


def label_losses(table: Table, columns: Columns) -> pl.Series:
    outcome = choose_outcomes([table], label_columns(table, columns))[0]
    if outcome.threshold is not None and outcome.threshold > 1:
        scores = table.collect({"score": cells.number(table, outcome.column)})["score"]
        if scores.max() == 1:
            raise InputError(
                f"{table.name} has {quote(outcome.column)} on a scale that ends at 1, so "
                f"--threshold {outcome.threshold:g} would hide every 1. Give it a `failed` column."
            )
    # Beside a failure, `error` may be the labeller's word on what was wrong.
    return read_losses(table, outcome, errors_void_failures=False)


def label_columns(table: Table, columns: Columns) -> Columns:
    """A sheet's `failed` is its label, whatever the eval's score is called."""
    if table.scores is None and table.find("failed"):
        return replace(columns, failed=("failed",), passed=(), threshold=None)
    failed, passed = (
        tuple(filter(table.find, names)) for names in (columns.failed, columns.passed)
    )
    threshold = columns.threshold if failed or passed else None
    return replace(columns, failed=failed, passed=passed, threshold=threshold)
