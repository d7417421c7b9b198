"""Write a scored table in the format that its name asks for, without holding it in memory."""

from pathlib import Path
from typing import IO

import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers import cells
from evalgap.readers.sheet import as_text
from evalgap.readers.table import Table


def write_table(rows: pl.LazyFrame, target: Path | IO[bytes], name: Path) -> None:
    try:
        match name.suffix.lower():
            case ".parquet":
                rows.sink_parquet(target)
            case ".jsonl" | ".ndjson":
                rows.sink_ndjson(target)
            case ".csv":
                _as_cells(rows).sink_csv(target)
            case _:
                raise InputError(
                    f"Cannot tell a format from {name}. End it in .parquet, .jsonl or .csv."
                )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = quote(str(error).partition("\n")[0], 160)
        raise InputError(f"Cannot write {name}: {cause}. Try .parquet.") from error


def _as_cells(rows: pl.LazyFrame) -> pl.LazyFrame:
    table = Table("the scored table", rows)
    return rows.with_columns(
        _inert(cells.text(table, name)).alias(name)
        for name, kind in rows.collect_schema().items()
        if kind.is_nested() or kind in (pl.String, pl.Categorical, pl.Enum)
    )


def _inert(text: pl.Expr) -> pl.Expr:
    """Numbers read from a CSV are text too, and a negative one is no formula."""
    return (
        pl.when(text.cast(pl.Float64, strict=False).is_null()).then(as_text(text)).otherwise(text)
    )
