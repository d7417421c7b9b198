"""Eval results, with the repeats of each item tied together."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from evalgap.errors import InputError, quote, quote_some
from evalgap.readers import cells
from evalgap.readers.columns import SEPARATOR, Columns, distinct, pick_rows
from evalgap.readers.links import linked_groups
from evalgap.readers.losses import Outcome, choose_outcomes, read_losses
from evalgap.readers.table import PLACE, REPEAT_OF, Table, names_of, plain_name
from evalgap.readers.turns import asked_before

# Records that agree in any of these are repeats of one item.
_LINKS = ("id", "repeat_of", "same_input", "conversation", "cluster")


@dataclass(frozen=True)
class Evaluation:
    name: str
    # Columns: item (numbered from 0), loss, and where known text, conversation, region and score.
    records: pl.DataFrame
    score_is_outcome: bool
    # Items that the run had and the files lack.
    absent: int
    models: tuple[str, ...]
    notes: tuple[str, ...]

    @cached_property
    def items(self) -> pl.DataFrame:
        return self.records.group_by("item", maintain_order=True).agg(**loss_range())


def loss_range() -> dict[str, pl.Expr]:
    """Of repeats: the mean scored loss, and the mean with unscored ones as 0 and as 1."""
    loss = pl.col("loss")
    return {"rate": loss.mean(), "low": loss.fill_null(0).mean(), "high": loss.fill_null(1).mean()}


def read_evaluation(
    tables: list[Table], columns: Columns, *, pool: bool = False, others: Sequence[Table] = ()
) -> Evaluation:
    """With `pool`, results of several models are acceptable."""
    tables = pick_rows(tables, columns.where, "--where")
    if not pool:
        refuse_mixtures(tables, columns)
    outcomes = choose_outcomes(tables, columns, others)
    parts = [_records(table, outcomes[n], columns, n) for n, table in enumerate(tables)]
    records = pl.concat(parts, how="diagonal")
    if records.is_empty():
        raise InputError(
            f"{names_of(tables)} has no rows of results. Check the step that wrote it."
        )
    if columns.unit == "conversation" and "conversation" in records:
        records = records.with_columns(loss=conversation_loss())
    links = [records[link] for link in _LINKS if link in records]
    records = records.with_columns(item=linked_groups(links, records.height))
    notes = [note for table in tables for note in table.notes]
    if not links:
        notes.append(
            "The eval has no id or text, so each row counts as a separate item. If rows repeat, "
            "name the column that shows it with --cluster."
        )
    return Evaluation(
        name=names_of(tables),
        records=records.drop(PLACE, "id", "repeat_of", "same_input", "cluster", strict=False),
        score_is_outcome=any(
            t.find(columns.score) == o.column for t, o in zip(tables, outcomes, strict=True)
        ),
        absent=sum(table.absent for table in tables),
        models=tuple(distinct(tables, "model")),
        notes=tuple(dict.fromkeys(notes)),
    )


def refuse_mixtures(tables: list[Table], columns: Columns) -> None:
    chosen = {plain_name(name) for name in (*columns.where, *columns.by)}
    for subject in dict.fromkeys(subject for table in tables for subject in table.subjects):
        if plain_name(subject) not in chosen and len(values := distinct(tables, subject)) > 1:
            raise InputError(
                f"{names_of(tables)} mixes results for {len(values)} values of {quote(subject)}: "
                f"{quote_some(values)}. Pick one, as in --where "
                f"{shlex.quote(f'{subject}={values[0]}')}, or pool them with --where '{subject}=*'."
            )


def _records(table: Table, outcome: Outcome, columns: Columns, number: int) -> pl.DataFrame:
    losses = read_losses(table, outcome)
    wanted = {
        role: cells.filled(cells.text(table, found))
        for role in ("id", "text")
        if (found := columns.locate(table, role))
    }
    if (conversation := columns.conversation_in(table)) is not None:
        wanted["conversation"] = conversation
    is_log = table.scores is not None
    if REPEAT_OF in table.columns:
        wanted["repeat_of"] = table.column(REPEAT_OF)
    if "text" in wanted and not is_log:
        wanted["same_input"] = wanted["text"].str.normalize().str.replace_all(r"\s+", " ")
        if history := columns.locate(table, "history"):
            asked = cells.text(table, history).map_elements(asked_before, pl.String)
            wanted["same_input"] = asked.fill_null("") + wanted["same_input"]
    if "id" in wanted and is_log and (task := table.find("task")):
        wanted["id"] = pl.concat_str(cells.text(table, task), wanted["id"], separator=SEPARATOR)
    elif "id" in wanted and "text" in wanted:
        # Files often number their rows alike. Where there is text, it shows the true repeats.
        scope = pl.when(wanted["text"].is_not_null()).then(pl.lit(f"{number}{SEPARATOR}"))
        wanted["id"] = scope.fill_null("") + wanted["id"]
    if columns.cluster:
        cluster = cells.text(table, table.require(columns.cluster, "--cluster"))
        wanted["cluster"] = cells.filled(cells.key(cluster))
    if columns.by:
        wanted["region"] = columns.region(table)
    if columns.blend or table.find(columns.score):
        wanted["score"] = columns.score_in(table)
    if embedding := table.find(columns.embedding):
        wanted["embedding"] = cells.vector(table, embedding)
    return table.collect(wanted).with_columns(losses)


def conversation_loss() -> pl.Expr:
    """A conversation is as bad as its worst turn, and unknown while an unscored one could be."""
    loss = pl.col("loss")
    worst = pl.when((loss.max() == 1) | ~loss.has_nulls()).then(loss.max()).over("conversation")
    return pl.when(pl.col("conversation").is_null()).then(loss).otherwise(worst)
