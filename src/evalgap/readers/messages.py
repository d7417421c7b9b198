"""Chat messages, from any vendor's shape to pairs of role and text."""

from typing import Any, NamedTuple, TypeAlias

from evalgap.readers.json_text import embedded, encoded
from evalgap.readers.records import Record, at, first_of

# The role is system, user, assistant or tool.
Message: TypeAlias = tuple[str, str]

_ROLES = {
    **dict.fromkeys(["system", "developer", "systemmessage"], "system"),
    **dict.fromkeys(["user", "human", "humanmessage"], "user"),
    **dict.fromkeys(["assistant", "ai", "aimessage", "model", "gpt", "bot", "agent"], "assistant"),
    **dict.fromkeys(["tool", "function", "toolmessage", "function_call_output"], "tool"),
    **dict.fromkeys(["function_call", "reasoning"], "assistant"),
}
_SPEAKERS = ("user", "assistant", "system")
_BESIDE_CONTENT = ("tool_calls", "function_call", "refusal", "images")
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_response", "functionResponse")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
_REQUEST_FIELDS = ("messages", "contents", "new_message", "body", "kwargs", "input", "inputs")
_QUESTION_FIELDS = ("prompt", "query", "question", "message", "user_input", "user_message", "text")
_REPLY_FIELDS = ("choices", "candidates", "message", "output", "content", "completion", "text")
_ANSWER_FIELDS = ("answer", "response", "result", "reply", "body")
_MEDIA = ("image", "audio", "video", "file", "document", "blob", "uri", "media")
_MEDIA_LABELS = frozenset(f"[{kind}]" for kind in _MEDIA)
_UNTYPED_MEDIA = (*_MEDIA, "inline_data", "inlineData", "file_data", "fileData", "image_url")
REDACTED = frozenset(["__REDACTED__", "redacted-by-litellm", "REDACTED_BY_LITELM", "[REDACTED]"])
SHORTENED = "litellm_truncated"


class Turn(NamedTuple):
    history: list[Message]
    text: str | None
    # What followed the user's words: replies, tool calls and their results.
    steps: list[Message]

    def columns(self) -> Record:
        return {"text": self.text, "history": history_json(self.history)}


def last_turn(messages: list[Message]) -> Turn:
    """User messages in a row, with no reply between them, are one turn."""
    end = len(messages)
    while end and messages[end - 1][0] != "user":
        end -= 1
    if not end:
        return Turn(messages, None, [])
    start = end - 1
    while start and messages[start - 1][0] == "user":
        start -= 1
    text = "\n\n".join([words for _, words in messages[start:end]])
    return Turn(messages[:start], text, messages[end:])


def is_whole(text: str) -> bool:
    """False where the log or this reader left out something that the model saw."""
    is_cut = text in REDACTED or SHORTENED in text
    return not is_cut and _MEDIA_LABELS.isdisjoint(text.split("\n"))


def history_json(messages: list[Message]) -> str | None:
    return encoded([{"role": r, "content": text} for r, text in messages]) if messages else None


def said_by_assistant(messages: list[Message]) -> list[str]:
    return [text for role, text in messages if role == "assistant" and text]


def request_messages(value: Any) -> list[Message]:
    """From a message list, a request that holds one, or bare text. Empty for other shapes."""
    if isinstance(value, str) and isinstance(parsed := embedded(value), list | dict):
        return request_messages(parsed) if parsed else []
    if isinstance(value, str):
        return [("user", embedded(value))] if value else []
    if isinstance(value, list):
        if len(value) == 1 and isinstance(value[0], str | list):
            return request_messages(value[0])
        return [message for item in value for message in _message(item)]
    if not isinstance(value, dict):
        return []
    if found := _message(value):
        return found
    for name in (*_REQUEST_FIELDS, *_QUESTION_FIELDS):
        if found := request_messages(value.get(name)):
            system = first_of(value, "system", "instructions", "system_instruction")
            system = system or at(value, "config", "system_instruction")
            return [("system", text_of(system)), *found] if system else found
    return []


def prompt_turn(prompt: Any) -> Turn:
    """An eval's prompt, which is text in its own right unless it encodes a chat."""
    parsed = embedded(prompt[0] if isinstance(prompt, list) and len(prompt) == 1 else prompt)
    if isinstance(parsed, list | dict):
        items = parsed if isinstance(parsed, list) else [parsed]
        turn = last_turn([message for item in items for message in _message(item)])
        if turn.text is not None:
            return turn
    return Turn([], None if prompt is None else text_of(prompt), [])


def reply_of(value: Any) -> str | None:
    """From a response in a vendor's shape, a message list or bare text."""
    parsed = embedded(value)
    if isinstance(parsed, list):
        messages = [message for item in parsed for message in _message(item)]
        turn = last_turn(messages)
        said = said_by_assistant(messages if turn.text is None else turn.steps)
        return "\n\n".join(said if messages else filter(None, map(reply_of, parsed))) or None
    if isinstance(parsed, dict):
        if messages := _message(parsed):
            return "\n\n".join(said_by_assistant(messages)) or None
        for name in (*_REPLY_FIELDS, "messages", *_ANSWER_FIELDS):
            inner = parsed.get(name)
            # Text inside a response is the model's own, even where it looks like JSON.
            if inner and (reply := inner if isinstance(inner, str) else reply_of(inner)):
                return reply
        return encoded(parsed) if parsed else None
    return None if parsed is None or parsed == "" else str(parsed)


def _message(item: Any) -> list[Message]:
    if not isinstance(item, dict):
        return []
    role, content = item.get("role"), item.get("content")
    if type(content) is str and role in _SPEAKERS and item.keys().isdisjoint(_BESIDE_CONTENT):
        return [(role, content)]
    role = _ROLES.get(str(role or item.get("from") or item.get("type")).strip().lower())
    if role is None:
        inner = item.get("message") or item.get("kwargs")
        return _message(inner) if isinstance(inner, dict) else []
    if item.get("type") in (*_CALLS, *_THOUGHTS):
        return [(role, text)] if (text := text_of(item)) else []
    content = first_of(item, "content", "parts", "contents", "value", "output", "refusal", "text")
    parts = content if isinstance(content, list) else [content]
    # Some vendors send a tool's result as a user message, which must not pass for a new turn.
    results = [("tool", encoded(part)) for part in parts if _is_result(part)]
    calls = embedded(item.get("tool_calls")) or [item.get("function_call")]
    words = [text_of(part) for part in parts if not _is_result(part)]
    words += ["[image]"] * bool(item.get("images"))
    text = "\n".join(filter(None, [*words, *(_call(call) for call in calls if call)]))
    return results if results and not text else [*results, (role, text)]


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and (
        part.get("type") in _RESULTS or any(part.get(name) for name in _RESULTS)
    )


def text_of(content: Any) -> str:
    """Words as they are; a tool call or a medium as a label in brackets."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return encoded(content)
    kind = content.get("type")
    if kind in _THOUGHTS or content.get("thought"):
        return ""
    if kind in _CALLS or first_of(content, "function_call", "functionCall"):
        return _call(content)
    if kind is None and first_of(content, *_UNTYPED_MEDIA):
        return "[file]"
    if kind in (None, "text", "input_text", "output_text", "refusal"):
        return text_of(first_of(content, "text", "content", "parts", "message_content", "refusal"))
    return f"[{str(kind).removeprefix('input_').removesuffix('_url')}]"


def _call(call: Any) -> str:
    if not isinstance(call, dict):
        return f"[tool call: {call}]"
    inner = first_of(call, "tool_call", "function", "function_call", "functionCall")
    if isinstance(inner, dict):
        return _call(inner)
    arguments = embedded(first_of(call, "arguments", "args", "input")) or {}
    return f"[tool call: {inner or call.get('name')} {encoded(arguments)}]"
