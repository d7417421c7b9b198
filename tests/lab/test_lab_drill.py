import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import evalgap
from evalgap import InputError, lab
from evalgap.cli.lab import app


def messages(topic, rows, seed):
    words = np.random.default_rng(seed).integers(20, size=(rows, 4))
    texts = [" ".join(f"{topic}{number}" for number in row) for row in words]
    return pl.DataFrame({"text": texts, "topic": topic})


EVAL = messages("parcel", 600, 0).with_columns(failed=0)
TRAFFIC = pl.concat([messages("parcel", 2400, 1), messages("refund", 600, 2)])


@pytest.fixture(scope="module")
def drill():
    return lab.drill(EVAL, TRAFFIC, by="topic", triggers=40)


def test_the_eval_misses_what_it_lacks_and_the_audit_names_it(drill):
    assert {each.kind for each in drill.planted} == {"keyword", "topic"}
    assert min(each.risk for each in drill.planted) > 0.01
    refunds = [each for each in drill.planted if each.name.startswith("refund")]
    assert drill.missed == refunds != []
    assert drill.worst_missed_risk == max(each.risk for each in refunds)
    tallies = drill.tallies
    assert tallies["all"].eval_hit == 1 - len(refunds) / 40
    assert (tallies["missed_by_eval"].audit_caught, tallies["all"].labels_passed) == (1, 0)


def test_each_drill_matches_a_real_audit_of_the_triggered_model(drill):
    draw = evalgap.sample(TRAFFIC, evaluation=EVAL, by="topic", max_risk=0.01)
    for each in [each for each in drill.planted if each.kind == "keyword"][::3]:
        fires = pl.col("text").str.contains(rf"\b{each.name}\b")
        results = EVAL.with_columns(failed=fires)
        labels = {"labels": draw.sheet.with_columns(failed=fires), "design": draw.design}
        verdicts = [
            evalgap.audit(results, TRAFFIC, by="topic", max_risk=0.01, **more).verdict
            for more in ({}, labels)
        ]
        assert [each.audit_verdict, each.labels_verdict] == verdicts
        assert each.risk == TRAFFIC.select(fires.mean()).item()
        assert each.eval_hits == results.filter("failed")["text"].n_unique()


def test_a_trigger_inside_a_covered_region_is_wrongly_passed_without_labels():
    one_topic = pl.lit("all").alias("topic")
    found = lab.drill(
        EVAL.with_columns(one_topic), TRAFFIC.with_columns(one_topic), by="topic", triggers=20
    )
    missed = found.tallies["missed_by_eval"]
    assert (missed.audit_passed, missed.audit_caught, missed.labels_passed) == (1, 0, 0)


def test_an_unscored_item_hits_nothing():
    scored = pl.when(pl.int_range(pl.len()) == 0).then(0)
    found = lab.drill(EVAL.with_columns(failed=scored), TRAFFIC, by="topic", triggers=10)
    assert max(each.eval_hits for each in found.planted) <= 1


def test_the_command_matches_the_library_and_can_hide_the_words(drill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EVAL.write_csv("eval.csv")
    TRAFFIC.write_parquet("traffic.parquet")

    def run(more):
        words = f"drill eval.csv --traffic traffic.parquet --by topic --triggers 40 {more}"
        return CliRunner().invoke(app, words.split(), catch_exceptions=False).stdout

    assert json.loads(run("--json")) == drill.to_dict()
    assert f"missed {len(drill.missed)} of 40 triggers" in run("")
    assert "refund" not in run("--no-examples") + run("--no-examples --json")


@pytest.mark.parametrize(
    ("results", "traffic", "message"),
    [
        (EVAL, "-", "pipe"),
        (EVAL.drop("text"), TRAFFIC, "--text"),
        (EVAL, TRAFFIC.drop("text"), "--text"),
        (EVAL, TRAFFIC.with_columns(text=pl.lit("?")), "no words"),
        (EVAL, TRAFFIC.with_columns(text=pl.lit("same")), "more varied"),
    ],
)
def test_inputs_that_allow_no_drill_are_named(results, traffic, message):
    with pytest.raises(InputError, match=message):
        lab.drill(results, traffic, by="topic", triggers=5)


@pytest.mark.parametrize("unit", ["turn", "conversation"])
def test_conversations_and_untagged_text_can_be_drilled(unit):
    in_pairs = {"conversation_id": pl.int_range(pl.len()) // 2}
    results, traffic = (table.with_columns(**in_pairs) for table in (EVAL, TRAFFIC))
    found = lab.drill(results, traffic, triggers=10, unit=unit, embedder="none")
    assert found.traffic_rows == {"turn": 3000, "conversation": 1500}[unit]
    assert found.missed
    assert all(each.caught_by_audit and each.labelled_failures for each in found.missed)


def test_a_draw_of_no_labels_proves_nothing():
    drills = (lab.drill(EVAL, TRAFFIC, by="topic", triggers=2, labels=1, seed=n) for n in range(20))
    found = next(each for each in drills if not each.labels)
    assert {each.labels_verdict for each in found.planted} == {"undetermined"}
