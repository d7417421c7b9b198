"""A trace, whose calls may arrive in any order and in several files, to its turns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import msgspec
import polars as pl

from evalgap.errors import quote, quote_some
from evalgap.figures import counted
from evalgap.readers.groups import Groups
from evalgap.readers.json_text import encoded
from evalgap.readers.messages import Turn
from evalgap.readers.records import Record
from evalgap.readers.table import Table
from evalgap.readers.traces.conversations import Position, earlier_turns, position_of
from evalgap.readers.traces.turns import Call, as_numbers, combined, traffic_table, turn_row

_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "highest": max,
    "lowest": min,
    "mean": fmean,
}


@dataclass(slots=True)
class Trace:
    # By span id, so that a span which was exported twice counts once.
    calls: dict[object, Call] = field(default_factory=dict)
    # What the application says that it received and returned.
    outer: Call | None = None
    conversation: str | None = None
    # By an id of their own: the span that was scored, the score's name and its value.
    scores: dict[object, tuple[str | None, str, Any]] = field(default_factory=dict)


def traces_table(files: list[str], traces: dict[str, Trace]) -> Table:
    notes: list[str] = []
    disputed: Counter[str] = Counter()
    turns_of = {name: _turns(trace) for name, trace in traces.items()}
    tied = _tied_by_history(traces, turns_of)

    def rows() -> Iterator[Record]:
        with_side_calls = 0
        for name, turns in turns_of.items():
            trace = traces[name]
            made_up = tied.leader(name) if name in tied or len(turns) > 1 else None
            for calls in turns:
                with_side_calls += len({call.text for call in calls if call.text}) > 1
                row = _row(calls, trace.outer if len(turns) == 1 else None)
                disputed.update(_add_scores(row, calls, trace))
                row.update(id=name, conversation_id=trace.conversation or made_up)
                yield row
        if with_side_calls:
            notes.append(
                f"In {files[0]}, {counted(with_side_calls, 'trace')} had model calls with "
                "different prompts, which were read as the steps of one turn."
            )
        notes.extend(
            f"In {files[0]}, the scores named {quote(name)} disagree on {counted(count, 'turn')}, "
            f"left unscored. To use them, name {quote_some(f'{name}.{s}' for s in _SUMMARIES)} "
            "instead, whichever you mean."
            for name, count in disputed.items()
        )

    table = traffic_table(files, rows(), notes)
    summaries = [
        pl.coalesce(table.column(column), table.column(f"scores.{name}")).alias(column)
        for name in disputed
        for column in (f"{name}.{summary}" for summary in _SUMMARIES)
        if column in table.columns and f"scores.{name}" in table.columns
    ]
    return replace(table, rows=table.rows.with_columns(summaries))


def _tied_by_history(traces: dict[str, Trace], turns: dict[str, list[list[Call]]]) -> Groups[str]:
    """Of the traces that name no conversation, those whose history repeats another's turn."""
    names, positions = [], []
    for name, trace in traces.items():
        for calls in [] if trace.conversation else turns[name]:
            # A history may repeat what the model was sent and said, or what the user saw.
            outer = [trace.outer] if trace.outer and len(turns[name]) == 1 else []
            if found := [_position(call) for call in (*calls, *outer) if call.text]:
                own = tuple({mark for each in found for mark in each.own})
                positions.append(max(found, key=lambda p: len(p.earlier))._replace(own=own))
                names.append(name)
    tied: Groups[str] = Groups()
    for later, before in earlier_turns(positions).items():
        if before is not None:
            tied.join(names[before], names[later])
    return tied


def _position(call: Call) -> Position:
    history = [(m["role"], m["content"]) for m in msgspec.json.decode(call.history or "[]")]
    return position_of(Turn(history, call.text, []), call.said[-1] if call.said else None, 0)


def _turns(trace: Trace) -> list[list[Call]]:
    """A call starts a new turn only if an earlier turn of the trace is in its history.

    Other calls, such as those of tool loops, routers and subagents, work on the current turn.
    """
    turns: list[list[Call]] = []
    openings: set[str] = set()
    # Calls with text come first, since a span that only wraps another has none.
    calls = sorted(trace.calls.values(), key=lambda call: (call.text is None, call.time or ""))
    deepest = 0
    for call in calls:
        history = call.history or ""
        depth = history.count('{"role":"user"')
        if not turns or (depth > deepest and any(each in history for each in openings)):
            turns.append([])
            openings, deepest = set(), depth
        turns[-1].append(call)
        if call.text:
            openings.add(encoded({"role": "user", "content": call.text}))
    return turns or ([[trace.outer]] if trace.outer else [])


def _likeness(call: Call, outer: Call) -> tuple[bool, ...]:
    """How surely this is the call that answered the user."""
    asked = outer.text or ""
    gave_the_reply = bool(outer.said) and call.said[-1:] == outer.said[-1:]
    return call.text is not None, call.text == asked, gave_the_reply, asked in (call.text or "")


def _row(calls: list[Call], outer: Call | None) -> Record:
    main = max(calls, key=lambda call: _likeness(call, outer)) if outer else calls[0]
    own = [call for call in calls if call.text == main.text]
    # Without the application's own reply, any call's could be the one that the user saw.
    row = turn_row(own if outer and outer.said else calls)
    row.update(text=main.text, history=main.history, model=own[-1].model or row["model"])
    if outer:
        around = turn_row([replace(outer, said=())])
        row |= {name: value for name, value in around.items() if value is not None}
        unsaid = [text for text in outer.said if text.strip() not in (row["reply"] or "")]
        row["reply"] = "\n\n".join(filter(None, [row["reply"], *unsaid])) or None
    return row


def _add_scores(row: Record, calls: list[Call], trace: Trace) -> list[str]:
    """Gives the names of those that disagree, and so have only their summaries in the row."""
    spans = {call.id for call in calls}
    scores, disputed = defaultdict(list), []
    for span, name, value in trace.scores.values():
        if span is None or span in spans or span not in trace.calls:
            scores[name].append(value)
    for name, values in scores.items():
        row[f"scores.{name}"] = score = combined(name, values)
        row.setdefault(name, score)
        if score is None and (numbers := as_numbers(values)):
            row.update({f"{name}.{word}": of(numbers) for word, of in _SUMMARIES.items()})
            disputed.append(name)
    return disputed
