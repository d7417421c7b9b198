"""Cell values as text, keys and numbers, however they were typed."""

from uuid import UUID

import polars as pl

from evalgap.errors import quote
from evalgap.readers.table import PLACE, Table

NO_VALUE = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?"]
# Spreadsheets write TRUE and FALSE in their user's language. A lone F could also mean fail.
_ONE = ["true", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"]
_ZERO = ["false", "no", "n", "falsch", "faux", "falso", "onwaar"]
_WORDS = dict.fromkeys(_ONE, 1.0) | dict.fromkeys(_ZERO, 0.0)


def text(table: Table, name: str) -> pl.Expr:
    column, kind = table.columns[name]
    if isinstance(kind, pl.Struct):
        return column.struct.json_encode()
    if kind.is_nested():
        wrapped = pl.struct(column.alias("v")).struct.json_encode()
        return pl.when(column.is_not_null()).then(wrapped.str.slice(5).str.head(-1))
    if kind.is_float():
        # One missing value is enough for pandas to turn whole numbers into floats.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if kind == pl.Binary:
        return column.map_elements(_spelt_bytes, pl.String)
    return column.cast(pl.String)


def _spelt_bytes(value: bytes) -> str:
    """Databases export UUIDs, and sometimes text, as plain bytes."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


def filled(value: pl.Expr) -> pl.Expr:
    """Text without surrounding space, and null where nothing is left."""
    return value.str.strip_chars().replace("", None)


def key(value: pl.Expr) -> pl.Expr:
    """Text that is equal for categories which differ only in how they were typed."""
    plain = value.fill_null("").str.normalize("NFKC").str.to_lowercase()
    return plain.str.replace_all(r"\s+", " ").str.strip_chars().str.replace(r"^(\d+)[.,]0+$", "$1")


def words(values: pl.Series) -> pl.Series:
    return (
        values.cast(pl.String)
        .str.normalize("NFKC")
        .str.strip_chars()
        .str.strip_prefix("'")
        .str.to_lowercase()
    )


def numbers(values: pl.Series) -> pl.Series:
    """Each value as a number, or null if it is none."""
    if values.dtype.is_nested():
        return pl.repeat(None, len(values), dtype=pl.Float64, eager=True)
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64).fill_nan(None)
    parsed = values.cast(pl.String).cast(pl.Float64, strict=False)
    if parsed.null_count() > values.null_count():
        typed = pl.col("typed").str.replace(",", ".", literal=True).str.replace("−", "-")
        digits = typed.str.strip_suffix("%").str.strip_chars().cast(pl.Float64, strict=False)
        number = pl.when(typed.str.ends_with("%")).then(digits / 100).otherwise(digits)
        word = typed.replace_strict(_WORDS, default=None, return_dtype=pl.Float64)
        parsed = words(values).to_frame("typed").select(pl.coalesce(number, word)).to_series()
    return parsed.fill_nan(None)


def vector(table: Table, name: str) -> pl.Expr:
    """An embedding, which a delimited file holds as text such as [0.1, 0.2]."""
    column, kind = table.columns[name]
    if kind.is_nested():
        return column
    return text(table, name).str.extract_all(r"[^\s,\[\]]+").cast(pl.List(pl.Float32), strict=False)


def number(table: Table, name: str) -> pl.Expr:
    column, kind = table.columns[name]
    if kind.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    return column.map_batches(numbers, pl.Float64, is_elementwise=True)


def check_numbers(table: Table, name: str) -> None:
    """A cell that is filled but unreadable must not pass for a missing score."""
    if table.kind(name) != pl.String:
        return
    typed = table.column(name).alias("typed")
    unread = table.rows.filter(typed.is_not_null(), number(table, name).is_null())
    has_value = ~pl.col("typed").str.strip_chars().str.to_lowercase().is_in(NO_VALUE)
    with table.reading():
        wrong = unread.select(PLACE, typed).filter(has_value).head(1).collect()
    for place, value in wrong.iter_rows():
        problem = f"{quote(name)} is {quote(value)}. Write a plain number, or leave it empty."
        raise table.error_at(place, problem)
