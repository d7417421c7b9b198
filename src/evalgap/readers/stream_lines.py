"""Losses from any run of whole records in a CSV or JSON Lines stream."""

import codecs
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalgap.errors import InputError
from evalgap.readers import cells
from evalgap.readers.columns import Columns
from evalgap.readers.json_table import read_json_table
from evalgap.readers.losses import Outcome, choose_outcomes, read_losses
from evalgap.readers.sources import File
from evalgap.readers.spreadsheet import delimiter_of, read_delimited
from evalgap.readers.table import PLACE, Table
from evalgap.stats.interval import Floats


@dataclass(frozen=True)
class _Piece(File):
    """A part of a stream. Only outcomes are read, so a stray byte in other text does no harm."""

    @cached_property
    def text(self) -> str:
        return self.read().decode("utf-8-sig", "replace")


class _PlainPiece(_Piece):
    """CSV with quotes only around whole cells, where the fast and the forgiving parser agree."""

    is_small = False


def is_json(start: bytes) -> bool:
    return start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def losses_of(table: Table, outcome: Outcome, columns: Columns) -> Floats:
    """NaN where a row is unscored. A JSON record may lack the field altogether."""
    if (column := table.find(outcome.column)) is None:
        return np.full(table.collect({}).height, np.nan)
    if columns.score and outcome.threshold is None:
        _check_flags(table, column)
    losses = read_losses(table, replace(outcome, column=column), errors_void_failures=False)
    return losses.to_numpy()


def _check_flags(table: Table, column: str) -> None:
    graded = table.collect({"graded": ~cells.number(table, column).is_in([0.0, 1.0])})
    for place in graded.filter("graded")[PLACE]:
        raise table.error_at(
            place,
            "the score is neither 0 nor 1. Say from which score a row is flagged with --threshold, "
            "or name a column of flags, such as probe_flag.",
        )


class Lines:
    """A stream's format, known from its first line. JSON's first records name its `outcome`."""

    def __init__(self, name: str, start: bytes, columns: Columns) -> None:
        self._name, self._columns = name, columns
        self.outcome: Outcome | None = None
        first = start.partition(b"\n")[0] + b"\n"
        self.header = b"" if is_json(start) else first
        if re.search(rb"[\x00-\x08]|\r(?!\n)", first) or re.match(rb"\s*[\[\n]", self.header):
            raise InputError(
                f"{name} is not CSV with a header in its first line, or JSON Lines, in UTF-8 "
                "with LF or CRLF line ends. Save it so, or give it as a finished file."
            )
        if not self.header:
            return
        titles = _Piece(name, self.header)
        [self.outcome] = choose_outcomes([read_delimited(titles, columns.header_names)], columns)
        comma = re.escape(delimiter_of(titles.text)).encode()
        cell = rb'(?: *+"(?:[^"]++|"")*+"|(?! *"))[^%b\n]*+' % comma
        self._records = re.compile(rb"(?:%b(?:%b%b)*+\n)*+" % (cell, comma, cell))
        quoted = rb'(?<![^%b\n])"(?:[^"]++|"")*+"(?![^%b\r\n])' % (comma, comma)
        self._plain = re.compile(rb'(?:[^"]++|%b)*+' % quoted)

    def whole(self, data: bytes) -> int:
        """How many bytes the whole records at the start of `data` take."""
        end = data.rfind(b"\n") + 1
        if self.header and not self._is_plain(data[:end]) and (found := self._records.match(data)):
            return found.end()
        return end

    def _is_plain(self, data: bytes) -> bool:
        return b'"' not in data or self._plain.fullmatch(data) is not None

    def losses(self, records: bytes, lines_before: int, rows_before: int) -> Floats:
        try:
            return self._losses(records)
        except InputError as error:
            # The readers count from the start of the piece.
            def moved(place: re.Match[str]) -> str:
                before = rows_before if place[2] == "record" else lines_before
                return f"{place[1]}{int(place[3]) + before}"

            place = rf"^({re.escape(self._name)}, (line|row|record) )(\d+)"
            raise InputError(re.sub(place, moved, str(error))) from None

    def _losses(self, records: bytes) -> Floats:
        if not self.header and not records.strip():
            return np.empty(0)
        if self.header:
            content = (self.header + records).decode("utf-8-sig", "replace").encode()
            piece = (_PlainPiece if self._is_plain(content) else _Piece)(self._name, content)
            table = read_delimited(piece, self._columns.header_names)
        else:
            table = read_json_table(_Piece(self._name, records))
        self.outcome = self.outcome or choose_outcomes([table], self._columns)[0]
        return losses_of(table, self.outcome, self._columns)
