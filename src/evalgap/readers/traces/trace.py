"""A trace, whose calls may arrive in any order and in several files, to its turns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from evalgap.readers.json_text import encoded
from evalgap.readers.records import Record
from evalgap.readers.rows import counted
from evalgap.readers.table import Table
from evalgap.readers.traces.turns import Call, combined, traffic_table, turn_row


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

    def rows() -> Iterator[Record]:
        with_side_calls = 0
        for name, trace in traces.items():
            turns = _turns(trace)
            for calls in turns:
                with_side_calls += len({call.text for call in calls if call.text}) > 1
                row = _row(calls, trace, trace.outer if len(turns) == 1 else None)
                row["id"] = name
                row["conversation_id"] = trace.conversation or (name if len(turns) > 1 else None)
                yield row
        if with_side_calls:
            notes.append(
                f"In {files[0]}, {counted(with_side_calls, 'trace')} had model calls with "
                "different prompts, which were read as the steps of one turn."
            )

    return traffic_table(files, rows(), notes)


def _turns(trace: Trace) -> list[list[Call]]:
    """A call starts a new turn only if an earlier turn of the trace is in its history.

    Other calls, such as those of tool loops, routers and subagents, work on the current turn.
    """
    turns: list[list[Call]] = []
    openings: set[str] = set()
    # Calls with text come first, since a span that only wraps another has none.
    calls = sorted(trace.calls.values(), key=lambda call: (call.text is None, call.time or ""))
    earlier_turns = 0
    for call in calls:
        history = call.history or ""
        depth = history.count('{"role":"user"')
        if not turns or (depth > earlier_turns and any(each in history for each in openings)):
            turns.append([])
            openings, earlier_turns = set(), depth
        turns[-1].append(call)
        if call.text:
            openings.add(encoded({"role": "user", "content": call.text}))
    return turns or ([[trace.outer]] if trace.outer else [])


def _likeness(call: Call, outer: Call) -> tuple[bool, ...]:
    """How surely this is the call that answered the user."""
    asked = outer.text or ""
    gave_the_reply = bool(outer.said) and call.said[-1:] == outer.said[-1:]
    return call.text is not None, call.text == asked, gave_the_reply, asked in (call.text or "")


def _row(calls: list[Call], trace: Trace, outer: Call | None) -> Record:
    spans = {call.id for call in calls}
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
    scores = defaultdict(list)
    for span, name, value in trace.scores.values():
        if span is None or span in spans or span not in trace.calls:
            scores[name].append(value)
    for name, values in scores.items():
        row[f"scores.{name}"] = score = combined(name, values)
        row.setdefault(name, score)
    return row
