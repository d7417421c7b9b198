"""Spans that follow the OpenTelemetry GenAI or the OpenInference conventions."""

from collections import defaultdict
from typing import Any

from evalgap.readers.json_text import embedded
from evalgap.readers.messages import Message, last_turn, reply_of, request_messages, text_of
from evalgap.readers.records import Record, Records, first_of
from evalgap.readers.rows import as_text, flattened
from evalgap.readers.table import Table
from evalgap.readers.traces.span_exports import Event, Span, spans_in
from evalgap.readers.traces.trace import Trace, traces_table
from evalgap.readers.traces.turns import Call, iso_time

_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "completion")
_KINDS = ("openinference.span.kind", "gen_ai.operation.name")
_APPLICATION_KINDS = ("AGENT", "CHAIN", "invoke_agent", "invoke_workflow")
_OF_INTEREST = ("gen_ai", "llm", "openinference", "session", "langfuse")
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_CONVERSATIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_DEEPEST_MESSAGE_FIELD = 10
_CONTENT = (
    *("gen_ai.input.", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.completion"),
    *("gen_ai.system_instructions", "gen_ai.tool.definitions", "llm.request.functions"),
    *("llm.input_messages", "llm.output_messages", "llm.prompts", "llm.tools", "input", "output"),
)


class Reader:
    def __init__(self) -> None:
        self._files: list[str] = []
        self._traces: dict[str, Trace] = defaultdict(Trace)
        # Messages may come as log records, apart from their span: by trace, span and content.
        self._logged: dict[tuple[str, str | None], dict[str, Event]] = defaultdict(dict)
        # By trace: the session that its resource names, which counts if no span names one.
        self._sessions: dict[str, str | None] = {}

    def add(self, records: Records) -> None:
        self._files.append(records.name)
        for record in records:
            for span in spans_in(record):
                self._add(span)

    def tables(self) -> list[Table]:
        for (name, span_id), events in self._logged.items():
            calls = self._traces[name].calls
            logged = _call(Span(name, span_id, None, {}, [*events.values()], {}), {})
            known = calls.setdefault(span_id, logged)
            if known.text is None:
                known.text, known.history = logged.text, logged.history
            known.said = known.said or logged.said
        for name, trace in self._traces.items():
            trace.conversation = trace.conversation or self._sessions.get(name)
            prompts = [call.text for call in trace.calls.values() if call.text]
            # A chain's input can be anything. It is the user's text if a model was sent it.
            if (
                (outer := trace.outer)
                and prompts
                and not any((outer.text or "") in p for p in prompts)
            ):
                outer.text = None
        return [traces_table(self._files, self._traces)]

    def _add(self, span: Span) -> None:
        name = span.trace or span.id or f"span {len(self._traces) + 1}"
        if (session := first_of(span.resource, *_CONVERSATIONS)) is not None:
            self._sessions[name] = as_text(session)
        if not span.events and not any(key.startswith(_OF_INTEREST) for key in span.attributes):
            return
        trace = self._traces[name]
        attributes = flattened(span.attributes)
        trace.conversation = trace.conversation or as_text(first_of(attributes, *_CONVERSATIONS))
        for position, each in enumerate([attributes, *(e.attributes for e in span.events)]):
            value = first_of(each, "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
            if value is not None:
                score = span.id, each.get("gen_ai.evaluation.name") or "score", value
                trace.scores[position, *score] = score
        if not span.attributes and span.time is None:
            for event in filter(_is_message, span.events):
                self._logged[name, span.id][repr(event)] = event
        elif _calls_a_model(attributes, span.events):
            trace.calls[span.id or len(trace.calls)] = _call(span, attributes)
        elif first_of(attributes, *_KINDS) in _APPLICATION_KINDS:
            # The outermost of these spans starts first.
            outer = _call(span, attributes)
            if trace.outer is None or (outer.time or "") < (trace.outer.time or ""):
                trace.outer = outer


def _is_message(event: Event) -> bool:
    return event.name.startswith("gen_ai.") and "evaluation" not in event.name


def _calls_a_model(attributes: Record, events: list[Event]) -> bool:
    if kind := attributes.get("openinference.span.kind"):
        return str(kind).upper() == "LLM"
    if operation := first_of(attributes, "gen_ai.operation.name", "llm.request.type"):
        return operation in _MODEL_OPERATIONS
    has_prompt = any(name.startswith(("gen_ai.input.", "gen_ai.prompt")) for name in attributes)
    return has_prompt or "gen_ai.request.model" in attributes or any(map(_is_message, events))


def _call(span: Span, attributes: Record) -> Call:
    content = dict(attributes)
    sent: list[Message] = []
    choices = []
    for event in filter(_is_message, span.events):
        body = embedded(event.attributes.get("gen_ai.event.content")) or event.attributes
        if event.name.endswith(".message"):
            sent += request_messages([{"role": event.name.split(".")[1], **body}])
        elif event.name == "gen_ai.choice":
            message = embedded(body.get("message", body))
            choices.append({"role": "assistant", **message} if type(message) is dict else message)
        else:
            content |= event.attributes
    for name in ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "llm.prompts"):
        sent = sent or request_messages(_gathered(content, name))
    sent = sent or request_messages(content.get("input.value"))
    if system := content.get("gen_ai.system_instructions"):
        sent = [("system", text_of(embedded(system))), *sent]
    reply = reply_of(choices)
    for name in ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion"):
        reply = reply or reply_of(_gathered(content, name))
    fields = {name: v for name, v in attributes.items() if not name.startswith(_CONTENT)}
    if "metadata" in fields:
        fields["metadata"] = embedded(fields["metadata"])
    return Call.of(
        last_turn(sent),
        reply or reply_of(content.get("output.value")),
        span.resource | fields,
        id=span.id,
        time=iso_time(span.time),
        model=as_text(first_of(content, *_MODELS)),
    )


def _gathered(attributes: Record, name: str) -> Any:
    """An attribute that is either whole, or spread over keys such as NAME.0.message.role."""
    if (whole := attributes.get(name)) is not None:
        return _nested(embedded(whole)) if name.startswith("llm.") else whole
    prefix = f"{name}."
    return _nested(
        {n.removeprefix(prefix): v for n, v in attributes.items() if n.startswith(prefix)}
    )


def _nested(value: Any, depth: int = 0) -> Any:
    """Dotted keys as nested objects, and numbered keys as lists in the order of their numbers."""
    if isinstance(value, list):
        return [_nested(each, depth + 1) for each in value]
    if not isinstance(value, dict) or depth > _DEEPEST_MESSAGE_FIELD:
        return value
    tree: Record = {}
    for path, inner in value.items():
        head, dot, rest = path.partition(".")
        if not dot:
            tree.setdefault(head, inner)
        elif isinstance(tree.setdefault(head, {}), dict):
            tree[head][rest] = inner
    if numbered := sorted(filter(str.isdecimal, tree), key=int):
        return [_nested(tree[number], depth + 1) for number in numbered]
    return {name: _nested(inner, depth + 1) for name, inner in tree.items()}
