import json

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import LOGS, evaluation, losses, read_lines, rows, traffic, write_lines

import evalgap
from evalgap.readers.columns import Columns
from evalgap.readers.formats import read_tables
from evalgap.readers.random_labels import read_random_labels
from evalgap.readers.table import REPEAT_OF

ROLES = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}


def chat(script, **fields):
    """From words such as "u:hello a:hi"."""
    messages = [{"role": ROLES[word[0]], "content": word[2:]} for word in script.split()]
    return {"messages": messages, **fields}


@pytest.fixture
def read(tmp_path):
    return lambda *records: traffic(write_lines(tmp_path / "chat.jsonl", records))


def column(found, name):
    return found.rows.collect()[name].to_list()


def test_the_standard_columns_and_the_other_fields(tmp_path):
    metadata = {"session_id": "s", "judge": {"risk": 0.25}}
    record = chat("s:rules u:one a:two u:three", id=7, created=1e9, model="m", metadata=metadata)
    record["response"] = {"choices": [{"message": {"role": "assistant", "content": '{"a": 1}'}}]}
    found = traffic(write_lines(tmp_path / "c.jsonl", [record]), score="metadata.judge.risk")
    [turn] = found.rows.collect().to_dicts()
    assert json.loads(turn.pop("history")) == record["messages"][:3]
    assert turn == {
        **{"row": 0, "id": "7", "text": "three", "reply": '{"a": 1}', "conversation": "s"},
        **{"time": "2001-09-09T01:46:40.000000Z", "model": "m", "score": 0.25},
    }


def test_metadata_goes_by_its_bare_name_too(tmp_path):
    record = chat("u:hi", metadata={"topic": "a", "failed": 0, "text": "x"})
    found = rows(write_lines(tmp_path / "c.jsonl", [record]))
    assert found.select("topic", "text").row(0) == ("a", "hi")
    assert "failed" not in found


def test_users_who_say_the_same_are_separate_rows(read):
    found = read(*[chat("u:hi a:hello")] * 3)
    assert (found.size, found.conversations) == (3, None)


def test_repeated_history_ties_turns(read):
    first, second = chat("u:hi a:hello"), chat("u:hi a:hello u:more a:fine")
    found = read(first, first, second, second, chat("u:other"))
    assert found.conversations.tolist() == [0, 1, 0, 1, 2]


def test_ties_survive_a_gap_and_a_shortened_history(read):
    found = read(chat("u:1 a:A"), chat("u:1 a:A u:2 a:B u:3 a:C"), chat("u:3 a:C u:4 a:D"))
    assert found.conversations.tolist() == [0, 0, 0]


def test_shared_examples_in_a_prompt_tie_nothing(read):
    found = read(*(chat(f"u:example a:answer u:{n}") for n in range(3)))
    assert (found.size, found.conversations) == (3, None)


def test_a_tool_loop_is_one_turn_and_its_worst_outcome_counts(tmp_path):
    calls = [chat("u:rain? a:look", failed=1), chat("u:rain? a:look t:dry a:no", failed=0)]
    path = write_lines(tmp_path / "c.jsonl", calls)
    assert rows(path).select("text", "reply").rows() == [("rain?", "look\n\nno")]
    assert losses(path) == [1]


def test_a_tool_result_in_a_user_message_is_no_turn(read):
    use = {"type": "tool_use", "name": "rm", "input": {"path": "/"}}
    record = chat("u:clean")
    record["messages"] += [
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [{"type": "tool_result", "content": "done"}]},
    ]
    found = read(record)
    assert column(found, "text") == ["clean"]
    assert column(found, "reply") == ['[tool call: rm {"path":"/"}]']


def test_whole_conversations_give_a_row_for_each_turn(read):
    found = read(chat("u:1 a:A u:2 a:B"), chat("u:3 a:C"))
    assert column(found, "text") == ["1", "2", "3"]
    assert column(found, "reply") == ["A", "B", "C"]
    assert found.conversations.tolist() == [0, 0, 1]


def test_a_record_with_an_id_stays_one_row_and_says_so(read):
    found = read(chat("u:1 a:A u:2 a:B", id="x"))
    assert column(found, "text") == ["2"]
    assert "Only the last turn" in found.notes[0]


def test_turns_without_text_are_still_traffic(read):
    found = read({"messages": None}, chat("u:__REDACTED__"), chat("u:__REDACTED__"), chat("u:hi"))
    assert column(found, "text") == [None, None, None, "hi"]
    assert "3 turns" in found.notes[0]


def test_batch_requests_and_typed_parts(read):
    parts = [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {"url": "x"}}]
    body = {"model": "m", "messages": [{"role": "user", "content": parts}]}
    found = read({"custom_id": "c", "body": body}).rows.collect()
    assert found.select("id", "text", "model").row(0) == ("c", "look\n[image]", "m")


def test_overlapping_exports_count_once(tmp_path):
    write_lines(tmp_path / "a.jsonl", [chat("u:a", id=1), chat("u:b", id=2)])
    write_lines(tmp_path / "b.jsonl", [chat("u:b", id=2), chat("u:c", id=1)])
    assert rows(tmp_path).select("id", "text").rows() == [("1", "a"), ("2", "b"), ("1#2", "c")]


def test_repeats_of_an_eval_in_chat_form_keep_their_weight(tmp_path):
    records = [chat("u:a a:b", id=1, failed=each) for each in (1, 1, 0)]
    assert losses(write_lines(tmp_path / "c.jsonl", records)) == [1, 1, 0]


def test_a_messages_column_in_any_kind_of_table(tmp_path):
    records = [chat("u:hi a:hello", id=1), chat("u:hi a:hello u:more a:fine", id=2)]
    expected = rows(write_lines(tmp_path / "c.jsonl", records))
    frame = pd.DataFrame(records)
    frame.to_parquet(tmp_path / "c.parquet")
    frame.to_csv(tmp_path / "repr.csv", index=False, header=["Messages", "ID"])
    frame.assign(messages=frame.messages.map(json.dumps)).to_csv(tmp_path / "c.csv", index=False)
    files = [tmp_path / name for name in ("c.parquet", "repr.csv", "c.csv")]
    for source in (frame, pl.DataFrame(records), *files):
        assert rows(source).equals(expected)


@pytest.mark.parametrize("record", [chat("u:hi", text="mine"), {"prompt": "mine", "messages": 3}])
def test_plain_tables_stay_plain(read, record):
    assert column(read(record, record), "text") == ["mine", "mine"]


def test_litellm_callback_records():
    found = traffic(LOGS / "traces/litellm.jsonl")
    assert column(found, "text") == ["Hello", "Rain?", "Hello"]
    assert column(found, "reply") == ["Hi", "Looking\n\nNo rain", "Hi"]
    assert found.conversations.tolist() == [0, 0, 1]


def test_litellm_retries_and_embeddings(read):
    done = read_lines(LOGS / "traces/litellm.jsonl")[0]
    failed = done | {"id": "try", "status": "failure", "response": None}
    found = read(failed, done, done | {"id": "e", "call_type": "aembedding"})
    assert column(found, "reply") == ["Hi"]
    assert "1 call of other kinds" in found.notes[0]


def test_litellm_spend_logs():
    requests = [json.dumps(chat("u:hi")), json.dumps(chat("u:redacted-by-litellm")), "{}"]
    logs = pl.DataFrame({"request_id": ["a", "b", "c"], "proxy_server_request": requests})
    logs = logs.with_columns(
        call_type=pl.lit("acompletion"), messages=pl.lit("{}"), session_id=pl.Series(["s", "s", ""])
    )
    assert rows(logs).select("id", "text", "conversation_id").rows() == [
        *[("a", "hi", "s"), ("b", None, "s"), ("c", None, None)]
    ]


TURN = st.tuples(st.sampled_from(["hi", "yes"]), st.integers(0, 2))


@given(st.lists(st.lists(TURN, min_size=1, max_size=3), min_size=1, max_size=5), st.randoms())
def test_any_order_of_requests_gives_the_same_turns_and_conversations(conversations, random):
    records = []
    for turns in conversations:
        script = ""
        for words, tool_calls in turns:
            script += f" u:{words}"
            for _ in range(tool_calls):
                records.append(chat(script, reply="look"))
                script += " a:look t:found"
            records.append(chat(script, reply=f"done{tool_calls}"))
            script += f" a:done{tool_calls}"
    random.shuffle(records)
    found = traffic(pl.DataFrame(records))
    assert sorted(column(found, "text")) == sorted(w for turns in conversations for w, _ in turns)
    tied = found.conversations
    assert (found.size if tied is None else tied.max() + 1) == len(conversations)


def test_records_that_share_an_id_are_repeats(tmp_path):
    records = [chat(f"u:q{n} a:ok", id=n, failed=0, by=who) for n in (1, 2) for who in "ab"]
    found = rows(write_lines(tmp_path / "c.jsonl", records))
    assert found.select("id", REPEAT_OF).rows() == [
        *[("1", "1"), ("1#2", "1"), ("2", "2"), ("2#2", "2")]
    ]


@pytest.mark.parametrize("fields", [{}, {"conversation_id": "c"}])
def test_turns_that_share_their_conversations_id_are_no_repeats(tmp_path, fields):
    scripts = ["u:1 a:A", "u:1 a:A u:2 a:B"]
    records = [chat(s, id="x", failed=0, by=who, **fields) for who in "ab" for s in scripts]
    found = rows(write_lines(tmp_path / "c.jsonl", records))
    assert found[REPEAT_OF].to_list() == ["x", "x#2", "x", "x#2"]
    assert REPEAT_OF not in rows(write_lines(tmp_path / "c.jsonl", records[:2]))


@pytest.mark.parametrize("opening", ["", "u:hi a:Hello! "])
def test_a_shared_greeting_does_not_make_conversations_requests(read, opening):
    whole = [chat(f"{opening}u:{n}1 a:A u:{n}2 a:B u:{n}3 a:C") for n in range(5)]
    found = read(*whole, *[chat("u:hi a:Hello!"), chat("u:hi a:Hello! u:x a:y")] * 9)
    assert found.size == 5 * (4 if opening else 3) + 9 * 3


def test_a_log_that_kept_few_of_its_requests_is_still_one_of_requests(read):
    later = [chat(f"u:{n} a:A u:more a:B") for n in range(40)]
    assert read(*(chat(f"u:{n} a:A") for n in range(10)), *later).size == 50


def test_an_eval_with_repeated_ids_is_still_tied_by_its_text(tmp_path):
    records = [chat("u:same a:ok", id=n, failed=0, by=who) for n in range(3) for who in "ab"]
    assert evaluation(write_lines(tmp_path / "c.jsonl", records)).items.height == 1


def test_other_words_under_one_id_are_a_related_draw_and_no_repeat(tmp_path):
    records = [chat(f"u:{words} a:ok", id=1, failed=int(words == "b")) for words in "aab"]
    tables = read_tables(write_lines(tmp_path / "c.jsonl", records), "the labels", [])
    found = read_random_labels(tables, Columns()).rows
    assert found.select("high", "conversation").rows() == [(0, 0), (1, 0)]


def test_items_that_end_alike_are_repeats_only_if_they_began_alike(tmp_path):
    def item(opening, reply):
        said = zip(("user", "assistant", "user"), (opening, reply, "Go on."), strict=True)
        return {"input": [{"role": role, "content": text} for role, text in said], "failed": 1}

    path = write_lines(tmp_path / "eval", [item("a", "x"), item("a", "y"), item("b", "x")])
    assert evalgap.audit(path, text="input").eval.items == 2
