"""The records of a JSON file, one at a time, however the file lays them out."""

import io
import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import IO, Any, Protocol, TypeAlias

from evalgap.errors import InputError
from evalgap.progress import progress
from evalgap.readers import json_text
from evalgap.readers.sources import File

Record: TypeAlias = dict[str, Any]
_NOT_SPACE = re.compile(r"\S")


class Records(Protocol):
    @property
    def name(self) -> str: ...

    def __iter__(self) -> Iterator[Record]: ...


class JsonRecords:
    """From JSON Lines, one array, or indented objects that follow each other."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.name = file.name

    @cached_property
    def _small(self) -> bytes:
        return self.file.text.encode()

    def open(self) -> IO[bytes]:
        """The content as UTF-8, after any byte-order mark."""
        stream = io.BytesIO(self._small) if self.file.is_small else self.file.open()
        if stream.read(3) != b"\xef\xbb\xbf":
            stream.seek(0)
        return stream

    def lines(self) -> Iterator[tuple[int, bytes]]:
        with self.open() as stream:
            number = 0
            while line := stream.readline(json_text.MOST_RECORD_BYTES + 1):
                number += 1
                if len(line) > json_text.MOST_RECORD_BYTES:
                    json_text.check_size(len(line), f"{self.name}, line {number}")
                if not line.isspace():
                    yield number, line

    @cached_property
    def is_lines(self) -> bool:
        lines = (line.strip() for _, line in self.lines())
        first, second = next(lines, b""), next(lines, b"")
        return first.startswith(b"{") and second.startswith(b"{")

    def head(self, most: int) -> list[Record]:
        return [record for record, _ in islice(self._read(), most)]

    def __iter__(self) -> Iterator[Record]:
        with progress(f"Reading {self.name}", self.file.size) as advance:
            for record, size in self._read():
                yield record
                advance(size)

    def _read(self) -> Iterator[tuple[Record, float]]:
        if not self.is_lines:
            for record in self._document:
                yield record, self.file.size / len(self._document)
            return
        for number, line in self.lines():
            place = f"{self.name}, line {number}"
            yield _as_record(json_text.parse(line, place), place), len(line)

    @cached_property
    def _document(self) -> list[Record]:
        json_text.check_size(self.file.size, self.name)
        with self.open() as stream:
            data = stream.read()
        try:
            values = [json_text.parse(data, self.name)]
        except InputError:
            json_text.check_nesting(data, self.name)
            values = list(self._successive_values(json_text.mended(data)))
        flat = (v for value in values for v in (value if isinstance(value, list) else [value]))
        return [_as_record(value, f"{self.name}, record {n}") for n, value in enumerate(flat, 1)]

    def _successive_values(self, data: bytes) -> Iterator[Any]:
        decoder, end = json.JSONDecoder(), 0
        try:
            text = data.decode()
            while start := _NOT_SPACE.search(text, end):
                value, end = decoder.raw_decode(text, start.start())
                yield value
        except json.JSONDecodeError as error:
            raise json_text.not_json(f"{self.name}, line {error.lineno}", error.msg) from None
        except ValueError as error:
            raise json_text.not_json(self.name, str(error)) from None


def _as_record(value: Any, place: str) -> Record:
    if not isinstance(value, dict):
        raise InputError(f"{place}: not a JSON object. Write one object for each row.")
    return value


def at(value: Any, *path: str) -> Any:
    """A nested field, or None where the path ends early."""
    for name in path:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def first_of(record: Record, *names: str) -> Any:
    """The first of these fields that is filled."""
    for name in names:
        if (value := record.get(name)) is not None and value != "":
            return value
    return None
