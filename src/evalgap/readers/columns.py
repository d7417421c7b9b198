"""Which columns and rows of the inputs to use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from evalgap.errors import InputError, quote, quote_some
from evalgap.readers import cells
from evalgap.readers.table import ONLY_SETUP, Table, missing_column, names_of, plain_name

Unit: TypeAlias = Literal["turn", "conversation"]
Where: TypeAlias = Mapping[str, Sequence[str]]
ANY_VALUE = "*"
SEPARATOR = "\x1f"

USUAL_NAMES = {
    "id": ("id", "sample_id", "item_id"),
    "text": ("text", "prompt", "input", "question"),
    "conversation": (
        "conversation_id",
        "conversation",
        "session_id",
        "thread_id",
        "chat_id",
        "metadata.conversation_id",
        "metadata.session_id",
        "metadata.thread_id",
        "metadata.chat_id",
    ),
    "reply": ("reply", "response", "output", "completion"),
    "history": ("history",),
    "time": ("time", "timestamp", "created_at"),
    "model": ("model",),
}
# These usually hold plain text, and in some logs a list of messages.
PROMPT_FIELDS = ("input", "prompt")
USUAL_OUTCOMES = ("failed", "loss", "passed")


class ScoreTerm(NamedTuple):
    column: str
    weight: float
    # Stands in where a row lacks this score.
    usual: float


@dataclass(frozen=True)
class Columns:
    """The user's choices of what to read, and how. None means the usual."""

    id: str | None = None
    text: str | None = None
    conversation: str | None = None
    cluster: str | None = None
    by: tuple[str, ...] = ()
    score: str | None = None
    # If not empty, the score is this weighted sum of columns.
    blend: tuple[ScoreTerm, ...] = ()
    embedding: str | None = None
    embedder: str | None = None
    failed: tuple[str, ...] = ()
    passed: tuple[str, ...] = ()
    threshold: float | None = None
    scheduler: str | None = None
    unit: Unit = "turn"
    where: Where = field(default_factory=dict)
    traffic_where: Where = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.unit not in ("turn", "conversation"):
            raise InputError(f"--unit is {quote(self.unit)}. Give 'turn' or 'conversation'.")

    @property
    def header_names(self) -> list[str]:
        """Names by which a header can be told from a title above it."""
        named = [self.id, self.text, self.score, *self.failed, *self.passed, *self.by]
        return [*filter(None, named), *USUAL_OUTCOMES, *USUAL_NAMES["id"], *USUAL_NAMES["text"]]

    def locate(self, table: Table, role: str) -> str | None:
        """The column for a role: the named one where this table has it, else the usual one."""
        return table.find(getattr(self, role, None), *USUAL_NAMES[role])

    def conversation_in(self, table: Table) -> pl.Expr | None:
        """The first of the usual columns that is filled, so that an empty one hides nothing."""
        named = table.find(self.conversation)
        found = [named] if named else filter(None, map(table.find, USUAL_NAMES["conversation"]))
        # A nested `conversation` is a transcript.
        ids = [cells.filled(cells.text(table, c)) for c in found if not table.kind(c).is_nested()]
        return pl.coalesce(ids) if ids else None

    def check_named(self, tables: list[Table]) -> None:
        """A named column may be missing from some inputs, but not from all."""
        for role in ("id", "text", "conversation", "embedding"):
            name = getattr(self, role)
            # A chat log's reader has already turned these fields into `text`.
            same = "text" if role == "text" and name in PROMPT_FIELDS else None
            if name and not any(
                t.find(name, same if t.place_word == "turn" else None) for t in tables
            ):
                raise missing_column(tables, name, f"--{role}")

    def score_in(self, table: Table) -> pl.Expr:
        def number(name: str) -> pl.Expr:
            column = table.require(name, "--score")
            cells.check_numbers(table, column)
            return cells.number(table, column)

        terms = [weight * number(name).fill_null(usual) for name, weight, usual in self.blend]
        # Added one by one, so that a row's sum never depends on how the work is divided.
        return sum(terms[1:], terms[0]) if terms else number(self.score or "")

    def region(self, table: Table) -> pl.Expr:
        parts = [cells.text(table, table.require(name, "--by")).fill_null("") for name in self.by]
        return pl.concat_str(parts, separator=SEPARATOR) if len(parts) > 1 else parts[0]


def distinct(tables: Iterable[Table], name: str) -> list[str]:
    """The values that a column takes, in the tables that have it."""
    values: dict[str, str] = {}
    for table in tables:
        if column := table.find(name):
            with table.reading():
                seen = table.rows.select(value=cells.text(table, column).unique()).collect()
            seen = seen.sort("value").select(key=cells.key(pl.col("value")), value="value")
            values.update(seen.filter(pl.col("key") != "").iter_rows())
    return sorted(values.values())


def pick_rows(tables: list[Table], where: Where, option: str) -> list[Table]:
    """Keep the rows that have one of the given values in each given column."""
    for name, values in where.items():
        if ANY_VALUE in values:
            continue
        columns = [table.require(name, option) for table in tables]
        offered = distinct(tables, name)
        if absent := [value for value in values if not has_value(offered, value)]:
            raise InputError(
                f"{names_of(tables)} has no row whose {quote(name)} is {quote(absent[0])}. Give "
                f"{option} one of: {quote_some(offered)}."
            )
        pairs = zip(tables, columns, strict=True)
        tables = [_matching(table, column, _keys(values)) for table, column in pairs]
    return tables


def _matching(table: Table, column: str, keys: list[str]) -> Table:
    value = cells.text(table, column)
    kept = cells.key(value).is_in(keys)
    if table.scores is not None and "text" in table.columns:
        # Nothing is known of the samples that an interrupted run never reached. They may belong.
        kept |= value.is_null() & table.column("text").is_null()
    if table.scores is not None and column in table.subjects:
        kept |= value == ONLY_SETUP
    return replace(table, rows=table.rows.filter(kept))


def shared_subjects(tables: list[Table], where: Where) -> dict[str, list[str]]:
    """The eval's choices of model and prompt that these tables have rows for too."""
    subjects = {plain_name(subject) for table in tables for subject in table.subjects}
    return {
        name: list(values)
        for name, values in where.items()
        if plain_name(name) in subjects
        and all(table.find(name) for table in tables)
        and (ANY_VALUE in values or set(_keys(values)) <= set(_keys(distinct(tables, name))))
    }


def has_value(offered: Sequence[str], value: str) -> bool:
    return _keys([value])[0] in _keys(offered)


def _keys(values: Sequence[str]) -> list[str]:
    return pl.select(cells.key(pl.lit(pl.Series(values, dtype=pl.String)))).to_series().to_list()
