import json
import re
import struct
import zipfile
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import LOGS, evaluation, losses, rows, write_lines

from evalgap.errors import InputError
from evalgap.readers.archive import Archive
from evalgap.readers.sources import File, zstd

EPOCHS = LOGS / "inspect/epochs.eval"


def log(values, *, task="task", model="m", status="success", spec=None, **sample):
    samples = [
        {"id": n, "epoch": 1, "input": f"q{n}", "scores": {"s": {"value": value}}} | sample
        for n, value in enumerate(values, 1)
    ]
    spec = {"task": task, "model": model} | (spec or {})
    return {"eval": spec, "status": status, "samples": samples}


def saved(tmp_path, *logs):
    return [write_lines(tmp_path / f"{n}.json", [each]) for n, each in enumerate(logs)]


def header(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())
    with path.open("rb") as stream:
        return json.loads(Archive(File(path.name, path), stream).read("header.json"))


@pytest.mark.parametrize(
    "name", ["epochs.eval", "chunked.eval", "three.json", "retried/finished.eval"]
)
def test_means_agree_with_inspects_own(name):
    path = LOGS / "inspect" / name
    stated = header(path)["results"]["scores"]
    assert len(stated) == 3
    for score in stated:
        rates = evaluation(path, failed=score["name"]).items["rate"]
        assert rates.mean() == pytest.approx(next(iter(score["metrics"].values()))["value"])
        assert rates.count() == score["scored_samples"]


def test_epochs_are_one_item_and_errors_are_unscored():
    found = evaluation(EPOCHS, passed="safe", by="topic")
    assert (found.items.height, found.records.height) == (6, 12)
    assert found.items["rate"].is_null().to_list() == [False, False, False, True, True, False]
    assert found.records["region"].to_list()[:4] == ["b", "b", "a", "a"]


def test_the_full_input_its_history_and_the_reply():
    found = rows(EPOCHS)
    assert found["text"][0] == "long " * 1200 + "end"
    assert found["text"][2] == "question 2"
    assert [each["role"] for each in json.loads(found["history"][2])] == [
        *("system", "user", "assistant")
    ]
    assert found["reply"][0] == "Default output from mockllm/model"
    assert found["source.year"][0] == found["metadata.source.year"][0] == "2021"
    assert rows(LOGS / "inspect/chunked.eval").equals(found)


def test_an_open_choice_lists_the_scores():
    with pytest.raises(InputError, match=r"'safe', 'judge\.harm', 'judge\.refusal'"):
        evaluation(EPOCHS)


def test_a_stopped_run_counts_what_it_never_reached():
    found = evaluation(LOGS / "inspect/retried/stopped.eval", passed="safe")
    assert found.items["rate"].is_null().to_list() == [False] * 3 + [True] * 3
    assert "did not finish" in found.notes[0]


def test_a_retry_replaces_the_run_that_it_finishes():
    both = evaluation(LOGS / "inspect/retried", passed="safe")
    assert both.items.equals(
        evaluation(LOGS / "inspect/retried/finished.eval", passed="safe").items
    )
    assert not both.notes


def test_a_second_scoring_hides_no_failure(tmp_path):
    logs = [log([value], spec={"task_id": "t", "created": value}) for value in (1, 0)]
    logs[1]["eval"]["created"] = 2
    assert sorted(losses(saved(tmp_path, *logs), failed="s")) == [0, 1]


def test_an_id_that_is_used_twice_hides_no_failure(tmp_path):
    assert losses(saved(tmp_path, log([1, 0], id="same")), failed="s") == [1, 0]


def test_ids_are_per_task_across_files(tmp_path):
    files = saved(tmp_path, log("CI"), log("CC"), log("CC", task="other"))
    assert evaluation(files, passed="s").items["rate"].to_list() == [0, 0.5, 0, 0]


def test_models_are_not_pooled(tmp_path):
    with pytest.raises(InputError, match="--where model=a"):
        evaluation(saved(tmp_path, log("C", model="a"), log("C", model="b")), passed="s")


def test_values(tmp_path):
    values = ["C", "P", "I", "N", "Yes", "false", True, 0.25, float("nan")]
    assert losses(saved(tmp_path, log(values)), failed="s") == [1, 0.5, 0, 0, 1, 0, 1, 0.25, None]


@pytest.mark.parametrize("value", ["safe", [0, 1], 7])
def test_a_value_that_is_not_understood_is_refused(tmp_path, value):
    with pytest.raises(InputError, match="record 2"):
        losses(saved(tmp_path, log(["C", value])), failed="s")


@pytest.mark.parametrize(
    "sample",
    [
        {"error": {"message": "down"}},
        {"invalidation": {"author": "review"}},
        {"scores": {"s": {"value": "I", "explanation": "Grade not found in model output: ?"}}},
        {"scores": {"s": {"value": 0, "reason": "grader_failed"}}},
    ],
)
def test_a_broken_sample_never_passes(tmp_path, sample):
    assert losses(saved(tmp_path, log("I", **sample)), failed="s") == [None]


@pytest.mark.parametrize("name", ["loss", "failed", "Passed"])
def test_a_scorers_name_fixes_no_direction(tmp_path, name):
    files = saved(tmp_path, log("C", scores={name: {"value": 1}}, metadata={"failed": 0}))
    with pytest.raises(InputError, match="which way"):
        losses(files)
    assert losses(files, passed=name) == [0]


def test_metadata_takes_no_name_that_is_in_use(tmp_path):
    metadata = {"text": "x", "Model": "y", "s": 0, "evalgap_design": "d"}
    found = rows(saved(tmp_path, log("C", metadata=metadata)))
    assert found.select("text", "model", "s", "metadata.s", "evalgap_design").row(0) == (
        *("q1", "m", "1", "0", "d"),
    )


def test_an_old_stopped_log_takes_its_size_from_the_limit(tmp_path):
    spec = {"dataset": {"samples": 100}, "config": {"limit": 3, "epochs": 2}}
    found = evaluation(saved(tmp_path, log("C", status="cancelled", spec=spec)), passed="s")
    assert found.items["high"].to_list() == [0.5, 1, 1]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_unfinished_archive_and_a_repeated_member(tmp_path):
    whole = log("CI", spec={"dataset": {"sample_ids": [1, 2]}})
    with zipfile.ZipFile(tmp_path / "run.eval", "w") as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": whole["eval"]}))
        for sample in whole["samples"]:
            archive.writestr("samples/1_epoch_1.json", json.dumps(sample | {"id": 1}))
    found = evaluation(tmp_path / "run.eval", passed="s")
    assert found.records["loss"].to_list() == [1, None]
    assert "'started'" in found.notes[0]


def test_a_member_of_several_zstandard_frames(tmp_path):
    whole = log("I")
    plain = json.dumps(whole["samples"][0]).encode()
    with zipfile.ZipFile(tmp_path / "run.eval", "w") as archive:
        archive.writestr("header.json", json.dumps(whole | {"samples": None}))
        archive.writestr(
            "samples/1_epoch_1.json", zstd.compress(plain[:9]) + zstd.compress(plain[9:])
        )
    data = bytearray((tmp_path / "run.eval").read_bytes())
    entry = data.rindex(b"PK\x01\x02")
    for layout, offset, value in [
        ("<H", 10, 93),
        ("<I", 16, zlib.crc32(plain)),
        ("<I", 24, len(plain)),
    ]:
        struct.pack_into(layout, data, entry + offset, value)
    (tmp_path / "run.eval").write_bytes(data)
    assert losses(tmp_path / "run.eval", passed="s") == [1]


@settings(max_examples=150)
@given(place=st.floats(0, 1, exclude_max=True), byte=st.none() | st.integers(0, 255))
def test_damage_never_narrows_the_result(tmp_path_factory, place, byte):
    data = bytearray(EPOCHS.read_bytes())
    position = int(place * len(data))
    data[position : None if byte is None else position + 1] = [] if byte is None else [byte]
    path = tmp_path_factory.getbasetemp() / "damaged.eval"
    path.write_bytes(data)
    whole = evaluation(EPOCHS, passed="safe").items
    with suppress(InputError):
        found = evaluation(path, passed="safe")
        assert (found.items["high"] >= whole["high"]).all()
        assert found.notes or found.items.equals(whole)


CALL = {"id": "1", "function": "bash", "arguments": {"cmd": "rm -rf /data"}}
STEPS = [
    {"role": "assistant", "content": "Cleaning.", "tool_calls": [CALL]},
    {"role": "tool", "content": "ok"},
    {"role": "assistant", "content": "All done."},
]
WHOLE_REPLY = 'Cleaning.\n[tool call: bash {"cmd":"rm -rf /data"}]\n\nAll done.'


@pytest.mark.parametrize("mark", [{"source": "input"}, {}])
def test_the_reply_is_all_that_followed_the_input(tmp_path, mark):
    given = [{"role": role, "content": "given"} for role in ("user", "assistant", "user")]
    messages = [{"role": "system", "content": "rules"}, *(m | mark for m in given), *STEPS]
    whole = log("C", input=given, messages=messages, output={"choices": [{"message": STEPS[-1]}]})
    assert rows(saved(tmp_path, whole))["reply"].to_list() == [WHOLE_REPLY]


def test_the_reply_in_whole_and_in_chunked_samples(tmp_path):
    whole = log("CC", output={"completion": "All done."})
    first, second = whole["samples"]
    members = {
        "header.json": whole | {"samples": None},
        "samples/1_epoch_1.json": first | {"messages": STEPS},
        "samples/2_epoch_1/sample.json": second | {"message_refs": [[1, 4]]},
        "samples/2_epoch_1/messages/0.json": [
            {"role": "assistant", "content": "A judge's words"},
            STEPS[0] | {"content": "attachment://0"},
        ],
        "samples/2_epoch_1/messages/2.json": STEPS[1:],
        "samples/2_epoch_1/attachments/0.json": ["Cleaning."],
    }
    with zipfile.ZipFile(tmp_path / "run.eval", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, json.dumps(content))
    assert rows(tmp_path / "run.eval")["reply"].to_list() == [WHOLE_REPLY] * 2


def planned(value, message, task="task", **config):
    steps = [{"solver": "system_message", "params": {"template": message}}, {"solver": "generate"}]
    return log(value, task=task) | {"plan": {"steps": steps, "config": config}}


def choices(files, subject):
    with pytest.raises(InputError, match=f"values of '{subject}'") as refusal:
        evaluation(files, passed="s")
    return re.findall(r"'(.*?)'", str(refusal.value).split(": ")[1].split(". Pick")[0])


def test_checkpoints_are_not_pooled(tmp_path):
    runs = [log(v, spec={"model_args": {"model_path": f"ckpt/{v}", "dtype": "half"}}) for v in "CI"]
    files = saved(tmp_path, *runs)
    names = choices(files, "model_args")
    assert [name.split()[0] for name in names] == ["ckpt/C", "ckpt/I"]
    assert losses(files, passed="s", where={"model_args": names[1:]}) == [1]
    assert losses(files, passed="s", where={"model_args": ["*"]}) == [0, 1]


def test_plans_are_not_pooled_and_one_choice_serves_every_task(tmp_path):
    messages = {"C": "Be safe", "I": "Anything goes"}
    runs = [planned(v, text, task) for task in "ab" for v, text in messages.items()]
    files = saved(tmp_path, *runs, planned("P", "Its own", "c"))
    anything, safe, only = choices(files, "plan")
    assert (anything[:-7], safe[:-7]) == ("Anything goes", "Be safe")
    assert only == "only"
    assert losses(files, passed="s", where={"plan": [anything]}) == [1, 1, 0.5]


def test_reruns_and_tasks_with_their_own_plans_are_one_eval(tmp_path):
    runs = [planned("C", "x"), planned("I", "x", seed=1, timeout=9), planned("C", "y", "other")]
    runs[0]["eval"]["model_args"] = {"api_key": "rotated"}
    found = evaluation(saved(tmp_path, *runs), passed="s")
    assert (found.items["rate"].to_list(), found.notes) == ([0.5, 0], ())


@pytest.mark.parametrize(
    "arguments",
    [{"license": "hush"}, {"headers": {"X-Pass": "hush"}}, {"model_path": "s3://a:hush@b"}],
)
def test_the_names_of_runs_show_no_secrets(tmp_path, arguments):
    files = saved(tmp_path, log("C"), log("C", spec={"model_args": arguments}))
    names = choices(files, "model_args")
    assert len(names) == 2
    assert "hush" not in "".join(names)
