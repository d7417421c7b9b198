"""Labels on a plain random sample that the user drew."""

import polars as pl

from evalgap.errors import InputError
from evalgap.readers import cells
from evalgap.readers.columns import SEPARATOR, Columns, distinct
from evalgap.readers.evaluation import conversation_loss, loss_range
from evalgap.readers.labels import Labels, label_losses, notes_of
from evalgap.readers.links import linked_groups
from evalgap.readers.table import REPEAT_OF, Table, names_of


def read_random_labels(tables: list[Table], columns: Columns) -> Labels:
    """A row that is there twice is still one draw."""
    records = pl.concat([_records(table, columns) for table in tables])
    if records.is_empty():
        raise InputError(f"{names_of(tables)} has no rows. Check the step that wrote it.")
    knows_conversations = bool(records["conversation"].count())
    records = records.extend(records.clear(sum(table.absent for table in tables)))
    links = [records["turn"], records["repeat"]]
    if columns.unit == "conversation":
        whole = pl.coalesce("conversation", "id")
        records = records.with_columns(loss=conversation_loss(), id=whole)
        links.append(records["conversation"])
    records = records.with_columns(
        draw=linked_groups(links, records.height),
        conversation=linked_groups(
            [*links, *records.select("conversation", "cluster", "place", "origin")], records.height
        ),
    )
    rows = records.group_by("draw", maintain_order=True).agg(
        pl.first("id", "conversation"), **loss_range()
    )
    models = tuple(distinct(tables, "model"))
    return Labels(names_of(tables), rows, models, notes_of(tables), None, knows_conversations)


def _records(table: Table, columns: Columns) -> pl.DataFrame:
    def column(name: str | None) -> pl.Expr:
        return cells.filled(cells.text(table, name)) if name else pl.lit(None, pl.String)

    identifier, conversation = column(columns.locate(table, "id")), columns.conversation_in(table)
    conversation = column(None) if conversation is None else conversation
    origin = column(table.find(REPEAT_OF))
    text = SEPARATOR + column(columns.locate(table, "text")).fill_null("")
    wanted = {
        "id": identifier,
        "conversation": conversation,
        # Turns are often numbered within their conversation.
        "place": (place := conversation.fill_null("") + SEPARATOR + identifier),
        # Different texts under one id are no repeats, but may well be related.
        "turn": place + text,
        "origin": origin,
        "repeat": origin + text if table.scores is None else origin,
        "cluster": column(table.find(columns.cluster)),
    }
    return table.collect(wanted).with_columns(label_losses(table, columns))
