"""The rows that a probe is fitted on: texts with their states, or contrast pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from evalgap.errors import InputError, quote, quote_some
from evalgap.readers import cells
from evalgap.readers.columns import Columns, distinct, has_value
from evalgap.readers.table import PLACE, Table, missing_column

STATE, PAIR_HALVES, PAIR_IDS = "state", ("positive", "negative"), ("pair", "pair_id")


@dataclass(frozen=True)
class Labelled:
    # Columns: state (null where blank), text if there is any, and keys that link rows.
    rows: pl.DataFrame
    in_pairs: bool

    @property
    def links(self) -> list[pl.Series]:
        return self.rows.drop("state", "text", strict=False).get_columns()


def read_labelled(
    tables: list[Table], columns: Columns, state: str | None, groups: Sequence[str]
) -> Labelled:
    """`state` is a column of 0 and 1, or COLUMN=VALUE. Without one, look for pairs."""
    columns.check_named(tables)
    in_pairs = state is None and all(map(_has_pairs, tables))
    if state and not tables[0].find(state) and "=" in state:
        name, value = state.split("=", 1)
        tables[0].require(name, "--state")
        if not has_value(offered := distinct(tables, name), value):
            raise InputError(f"No {quote(name)} is {quote(value)}. Use {quote_some(offered)}.")
    else:
        name, value = state or STATE, None
    parts = []
    for number, table in enumerate(tables):
        links = _links(table, columns, groups)
        if in_pairs:
            links["line"] = pl.format("{} {}", pl.lit(number), PLACE)
            for half in PAIR_HALVES:
                text = text_of(table, require_text(table, Columns(text=half)))
                parts.append(
                    table.collect({"state": pl.lit(half == "positive"), "text": text, **links})
                )
        else:
            if found := columns.locate(table, "text"):
                links["text"] = text_of(table, found)
            parts.append(table.collect(links).with_columns(state=_states(table, name, value)))
    return Labelled(pl.concat(parts, how="diagonal").drop(PLACE), in_pairs)


def text_of(table: Table, name: str) -> pl.Expr:
    """The text exactly as the model would get it, or null where it is blank."""
    text = cells.text(table, name)
    return pl.when(cells.filled(text).is_not_null()).then(text)


def require_text(table: Table, columns: Columns) -> str:
    """The column that a model is to read."""
    found = columns.locate(table, "text")
    if found is None:
        raise missing_column([table], columns.text or "text", "--text")
    if table.kind(found).is_nested():
        raise InputError(
            f"{table.name} has nested values in {quote(found)}. A probe reads plain text."
            " Name such a column with --text."
        )
    return found


def _has_pairs(table: Table) -> bool:
    return not table.find(STATE) and all(map(table.find, PAIR_HALVES))


def _links(table: Table, columns: Columns, groups: Sequence[str]) -> dict[str, pl.Expr]:
    names = {role: columns.locate(table, role) for role in ("id", "conversation")}
    names["pair"] = table.find(*PAIR_IDS)
    names |= {f"group {name}": table.require(name, "--group") for name in groups}
    return {
        role: cells.filled(cells.key(cells.text(table, name)))
        for role, name in names.items()
        if name
    }


def _states(table: Table, name: str, value: str | None) -> pl.Series:
    rows = table.collect({"typed": cells.text(table, table.require(name, "--state"))})
    typed = rows["typed"]
    if value is not None:
        key = cells.filled(cells.key(pl.col("typed")))
        return rows.select(key == cells.key(pl.lit(value))).to_series()
    numbers = cells.numbers(typed)
    wrong = ~numbers.is_in([0.0, 1.0]).fill_null(False) & ~cells.words(typed).is_in(cells.NO_VALUE)
    if wrong.any():
        first = wrong.arg_true()[0]
        raise table.error_at(
            rows[PLACE][first],
            f"{quote(name)} is {quote(typed[first])}. Write 1 or 0, yes or no, or true or false, "
            "or name the value that is the state, as in --state domain=banking.",
        )
    return numbers == 1
