"""Traffic: one row for each turn or conversation, read lazily so that it can be of any size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from evalgap.cluster import map_on_cluster
from evalgap.errors import InputError, quote
from evalgap.progress import progress
from evalgap.readers import cells
from evalgap.readers.columns import ANY_VALUE, USUAL_NAMES, Columns, pick_rows, shared_subjects
from evalgap.readers.links import linked_groups
from evalgap.readers.table import Table, missing_column, names_of, reading
from evalgap.readers.turns import whole_conversations, with_history
from evalgap.stats.interval import Integers

BATCH_ROWS = 2**19
# What a cluster's worker takes on at once, and has to repeat if it is lost.
PART_ROWS = 2**22
Result = TypeVar("Result")


@dataclass(frozen=True)
class Traffic:
    tables: list[Table]
    # Columns, where known: id, text, reply, history, conversation, time, model, region and score.
    unnumbered: pl.LazyFrame
    columns: Columns

    @cached_property
    def rows(self) -> pl.LazyFrame:
        """With `row`, from 0, and an id for every row."""
        return _numbered(self.unnumbered)

    @property
    def name(self) -> str:
        return names_of(self.tables)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for table in self.tables for note in table.notes))

    def has(self, column: str) -> bool:
        return column in self._schema

    @cached_property
    def _schema(self) -> pl.Schema:
        return self.rows.collect_schema()

    @cached_property
    def size(self) -> int:
        size: int = self._collect(self.unnumbered.select(pl.len()), "streaming").item()
        if not size:
            raise InputError(f"{self.name} has no rows of traffic. Check the step that wrote it.")
        return size

    @cached_property
    def models(self) -> tuple[str, ...]:
        """The models that served the first rows."""
        if not self.has("model"):
            return ()
        first = self.collect(self.rows.select("model").head(BATCH_ROWS))
        return tuple(sorted(filter(None, first["model"].unique())))

    @cached_property
    def conversation_count(self) -> int:
        return self.size if self.conversations is None else int(self.conversations.max()) + 1

    @cached_property
    def longest_conversation(self) -> int:
        return 1 if self.conversations is None else int(np.bincount(self.conversations).max())

    @cached_property
    def conversations(self) -> Integers | None:
        """Each row's conversation, numbered from 0; None if no two rows share one."""
        if not self.has("conversation"):
            return None
        numbers = linked_groups(
            self.collect(self.rows.select("conversation")).get_columns(), self.size
        )
        return None if numbers.max() == self.size - 1 else numbers

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        # The streaming engine bounds memory, but costs more than a small query does.
        return self._collect(query, "in-memory" if self.size <= BATCH_ROWS else "streaming")

    def _collect(
        self, query: pl.LazyFrame, engine: Literal["in-memory", "streaming"]
    ) -> pl.DataFrame:
        with reading(self.tables):
            return query.collect(engine=engine)

    def map_batches(
        self,
        task: str,
        work: Callable[[pl.DataFrame], Result],
        columns: Mapping[str, pl.Expr],
        where: pl.Expr | None = None,
    ) -> Iterator[Result]:
        """One pass, in order, here or on a cluster. A batch has the column `row` and `columns`.

        Without `where`, each batch is an unbroken run of rows.
        """

        def query(rows: pl.LazyFrame) -> pl.LazyFrame:
            return (rows if where is None else rows.filter(where)).select("row", **columns)

        if self.size <= BATCH_ROWS and not self.columns.scheduler:
            yield work(self.collect(query(self.rows)))
            return
        # Filtered rows come as they are found, so that progress shows.
        run = partial(_over_batches, work, BATCH_ROWS if where is None else None)
        with reading(self.tables), progress(task, self.size) as advance:
            results: Iterator[tuple[int, Result]]
            done = 0
            if self.columns.scheduler:
                starts = range(0, self.size, PART_ROWS)
                # Sliced after numbering, each part would read all the rows before it.
                parts = [
                    query(_numbered(self.unnumbered.slice(at, PART_ROWS), at)) for at in starts
                ]
                results = chain.from_iterable(
                    map_on_cluster(self.columns.scheduler, partial(_whole_part, run), parts)
                )
            else:
                results = run(query(self.rows))
            for reached, result in results:
                yield result
                advance(reached - done)
                done = reached

    def matching(
        self, where: pl.Expr, columns: Mapping[str, pl.Expr] | None = None
    ) -> pl.DataFrame:
        """The few rows that meet a condition; by default with all their columns."""
        # A kept string would hold on to the whole block that it was read in, unless it is copied.
        columns = columns or {
            name: pl.col(name) + "" if kind == pl.String else pl.col(name)
            for name, kind in self._schema.items()
            if name != "row"
        }
        found = list(self.map_batches("Reading rows", pl.DataFrame.rechunk, columns, where))
        return (
            pl.concat(found) if found else self.collect(self.rows.clear().select("row", **columns))
        )

    def with_ids(
        self, ids: list[str], columns: Mapping[str, pl.Expr] | None = None
    ) -> pl.DataFrame:
        wanted = pl.Series(ids, dtype=pl.String).cast(self._schema["id"], strict=False)
        return self.matching(pl.col("id").is_in(wanted.implode()), columns)

    def fetch(self, rows: Integers) -> pl.DataFrame:
        """Whole rows, in file order, each with the turns that came before it."""
        found = self.matching(pl.col("row").is_in(pl.Series(rows).implode()))
        if self.has("history") or not self.has("text") or self.conversations is None:
            return found
        related = pl.col("conversation").is_in(found["conversation"].implode())
        return with_history(found, self.matching(related))


def _over_batches(
    work: Callable[[pl.DataFrame], Result], rows_at_once: int | None, query: pl.LazyFrame
) -> Iterator[tuple[int, Result]]:
    """For each batch: how far into the traffic it reaches, and its result."""
    for batch in query.collect_batches(chunk_size=rows_at_once):
        if batch.height:
            yield batch["row"][-1] + 1, work(batch)


def _whole_part(
    run: Callable[[pl.LazyFrame], Iterator[Result]], query: pl.LazyFrame
) -> list[Result]:
    return list(run(query))


def read_traffic(tables: list[Table], columns: Columns) -> Traffic:
    shared = {n: v for n, v in shared_subjects(tables, columns.where).items() if ANY_VALUE not in v}
    columns = replace(columns, traffic_where={**shared, **columns.traffic_where})
    tables = pick_rows(tables, columns.traffic_where, "--traffic-where")
    parts = [_standard_columns(table, columns) for table in tables]
    rows = pl.concat(parts, how="diagonal_relaxed")
    if columns.unit == "conversation":
        if "conversation" not in rows.collect_schema():
            raise missing_column(tables, USUAL_NAMES["conversation"][0], "--conversation")
        rows = whole_conversations(_numbered(rows))
    keep = len(tables) == 1 and tables[0].worth_keeping and not columns.scheduler
    if keep or columns.unit == "conversation":
        with reading(tables):
            rows = rows.collect().lazy()
    traffic = Traffic(tables, rows, columns)
    if columns.score and _is_all_null(traffic, "score"):
        raise InputError(
            f"{traffic.name} has no numbers in the column {quote(columns.score)}. Give --score a "
            "column in which higher means more likely to have failed."
        )
    return traffic


def _is_all_null(traffic: Traffic, column: str) -> bool:
    return traffic.collect(traffic.unnumbered.select(column).drop_nulls().head(1)).is_empty()


def _standard_columns(table: Table, columns: Columns) -> pl.LazyFrame:
    wanted = {
        role: cells.text(table, found)
        for role in USUAL_NAMES
        if role != "conversation" and (found := columns.locate(table, role))
    }
    if (found := columns.locate(table, "id")) and table.kind(found).is_integer():
        wanted["id"] = table.column(found)
    if (conversation := columns.conversation_in(table)) is not None:
        wanted["conversation"] = conversation
    if columns.by:
        wanted["region"] = columns.region(table)
    if columns.score:
        wanted["score"] = columns.score_in(table)
    if embedding := table.find(columns.embedding):
        wanted["embedding"] = cells.vector(table, embedding)
    # A table with none of these columns still has its number of rows.
    return table.rows.select(**wanted or {"blank": pl.first().is_null()})


def _numbered(rows: pl.LazyFrame, first: int = 0) -> pl.LazyFrame:
    rows = rows.with_row_index("row").with_columns(pl.col("row").cast(pl.Int64) + first)
    kind = rows.collect_schema().get("id")
    number = pl.col("row") + 1
    if kind is None:
        return rows.with_columns(id=number)
    # Neither stand-in is likely to be another row's own id.
    if kind == pl.String:
        filled = pl.map_batches(["id", number], _id_or_row, kind, is_elementwise=True)
        return rows.with_columns(id=filled)
    return rows.with_columns(pl.col("id").fill_null(-number))


def _id_or_row(columns: Sequence[pl.Series]) -> pl.Series:
    ids, numbers = columns
    return ids.fill_null("row " + numbers.cast(pl.String)) if ids.has_nulls() else ids
