"""Tables written as JSON Lines, or as one JSON array of objects."""

import glob
import io
import json
import re
from pathlib import Path

import polars as pl

from evalgap.errors import InputError
from evalgap.readers.sources import MIB, File
from evalgap.readers.table import PLACE, Table

RECORDS_THAT_NAME_THE_FIELDS = 2000
_STRING_OR_NAN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|\bNaN\b')


def read_json_table(file: File) -> Table:
    def find_fault() -> str | None:
        return _first_bad_line(file)

    with Table(file.name, pl.LazyFrame(), find_fault=find_fault).reading():
        rows = _read_small(file) if file.is_small else _scan_large(file)
    return Table(
        file.name,
        rows.with_row_index(PLACE, 1),
        place_word="record",
        find_fault=find_fault,
        worth_keeping=not file.is_small and file.size < 512 * MIB,
    )


def _read_small(file: File) -> pl.LazyFrame:
    text = file.text.strip()
    if text.startswith("["):
        try:
            text = "\n".join(map(json.dumps, json.loads(text)))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{file.name} is not valid JSON ({error}). Export it again.") from None
    if "NaN" in text:
        # Python writes a missing number in this way, which is not JSON.
        text = _STRING_OR_NAN.sub(lambda found: found[1] or "null", text)
    return pl.read_ndjson(text.encode(), infer_schema_length=None).lazy()


def _scan_large(file: File) -> pl.LazyFrame:
    source = glob.escape(str(file.content)) if isinstance(file.content, Path) else file.content
    guess = pl.scan_ndjson(source, infer_schema_length=RECORDS_THAT_NAME_THE_FIELDS)
    schema = {name: _lenient(kind) for name, kind in guess.collect_schema().items()}
    return pl.scan_ndjson(source, schema=schema)


def _lenient(kind: pl.DataType) -> pl.DataType:
    """A type that also holds what later records may have, such as 0.5 after many zeros."""
    if isinstance(kind, pl.Struct):
        fields = pl.Schema(kind.to_schema())
        return pl.Struct({name: _lenient(inner) for name, inner in fields.items()})
    return kind if kind.is_float() or kind.is_nested() else pl.String()


def _first_bad_line(file: File) -> str | None:
    with io.BytesIO(file.text.encode()) if file.is_small else file.open() as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip() and not isinstance(json.loads(line), dict):
                    return f"line {number}: not a JSON object. Write one object on each line."
            except (ValueError, RecursionError):
                return (
                    f"line {number}: not one whole JSON object. Mend the line or, if the file was "
                    "cut short, copy it again."
                )
    return None
