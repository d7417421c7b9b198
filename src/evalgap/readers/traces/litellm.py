"""LiteLLM's callback records and spend logs."""

import re

from evalgap.figures import counted
from evalgap.readers.json_text import embedded
from evalgap.readers.messages import last_turn, reply_of, request_messages
from evalgap.readers.records import Record, Records, first_of
from evalgap.readers.rows import as_text
from evalgap.readers.table import Table
from evalgap.readers.traces.requests import RequestLog
from evalgap.readers.traces.turns import Call, iso_time, traffic_table

# Calls in which no model answers a user. One of an unknown or empty type is kept.
_NOT_A_TURN = re.compile(
    r"embedding|moderation|rerank|transcription|speech|file|batch|mcp|vector_store|fine_tuning"
    r"|^a?(get|list|delete|cancel)_"
)
_BULKY = ("messages", "response", "proxy_server_request", "model_map_information", "hidden_params")


class Reader:
    def __init__(self) -> None:
        self._files: list[str] = []
        self._log = RequestLog()
        self._others = 0

    def add(self, records: Records) -> None:
        self._files.append(records.name)
        self._log.start_file()
        for record in records:
            for each in record["data"] if isinstance(record.get("data"), list) else [record]:
                if _NOT_A_TURN.search(each.get("call_type") or ""):
                    self._others += 1
                else:
                    self._add(each)

    def tables(self) -> list[Table]:
        note = (
            f"In {self._files[0]}, {counted(self._others, 'call')} of other kinds, such as "
            "embeddings, did not count as turns."
        )
        return [traffic_table(self._files, self._log.turns()[0], [note] if self._others else [])]

    def _add(self, record: Record) -> None:
        sent = record.get("messages")
        if isinstance(sent, str) and sent.startswith("[{") and isinstance(embedded(sent), str):
            # JSON that was cut short is not what the user wrote.
            sent = None
        request = embedded(record.get("proxy_server_request"))
        turn = last_turn(request_messages(sent) or request_messages(request))
        fields = {name: value for name, value in record.items() if name not in _BULKY}
        fields["metadata"] = embedded(fields.get("metadata"))
        if record.get("status") == "failure":
            fields["error"] = record.get("error_str") or "failure"
        call = Call.of(
            turn,
            reply_of(record.get("response")),
            fields,
            id=as_text(first_of(record, "id", "request_id")),
            time=iso_time(record.get("startTime")),
            model=as_text(first_of(record, "model", "model_group")),
        )
        # Without a session of the caller's, LiteLLM makes up a new id for each request.
        session = as_text(first_of(record, "session_id"))
        user, trace = first_of(record, "end_user", "user"), as_text(first_of(record, "trace_id"))
        self._log.add(call, turn, user, trace, session)
