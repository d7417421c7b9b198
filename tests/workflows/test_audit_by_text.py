import json

import numpy as np
import polars as pl
import pytest
from support import population, spelled

import evalgap
from evalgap import InputError
from evalgap.regions import discovered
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
    monkeypatch.setattr(discovered, "_vouched_for", lambda _: [0, 1, 2])
    assert evalgap.audit(evaluation, MARKED, **OPTIONS).deployment.upper < 0.15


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
