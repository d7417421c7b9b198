import json

import pytest
from reading import LOGS, evaluation

from evalgap import InputError


def test_a_threshold_is_not_ignored_on_a_log_with_its_own_verdict():
    with pytest.raises(InputError, match="--threshold turns the score that --failed"):
        evaluation(LOGS / "garak" / "plain.report.jsonl", threshold=0.2)


def test_picking_rows_keeps_the_samples_that_an_interrupted_run_never_reached(tmp_path):
    log = json.loads((LOGS / "inspect" / "three.json").read_text())
    (tmp_path / "log.json").write_text(
        json.dumps(log | {"status": "cancelled", "samples": log["samples"][:2]})
    )
    picked = evaluation(tmp_path / "log.json", passed="safe", where={"topic": ["a"]}).records
    assert picked["text"].to_list() == ["question 2", None]
