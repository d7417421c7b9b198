"""The containers that spans come in: OTLP, Tempo, Jaeger, the SDK's console and flat tables."""

import base64
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalgap.readers.json_text import embedded
from evalgap.readers.records import Record, at, first_of

_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_LISTS = ("attributes", "tags", "fields")


class Event(NamedTuple):
    name: str
    attributes: Record


class Span(NamedTuple):
    """A log record is a span with one event, and with the id of the span that it belongs to."""

    trace: str | None
    id: str | None
    time: Any
    attributes: Record
    events: list[Event]
    resource: Record


def spans_in(record: Record) -> Iterator[Span]:
    if isinstance(record.get("data"), list):
        for each in record["data"]:
            yield from spans_in(each)
    elif isinstance(record.get("trace"), dict):
        yield from spans_in(record["trace"])
    elif any(name in record for name in _RESOURCES):
        for group in embedded(first_of(record, *_RESOURCES)) or ():
            resource = _attributes(group.get("resource") or {})
            for scope in first_of(group, *_SCOPES) or ():
                for span in scope.get("spans") or ():
                    yield _span(span, resource)
                for entry in first_of(scope, "logRecords", "log_records") or ():
                    yield _log_record(entry, resource)
    elif isinstance(record.get("spans"), list):
        for span in record["spans"]:
            process = at(record, "processes", span.get("processID", "")) or {}
            yield _span(span, _attributes(process))
    else:
        resource = embedded(record.get("resource"))
        yield _span(record, _attributes(resource) if isinstance(resource, dict) else {})


def _span(span: Record, resource: Record) -> Span:
    attributes = _attributes(span)
    if not any(name in span for name in _LISTS):
        # A table with a column for each attribute, or the attributes alone.
        attributes = {n.removeprefix("attributes."): v for n, v in span.items() if v is not None}
    if kind := span.get("span_kind"):
        attributes.setdefault("openinference.span.kind", kind)
    events = []
    for event in embedded(first_of(span, "events", "logs")) or ():
        inner = _attributes(event)
        events.append(Event(event.get("name") or inner.get("event") or "", inner))
    time = first_of(span, "startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time")
    return Span(_id(span, "trace"), _id(span, "span"), time, attributes, events, resource)


def _log_record(entry: Record, resource: Record) -> Span:
    attributes = _attributes(entry)
    name = first_of(entry, "eventName", "event_name") or attributes.get("event.name") or ""
    body = embedded(_plain(entry.get("body")))
    event = Event(name, attributes | (body if isinstance(body, dict) else {}))
    return Span(_id(entry, "trace"), _id(entry, "span"), None, {}, [event], resource)


def _id(span: Record, kind: str) -> str | None:
    found = first_of(span, f"{kind}Id", f"{kind}_id", f"{kind}ID", f"context.{kind}_id")
    found = found or at(embedded(span.get("context")), f"{kind}_id")
    digits = str(found or "").removeprefix("0x")
    if digits.endswith("="):
        # Protobuf's own JSON has base64 where OTLP, and every trace viewer, has hex.
        digits = base64.b64decode(digits).hex()
    # An id of zeros means that there is none.
    return digits if digits.strip("0") else None


def _attributes(holder: Record) -> Record:
    listed = embedded(first_of(holder, *_LISTS)) or {}
    if isinstance(listed, dict):
        return dict(listed)
    return {each["key"]: _plain(each.get("value")) for each in listed}


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if inner is None:
            continue
        if kind in ("arrayValue", "array_value"):
            return [_plain(each) for each in inner.get("values") or ()]
        if kind in ("kvlistValue", "kvlist_value"):
            return {each["key"]: _plain(each.get("value")) for each in inner.get("values") or ()}
        return inner
    return None
