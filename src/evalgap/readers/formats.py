"""Recognise an input from its content, and read it."""

import os
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import polars as pl

from evalgap.errors import InputError
from evalgap.readers.json_table import read_json_table
from evalgap.readers.sources import File, open_files
from evalgap.readers.spreadsheet import read_delimited, read_workbook
from evalgap.readers.table import PLACE, Table

# A path, folder or glob; a pandas, Polars or Arrow table; or a list of those.
Source: TypeAlias = Any


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def as_list(source: Source) -> list[Source]:
    return list(source) if isinstance(source, list | tuple) else [source]


def read_tables(source: Source, role: str, header_names: Sequence[str]) -> list[Table]:
    """One table for each file or frame. `role` names frames in messages, as in "the eval"."""
    tables: dict[object, Table] = {}
    for part in as_list(source):
        if is_path(part):
            # A file that is named twice is not twice the evidence.
            for file in open_files(part):
                tables[os.path.realpath(file.name)] = _read_file(file, header_names)
        else:
            tables[id(part)] = Table(role, _as_lazy(part, role).with_row_index(PLACE, 1))
    if not tables:
        raise InputError(f"No file was given for {role}.")
    return list(tables.values())


def _read_file(file: File, header_names: Sequence[str]) -> Table:
    start = file.read(4096)
    if start.startswith(b"PAR1"):
        return Table(file.name, pl.scan_parquet(file.content, glob=False).with_row_index(PLACE, 1))
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(file, header_names)
    text = (file.text if file.is_small else start.decode("utf-8-sig", "replace")).lstrip()
    if not text:
        raise InputError(f"{file.name} is empty. Check the step that wrote it.")
    if text.startswith(("{", "[")):
        return read_json_table(file)
    return read_delimited(file, header_names)


def _as_lazy(frame: Source, role: str) -> pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        if any(frame.index.names):
            frame = frame.reset_index(drop=bool(set(frame.index.names) & set(frame.columns)))
        return pl.LazyFrame([_from_pandas(str(name), column) for name, column in frame.items()])
    if hasattr(frame, "__arrow_c_stream__"):
        return pl.DataFrame(frame).lazy()
    raise InputError(
        f"{role.capitalize()} is a {type(frame).__name__}. Give a path, or a pandas, Polars or "
        "Arrow table."
    )


def _from_pandas(name: str, column: Any) -> pl.Series:
    if hasattr(column.array, "__arrow_array__") and "pyarrow" in sys.modules:
        return pl.Series(name, column)
    if column.dtype.kind in "biuf" and not column.hasnans:
        return pl.Series(name, column.to_numpy())
    # Going by values needs no pyarrow, and copes with mixed types.
    return pl.Series(name, column.astype(object).where(column.notna(), None).tolist(), strict=False)
