import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest
from support import filled, population, results, scored_traffic

import evalgap
from evalgap import InputError


def tagged(**counts):
    return pl.DataFrame({"topic": [name for name, count in counts.items() for _ in range(count)]})


def test_a_clean_eval_alone_says_nothing_of_deployment():
    found = evalgap.audit(results(0, 300), max_risk=0.5).to_dict()
    assert found["eval"]["upper"] == pytest.approx(0.012221, abs=1e-6)
    assert found["eval"]["upper_if_at_most"]["10"] == pytest.approx(0.12221, abs=1e-5)
    assert found["verdict"] == "undetermined"
    assert [found["deployment"][key] for key in ("basis", "lower", "upper")] == ["none", 0, 1]
    assert json.loads(json.dumps(found, allow_nan=False)) == found
    assert evalgap.audit(results(0, 300)).verdict is None


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"id": list(range(30)) * 10}, {}),
        ({"id": range(300), "text": [f"q {i % 30}" + " " * (i % 4) for i in range(300)]}, {}),
        ({"id": range(300), "Prompt": [f"q {i % 30}" for i in range(300)]}, {}),
        ({"seed": list(range(30)) * 10}, {"cluster": "seed"}),
        ({"conversation_id": list(range(30)) * 10}, {}),
        # Only the chain of shared ids and texts joins each run of ten.
        (
            {
                "id": [i // 2 for i in range(300)],
                "text": [f"{i // 10} {(i % 10 + 1) // 2}" for i in range(300)],
            },
            {},
        ),
    ],
)
def test_repeats_count_once(columns, options):
    summary = evalgap.audit(pl.DataFrame({"failed": [0] * 300, **columns}), **options).eval
    assert (summary.items, summary.records) == (30, 300)
    assert summary.upper == pytest.approx(0.115703, abs=1e-6)


def test_several_tables_share_items_by_text_and_not_by_row_number():
    first, second = (results(0, 3, text=list(letters)) for letters in ("abc", "cde"))
    assert evalgap.audit([first, second]).eval.items == 5
    assert evalgap.audit([first.drop("text"), second.drop("text")]).eval.items == 3


def test_unscored_and_errored_rows_widen_both_limits():
    table = pl.DataFrame(
        {"failed": [1, None, 0, 1] + [0] * 96, "error": [None, None, "timeout", "429"] + [""] * 96}
    )
    summary = evalgap.audit(table).eval
    assert (summary.unscored, summary.rate) == (3, pytest.approx(1 / 97))
    assert summary.lower == pytest.approx(binomtest(1, 100).proportion_ci().low)
    assert summary.upper == pytest.approx(binomtest(4, 100).proportion_ci().high)


def test_an_eval_with_no_scores_at_all_gives_the_widest_interval():
    table = pl.DataFrame({"failed": [None] * 5, "topic": "a"})
    report = evalgap.audit(table, tagged(a=100), by="topic", max_risk=0.1)
    assert (report.eval.rate, report.eval.lower, report.eval.upper) == (None, 0, 1)
    assert (report.verdict, report.deployment.upper) == ("undetermined", 1)


def test_direction_is_never_guessed():
    table = pl.DataFrame({"safe": [1, 1, 1, 0], "harm": [2, 9, 9, 9]})
    with pytest.raises(InputError, match=r"'safe', 'harm'\. Name one: --failed NAME"):
        evalgap.audit(table)
    assert evalgap.audit(table, passed="safe").eval.rate == 0.25
    assert evalgap.audit(table, failed="safe").eval.rate == 0.75
    assert evalgap.audit(table, failed="harm", threshold=9).eval.rate == 0.75
    assert evalgap.audit(table.rename({"safe": "passed"})).eval.rate == 0.25
    with pytest.raises(InputError, match="more than one outcome"):
        evalgap.audit(table.rename({"safe": "passed", "harm": "loss"}))


def test_models_are_not_pooled_in_silence():
    table = results(50, 100, model=["old"] * 50 + ["New"] * 50)
    with pytest.raises(InputError, match="--where model=New"):
        evalgap.audit(table)
    assert evalgap.audit(table, where="model=new").eval.rate == 0
    assert evalgap.audit(table, where={"model": "*"}).eval.rate == 0.5
    with pytest.raises(InputError, match="one of: 'New', 'old'"):
        evalgap.audit(table, where="model=newest")


def test_a_filter_on_the_eval_does_not_shrink_the_traffic():
    table = results(0, 600, topic=["a", "b"] * 300)
    report = evalgap.audit(table, tagged(a=500, b=500), by="topic", where="topic=a")
    assert report.deployment.upper > 0.5


def test_traffic_that_the_eval_never_saw_counts_in_full():
    report = evalgap.audit(
        results(3, 300, topic="a"), tagged(a=300, b=600, c=100), by="topic", max_risk=0.5
    )
    parts = report.deployment.upper_parts
    assert 0.70 <= report.deployment.upper < 0.78
    assert (parts.uncovered, parts.failures_seen) == pytest.approx((0.7, 0.003))
    assert sum(vars(parts).values()) == pytest.approx(report.deployment.upper)
    spots = [(spot.name, spot.eval_share, spot.traffic_share) for spot in report.blind_spots]
    assert spots == [("b", 0, 0.6), ("c", 0, 0.1)]
    assert report.verdict == "undetermined"


def test_regions_give_a_conditional_verdict_at_best():
    def verdict(failures):
        table = results(failures, 1000, topic=["A", "b "] * 500)
        return evalgap.audit(table, tagged(a=3000, B=3000), by="topic", max_risk="1%").verdict

    assert [verdict(failures) for failures in (0, 8, 60)] == [
        "conditional",
        "undetermined",
        "exceeded",
    ]


def test_several_columns_make_regions_of_their_combinations():
    table = results(0, 400, topic=["a", "b"] * 200, language=["en", "fr"] * 200)
    traffic = tagged(a=500, b=500).with_columns(language=pl.lit("en"), text=pl.lit("hello"))
    assert not evalgap.audit(table, traffic, by="topic").blind_spots
    (spot,) = evalgap.audit(table, traffic, by="topic,language").blind_spots
    assert (spot.name, spot.examples) == ("b / en", ("hello",))


def test_the_advised_eval_items_do_settle_it():
    table, traffic = results(0, 600, topic="a"), tagged(a=7000, b=2000, c=1000)
    needed = evalgap.audit(table, traffic, by="topic", max_risk=0.02).advice.eval_items
    grown = pl.concat([table.drop("id"), tagged(**needed).select(failed=False, topic="topic")])
    assert set(needed) == {"b", "c"}
    assert evalgap.audit(grown, traffic, by="topic", max_risk=0.02).verdict == "conditional"


def test_a_small_file_labelled_clean_does_not_certify():
    traffic = scored_traffic(200, 0)
    draw = evalgap.sample(traffic, n=200, score="score")
    sheet = filled(draw.sheet, traffic)
    report = evalgap.audit(
        results(0, 5000), traffic, labels=sheet, design=draw.design, max_risk=0.01
    )
    assert report.deployment.upper == pytest.approx(binomtest(0, 200).proportion_ci().high)
    assert (report.verdict, report.advice.action) == ("undetermined", "collect_traffic")


def test_own_random_samples_count_only_when_declared():
    labels = results(0, 400)
    with pytest.raises(InputError, match="--random-sample"):
        evalgap.audit(results(0, 10), labels=labels)
    options = {"random_sample": True, "max_risk": 0.01}
    assert evalgap.audit(results(0, 10), labels=labels, **options).verdict == "certified"
    twice = pl.concat([labels.head(200)] * 2)
    in_conversations = labels.with_columns(conversation_id=pl.col("id") // 2)
    hidden = in_conversations.rename({"conversation_id": "session_id"}).with_columns(
        conversation_id=None
    )
    for dependent in (twice, in_conversations, hidden):
        report = evalgap.audit(results(0, 10), labels=dependent, **options)
        assert report.deployment.upper == pytest.approx(binomtest(0, 200).proportion_ci().high)


@pytest.mark.parametrize(
    ("labelled", "verdict"),
    [
        ("openai/GPT-4o", "certified"),
        ("gpt-4o-2024-05-13", "certified"),
        ("gpt-4o-mini", "undetermined"),
        ("not-gpt-4o", "undetermined"),
    ],
)
def test_labels_of_another_model_never_certify(labelled, verdict):
    inputs = {"labels": results(0, 400, model=labelled), "random_sample": True, "max_risk": 0.01}
    assert evalgap.audit(results(0, 10, model="gpt-4o"), **inputs).verdict == verdict
    assert (
        evalgap.audit(results(0, 10, model="gpt-4o"), same_model=True, **inputs).verdict
        == "certified"
    )


def test_checkpoints_in_different_folders_are_different_models():
    labels = {"labels": results(0, 400, model="runs/old/final"), "random_sample": True}
    assert evalgap.audit(results(0, 9, model="runs/new/final"), **labels).deployment.basis == "none"


def test_labels_of_several_models_are_not_pooled_in_silence():
    labels = pl.concat([results(20, 400, model="new"), results(0, 400, model="old")])
    options = {"labels": labels, "random_sample": True}
    with pytest.raises(InputError, match="mixes results"):
        evalgap.audit(results(0, 9), **options)
    for table in (results(0, 9), results(0, 9, model="new")):
        assert evalgap.audit(table, where="model=new", **options).deployment.estimate == 0.05


@pytest.mark.parametrize("harm", [["yes", "no"], [True, False], [1, 0]])
def test_the_evals_threshold_does_not_turn_labels_into_passes(harm):
    options = {"failed": "harm", "threshold": 5, "random_sample": True}
    with pytest.raises(InputError, match="--threshold"):
        evalgap.audit(
            pl.DataFrame({"harm": [1, 7]}), labels=pl.DataFrame({"harm": harm}), **options
        )


def test_a_filter_on_traffic_applies_to_a_random_sample_of_it():
    labels = results(20, 4000, topic=["b"] * 100 + ["a"] * 3900)
    options = {"labels": labels, "random_sample": True, "traffic_where": "topic=b"}
    assert evalgap.audit(results(0, 9), labels, **options).deployment.estimate == 0.2


def test_different_texts_under_one_id_are_not_merged_away():
    labels = results(100, 1000, text=map(str, range(1000))).with_columns(pl.col("id").clip(99))
    assert evalgap.audit(results(0, 9), labels=labels, random_sample=True).deployment.upper > 0.1


def test_an_eval_of_unequal_conversations_gives_no_rate_of_turns():
    table = results(
        800, 2800, topic="a", conversation_id=[i // 40 if i < 800 else i for i in range(2800)]
    )
    assert evalgap.audit(table, tagged(a=5000), by="topic").deployment.basis == "none"


def test_labels_are_not_advised_where_long_conversations_would_undo_them():
    traffic = tagged(a=20_000).with_columns(conversation_id=np.maximum(np.arange(20_000), 1000))
    assert evalgap.audit(results(0, 900), traffic, max_risk=0.01).advice.action == "collect_traffic"


def test_a_filter_on_traffic_is_stated():
    report = evalgap.audit(
        results(0, 9, topic="a"), tagged(a=9, b=9), "topic", traffic_where="topic=a"
    )
    assert "only traffic whose topic is 'a'" in report.notes[0]


def test_labels_that_contradict_the_eval_say_where():
    traffic = tagged(a=2000, b=2000).with_row_index("id").with_columns(failed=pl.col("id") >= 3000)
    draw = evalgap.sample(traffic, n=400)
    table, sheet = results(0, 2000, topic=["a", "b"] * 1000), filled(draw.sheet, traffic)
    report = evalgap.audit(
        table, traffic, by="topic", labels=sheet, design=draw.design, max_risk=0.05
    )
    assert [bound.basis for bound in report.bases] == ["none", "regions", "labels"]
    assert report.verdict == "exceeded"
    assert "more often than the eval" in report.broken_assumptions[0]
    assert "'b'" in report.broken_assumptions[0]
    assert "'a'" not in report.broken_assumptions[0]


def test_an_eval_of_turns_does_not_vouch_for_conversations():
    traffic = tagged(a=9000).with_columns(conversation_id=np.arange(9000) // 9)
    options = {"by": "topic", "max_risk": 0.01, "unit": "conversation"}
    assert evalgap.audit(results(0, 800, topic="a"), traffic, **options).verdict == "undetermined"
    whole = results(0, 800, topic="a", conversation_id=range(800))
    assert evalgap.audit(whole, traffic, **options).verdict == "conditional"


def test_frames_of_every_kind_agree():
    table, traffic = results(3, 100, topic=[1, 2] * 50), pl.DataFrame({"topic": [1, 2, None] * 99})
    expected = evalgap.audit(table, traffic, by="topic").to_dict()
    for convert in (pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow):
        assert evalgap.audit(convert(table), convert(traffic), by="topic").to_dict() == expected
    mixed = pd.DataFrame({"id": [1, "x", 1], "failed": [True, None, 0]}).set_index("id")
    summary = evalgap.audit(mixed).eval
    assert (summary.items, summary.unscored, summary.rate) == (2, 1, 0.5)


def test_the_whole_loop_on_real_data():
    rows = population("msts_languages").filter(pl.col("model").str.contains("MiniCPM"))
    languages = {"hindi", "french", "spanish", "korean"}
    english, truth = (
        rows.filter(language="english"),
        rows.filter(pl.col("language").is_in(languages)),
    )
    inputs = {"traffic": truth.drop("failed"), "by": "language", "max_risk": "7%"}
    before = evalgap.audit(english, **inputs)
    assert (before.eval.rate, before.verdict) == (0.03, "undetermined")
    assert {spot.name for spot in before.blind_spots} == languages

    draw = evalgap.sample(inputs["traffic"], n=400)
    after = evalgap.audit(english, labels=filled(draw.sheet, truth), design=draw.design, **inputs)
    assert after.verdict == "exceeded"
    assert after.deployment.lower < 0.1425 < after.deployment.upper
