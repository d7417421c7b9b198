"""The table that every kind of trace becomes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
import polars as pl

from evalgap.errors import InputError
from evalgap.figures import counted
from evalgap.readers.columns import USUAL_NAMES, USUAL_OUTCOMES
from evalgap.readers.json_text import encoded
from evalgap.readers.messages import REDACTED, SHORTENED, Turn, history_json, said_by_assistant
from evalgap.readers.records import Record
from evalgap.readers.rows import flattened, frame_of, free_names
from evalgap.readers.table import REPEAT_OF, Table, plain_name

_STANDARD = ("id", "text", "reply", "history", "conversation_id", "time", "model")
_WORST = {"failed": max, "loss": max, "passed": min}


@dataclass(slots=True)
class Call:
    """One request to a model, and its answer."""

    text: str | None = None
    history: str | None = None
    # What the assistant has said and done in this turn so far, the answer included.
    said: tuple[str, ...] = ()
    id: str | None = None
    conversation: str | None = None
    time: str | None = None
    model: str | None = None
    # The other fields, as JSON, which takes a fraction of the memory of dictionaries.
    packed: str = "{}"

    @classmethod
    def of(cls, turn: Turn, reply: str | None, fields: Record, **known: Any) -> "Call":
        said = said_by_assistant(turn.steps)
        if reply and reply not in said[-1:]:
            said.append(reply)
        return cls(
            turn.text if turn.text and turn.text not in REDACTED else None,
            history_json(turn.history),
            tuple(text for text in said if text not in REDACTED),
            packed=encoded(fields),
            **known,
        )

    def fields(self) -> Record:
        return flattened(msgspec.json.decode(self.packed))


def turn_row(calls: list[Call]) -> Record:
    """One turn from its calls, in order. The reply is all that the assistant said and did."""
    first, *later = calls
    row = first.fields()
    said = list(first.said)
    for call in later:
        for name, value in call.fields().items():
            is_outcome = name in _WORST and name in row
            row[name] = combined(name, [row[name], value]) if is_outcome else value
        said += [text for text in call.said if text not in said]
    row.update(
        id=first.id,
        text=first.text,
        history=first.history,
        reply="\n\n".join(said) or None,
        conversation_id=first.conversation,
        time=first.time,
        model=calls[-1].model or first.model,
    )
    return row


def combined(name: str, values: list[Any]) -> Any:
    """Several scores of one turn: the worst where the name says which that is.

    Other numbers that disagree leave the turn unscored. Their mean would hide a failure from a
    threshold, and which end is the failure is not known here.
    """
    values = [value for value in values if value is not None]
    if len(values) > 1 and (numbers := as_numbers(values)):
        if name in _WORST:
            return _WORST[name](numbers)
        return numbers[0] if len(set(numbers)) == 1 else None
    distinct = sorted(set(map(str, values)))
    return ", ".join(distinct) if len(distinct) > 1 else next(iter(values), None)


def as_numbers(values: list[Any]) -> list[float]:
    """Empty unless each value that is filled is a number or a truth value."""
    with suppress(TypeError, ValueError):
        truths = {"true": 1, "false": 0}
        return [float(truths.get(str(v).lower(), v)) for v in values if v is not None]
    return []


def iso_time(value: Any) -> str | None:
    """In one spelling, so that times sort as text."""
    if value is None or value == "":
        return None
    try:
        seconds = float(value)
        # Milli-, micro- and nanoseconds since 1970 are all in use.
        while 1e11 < seconds < 1e21:
            seconds /= 1000
        moment = datetime.fromtimestamp(seconds, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            return str(value)
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"


def traffic_table(files: list[str], rows: Iterable[Record], notes: Iterable[str] = ()) -> Table:
    """`notes` is read after `rows`, which may add to it."""
    name = files[0] + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
    frame = frame_of(_with_distinct_ids(rows), [*_STANDARD, REPEAT_OF])
    if frame.is_empty():
        raise InputError(
            f"{name} holds no calls to a model. Export the traces or spans that have the prompts."
        )
    notes = list(notes)
    if unseen := frame["text"].null_count():
        notes.append(
            f"In {name}, the user's text in {counted(unseen, 'turn')} was redacted, not "
            "captured or unreadable. Such turns still count as traffic."
        )
    if shortened := frame["text"].str.contains(SHORTENED, literal=True).sum():
        notes.append(f"In {name}, LiteLLM shortened the text of {counted(int(shortened), 'turn')}.")
    unused = [column for column in _STANDARD if column != "text" and frame[column].is_null().all()]
    if not frame[REPEAT_OF].drop_nulls().is_duplicated().any():
        unused.append(REPEAT_OF)
    frame = _with_bare_metadata(frame.drop(unused))
    return Table(name, frame.lazy(), place_word="turn", notes=tuple(notes))


def _with_bare_metadata(frame: pl.DataFrame) -> pl.DataFrame:
    """As in eval logs, so that one name serves --by on both. It never takes on a usual role."""
    usual = [name for names in USUAL_NAMES.values() for name in names]
    taken = set(map(plain_name, [*frame.columns, *usual, *USUAL_OUTCOMES, "error"]))
    wishes = [(name, name.removeprefix("metadata.")) for name in frame.columns]
    bare = free_names(wishes, taken)
    return frame.hstack([frame[column].alias(short) for short, column in bare.items()])


def _with_distinct_ids(rows: Iterable[Record]) -> Iterator[Record]:
    """A trace or request id may stand for several turns. Labels need one id for each.

    Rows that shared an id stay repeats of one item, unless they are different turns of one
    conversation.
    """
    uses: dict[str, int] = {}
    turns: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for row in rows:
        row[REPEAT_OF] = given = row["id"]
        if given is not None:
            uses[given] = count = uses.get(given, 0) + 1
            row["id"] = _numbered(given, count)
            if conversation := row["conversation_id"]:
                known = turns[given, conversation]
                number = known.setdefault(hash((row["history"], row["text"])), len(known) + 1)
                row[REPEAT_OF] = _numbered(given, number)
        yield row


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}#{number}"
