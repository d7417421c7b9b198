"""Tell the formats apart by a first record, without loading their readers."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from evalgap.readers.columns import PROMPT_FIELDS
from evalgap.readers.json_text import embedded
from evalgap.readers.records import Record, at
from evalgap.readers.sheet import DESIGN_FIELD
from evalgap.readers.table import plain_name

CHAT_FIELDS = ("messages", "conversation", "conversations")
REQUEST_FIELDS = ("body", "request")
_SPAN_CONTAINERS = {"resourceSpans", "resource_spans", "resourceLogs", "resource_logs"}
_SPAN_FIELDS = {
    *("openinference.span.kind", "gen_ai.operation.name", "gen_ai.input.messages"),
    *("gen_ai.request.model", "gen_ai.prompt.0.content", "context.trace_id"),
}
_TRACE_IDS = {"traceId", "trace_id", "traceID"}
_LANGFUSE_TRACE_FIELDS = {"projectId", "project_id", "sessionId", "bookmarked", "htmlPath"}
_OBSERVATION_FIELDS = {"parentObservationId", "parent_observation_id"}
_SCORE_FIELDS = {"dataType", "data_type", "observationId", "observation_id"}


def log_format(record: Record) -> str | None:
    """The module in `logs` that reads a file which starts with this record."""
    if "entry_type" in record and (
        record["entry_type"] in ("start_run setup", "config", "init") or "probe_classname" in record
    ):
        return "garak"
    if at(record, "eval", "task") and at(record, "eval", "model"):
        return "inspect"
    if "doc_id" in record and ("resps" in record or "filtered_resps" in record):
        return "lm_eval"
    results = record.get("results")
    if at(results, "results") is not None or (isinstance(results, list) and "stats" in record):
        return "promptfoo"
    if "success" in record and isinstance(record.get("prompt"), dict):
        return "promptfoo" if "vars" in record or "testCase" in record else None
    return None


def trace_format(record: Record) -> str | None:
    """The module in `traces` that reads a file which starts with this record."""
    if isinstance(page := record.get("data"), list) and page and isinstance(page[0], dict):
        return trace_format(page[0])
    if by_names := _trace_format_by_names(record):
        return by_names
    if is_plain(record):
        return None
    if _starts_with(record.get("batches"), "resource") or _starts_with(record.get("spans"), "tags"):
        return "spans"
    if at(record, "context", "span_id") or at(record, "trace", "resourceSpans"):
        return "spans"
    if at(record, "trace", "id") and (at(record, "trace", "timestamp") or "observations" in record):
        return "langfuse"
    return "chat" if chat_field(record) else None


def usual_spellings(columns: Collection[str]) -> dict[str, str]:
    """For headers that a spreadsheet's user has retyped in another case."""
    telling = (*CHAT_FIELDS, *_LANGFUSE_TRACE_FIELDS, "id", "timestamp", "input", "output")
    typed = {name.strip().lower(): name for name in columns}
    return {typed[n.lower()]: n for n in telling if n.lower() in typed and n not in columns}


def may_be_traces(columns: Collection[str]) -> bool:
    """Whether a table is worth a look at its first rows."""
    holders = {*CHAT_FIELDS, *REQUEST_FIELDS, *PROMPT_FIELDS, "context"}
    return bool(_trace_format_by_names(columns) or (holders & {*columns} and not is_plain(columns)))


def _trace_format_by_names(fields: Collection[str]) -> str | None:
    names = set(fields)
    if "call_type" in names and names & {"startTime", "proxy_server_request", "messages"}:
        return "litellm"
    if is_plain(names):
        return None
    in_trace = names & _TRACE_IDS
    if names & (_SPAN_CONTAINERS | _SPAN_FIELDS):
        return "spans"
    if in_trace and names & {"spanId", "span_id", "spanID"} and names & {"attributes", "tags"}:
        return "spans"
    if in_trace and "spans" in names:
        return "spans"
    if names >= {"id", "timestamp", "input"} and names & _LANGFUSE_TRACE_FIELDS:
        return "langfuse"
    if in_trace and "type" in names and names & {"startTime", "start_time", *_OBSERVATION_FIELDS}:
        return "langfuse" if "input" in names else None
    return "langfuse" if is_langfuse_score(names) else None


def is_langfuse_score(names: Collection[str]) -> bool:
    return "value" in names and "name" in names and not _SCORE_FIELDS.isdisjoint(names)


def is_plain(names: Collection[str]) -> bool:
    """A table with its own `text` needs no interpreting, whatever else it has."""
    return "text" in map(plain_name, names)


def chat_field(record: Record) -> str | None:
    for name in CHAT_FIELDS:
        value = record.get(name)
        if _starts_with(value, "role", "from", "content"):
            return name
        if isinstance(value, str) and value.startswith("[{'"):
            return name
    for name in REQUEST_FIELDS:
        request = embedded(record.get(name))
        if at(request, "messages") or ("custom_id" in record and at(request, "input")):
            return name
    for name in PROMPT_FIELDS:
        is_drawn = at(record, "metadata", DESIGN_FIELD)
        if isinstance(value := record.get(name), list) and _starts_with(value, "role"):
            return None if is_drawn else name
    return None


def _starts_with(value: Any, *names: str) -> bool:
    items = embedded(value)
    first = items[0] if isinstance(items, list) and items else None
    return isinstance(first, dict) and any(name in first for name in names)


def companion_by_name(name: str) -> str | None:
    """For a file that tools leave beside their records: what it is, and what to pass instead."""
    base = Path(name).name.lower()
    if base.endswith(".design.json"):
        return "the design of a sample. Pass the sheet beside it"
    if base.endswith(".hitlog.jsonl"):
        return _HIT_LOG
    if base.endswith((".html", ".htm")):
        return "a web page. Pass the log that it was made from, such as garak's .report.jsonl"
    if base.endswith(".md") or base in ("readme", "readme.txt", "license", "garak.log"):
        return "not a table. Pass the results or the traffic"
    return None


_HIT_LOG = "a garak hit log, which has only the failures. Pass the .report.jsonl beside it"


def companion_by_content(record: Record) -> str | None:
    if record.keys() >= {"attempt_id", "attempt_seq", "detector"}:
        return _HIT_LOG
    if isinstance(record.get("results"), dict) and record.keys() & {"versions", "configs"}:
        return (
            "lm-evaluation-harness's summary, which has no items. Pass the samples_*.jsonl beside "
            "it, which lm_eval writes with --log_samples"
        )
    is_listing = record and all(name.endswith((".eval", ".json")) for name in record)
    if is_listing or record.keys() >= {"eval_set_id", "tasks"}:
        return "Inspect's list of logs. Pass the logs, or their folder"
    return None
