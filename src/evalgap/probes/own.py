"""Activations that users bring: an array, a .npy file, or a column of lists."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalgap.errors import InputError, quote
from evalgap.probes.fitting import with_layers
from evalgap.readers.table import PLACE, Table, names_of

Own: TypeAlias = str | os.PathLike[str] | NDArray[Any]

BATCH_ROWS = 4096


def own_activations(source: Own, tables: list[Table]) -> Iterator[NDArray[Any]]:
    """Batches of (rows, layers, width) in the tables' order. A row that has none is NaN."""
    if isinstance(source, str) and not source.lower().endswith(".npy"):
        yield from _from_column(source, tables)
        return
    values = with_layers(
        _load(Path(source)) if isinstance(source, str | os.PathLike) else np.asarray(source)
    )
    rows = sum(table.collect({}).height for table in tables)
    if len(values) != rows:
        raise InputError(
            f"There are {len(values):,} rows of activations, and {rows:,} rows in "
            f"{names_of(tables)}. Give one for each, in the same order."
        )
    for start in range(0, rows, BATCH_ROWS):
        yield values[start : start + BATCH_ROWS]


def _load(path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path.expanduser(), mode="r")
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path} ({quote(error, 100)}). Write an array of numbers with numpy.save."
        ) from error


def _from_column(name: str, tables: list[Table]) -> Iterator[NDArray[Any]]:
    shape = None
    for table in tables:
        column = table.column(table.require(name, "--activations"))
        shape = shape or _first_shape(table, column, name)
        with table.reading():
            for batch in table.rows.select(PLACE, v=column).collect_batches(chunk_size=BATCH_ROWS):
                yield with_layers(_as_array(batch, shape, table, name))


def _first_shape(table: Table, column: pl.Expr, name: str) -> tuple[int, ...]:
    with table.reading():
        first = table.rows.select(PLACE, v=column).drop_nulls().head(1).collect()
    if first.is_empty():
        raise InputError(f"{table.name} has no activations in {quote(name)}. Check the column.")
    return _cell(first["v"].to_list()[0], None, first[PLACE][0], table, name).shape


def _as_array(batch: pl.DataFrame, shape: tuple[int, ...], table: Table, name: str) -> NDArray[Any]:
    try:
        return batch["v"].cast(pl.Array(pl.Float64, shape)).to_numpy().reshape(-1, *shape)
    except pl.exceptions.PolarsError:
        # Lists written out as text, or a row at fault, which this finds.
        return np.array([_cell(cell, shape, place, table, name) for place, cell in batch.rows()])


def _cell(
    cell: Any, shape: tuple[int, ...] | None, place: int, table: Table, name: str
) -> NDArray[np.float64]:
    if cell is None and shape:
        return np.full(shape, np.nan)
    try:
        values = np.array(json.loads(cell) if isinstance(cell, str) else cell, dtype=np.float64)
        if values.ndim and values.size and shape in (None, values.shape):
            return values
    except (ValueError, TypeError, RecursionError):
        pass
    wanted = f"{' × '.join(map(str, shape))} numbers, as in the first row" if shape else "numbers"
    raise table.error_at(place, f"{quote(name)} is {quote(cell)}. Give a list of {wanted}.")
