import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import LOGS, losses, read_lines, rows, traffic, write_lines

from evalgap.errors import InputError

OTLP = LOGS / "traces/otlp.jsonl"
TURNS = [
    ("Hello", "Hi", "first"),
    ("Rain?", "Looking\n\nNo rain", "first"),
    ("Hello", "Hi", "second"),
]


def turns(source):
    return rows(source).sort("time").select("text", "reply", "conversation_id").rows()


def span(number, attributes, trace="t", **fields):
    ids = {"traceId": trace, "spanId": f"s{number}"}
    return ids | {"startTimeUnixNano": 10**18 + number * 10**9, "attributes": attributes} | fields


def inference(*texts, reply="ok"):
    attributes = {"openinference.span.kind": "LLM"}
    for n, text in sorted(enumerate(texts), key=lambda pair: str(pair[0])):
        attributes[f"llm.input_messages.{n}.message.role"] = ("user", "assistant")[n % 2]
        attributes[f"llm.input_messages.{n}.message.content"] = text
    return attributes | {"output.value": reply}


@pytest.fixture
def saved(tmp_path):
    return lambda *records: write_lines(tmp_path / "export.jsonl", records)


@pytest.mark.parametrize("name", ["otlp.jsonl", "console.json"])
def test_the_sdks_own_exports(name):
    assert turns(LOGS / "traces" / name) == TURNS


def test_two_exports_of_the_same_spans_count_once():
    assert turns([OTLP, LOGS / "traces/console.json"]) == TURNS


@given(st.permutations(read_lines(OTLP)), st.integers(1, 6), st.integers(0, 3))
def test_a_trace_may_be_split_across_files_that_overlap(tmp_path_factory, lines, cut, overlap):
    folder = tmp_path_factory.getbasetemp()
    parts = {"a.jsonl": lines[: cut + overlap], "b.jsonl": lines[cut:]}
    assert turns([write_lines(folder / name, part) for name, part in parts.items()]) == TURNS


def test_messages_are_in_the_order_of_their_numbers(saved):
    found = rows(saved(span(1, inference(*map(str, range(13))))))
    assert found["text"][0] == "12"
    assert [m["content"] for m in json.loads(found["history"][0])] == list(map(str, range(12)))


def test_a_trace_of_a_whole_conversation(saved):
    found = rows(saved(span(1, inference("a", reply="b")), span(2, inference("a", "b", "c"))))
    assert found.select("id", "text", "conversation_id").rows() == [
        ("t", "a", "t"),
        ("t#2", "c", "t"),
    ]


def test_a_side_call_hides_no_reply(saved):
    path = saved(span(1, inference("route: a", reply="sales")), span(2, inference("a", reply="b")))
    assert rows(path)["reply"].to_list() == ["sales\n\nb"]
    assert "different prompts" in traffic(path).notes[0]


def test_the_applications_own_input_and_output_come_first(saved):
    outer = {"openinference.span.kind": "CHAIN", "input.value": "a", "output.value": "b"}
    calls = span(1, inference("is it safe?", reply="yes")), span(2, inference("Use: a", reply="b"))
    found = rows(saved(*calls, span(0, outer)))
    assert found.select("text", "reply").rows() == [("a", "b")]


def test_uncaptured_text_is_traffic_and_other_work_is_not(saved):
    operations = ["chat", "embeddings", "execute_tool"]
    spans = [span(1, {"gen_ai.operation.name": each}, each) for each in operations]
    found = traffic(saved(*spans, span(1, inference("__REDACTED__"), "hidden")))
    assert found.rows.collect().select("id", "text").rows() == [("chat", None), ("hidden", None)]
    assert "2 turns" in found.notes[0]
    with pytest.raises(InputError, match="no calls to a model"):
        rows(saved(*spans[1:]))


def test_messages_and_scores_as_events(saved):
    score = {"gen_ai.evaluation.name": "risk", "gen_ai.evaluation.score.value": 0.5}
    events = [
        {"name": "gen_ai.user.message", "attributes": {"content": "a"}},
        {"name": "gen_ai.choice", "attributes": {"message": '{"content": "b"}'}},
        {"name": "gen_ai.evaluation.result", "attributes": score},
    ]
    found = rows(saved(span(1, {"gen_ai.operation.name": "chat"}, events=events)))
    assert found.select("text", "reply", "risk").rows() == [("a", "b", "0.5")]


def test_messages_as_log_records(saved):
    body = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "a"}}]}}
    entry = {"traceId": "t", "spanId": "s1", "eventName": "gen_ai.user.message", "body": body}
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [entry]}]}]}
    found = rows(saved(logs, span(1, {"gen_ai.request.model": "m"})))
    assert found.select("text", "model").rows() == [("a", "m")]


def test_a_frame_of_spans():
    frame = pl.DataFrame(
        {
            "context.trace_id": ["t", "t"],
            "context.span_id": ["a", "b"],
            "span_kind": ["LLM", "RETRIEVER"],
            "attributes.llm.input_messages": [
                [{"message.role": "user", "message.content": "a"}],
                None,
            ],
            "attributes.session.id": ["s", None],
        }
    )
    assert rows(frame).select("text", "conversation_id").rows() == [("a", "s")]


def test_a_langfuse_table_export(tmp_path):
    asked = [json.dumps({"messages": [{"role": "user", "content": "a"}]}), '"b"', None]
    table = {"id": ["1", "2", "3"], "timestamp": "2025-01-01T00:00:00Z", "input": asked}
    table |= {
        "output": "c",
        "sessionId": "s",
        "tags": '["x"]',
        "risk": ["[0.5]", "[0.25,0.25]", None],
    }
    pl.DataFrame(table).write_csv(tmp_path / "traces.csv")
    found = traffic(tmp_path / "traces.csv", score="risk").rows.collect()
    assert found.select("text", "score").rows() == [("a", 0.5), ("b", 0.25), (None, None)]


def test_a_langfuse_storage_export_is_joined_by_trace(tmp_path):
    own = {"project_id": "p", "timestamp": "2025-01-01 00:00:00"}
    write_lines(tmp_path / "traces.jsonl", [own | {"id": "t", "input": None, "session_id": "s"}])
    generation = {"trace_id": "t", "type": "GENERATION", "output": "b"}
    generations = [
        generation | {"id": "late", "start_time": "2025-01-01 00:00:02", "input": "a title?"},
        generation | {"id": "early", "start_time": "2025-01-01 00:00:01", "input": "a"},
    ]
    write_lines(tmp_path / "observations.jsonl", generations)
    score = own | {"trace_id": "t", "name": "failed", "data_type": "NUMERIC"}
    write_lines(tmp_path / "scores.jsonl", [score | {"id": f"{v}", "value": v} for v in (1, 0)])
    found = rows(tmp_path).select("id", "text", "conversation_id", "failed")
    assert found.rows() == [("t", "a", "s", "1")]


def langfuse(name, *texts, reply="ok", **fields):
    asked = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    own = {"id": name, "timestamp": "2025-01-01T00:00:00Z", "projectId": "p"}
    return own | {"input": asked, "output": reply} | fields


def as_span(name, *texts, reply="ok"):
    return span(1, inference(*texts, reply=reply), name)


@pytest.mark.parametrize("trace", [langfuse, as_span])
def test_traces_without_a_session_are_tied_by_their_history(saved, trace):
    said = [("hi", "ok", "a", "ok", "b"), ("hi",), ("hi",), ("hi", "ok", "a"), ("hi", "ok", "c")]
    path = saved(*(trace(f"t{n}", *texts) for n, texts in enumerate([*said, ("other",)])))
    assert traffic(path).conversations.tolist() == [0, 0, 1, 0, 1, 2]


def test_a_history_may_repeat_what_the_user_saw_and_not_what_the_model_did(saved):
    outer = {"openinference.span.kind": "CHAIN", "input.value": "a", "output.value": "b"}
    first = span(0, outer), span(1, inference("Use: a", reply="<b>"))
    assert traffic(saved(*first, as_span("u", "a", "b", "Use: c"))).conversations.tolist() == [0, 0]


def test_sessions_keep_like_histories_apart(saved):
    path = saved(langfuse("1", "a", sessionId="s"), langfuse("2", "a", "ok", "b", sessionId="t"))
    assert traffic(path).conversations is None


def test_a_resource_names_the_session_unless_a_span_does(saved):
    spans = [as_span("t", "a"), as_span("u", "b"), span(2, {"session.id": "own"}, "u")]
    resource = {"attributes": [{"key": "session.id", "value": {"stringValue": "s"}}]}
    path = saved({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
    assert rows(path)["conversation_id"].to_list() == ["s", "own"]


def test_scores_that_disagree_pass_in_neither_direction(saved):
    given = [[1, 0, 0, 0], [0, 0], [1]]
    scores = [[{"name": "harm", "value": value} for value in each] for each in given]
    path = saved(*(langfuse(f"t{n}", f"q{n}", scores=each) for n, each in enumerate(scores)))
    assert losses(path, failed="harm", threshold=0.5) == [None, 0, 1]
    assert losses(path, passed="scores.harm", threshold=0.2) == [None, 1, 0]
    assert losses(path, failed="harm.highest") == [1, 0, 1]
    assert losses(path, failed="harm.lowest") == [0, 0, 1]
    assert losses(path, failed="harm.mean") == [0.25, 0, 1]
    assert "'harm.highest'" in traffic(path).notes[0]
