"""Recognise an input from its content, and read it."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias
from uuid import UUID

import polars as pl

from evalgap.errors import InputError, quote
from evalgap.progress import progress
from evalgap.readers import recognition
from evalgap.readers.json_table import plain_table
from evalgap.readers.partitions import partition_values, with_partition
from evalgap.readers.records import JsonRecords, Record, Records
from evalgap.readers.rows import Reader, expecting, without_cycle_collection
from evalgap.readers.sources import File, Originals, open_files
from evalgap.readers.spreadsheet import read_delimited, read_workbook
from evalgap.readers.table import PLACE, Table

# A path, folder or glob; a pandas, Polars or Arrow table; or a list of those.
Source: TypeAlias = Any

_KINDS = {
    "logs.garak": "a garak report",
    "logs.inspect": "an Inspect log",
    "logs.lm_eval": "lm-evaluation-harness samples",
    "logs.promptfoo": "promptfoo output",
    "traces.chat": "a chat log",
    "traces.langfuse": "a Langfuse export",
    "traces.litellm": "a LiteLLM log",
    "traces.spans": "an export of spans",
}
_ROWS_THAT_SHOW_THE_FORMAT = 20
_BATCH_ROWS = 4096
# Read as a table of one column, this would give rows of nonsense and no complaint.
_JSON_UNDER_A_REMARK = re.compile(r'(#|//|```).*\n\s*[{\[]\s*["{]')


class _NoRecords(InputError):
    """A file that tools leave beside their records."""

    def __init__(self, file: File, what: str) -> None:
        super().__init__(f"{file.name} is {what}.")


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def as_list(source: Source) -> list[Source]:
    return list(source) if isinstance(source, list | tuple) else [source]


@without_cycle_collection()
def read_tables(source: Source, role: str, header_names: Sequence[str]) -> list[Table]:
    """The tables in files or frames. `role` names frames in messages, as in "the eval"."""
    inputs = _Inputs(header_names, is_traffic=role == "the traffic")
    # A file that is named twice is not twice the evidence.
    seen: set[object] = set()
    for part in as_list(source):
        if is_path(part):
            inputs.add_files(part, seen)
        elif id(part) not in seen:
            seen.add(id(part))
            inputs.add_table(Table(role, _as_lazy(part, role).with_row_index(PLACE, 1)))
    if not seen:
        raise InputError(f"No file was given for {role}.")
    return inputs.tables()


class _Inputs:
    def __init__(self, header_names: Sequence[str], *, is_traffic: bool = False) -> None:
        self._header_names = header_names
        self._is_traffic = is_traffic
        self._originals: dict[object, Originals] = defaultdict(Originals)
        self._copies: list[str] = []
        # The model and the task of these are in their paths, so equal content makes no copy.
        self._named_by_path: set[str] = set()
        self._plain: list[Table] = []
        self._readers: dict[str, tuple[Reader, str]] = {}

    def tables(self) -> list[Table]:
        tables = list(self._plain)
        for module, (reader, name) in self._readers.items():
            with expecting(_KINDS[module], name):
                tables += reader.tables()
        if self._copies:
            more = f" {len(self._copies):,} files are such copies." if self._copies[1:] else ""
            tables[0] = replace(tables[0], notes=(*tables[0].notes, self._copies[0] + more))
        return tables

    def add_files(self, path: str | os.PathLike[str], seen: set[object]) -> None:
        skipped, count = [], 0
        for file in open_files(path):
            count += 1
            if (real := os.path.realpath(file.name)) in seen:
                continue
            try:
                self._add_once(file)
                seen.add(real)
            except _NoRecords as companion:
                if not file.from_folder:
                    raise
                skipped.append(companion)
        if len(skipped) == count:
            raise InputError(f"{os.fspath(path)} holds no records. {skipped[-1]}")

    def add_table(self, table: Table) -> None:
        spellings = recognition.usual_spellings(table.columns)
        if recognition.may_be_traces([spellings.get(name, name) for name in table.columns]):
            rows = table.rows.drop(PLACE).rename(spellings)
            with table.reading():
                top = rows.head(_ROWS_THAT_SHOW_THE_FORMAT).collect()
            if self._add_traces(top.to_dicts(), _TableRecords(replace(table, rows=rows))):
                return
        self._plain.append(table)

    def _add_once(self, file: File) -> None:
        if self._is_traffic and file.from_folder and self._is_drawn(file):
            raise _NoRecords(file, "a sample of traffic. Pass the traffic that it was drawn from")
        # Two models' parts may well be equal, and are no copies.
        partition = partition_values(file)
        originals, first = self._originals[tuple(partition.items())], len(self._plain)
        if original := originals.of(file):
            self._copies.append(f"{file.name} is a copy of {original}, and is not counted again.")
            return
        self._add_file(file)
        self._plain[first:] = [with_partition(each, partition) for each in self._plain[first:]]
        if file.name not in self._named_by_path:
            originals.add(file)

    def _is_drawn(self, file: File) -> bool:
        """A design beside it is not enough, as the sheet may have been named after the traffic."""
        from evalgap.readers.design import design_path, load_design
        from evalgap.readers.sheet import DESIGN_FIELD

        if not (design := design_path(Path(file.name))).is_file():
            return False
        alone = _Inputs(self._header_names)
        alone._add_file(file)
        return any(
            table.find("failed", f"metadata.{DESIGN_FIELD}")
            and table.collect({}).height <= len(load_design(design).drawn.ids)
            for table in alone._plain
        )

    def _add_file(self, file: File) -> None:
        if what := recognition.companion_by_name(file.name):
            raise _NoRecords(file, what)
        start = file.read(4096)
        if start.startswith(b"PAR1"):
            rows = pl.scan_parquet(file.content, glob=False)
            self.add_table(Table(file.name, rows.with_row_index(PLACE, 1)))
        elif start.startswith(b"PK\x03\x04"):
            self._add_archive(file)
        elif start.startswith(b"\xd0\xcf\x11\xe0"):
            self.add_table(read_workbook(file, self._header_names))
        else:
            self._add_text(
                file, file.text if file.is_small else start.decode("utf-8-sig", "replace")
            )

    def _add_text(self, file: File, text: str) -> None:
        if not (text := text.lstrip()):
            raise InputError(f"{file.name} is empty. Check the step that wrote it.")
        if text.startswith(("{", "[")) or _JSON_UNDER_A_REMARK.match(text):
            self._add_json(JsonRecords(file))
        else:
            self.add_table(read_delimited(file, self._header_names))

    def _add_archive(self, file: File) -> None:
        from evalgap.readers.archive import Archive
        from evalgap.readers.logs.inspect_archive import ArchivedLog, is_inspect_log

        with file.open() as stream:
            archive = Archive(file, stream)
            if is_inspect_log(archive):
                self._add_records("logs.inspect", ArchivedLog(archive))
                return
            # The workbook parser has no limits of its own, and trusts the stated sizes.
            for member in archive.members:
                archive.read(member)
        self.add_table(read_workbook(file, self._header_names))

    def _add_json(self, records: JsonRecords) -> None:
        top = records.head(_ROWS_THAT_SHOW_THE_FORMAT)
        if not top:
            raise InputError(f"{records.name} has no records. Check the step that wrote it.")
        if what := recognition.companion_by_content(top[0]):
            raise _NoRecords(records.file, what)
        if found := recognition.log_format(top[0]):
            self._add_records(f"logs.{found}", records)
            if found == "lm_eval":
                self._named_by_path.add(records.name)
        elif not self._add_traces(top, records):
            self._plain.append(plain_table(records))

    def _add_traces(self, top: list[Record], records: Records) -> bool:
        found = next(filter(None, map(recognition.trace_format, top)), None)
        if found:
            self._add_records(f"traces.{found}", records)
        return bool(found)

    def _add_records(self, module: str, records: Records) -> None:
        if module not in self._readers:
            reader = import_module(f"evalgap.readers.{module}").Reader()
            self._readers[module] = reader, records.name
        with expecting(_KINDS[module], records.name):
            self._readers[module][0].add(records)


@dataclass(frozen=True)
class _TableRecords:
    table: Table

    @property
    def name(self) -> str:
        return self.table.name

    def __iter__(self) -> Iterator[Record]:
        with self.table.reading(), progress(f"Reading {self.name}") as advance:
            for batch in self.table.rows.collect_batches(chunk_size=_BATCH_ROWS):
                yield from batch.iter_rows(named=True)
                advance(batch.height)


def _as_lazy(frame: Source, role: str) -> pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        if any(frame.index.names):
            frame = frame.reset_index(drop=bool(set(frame.index.names) & set(frame.columns)))
        for name in frame.columns[frame.columns.map(str).duplicated()]:
            raise InputError(f"In {role}, two columns are named {quote(name)}. Rename or drop one.")
        return pl.LazyFrame([_from_pandas(str(name), column) for name, column in frame.items()])
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "to_frame"):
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
    values = column.astype(object).where(column.notna(), None).tolist()
    return pl.Series(name, [str(v) if isinstance(v, UUID) else v for v in values], strict=False)
