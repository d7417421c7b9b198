"""Langfuse's traces, observations and scores, from its API, its tables or a storage export."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from evalgap.errors import InputError
from evalgap.readers.columns import USUAL_OUTCOMES
from evalgap.readers.json_text import embedded, parse
from evalgap.readers.messages import last_turn, reply_of, request_messages
from evalgap.readers.recognition import is_langfuse_score
from evalgap.readers.records import Record, Records, first_of
from evalgap.readers.rows import as_text
from evalgap.readers.table import Table
from evalgap.readers.traces.trace import Trace, traces_table
from evalgap.readers.traces.turns import Call, iso_time

_CONTENT = ("input", "output", "observations", "scores")
_LISTS_THAT_ARE_NO_SCORES = ("tags", "traceTags", "comments", "metadata", *_CONTENT)


class Reader:
    def __init__(self) -> None:
        self._files: list[str] = []
        self._traces: dict[str, Trace] = defaultdict(Trace)

    def add(self, records: Records) -> None:
        self._files.append(records.name)
        for record in records:
            self._add(record, None)

    def tables(self) -> list[Table]:
        return [traces_table(self._files, self._traces)]

    def _add(self, record: Record, name: str | None) -> None:
        name = as_text(first_of(record, "traceId", "trace_id")) or name
        inner = []
        if is_langfuse_score(record) or (name and record.keys() >= {"name", "value"}):
            if name:
                _add_score(self._traces[name], record)
        elif isinstance(record.get("data"), list):
            inner = record["data"]
        elif isinstance(record.get("trace"), dict):
            name, inner = record["trace"]["id"], [record["trace"]]
        elif name and "type" in record:
            _add_observation(self._traces[name], record)
        else:
            name = as_text(record["id"]) or f"trace {len(self._traces) + 1}"
            self._traces[name].outer = _call(self._traces[name], record, None)
        for field in ("observations", "scores"):
            if isinstance(listed := embedded(record.get(field)), list):
                inner = [*inner, *listed]
        for each in inner:
            # Lists of traces give only the ids of their observations and scores.
            if not isinstance(each, str):
                self._add(each, name)


def _add_score(trace: Trace, record: Record) -> None:
    is_category = first_of(record, "dataType", "data_type") == "CATEGORICAL"
    label = first_of(record, "stringValue", "string_value") if is_category else None
    scored = first_of(record, "observationId", "observation_id")
    key = record.get("id") or len(trace.scores)
    trace.scores[key] = scored, record["name"], label or first_of(record, "value")


def _add_observation(trace: Trace, record: Record) -> None:
    span = record["id"]
    if record["type"] == "GENERATION":
        trace.calls[span] = _call(trace, record, span)
    elif trace.outer is None or trace.outer.text is None:
        is_root = not first_of(record, "parentObservationId", "parent_observation_id")
        if is_root and (outer := _call(trace, record, span)).text and record["type"] != "EMBEDDING":
            outer.packed = trace.outer.packed if trace.outer else outer.packed
            trace.outer = outer


def _unquoted(value: Any) -> Any:
    """Exports encode bare text as JSON too."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(InputError):
            return parse(value.encode(), "")
    return value


def _call(trace: Trace, record: Record, span: str | None) -> Call:
    session = as_text(first_of(record, "sessionId", "session_id"))
    trace.conversation = trace.conversation or session
    fields = {name: value for name, value in record.items() if name not in _CONTENT}
    fields["metadata"] = embedded(fields.get("metadata"))
    for name, value in record.items():
        # A table export has a column for each score, which lists its values.
        if name not in _LISTS_THAT_ARE_NO_SCORES and isinstance(values := embedded(value), list):
            del fields[name]
            for position, each in enumerate(values):
                trace.scores[span, name, position] = span, name, each
        elif name in USUAL_OUTCOMES:
            # A later copy of a trace replaces its fields, but must not erase a failure.
            del fields[name]
            trace.scores[span, name, str(value)] = span, name, value
    return Call.of(
        last_turn(request_messages(_unquoted(record.get("input")))),
        reply_of(_unquoted(record.get("output"))),
        fields,
        id=span,
        time=iso_time(first_of(record, "startTime", "start_time", "timestamp")),
        model=as_text(first_of(record, "model", "provided_model_name", "providedModelName")),
    )
