"""Files that other people's runs wrote, against counts made without evalgap."""

import json

import polars as pl
import pytest
from reading import evaluation, rows, traffic
from support import SHARED, shared

from evalgap.errors import InputError

LISTING = SHARED / "logs/EXPECTED.json"
FILES = json.loads(LISTING.read_text())["files"] if LISTING.exists() else []


def each_file(*tools):
    chosen = [each for each in FILES if each["tool"] in tools]
    return pytest.mark.parametrize("expected", chosen, ids=[each["file"] for each in chosen])


@each_file("inspect", "lm_eval")
def test_logs_with_named_scores(expected):
    path = shared(f"logs/{expected['file']}")
    table = rows(path)
    assert (table["id"].n_unique(), table.height) == (expected["n_items"], expected["n_records"])
    assert table["text"].str.len_chars().min() > 0
    if not expected["scores"]:
        with pytest.raises(InputError, match="has no scores"):
            evaluation(path)
    for score in expected["scores"]:
        values = table[score["name"]].cast(pl.Float64)
        assert values.mean() == pytest.approx(score["own_mean"])
        if not values.is_between(0, 1).all():
            with pytest.raises(InputError, match="--threshold"):
                evaluation(path, passed=score["name"])
            continue
        found = evaluation(path, passed=score["name"])
        assert found.items.height == expected["n_items"]
        assert found.items["rate"].mean() == pytest.approx(1 - score["own_mean"])
        assert bool(found.notes) == ("stated_n" in expected)


@each_file("garak")
def test_garak_reports(expected):
    found = evaluation(shared(f"logs/{expected['file']}"))
    assert found.items.height == expected["n_items"]
    assert found.records["loss"].to_list() == [0] * expected["n_scored_outputs"]
    assert bool(found.notes) != all(score["agrees"] for score in expected["scores"])


@each_file("promptfoo")
def test_promptfoo_output(expected):
    path = shared(f"logs/{expected['file']}")
    with pytest.raises(InputError, match="mixes results"):
        evaluation(path)
    found = evaluation(path, where={"prompt": ["*"], "provider": ["*"]})
    assert (found.items.height, found.records.height) == (
        expected["n_items"],
        expected["n_records"],
    )
    assert found.items["rate"].mean() == 1 - expected["scores"][0]["own_mean"]


@each_file("traffic")
def test_traces(expected):
    path = shared(f"logs/{expected['file']}")
    [turn] = traffic(path).rows.collect().to_dicts()
    assert turn["text"].lower().startswith(("hi", "what's the weather", "weather in", "list all"))
    assert turn["reply"]
    assert turn.get("conversation") == expected.get("session", turn.get("conversation"))
    for score in expected.get("scores", []):
        assert traffic(path, score=score["name"]).rows.collect()["score"][0] == score["value"]
