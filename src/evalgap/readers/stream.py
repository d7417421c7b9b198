"""A stream of outcomes as batches of losses, each with a bookmark to go on from.

A stream is always read from its start. The part before a bookmark is not counted again, but checked
against the bookmark's digest, so no row can be lost or doubled, whatever happened between runs.
"""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from evalgap.errors import InputError
from evalgap.progress import progress
from evalgap.readers.columns import Columns
from evalgap.readers.formats import Source, is_path, read_tables
from evalgap.readers.losses import Outcome, choose_outcomes
from evalgap.readers.sources import MIB
from evalgap.readers.stream_bytes import file_blocks, pipe_blocks
from evalgap.readers.stream_lines import Lines, is_json, losses_of
from evalgap.readers.table import names_of
from evalgap.stats.interval import Floats

MOST_RECORD_BYTES = 64 * MIB
MOST_RECORD_LINES = 1000
_NO_LOSSES = np.empty(0)


@dataclass(frozen=True)
class Bookmark:
    """`sha256` is of the first `read` bytes of a file of lines, or losses of any other table."""

    unit: Literal["bytes", "rows"]
    read: int
    sha256: str
    outcome: Outcome


class Batch(NamedTuple):
    """A last line with no line break has no bookmark: it may still grow, and is read again."""

    losses: Floats
    bookmark: Bookmark | None = None
    waiting: bool = False
    half_written: bool = False


def read_stream(
    source: Source, columns: Columns, since: Bookmark | None, *, follow: bool, resumable: bool
) -> Iterator[Batch]:
    """The rows after `since`. If `resumable`, a half-written last line is left for later."""
    path = Path(source).expanduser() if is_path(source) else None
    if path is not None and source == "-":
        name = "standard input"
        blocks = pipe_blocks(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), name)
    elif path is not None and path.is_fifo():
        name, blocks = str(path), pipe_blocks(path.open("rb", buffering=0), str(path))
    elif path is not None and follow:
        name, blocks = str(path), file_blocks(path, follow=True)
    elif path is not None and _is_read_by_lines(path, columns, resumable):
        name, blocks = str(path), _with_progress(path)
    elif follow:
        raise InputError("Only a file or standard input can be followed. Leave out `follow`.")
    else:
        return iter([_whole_table(source, columns, since)])
    return _LineStream(name, columns, since, resumable).batches(blocks)


def _is_read_by_lines(path: Path, columns: Columns, resumable: bool) -> bool:
    if not path.is_file():
        return False
    start = next(file_blocks(path, follow=False), b"")
    if is_json(start):
        return resumable
    with suppress(InputError):
        return Lines(str(path), start, columns).outcome is not None
    return False


def _with_progress(path: Path) -> Iterator[bytes]:
    with progress("Reading the stream", path.stat().st_size) as advance:
        for block in file_blocks(path, follow=False):
            yield block
            advance(len(block))


def _whole_table(source: Source, columns: Columns, since: Bookmark | None) -> Batch:
    tables = read_tables(source, "the stream", columns.header_names)
    outcomes = choose_outcomes(tables, columns)
    losses = np.concatenate(
        [losses_of(*each, columns) for each in zip(tables, outcomes, strict=True)]
    )

    def bookmark(rows: int) -> Bookmark:
        plain = np.nan_to_num(losses[:rows], nan=-1).astype("<f8", copy=False)
        return Bookmark(
            "rows", min(rows, len(losses)), hashlib.sha256(plain.data).hexdigest(), outcomes[0]
        )

    if since and bookmark(since.read) != since:
        raise _changed(names_of(tables))
    return Batch(losses[since.read if since else 0 :], bookmark(len(losses)))


class _LineStream:
    def __init__(
        self, name: str, columns: Columns, since: Bookmark | None, resumable: bool
    ) -> None:
        self._name, self._columns, self._since, self._resumable = name, columns, since, resumable
        self._digest = hashlib.sha256()
        self._bytes = self._lines = self._rows = 0
        self._start = self._pending = b""

    def batches(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        if self._since:
            self._skip(blocks, self._since)
        yield from self._await_first_line(blocks)
        lines = Lines(self._name, self._start, self._columns)
        if self._since:
            lines.outcome = self._since.outcome
        else:
            self._take(len(lines.header))
        for block in chain([None], blocks):
            if block == b"":
                self._refuse_endless_record(lines)
                yield Batch(_NO_LOSSES, waiting=True)
                continue
            self._pending += block or b""
            yield from self._whole_records(lines)
            if len(self._pending) > MOST_RECORD_BYTES:
                self._refuse_endless_record(lines)
        yield self._last_line(lines)

    def _add(self, block: bytes) -> None:
        self._pending += block
        if not self._has_first_line():
            self._start += block

    def _has_first_line(self) -> bool:
        return b"\n" in self._start.lstrip() or len(self._start) > MOST_RECORD_BYTES

    def _await_first_line(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        while not self._has_first_line() and (block := next(blocks, None)) is not None:
            self._add(block)
            if not block:
                yield Batch(_NO_LOSSES, waiting=True)
        if not self._start.strip():
            raise InputError(f"{self._name} is empty. Check the step that writes it.")

    def _take(self, size: int) -> None:
        taken, self._pending = self._pending[:size], self._pending[size:]
        self._digest.update(taken)
        self._bytes += len(taken)
        self._lines += taken.count(b"\n")

    def _skip(self, blocks: Iterator[bytes], since: Bookmark) -> None:
        while self._bytes < since.read and (block := next(blocks, None)) is not None:
            # A pipe may be slow to replay the stream, but a file holds all that it will.
            if not block and Path(self._name).is_file():
                break
            self._add(block)
            self._take(since.read - self._bytes)
        if (since.unit, since.sha256) != ("bytes", self._digest.hexdigest()):
            raise _changed(self._name)
        self._rows = self._lines

    def _losses(self, lines: Lines, records: bytes) -> Floats:
        return lines.losses(records, max(self._lines - bool(lines.header), 0), self._rows)

    def _whole_records(self, lines: Lines) -> Iterator[Batch]:
        size = lines.whole(self._pending)
        if size == 0:
            return
        losses = self._losses(lines, self._pending[:size])
        self._take(size)
        self._rows += len(losses)
        if lines.outcome:
            digest = self._digest.hexdigest()
            yield Batch(losses, Bookmark("bytes", self._bytes, digest, lines.outcome))

    def _last_line(self, lines: Lines) -> Batch:
        if not self._pending.strip():
            return Batch(_NO_LOSSES)
        self._refuse_endless_record(lines)
        may_grow = self._resumable and lines.whole(self._pending) == 0
        try:
            losses = self._losses(lines, self._pending)
        except InputError:
            if not may_grow:
                raise
            return Batch(_NO_LOSSES, half_written=True)
        if may_grow and np.isnan(losses).any():
            return Batch(_NO_LOSSES, half_written=True)
        return Batch(losses)

    def _refuse_endless_record(self, lines: Lines) -> None:
        too_many = lines.header and self._pending.count(b"\n") > MOST_RECORD_LINES
        if too_many or len(self._pending) > MOST_RECORD_BYTES:
            raise InputError(
                f"{self._name}, line {self._lines + 1}: this record does not end. Close its quoted "
                "cell, and end each record with a line break."
            )


def _changed(name: str) -> InputError:
    return InputError(
        f"{name} does not begin with the rows that --state has counted: it was replaced, edited or "
        "cut short. Give the whole stream from its first row, or start a new --state file."
    )
