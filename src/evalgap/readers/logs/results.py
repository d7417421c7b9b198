"""The table that every eval log becomes."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any

import msgspec
import polars as pl

from evalgap.errors import InputError
from evalgap.readers.columns import USUAL_OUTCOMES
from evalgap.readers.records import Record
from evalgap.readers.rows import frame_of, free_names
from evalgap.readers.table import REPEAT_OF, Table, plain_name

SCORES = "scores."
MOST_MISSING_RECORDS = 1_000_000
_STANDARD = ("id", "task", "text", "reply", "history", "model")


def results_table(
    name: str,
    rows: list[Record],
    *,
    categories: Sequence[str],
    short_names: Mapping[str, str] | None = None,
    verdict: str | None = None,
    subjects: tuple[str, ...] = ("model",),
    notes: Iterable[str] = (),
    absent: int = 0,
) -> Table:
    """Give scores and categories their short names, and list the scores.

    Rows name a score `scores.NAME`, and a category with one of the prefixes in `categories`.
    `short_names` maps a score's NAME to a still shorter one. `verdict` is the column, `failed` or
    `passed`, by which the format fixes the direction.
    """
    fields = dict.fromkeys(field for row in rows for field in row)
    scores = [field for field in fields if field.startswith(SCORES)]
    own = [field for field in fields if "." not in field]
    frame = frame_of(rows, [*_STANDARD, *own, *scores])
    unused = [column for column in ("reply", "history") if frame[column].is_null().all()]

    taken = {plain_name(column) for column in (*frame.columns, REPEAT_OF)}
    aliases = free_names(((score, score.removeprefix(SCORES)) for score in scores), taken)
    # Under its full name, a score that happens to be called `loss` fixes no direction.
    offered = {column: short for short, column in aliases.items()}
    offered = {c: short for c, short in offered.items() if plain_name(short) not in USUAL_OUTCOMES}
    aliases |= free_names(
        ((SCORES + full, short) for full, short in (short_names or {}).items()), taken
    )
    for prefix in categories:
        found = (column for column in frame.columns if column.startswith(prefix))
        aliases |= free_names(((column, column.removeprefix(prefix)) for column in found), taken)
    copies = [frame[column].alias(short) for short, column in aliases.items()]
    return Table(
        name,
        pl.DataFrame([*frame.drop(unused), *copies]).lazy(),
        place_word="record",
        scores=(*filter(None, [verdict]), *(offered.get(score, score) for score in scores)),
        subjects=subjects,
        notes=tuple(notes),
        absent=max(absent, 0),
    )


def check_missing(count: int, name: str) -> None:
    """Each missing record becomes a row, and a small file can claim any number of them."""
    if count > MOST_MISSING_RECORDS:
        raise InputError(
            f"{name} lacks over {MOST_MISSING_RECORDS:,} of the results that its run planned. "
            "Finish the run, or start a smaller one."
        )


def fingerprint(*values: Any) -> str:
    return blake2b(msgspec.json.encode(values, order="sorted"), digest_size=12).hexdigest()
