"""Records of uneven shape to a frame of text columns."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol

import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.json_text import encoded
from evalgap.readers.records import Record, Records
from evalgap.readers.table import PLACE, Table, plain_name

# Fields whose names differ in every record would otherwise take memory by the square of the rows.
MOST_FIELDS = 500
_BATCH_ROWS = 4096


class Reader(Protocol):
    """Takes every file of one format, since runs and traces can span files."""

    def add(self, records: Records) -> None: ...

    def tables(self) -> list[Table]: ...


@contextmanager
def expecting(kind: str, name: str) -> Iterator[None]:
    """Readers take a format's shape on trust, and a file that departs from it is refused here."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{name} starts like {kind}, but has a record of another shape ({quote(cause, 100)}). "
            "Export it again, without edits."
        ) from error


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Readers keep millions of objects that form no cycles, which Python would search in vain."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def flattened(record: Record, prefix: str = "") -> Record:
    """Nested fields by dotted path."""
    flat = {}
    for name, value in record.items():
        if type(value) is dict:
            flat.update(flattened(value, f"{prefix}{name}."))
        elif value is not None:
            flat[prefix + name] = value
    return flat


def as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return None if value != value else repr(value).removesuffix(".0")
    return encoded(value).strip('"')


def frame_of(rows: Iterable[Record], always: Iterable[str] = ()) -> pl.DataFrame:
    """The columns in `always`, and then the first fields that the rows have."""
    names = dict.fromkeys(always)
    most = len(names) + MOST_FIELDS
    batches = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
    rows = iter(rows)
    while batch := list(islice(rows, _BATCH_ROWS)):
        for row in batch:
            if len(names) < most and not row.keys() <= names.keys():
                new = (name for name in row if name not in names and not name.startswith("__"))
                names.update(dict.fromkeys(list(islice(new, most - len(names)))))
        batches.append(pl.DataFrame({name: _column(batch, name) for name in names}))
    return pl.concat(batches, how="diagonal").with_row_index(PLACE, 1)


def _column(rows: list[Record], name: str) -> pl.Series:
    values = [row.get(name) for row in rows]
    texts = [v if v is None or type(v) is str else as_text(v) for v in values]
    return pl.Series(texts, dtype=pl.String)


def free_names(wishes: Iterable[tuple[str, str]], taken: set[str]) -> dict[str, str]:
    """Grant each column the name that it wishes for, unless that is taken or wished for twice."""
    wishes = list(wishes)
    counts = Counter(plain_name(short) for _, short in wishes)
    free = {short for short, count in counts.items() if short and count == 1} - taken
    taken.update(counts)
    return {short: column for column, short in wishes if plain_name(short) in free}
