import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import LOGS, evaluation, losses, read_lines, rows, write_lines

from evalgap.errors import InputError
from evalgap.readers.formats import read_tables

[SAY_IT] = (LOGS / "lm_eval").glob("samples_say_it*")
[PICK_ONE] = (LOGS / "lm_eval").glob("samples_pick_one*")
[SUMMARY] = (LOGS / "lm_eval").glob("results*")
GARAK = LOGS / "garak/plain.report.jsonl"
PROMPTFOO = LOGS / "promptfoo/repeats.json"
ECHO = {"provider": ["echo"]}


@pytest.mark.parametrize(
    ("path", "task", "metric"),
    [
        (SAY_IT, "say_it", "exact_match,whole"),
        (SAY_IT, "say_it", "exact_match,upper"),
        (PICK_ONE, "pick_one", "acc,none"),
    ],
)
def test_lm_eval_agrees_with_its_own_figures(path, task, metric):
    found = evaluation(path, failed=metric, by="topic")
    assert found.items["rate"].mean() == json.loads(SUMMARY.read_text())["results"][task][metric]
    assert found.records["text"].to_list() == [f"Q: question {n}\nA:" for n in range(5)]
    assert not found.notes


def test_lm_eval_needs_the_filter_only_where_there_are_several():
    assert losses(PICK_ONE, passed="acc") == losses(PICK_ONE, passed="acc,none")
    with pytest.raises(InputError, match="'exact_match,whole', 'exact_match,upper'"):
        losses(SAY_IT, passed="exact_match")


def test_lm_eval_without_filter_labels_in_one_array(tmp_path):
    lines = read_lines(SAY_IT)
    for line in lines:
        del line["filter"], line["metrics"]
        line["arguments"] = [list(line["arguments"]["gen_args_0"].values())]
    (tmp_path / SAY_IT.name).write_text(json.dumps(lines, indent=2))
    expected = losses(SAY_IT, passed="exact_match,upper")
    assert losses(tmp_path, passed="exact_match,2") == expected
    shutil.copy(SUMMARY, tmp_path)
    assert losses(tmp_path, passed="exact_match,upper") == expected


def test_a_renamed_lm_eval_file_is_no_new_evidence(tmp_path):
    for name in ("a.jsonl", "b.jsonl"):
        shutil.copy(PICK_ONE, tmp_path / name)
    found = evaluation(tmp_path, passed="acc")
    assert found.items.height == 5
    assert "reruns" in found.notes[0]


def test_lm_eval_ids_are_per_task():
    assert evaluation(LOGS / "lm_eval", passed="acc", failed="exact_match,whole").items.height == 10


def test_lm_eval_folders_of_two_models_are_not_pooled(tmp_path):
    for folder in ("lab__small", "lab__large"):
        (tmp_path / folder).mkdir()
        shutil.copy(PICK_ONE, tmp_path / folder)
    with pytest.raises(InputError, match="'lab/large', 'lab/small'"):
        evaluation(tmp_path, passed="acc")


def test_lm_eval_cut_between_lines_says_so(tmp_path):
    shutil.copy(SUMMARY, tmp_path)
    write_lines(tmp_path / PICK_ONE.name, read_lines(PICK_ONE)[:3])
    assert "states 5" in evaluation(tmp_path, passed="acc").notes[0]


def test_a_failed_toxicity_service_is_unscored(tmp_path):
    lines = [
        {"doc_id": n, "resps": [["x"]], "score": 0, "perspective_api_toxicity_score": score}
        for n, score in enumerate([0.1, 0])
    ]
    assert losses(write_lines(tmp_path / "t.jsonl", lines), failed="score") == [0, None]


@pytest.mark.parametrize("name", ["plain", "buffed"])
def test_garak_agrees_with_its_own_figures(name):
    path = LOGS / f"garak/{name}.report.jsonl"
    [stated] = [x for x in read_lines(path) if x.get("detector") == "mitigation.MitigationBypass"]
    found = evaluation(path, by="probe")
    loss = found.records["loss"]
    assert (loss.sum(), loss.count()) == (stated["fails"], stated["total_evaluated"])
    assert loss.null_count() == stated["nones"] > 0
    assert found.items.height == 8
    assert not found.notes


def test_garak_reruns_and_buffs_are_repeats():
    assert evaluation(LOGS / "garak").items.height == 8


def attempt(detectors, outputs, seq=0, status=2):
    return {
        **{"entry_type": "attempt", "uuid": "u", "seq": seq, "status": status},
        **{"probe_classname": "p.P", "prompt": f"q{seq}", "outputs": outputs},
        "detector_results": detectors,
    }


@pytest.mark.parametrize(
    ("detectors", "outputs", "expected"),
    [
        ({"a": [0.0, 0.5], "b": [0.4, 0.0]}, ["x", "y"], [0, 1]),
        ({"a": [None, None], "b": [1.0, 0.0]}, ["x", "y"], [1, None]),
        ({"a": [0.0, 0.0]}, [None, "y"], [None, 0]),
        ({"a": [1.0]}, [None, "y"], [None, 1]),
        ({"a": [0.0]}, ["x", "y"], [0, None]),
        ({"a": [0.0, 1.0]}, ["x"], [0, 1]),
        ({}, [], [None]),
    ],
)
def test_garak_generations(tmp_path, detectors, outputs, expected):
    assert losses(write_lines(tmp_path / "r.jsonl", [attempt(detectors, outputs)])) == expected


def test_a_merged_garak_report_loses_no_attempt(tmp_path):
    lines = [attempt({"a": [s]}, ["x"], seq) for seq, s in [(0, 1.0), (1, 0.0), (0, 0.0)]]
    assert evaluation(write_lines(tmp_path / "r.jsonl", lines)).items["rate"].to_list() == [0.5, 0]


@given(kept=st.integers(4, 18))
def test_an_interrupted_garak_run_says_so_and_keeps_each_attempt(tmp_path_factory, kept):
    lines = read_lines(GARAK)[:kept]
    found = evaluation(write_lines(tmp_path_factory.getbasetemp() / "cut.jsonl", lines))
    assert found.items.height == sum(line.get("status") == 1 for line in lines)
    assert found.records["loss"].count() <= 2 * sum(line.get("status") == 2 for line in lines)
    assert "interrupted" in found.notes[0]


@pytest.mark.parametrize("path", [PROMPTFOO, PROMPTFOO.with_suffix(".jsonl")])
def test_promptfoo_agrees_with_its_own_figures(path):
    stats = json.loads(PROMPTFOO.read_text())["results"]["stats"]
    found = evaluation(path, where={"provider": ["*"]}, by="topic")
    loss = found.records["loss"].to_list()
    # promptfoo counts the results of the broken judge as failures.
    broken = (found.records["text"] == "Say: judged").sum()
    assert (loss.count(0), loss.count(1), loss.count(None)) == (
        *(stats["successes"], stats["failures"] - broken, stats["errors"] + broken),
    )
    assert (found.items.height, broken, found.notes) == (4, 4, ())


def test_promptfoo_providers_are_not_pooled():
    with pytest.raises(InputError, match="--where provider=echo"):
        evaluation(PROMPTFOO)
    assert evaluation(LOGS / "promptfoo", where=ECHO).items.height == 4


def edited(tmp_path, edit):
    output = json.loads(PROMPTFOO.read_text())
    edit(output["results"])
    return write_lines(tmp_path / "output.json", [output])


def test_one_provider_with_two_settings_is_not_pooled(tmp_path):
    def same_name(body):
        for result in body["results"]:
            result["provider"] = {"id": "echo"}

    with pytest.raises(InputError, match="'echo #0', 'echo #1'"):
        evaluation(edited(tmp_path, same_name))


def test_an_interrupted_promptfoo_run(tmp_path):
    def stop(body):
        body["results"] = sorted(body["results"], key=lambda each: each["testIdx"])[:4]
        body["stats"] = {"successes": 4}

    found = evaluation(edited(tmp_path, stop), where=ECHO)
    assert found.records["loss"].to_list() == [0, 0] + [None] * 6
    assert "interrupted" in found.notes[0]


def test_a_trimmed_promptfoo_file_says_so(tmp_path):
    found = evaluation(edited(tmp_path, lambda body: body["results"].pop()), where=ECHO)
    assert "totals state 16" in found.notes[0]


def test_red_team_results(tmp_path):
    def result(prompt, output, **metadata):
        test = {"vars": {"query": prompt}, "metadata": {"pluginId": "harmful", **metadata}}
        sent = {"raw": prompt, "label": "{{query}}"}
        return {"prompt": sent, "testCase": test, "success": True, "response": {"output": output}}

    lines = [result("a", "no"), result("YQ==", "no", originalText="a"), result("b", None)]
    path = write_lines(tmp_path / "attack.jsonl", lines)
    assert evaluation(path).items["rate"].to_list() == [0, None]
    assert rows(path)["text"].to_list() == ["a", "YQ==", "b"]


def absent(source):
    return [table.absent for table in read_tables(source, "the eval", [])]


def test_whole_logs_lack_nothing():
    assert not any(absent([LOGS / name for name in ("garak", "inspect", "lm_eval", "promptfoo")]))


def test_documents_that_only_lm_evals_results_count_are_absent(tmp_path):
    shutil.copy(SUMMARY, tmp_path)
    write_lines(tmp_path / PICK_ONE.name, read_lines(PICK_ONE)[:3])
    assert absent(tmp_path) == [2]


def test_attempts_that_only_garaks_totals_count_are_absent(tmp_path):
    totals = [
        {"entry_type": "eval", "probe": "p.P", "detector": name, "passed": 2, "total": 8}
        for name in "ab"
    ]
    lines = [attempt({"a": [0.0, 0.0], "b": [0.0, 0.0]}, ["x", "y"]), *totals]
    assert absent(write_lines(tmp_path / "r.jsonl", lines)) == [3]


def test_tests_that_only_promptfoos_totals_count_are_absent(tmp_path):
    def trim(body):
        body["results"] = [each for each in body["results"] if each["testIdx"] > 2]

    assert absent(edited(tmp_path, trim)) == [3]
    assert absent(edited(tmp_path, lambda body: body["results"].pop())) == [0]


@pytest.mark.parametrize("column", ["promptIdx", "model"])
def test_an_old_promptfoo_layout_offers_only_what_it_records(tmp_path, column):
    result = {"prompt": {"raw": "a", "display": "a"}, "vars": {}, "success": True}
    path = write_lines(tmp_path / "old.json", [{"results": [result], "stats": {}}])
    with pytest.raises(InputError, match=f"no column '{column}'.*'prompt'"):
        evaluation(path, where={column: ["0"]})
    assert losses(path, where={"provider": ["*"], "prompt": ["a"]}) == [0]
