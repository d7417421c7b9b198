"""Plain tables written as JSON Lines, or as one JSON array of objects."""

import glob
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote_some
from evalgap.readers import json_text
from evalgap.readers.columns import USUAL_OUTCOMES
from evalgap.readers.records import JsonRecords, Record
from evalgap.readers.sources import MIB, File
from evalgap.readers.table import PLACE, Table

LINES_NAMING_FIELDS_AT_THE_TOP = 2000
LINES_NAMING_FIELDS_IN_A_BLOCK = 3
# Small enough that checking a block needs no fresh memory from the system.
BLOCK_BYTES = MIB // 4
_ONE_OPENER = bytes.maketrans(b"{", b"[")
_NOT_OPENERS = bytes(set(range(256)) - set(b"[{\n"))


def read_json_table(file: File) -> Table:
    """For content that is known to be JSON Lines, however few."""
    records = JsonRecords(file)
    records.is_lines = True
    return plain_table(records)


def plain_table(records: JsonRecords) -> Table:
    file = records.file
    is_lazy = records.is_lines and not file.is_small

    def find_fault() -> str | None:
        try:
            for _ in records:
                pass
        except InputError as error:
            return str(error).removeprefix(f"{file.name}, ")
        return None

    with Table(file.name, pl.LazyFrame(), find_fault=find_fault).reading():
        rows = _scan_large(records) if is_lazy else _read_whole(records)
    return Table(
        file.name,
        rows.with_row_index(PLACE, 1),
        place_word="record",
        find_fault=find_fault,
        worth_keeping=is_lazy and file.size < 512 * MIB,
    )


def _read_whole(records: JsonRecords) -> pl.LazyFrame:
    if records.is_lines:
        lines = b"".join(map(json_text.mended, _checked_blocks(records)))
    else:
        first, *others = records
        if not others and _holds_a_table(first):
            raise InputError(
                f"{records.name} is one JSON object, with the fields {quote_some(first)}, in no "
                "format that evalgap knows. Write one object for each row."
            )
        lines = "\n".join(map(json_text.encoded, [first, *others])).encode()
    guess = pl.scan_ndjson(lines, infer_schema_length=None)
    try:
        return guess.collect().lazy()
    except pl.exceptions.ComputeError:
        # No one type holds both true and 0.5, except text.
        schema = {
            name: k if k.is_nested() else pl.String() for name, k in guess.collect_schema().items()
        }
        return pl.read_ndjson(lines, schema=schema).lazy()


def _holds_a_table(record: Record) -> bool:
    values = record.values()
    has_rows = any(isinstance(v, list) and v and isinstance(v[0], dict) for v in values)
    is_a_row = not record.keys().isdisjoint(("text", *USUAL_OUTCOMES))
    return (has_rows and not is_a_row) or all(isinstance(v, dict | list) for v in values)


def _scan_large(records: JsonRecords) -> pl.LazyFrame:
    needs_mending = has_errors = False
    # Lines from all through the file name the fields, as a conversation id may start late.
    some_lines: list[bytes] = []
    for block in _checked_blocks(records):
        taken = LINES_NAMING_FIELDS_IN_A_BLOCK if some_lines else LINES_NAMING_FIELDS_AT_THE_TOP
        some_lines += islice(io.BytesIO(block), taken)
        needs_mending = needs_mending or json_text.needs_mending(block)
        has_errors = has_errors or json_text.holds(block, b'"error"')
    content = records.file.content
    source = glob.escape(str(content)) if isinstance(content, Path) else content
    if needs_mending or records.file.read(1) == b"\xef":
        source = b"".join(map(json_text.mended, _checked_blocks(records)))
    guess = pl.scan_ndjson(json_text.mended(b"".join(some_lines)), infer_schema_length=None)
    schema = {name: _lenient(kind) for name, kind in guess.collect_schema().items()}
    if has_errors:
        # Often only the rows that went wrong have this field, and they must not pass.
        schema.setdefault("error", pl.String())
    return pl.scan_ndjson(source, schema=schema)


def _checked_blocks(records: JsonRecords) -> Iterator[bytes]:
    """Runs of whole lines that are within the limits."""
    lines_before = 0
    with records.open() as stream:
        while block := stream.read(BLOCK_BYTES):
            rest = stream.readline(json_text.MOST_RECORD_BYTES + 1)
            block += rest
            if len(rest) > MIB or _may_be_deep(block):
                for number, line in enumerate(block.split(b"\n"), lines_before + 1):
                    place = f"{records.name}, line {number}"
                    json_text.check_size(len(line), place)
                    json_text.check_nesting(line, place)
            lines_before += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            yield block


def _may_be_deep(block: bytes) -> bool:
    """Whether some line has more opening brackets than the nesting that is allowed."""
    codes = np.frombuffer(block, np.uint8)
    # "[" and "{" differ in one bit. Flat records have them only at the start of a line.
    opens = (codes | 0x20) == ord("{")
    if np.count_nonzero(opens[1:] & (codes[:-1] != ord("\n"))) < json_text.MOST_NESTING:
        return False
    return b"[" * (json_text.MOST_NESTING + 1) in block.translate(_ONE_OPENER, _NOT_OPENERS)


def _lenient(kind: pl.DataType) -> pl.DataType:
    """A type that also holds what later records may have, such as 0.5 after many zeros."""
    if isinstance(kind, pl.Struct):
        fields = pl.Schema(kind.to_schema())
        return pl.Struct({name: _lenient(inner) for name, inner in fields.items()})
    return kind if kind.is_float() or kind.is_nested() else pl.String()
