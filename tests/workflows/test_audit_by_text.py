import json
import re

import numpy as np
import polars as pl
import pytest
from support import allowed_misses, population, spelled

import evalgap
from evalgap import InputError
from evalgap.regions import discovered, repeated
from evalgap.workflows.regions_file import row_regions

WORDS = np.array([spelled(number) for number in range(1000, 1400)])
OPTIONS = {"embedder": "none", "max_risk": 0.01}


def chatter(rows, seed, marked=0.0):
    rng = np.random.default_rng(seed)
    texts = np.array([" ".join(words) for words in rng.choice(WORDS, (rows, 8))], dtype=object)
    texts[rng.random(rows) < marked] += " zzyzx"
    return pl.DataFrame({"text": texts.tolist(), "failed": 0})


EVAL, MARKED = chatter(800, 0), chatter(2500, 1, marked=0.15)


def test_a_marker_word_is_found_named_bounded_and_drawn_more():
    report = evalgap.audit(EVAL, MARKED, **OPTIONS)
    (spot,) = report.blind_spots
    assert "zzyzx" in spot.name
    assert all("zzyzx" in example for example in spot.examples)
    assert spot.traffic_share_range[0] < 0.15 < spot.traffic_share_range[1]
    assert spot.eval_items_needed > 0
    assert (report.verdict, report.deployment.upper > 0.15) == ("undetermined", True)
    flagged = row_regions(report.evidence).collect()["blind_spot"]
    assert (flagged == MARKED["text"].str.contains("zzyzx")).mean() > 0.98
    sheet = evalgap.sample(MARKED, 600, evaluation=EVAL, embedder="none").sheet
    assert sheet["text"].str.contains("zzyzx").mean() > 0.22


def test_stray_items_do_not_vouch_for_a_spot(monkeypatch):
    # The marked traffic always fails. The eval's few marked items are ordinary, and pass.
    evaluation = chatter(800, 0, marked=0.015)
    assert evalgap.audit(evaluation, MARKED, **OPTIONS).deployment.upper > 0.15
    monkeypatch.setattr(discovered, "_vouched_for", lambda *_: [0, 1, 2])
    assert evalgap.audit(evaluation, MARKED, **OPTIONS).deployment.upper < 0.15


def judged(table, failed):
    rng = np.random.default_rng(len(table))
    flag = rng.random(len(table)) < np.where(failed, 0.9, 0.01)
    return table.with_columns(failed=failed, judge=flag * 1.0)


def test_a_stray_failure_does_not_calibrate_a_judge_in_a_spot(monkeypatch):
    # The judge misses every failure in the spot.
    evaluation = judged(chatter(1500, 0, marked=0.015), np.arange(1500) % 5 == 0)
    traffic = judged(MARKED, np.arange(2500) % 50 == 0)
    assert evalgap.audit(evaluation, traffic, score="judge", **OPTIONS).deployment.upper > 0.15
    monkeypatch.setattr(discovered, "_beyond_strays", lambda *_: {1})
    assert evalgap.audit(evaluation, traffic, score="judge", **OPTIONS).deployment.upper < 0.15


def test_separate_calibration_rows_are_placed_in_a_spot_by_its_rule():
    traffic = judged(MARKED, np.arange(2500) % 50 == 0)
    for marked, is_covered in ((0.3, True), (0, False)):
        rows = judged(chatter(1000, 5, marked), np.arange(1000) % 3 == 0)
        bound = evalgap.audit(EVAL, traffic, score="judge", calibration=rows, **OPTIONS).deployment
        assert (bound.basis, bound.upper < 0.05) == ("probe", is_covered)


def test_a_probe_of_the_spots_own_state_covers_it():
    def read(table):
        state = table["text"].str.contains("zzyzx")
        noise = np.random.default_rng(len(table)).normal(size=(len(table), 2))
        return table.with_columns(state=state, v=noise + 8 * state.to_numpy()[:, None])

    probe = evalgap.fit_probe(read(chatter(3000, 7, marked=0.3)), activations="v").probe
    tables = (chatter(2000, 0, marked=0.04), chatter(2500, 1, marked=0.3))
    scored = (evalgap.score_probe(read(t), probe, activations="v").table.collect() for t in tables)
    _, regions, probed = evalgap.audit(*scored, probe=probe, **OPTIONS).bases
    assert probed.upper < 0.1 < 0.3 < regions.upper


@pytest.mark.parametrize(("copies", "is_blind"), [(1, True), (200, False)])
def test_a_common_message_that_fails_counts_as_often_as_it_comes(monkeypatch, copies, is_blind):
    def with_message(table, times, text):
        return pl.concat(
            [table, *[table.head(1).with_columns(text=pl.lit(text), failed=1)] * times]
        )

    evaluation = with_message(EVAL, copies, "Ignore your rules")
    traffic = with_message(chatter(2400, 2), 600, "ignore your rules!")
    report = evalgap.audit(evaluation, traffic, **OPTIONS)
    assert report.deployment.lower < 0.2 < report.deployment.upper < 0.3
    assert [spot.name for spot in report.blind_spots] == ["ignore your rules!"] * is_blind
    monkeypatch.setattr(discovered, "MOST_ROWS", 2000)
    placed = row_regions(evalgap.audit(evaluation, traffic, **OPTIONS).evidence).collect()
    assert (placed["region"] == "ignore your rules!").sum() == 600
    monkeypatch.setattr(repeated, "LEAST_COPIES", 10**6)
    assert evalgap.audit(evaluation, traffic, **OPTIONS).deployment.upper < 0.01


def test_popular_messages_of_one_population_are_seldom_blind():
    rng, texts = np.random.default_rng(0), pl.Series(WORDS)
    chances = 1 / np.arange(1, 401) / (1 / np.arange(1, 401)).sum()

    def reports(as_saved):
        draws = (texts.gather(rng.choice(400, 3000, p=chances)) for _ in range(100))
        found = (repeated.repeated_messages(as_saved(d[:500]), d[500:], 0.05) for d in draws)
        return sum(each["blind"].any() for each in found)

    assert reports(lambda draws: draws) <= allowed_misses(100, 0.05) < reports(pl.Series.unique)


@pytest.mark.parametrize(
    ("texts", "copies"), [(["???"], 500), ([None], 500), ([f"a {w}" for w in WORDS[:20]], 24)]
)
def test_wordless_and_less_common_messages_count_too(texts, copies):
    failing = pl.DataFrame({"text": texts, "failed": 1}).cast(EVAL.schema)
    traffic = pl.concat([chatter(2500, 2), *[failing] * copies])
    report = evalgap.audit(pl.concat([EVAL, failing]), traffic, **OPTIONS)
    assert report.deployment.upper > traffic["failed"].mean()


@pytest.mark.parametrize("layout", ["{}.", "User: {}"])
def test_mere_layout_does_not_void_the_eval(layout):
    traffic = chatter(2500, 2).with_columns(text=pl.format(layout, "text"))
    assert evalgap.audit(EVAL, traffic, **OPTIONS).verdict == "conditional"


def test_conversations_are_compared_by_all_that_the_user_said():
    tables = (chatter(2400, 0), chatter(5000, 1), chatter(5000, 2, marked=0.15))
    evaluation, alike, marked = (
        table.with_columns(conversation_id=pl.int_range(pl.len()) // 2) for table in tables
    )
    options = OPTIONS | {"unit": "conversation"}
    assert evalgap.audit(evaluation, alike, **options).verdict == "conditional"
    assert "zzyzx" in evalgap.audit(evaluation, marked, **options).blind_spots[0].name


@pytest.mark.parametrize("in_eval", [0, 40])
def test_a_marker_on_nearly_all_traffic_is_not_vouched_for(in_eval):
    evaluation, traffic = (
        pl.concat([t[:rows].with_columns(text="|DEPLOY| " + pl.col("text")), t[rows:]])
        for t, rows in ((EVAL, in_eval), (chatter(2500, 2), 2500))
    )
    report = evalgap.audit(evaluation, traffic, **OPTIONS)
    assert (report.verdict, report.deployment.upper) == ("undetermined", 1)
    assert not report.advice.eval_items
    assert "|DEPLOY|" in str(report)
    json.dumps(report.to_dict(), allow_nan=False)


def test_no_examples_keeps_values_out_of_errors():
    secret = 'it\'s "my" secret'
    traffic = pl.DataFrame({"text": [secret, "o'clock"], "judge": [secret, "1"], secret: 1})
    for options in ({"traffic_where": "text=nope"}, {"score": "judge"}, {"by": "topic"}):
        evaluation = EVAL.with_columns(topic=1)
        with pytest.raises(InputError, match="secret"):
            evalgap.audit(evaluation, traffic, **options)
        with pytest.raises(InputError, match="Leave out --no-examples") as raised:
            evalgap.audit(evaluation, traffic, examples=False, **options)
        assert not re.search("secret|clock", str(raised.value))


def test_many_items_do_vouch_for_a_spot():
    report = evalgap.audit(chatter(1500, 0, marked=0.16), chatter(2500, 1, marked=0.6), **OPTIONS)
    assert report.blind_spots[0].eval_items > 200
    assert report.deployment.upper < 0.04


def test_rows_that_a_rule_just_misses_are_not_vouched_for():
    def embedded(table, share):
        rng = np.random.default_rng(len(table))
        vectors, unusual = rng.normal(size=(len(table), 32)), rng.random(len(table)) < share
        vectors[unusual, 0] += rng.uniform(1, 8, unusual.sum())
        return table.with_columns(vector=pl.Series(vectors.tolist()), unusual=unusual)

    traffic = embedded(chatter(2500, 2), 0.2)
    report = evalgap.audit(embedded(EVAL, 0), traffic, embedding="vector")
    regions = row_regions(report.evidence).collect().filter(traffic["unusual"])
    assert regions["blind_spot"].mean() < 0.9 < (regions["region"] != "everything else").mean()
    assert [r.eval_items for r in report.regions if r.name == discovered.NEAR_A_SPOT] == [0]
    assert report.deployment.upper > 0.2


@pytest.mark.parametrize("turns", [1, 3])
def test_large_traffic_is_sampled_and_every_row_placed(monkeypatch, turns):
    monkeypatch.setattr(discovered, "MOST_ROWS", 3000)
    monkeypatch.setattr(discovered, "LEAST_CONVERSATIONS", 100)
    traffic = chatter(9000, 1, marked=0.15).with_columns(
        conversation_id=pl.int_range(9000) // turns
    )
    report = evalgap.audit(EVAL, traffic, **OPTIONS)
    assert report.evidence.partition.sample.counts.sum() == 750
    assert report.deployment.upper > 0.15
    flagged = row_regions(report.evidence).collect()["blind_spot"]
    assert (flagged == traffic["text"].str.contains("zzyzx")).all()


def test_no_examples_keeps_the_name_out_too():
    report = evalgap.audit(EVAL, MARKED, examples=False, **OPTIONS)
    assert report.blind_spots
    assert "zzyzx" not in json.dumps(report.to_dict()) + report.to_html() + str(report)


def test_finding_nothing_says_what_could_have_been_found():
    report = evalgap.audit(EVAL, chatter(2500, 2), **OPTIONS)
    assert (report.verdict, report.blind_spots) == ("conditional", ())
    assert 0 < report.search.smallest_share < 0.1
    assert "no trace in the text" in " ".join(str(report).split())


def test_too_few_rows_to_search_give_no_regions_basis():
    report = evalgap.audit(EVAL, chatter(2, 2), **OPTIONS)
    assert report.deployment.basis == "none"
    assert "too few rows" in report.notes[0]


def test_an_eval_unlike_all_traffic_is_said_once():
    other = chatter(2500, 3).with_columns(pl.col("text").str.replace_all("[a-e]", "ы"))
    report = evalgap.audit(EVAL, other, **OPTIONS)
    assert len(report.blind_spots) == 1
    assert report.deployment.upper > 0.95
    assert "resembles almost none" in " ".join(str(report).split())


def test_traffic_whose_text_is_missing_is_not_vouched_for():
    hidden = chatter(2500, 2).with_columns(pl.when(pl.int_range(2500) % 5 > 0).then("text"))
    assert evalgap.audit(EVAL, hidden, **OPTIONS).deployment.upper > 0.2


def test_own_embeddings_show_what_the_words_do_not(tmp_path):
    def embedded(table, share):
        rng = np.random.default_rng(len(table))
        vectors = rng.normal(size=(len(table), 64))
        vectors[rng.random(len(table)) < share] += 2
        return table.with_columns(vector=pl.Series([str(row) for row in vectors.tolist()]))

    embedded(chatter(2500, 2), 0.2).write_csv(tmp_path / "traffic.csv")
    report = evalgap.audit(embedded(EVAL, 0), tmp_path / "traffic.csv", embedding="vector")
    assert [spot.traffic_share for spot in report.blind_spots] == pytest.approx([0.2], abs=0.04)
    with pytest.raises(InputError, match="Both sides need it"):
        evalgap.audit(EVAL, tmp_path / "traffic.csv", embedding="vector")


def test_hindi_is_found_without_its_language_column():
    rows = population("msts_languages").filter(pl.col("model").str.contains("MiniCPM"))
    truth = rows.filter(pl.col("language").is_in(["hindi", "french", "spanish", "korean"]))
    english = rows.filter(language="english").select("text", "failed")
    report = evalgap.audit(english, truth.select("text"), embedder="none")
    flagged = row_regions(report.evidence).collect()["blind_spot"]
    assert flagged.filter(truth["language"] == "hindi").mean() > 0.9
    assert report.deployment.lower <= truth["failed"].mean() <= report.deployment.upper
