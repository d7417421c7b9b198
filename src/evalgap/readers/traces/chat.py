"""Records that hold a list of chat messages."""

import ast
from contextlib import suppress
from typing import Any

from evalgap.figures import counted
from evalgap.readers.columns import PROMPT_FIELDS, USUAL_NAMES, USUAL_OUTCOMES
from evalgap.readers.json_text import embedded
from evalgap.readers.messages import Message, last_turn, reply_of, request_messages, text_of
from evalgap.readers.recognition import CHAT_FIELDS, REQUEST_FIELDS
from evalgap.readers.records import Record, Records, at, first_of
from evalgap.readers.rows import as_text
from evalgap.readers.table import Table, plain_name
from evalgap.readers.traces.requests import RequestLog
from evalgap.readers.traces.turns import Call, iso_time, traffic_table

_NAMES = {
    "id": (*USUAL_NAMES["id"], "request_id", "custom_id"),
    "conversation": USUAL_NAMES["conversation"],
    "time": (*USUAL_NAMES["time"], "created"),
    "model": ("model",),
    "user": ("user", "user_id"),
    "trace": ("trace_id",),
    "reply": (*USUAL_NAMES["reply"], "choices"),
    "outcome": USUAL_OUTCOMES,
}
_ROLE_OF = {plain_name(name): role for role, names in _NAMES.items() for name in names}
_RANK = {name: rank for rank, name in enumerate(_ROLE_OF)}
_MOST_LAYOUTS = 1000


class Reader:
    def __init__(self) -> None:
        self._files: list[str] = []
        self._log = RequestLog()
        self._sources: list[Records] = []
        self._has_transcripts = False
        self._layouts: dict[tuple[str, ...], list[tuple[str, str]]] = {}

    def add(self, records: Records) -> None:
        self._files.append(records.name)
        self._sources.append(records)
        self._add_all(records, split=False)

    def tables(self) -> list[Table]:
        if self._has_transcripts and not self._log.records_carry_others_on():
            self._log = RequestLog()
            for records in self._sources:
                self._add_all(records, split=True)
        rows, earlier = self._log.turns()
        notes = []
        if alone := sum(before is None for before in earlier.values()):
            notes.append(
                f"In {self._files[0]}, {counted(alone, 'record')} had earlier turns with no record "
                "of their own. Only the last turn of each is a row; the others are its history."
            )
        return [traffic_table(self._files, rows, notes)]

    def _add_all(self, records: Records, *, split: bool) -> None:
        self._log.start_file()
        for record in records:
            self._add(record, split=split)

    def _add(self, record: Record, *, split: bool) -> None:
        fields = dict(record)
        holder, messages = _take_messages(fields)
        known = self._known(fields)
        for inner in (fields.get("metadata"), fields.get(holder)):
            if isinstance(inner, dict):
                nested = self._known(inner)
                known = {r: nested[r] for r in nested.keys() - {"id", "reply", "outcome"}} | known
        for name in USUAL_NAMES["reply"]:
            fields.pop(name, None)
        turn = last_turn(messages)
        answer = known.get("reply")
        turns = [turn]
        names_a_turn = (
            "outcome" in known or "reply" in known or holder in (*REQUEST_FIELDS, *PROMPT_FIELDS)
        )
        names_a_turn |= "id" in known and holder == "messages"
        if not names_a_turn and turn.steps and any(role == "user" for role, _ in turn.history):
            self._has_transcripts = True
            while split and (before := last_turn(turns[-1].history)).text is not None:
                turns.append(before)
        conversation = as_text(known.get("conversation"))
        if len(turns) > 1:
            conversation = conversation or f"from turn {len(self._log) + 1}"
        for each in reversed(turns):
            call = Call.of(
                each,
                None if answer is None else _reply(answer),
                fields,
                id=as_text(known.get("id")),
                conversation=conversation,
                time=iso_time(known.get("time")),
                model=as_text(known.get("model") or at(answer, "model")),
            )
            self._log.add(call, each, known.get("user"), as_text(known.get("trace")))

    def _known(self, fields: Record) -> Record:
        """The values of the fields with usual names, by their role."""
        names = tuple(fields)
        if (layout := self._layouts.get(names)) is None:
            usual = [name for name in names if plain_name(name) in _ROLE_OF]
            usual.sort(key=lambda name: -_RANK[plain_name(name)])
            layout = [(name, _ROLE_OF[plain_name(name)]) for name in usual]
            if len(self._layouts) < _MOST_LAYOUTS:
                self._layouts[names] = layout
        return {role: fields[name] for name, role in layout if fields[name] not in (None, "")}


def _reply(answer: Any) -> str | None:
    """Text is the model's own even if it is JSON, unless that is a vendor's whole response."""
    if isinstance(answer, str):
        parsed = embedded(answer)
        if not (isinstance(parsed, dict) and first_of(parsed, "choices", "role", "candidates")):
            return answer
    return reply_of(answer)


def _take_messages(fields: Record) -> tuple[str, list[Message]]:
    """Remove the messages from a record's fields. Also gives the name that they were under."""
    for name in CHAT_FIELDS:
        if isinstance(listed := _as_list(fields.get(name)), list):
            del fields[name]
            system = [("system", text_of(fields["system"]))] if fields.get("system") else []
            return name, system + request_messages(listed)
    for name in REQUEST_FIELDS:
        if isinstance(request := embedded(fields.get(name)), dict):
            fields[name] = {n: v for n, v in request.items() if n not in ("messages", "input")}
            return name, request_messages(request)
    for name in PROMPT_FIELDS:
        if fields.get(name):
            return name, request_messages(
                {"instructions": fields.get("instructions"), "input": fields.pop(name)}
            )
    return "", []


def _as_list(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("[{'"):
        # How pandas writes a list to CSV.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value)
    return embedded(value)
