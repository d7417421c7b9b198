"""Columns that a partitioned data set keeps in its folders' names, as in model=candidate/."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from evalgap.readers.sources import File
from evalgap.readers.table import Table

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partition_values(file: File) -> dict[str, str | None]:
    folders = Path(file.name).parent.parts if file.from_folder else ()
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder[1:])
    return {name: None if value == _NO_VALUE else value for name, value in pairs}


def with_partition(table: Table, values: dict[str, str | None]) -> Table:
    lacking = {n: pl.lit(value, pl.String) for n, value in values.items() if not table.find(n)}
    return replace(table, rows=table.rows.with_columns(**lacking)) if lacking else table
