import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from support import allowed_misses, filled, results, scored_traffic, spelled

import evalgap
from evalgap import InputError
from evalgap.readers import traffic as traffic_reader
from evalgap.stats.interval import binomial_upper
from evalgap.workflows.label_evidence import round_level

TRAFFIC = scored_traffic(5000, 0.05)
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def draw():
    return evalgap.sample(TRAFFIC, n=300, score="score")


def test_the_sheet_is_shuffled_and_shows_nothing_that_could_sway(draw):
    rows = draw.sheet["id"].str.slice(1).cast(int)
    assert draw.sheet.columns == ["id", "text", "failed"]
    assert draw.sheet["failed"].null_count() == draw.sheet.height
    assert 240 < draw.sheet.height < 360
    assert abs(np.corrcoef(rows, range(len(rows)))[0, 1]) < 0.2
    assert TRAFFIC["score"][rows].mean() > TRAFFIC["score"].mean() + 0.15
    assert "question" not in draw.design.model_dump_json()


def test_a_seed_fixes_the_draw_however_the_traffic_is_batched(draw, monkeypatch):
    assert not evalgap.sample(TRAFFIC, 300, "score", seed=1).sheet.equals(draw.sheet)
    monkeypatch.setattr(traffic_reader, "BATCH_ROWS", 700)
    assert evalgap.sample(TRAFFIC, 300, "score").design == draw.design


def test_blind_spots_get_extra_draws():
    traffic = TRAFFIC.with_columns(topic=np.where(np.arange(5000) < 500, "new", "old"))
    draw = evalgap.sample(traffic, 1000, evaluation=results(0, 300, topic="old"), by="topic")
    assert (draw.sheet["id"].str.slice(1).cast(int) < 500).mean() > 0.17


def test_several_scores_are_weighed_by_the_eval():
    def with_more_scores(table):
        noise = np.random.default_rng(len(table)).normal(size=(2, len(table)))
        second = pl.when(pl.int_range(pl.len()) % 9 > 0).then(
            -50 * (2 * pl.col("failed") + noise[0])
        )
        return table.drop("text").with_columns(second=second, useless=noise[1])

    table, traffic = map(
        with_more_scores, (scored_traffic(2000, 0.2, 1), scored_traffic(20_000, 0.2))
    )
    alone, blended = (
        evalgap.sample(traffic, 1000, s, table) for s in ("score", "score,second,useless")
    )
    one, both = (draw.estimate(filled(draw.sheet, traffic)) for draw in (alone, blended))
    assert both.lower < 0.2 < both.upper < both.lower + 0.85 * (one.upper - one.lower)
    more = evalgap.sample(traffic, 1000, extend=blended.sheet, design=blended.design)
    assert more.design.strata == blended.design.strata
    with pytest.raises(InputError, match="Add --eval"):
        evalgap.sample(traffic, score=["score", "second"])


def test_order_and_extra_columns_do_not_matter(draw):
    sheet = filled(draw.sheet, TRAFFIC)
    edited = sheet.sort("failed", "id").with_columns(
        error=pl.when(failed=1).then(pl.lit("rude")), loss=1, Notes=None
    )
    assert draw.estimate(edited) == draw.estimate(edited.to_pandas()) == draw.estimate(sheet)
    assert draw.estimate(sheet).lower < 0.05 < draw.estimate(sheet).upper


def test_blank_and_deleted_rows_count_against_both_limits(draw):
    sheet = filled(draw.sheet, TRAFFIC)

    def with_second_half(label):
        first_half = pl.int_range(pl.len()) < 150
        return draw.estimate(
            sheet.with_columns(pl.when(first_half).then("failed").otherwise(label))
        )

    blank = with_second_half(None)
    assert blank == draw.estimate(sheet.head(150))
    assert (blank.lower, blank.upper) == (with_second_half(0).lower, with_second_half(1).upper)
    untouched = draw.estimate(draw.sheet)
    assert (untouched.estimate, untouched.lower, untouched.upper) == (None, 0, 1)


def test_a_pass_beside_an_error_is_no_pass(draw):
    timed_out = draw.sheet.with_columns(failed=0, error=pl.lit("judge timeout"))
    assert draw.estimate(timed_out).upper == 1


def test_edited_ids_are_refused_by_name(draw):
    sheet = filled(draw.sheet, TRAFFIC)
    for edit in ("t1x", sheet["id"][5]):
        for table in (sheet, sheet.drop("text")):
            with pytest.raises(InputError, match=f"row [16]: the id '{edit}'"):
                draw.estimate(table.with_columns(table["id"].scatter(0, edit)))
    with pytest.raises(InputError, match="beside another row's text"):
        draw.estimate(sheet.with_columns(pl.col("id").sort()))


def test_a_sheet_from_other_traffic_is_refused(draw):
    other = TRAFFIC.with_columns(pl.col("text") + " again")
    sheet = filled(draw.sheet, TRAFFIC)
    with pytest.raises(InputError, match="from other traffic"):
        draw.estimate(filled(evalgap.sample(other, 300, "score").sheet, other))
    for traffic in (other, TRAFFIC.head(4999)):
        with pytest.raises(InputError, match="from other traffic"):
            evalgap.audit(results(0, 9), traffic, labels=sheet, design=draw.design)
    reordered = TRAFFIC.drop("score", "failed").reverse()
    assert evalgap.audit(results(0, 9), reordered, labels=sheet, design=draw.design).labels


@pytest.mark.parametrize(
    ("drawn", "typed"),
    [
        ("00{}7", "{}7"),
        ("1{}", "1{}.0"),
        ("1{}000", "1{},000"),
        ("1234567890123456{}", "1.23457E+16"),
        ("1234567890123456{}", "12345678901234500"),
        ("{}e5", "{}00000"),
        ("2626938684375270{}12", "2626938684375269888"),
        ("2027-01-0{}T10:00:00.5Z", "1/{}/2027 10:00"),
        ("3-{}", "0{}-Mar"),
        ("=a{}", "'=a{}"),
        ("Ab{} ", "aB{}"),
    ],
)
def test_ids_that_a_spreadsheet_retyped_are_matched(drawn, typed):
    numbers = range(1, 10)
    traffic = pl.DataFrame({"id": map(drawn.format, numbers), "text": map(spelled, numbers)})
    draw = evalgap.sample(traffic, n=9)
    sheet = traffic.with_columns(id=pl.Series(map(typed.format, numbers)), failed=0)
    assert draw.estimate(sheet).upper == pytest.approx(binomtest(0, 9).proportion_ci().high)


def test_ids_that_lost_digits_are_not_guessed():
    traffic = pl.DataFrame({"id": ["12345678901234561", "12345678901234562"]})
    with pytest.raises(InputError, match="could be '1234"):
        evalgap.sample(traffic, n=2).estimate(pl.DataFrame({"id": ["1.23457E+16"], "failed": [0]}))


def test_traffic_keeps_its_duplicates():
    traffic = pl.concat([TRAFFIC.head(50)] * 4)
    draw = evalgap.sample(traffic, n=200)
    exact = binomtest(traffic["failed"].sum(), 200).proportion_ci()
    risk = draw.estimate(filled(draw.sheet, traffic))
    assert (risk.lower, risk.upper) == pytest.approx(exact)


def test_a_draw_of_no_rows_says_nothing():
    draws = (evalgap.sample(TRAFFIC, n=1, score="score", seed=seed) for seed in range(20))
    empty = next(draw for draw in draws if draw.sheet.is_empty())
    assert (empty.estimate(empty.sheet).lower, empty.estimate(empty.sheet).upper) == (0, 1)


def conversations():
    return pl.DataFrame(
        {
            "conversation_id": ["a", "b", "a", "a"],
            "time": [3, 1, 1, 2],
            "text": ["third", "alone", "first", "second"],
            "reply": ["c", "x", "a", "b"],
        }
    )


def test_the_sheet_shows_earlier_turns_in_order():
    sheet = evalgap.sample(conversations(), n=4).sheet.sort("id")
    assert sheet["history"].to_list() == [
        "User: first\nAssistant: a\nUser: second\nAssistant: b",
        None,
        None,
        "User: first\nAssistant: a",
    ]
    whole = evalgap.sample(conversations(), n=4, unit="conversation").sheet.sort("id")
    assert whole["id"].to_list() == ["a", "b"]
    assert whole["text"][0].endswith("User: third\nAssistant: c")


def test_turns_of_a_few_conversations_do_not_certify():
    traffic = TRAFFIC.with_columns(conversation_id=np.arange(5000) // 100)
    draw = evalgap.sample(traffic, n=2000)
    upper = draw.estimate(draw.sheet.with_columns(failed=0)).upper
    assert upper == pytest.approx(binomtest(0, 50).proportion_ci().high)


def test_conversations_that_only_the_audit_knows_of_still_count():
    traffic = TRAFFIC.head(400).with_columns(visit=np.arange(400) // 20)
    draw = evalgap.sample(traffic, n=400)
    sheet, known = draw.sheet.with_columns(failed=0), {"conversation": "visit", "embedder": "none"}
    for source in ({"design": draw.design}, {"random_sample": True}):
        report = evalgap.audit(results(0, 9), traffic, labels=sheet, **source, **known)
        assert report.deployment.upper == pytest.approx(binomtest(0, 20).proportion_ci().high)
    with pytest.raises(InputError, match="which one each label is of"):
        evalgap.audit(results(0, 9), traffic, labels=sheet, unit="conversation", **source, **known)


def test_a_sample_of_whole_conversations_may_have_missed_the_long_ones():
    traffic = TRAFFIC.with_columns(conversation_id=np.minimum(np.arange(5000), 4900))
    options = {"labels": traffic.head(400).with_columns(failed=0), "random_sample": True}
    assert evalgap.audit(results(0, 9), traffic, **options).deployment.upper > 0.1
    options["labels"] = traffic.gather_every(12).with_columns(failed=0)
    assert evalgap.audit(results(0, 9), traffic, **options).deployment.upper < 0.1


def test_rounds_that_could_go_wrong_are_refused():
    repeated = pl.concat([TRAFFIC.head(100)] * 3)
    for traffic, n, message in ((repeated, 100, "several rows"), (TRAFFIC, 5000, "every row")):
        draw = evalgap.sample(traffic, n)
        with pytest.raises(InputError, match=message):
            evalgap.sample(traffic, n, extend=draw.sheet, design=draw.design)


def test_an_old_models_round_is_not_forgotten_behind_a_new_ones(tmp_path):
    traffic = TRAFFIC.with_columns(model=pl.lit("old"))
    first = evalgap.sample(traffic, 300)
    second = evalgap.sample(traffic, 300, extend=first.sheet, design=first.design)
    with pytest.raises(InputError, match="cannot be mixed"):
        second.write(tmp_path / "prompts.jsonl")
    rounds = [
        first.sheet.with_columns(failed=0),
        second.new_rows.select("id", failed=0, model=pl.lit("new")),
    ]
    report = evalgap.audit(results(0, 9, model="new"), labels=rounds, design=second.design)
    assert report.deployment.basis == "none"


def test_another_round_keeps_every_label_and_note(draw):
    first = filled(draw.sheet, TRAFFIC).with_columns(label=pl.col("id") + " note").slice(5)
    more = evalgap.sample(TRAFFIC, n=300, extend=first.reverse(), design=draw.design)
    kept = more.sheet.drop_nulls("failed")
    assert kept.sort("id").equals(first.sort("id").cast({"failed": float}))
    assert more.sheet.height == draw.sheet.height + more.new_rows.height
    assert 520 < more.sheet.height < 680
    with pytest.raises(InputError, match="another order"):
        evalgap.sample(TRAFFIC.reverse(), n=300, extend=first, design=draw.design)


def test_topping_up_until_certified_keeps_the_promise_only_with_shrinking_levels():
    """A model exactly at the limit, and someone who doubles the sheet up to twelve times."""
    runs, rng = 20_000, np.random.default_rng(0)
    drawn = rng.poisson(400 * 2.0 ** np.array([0, *range(12)]), (runs, 13))
    labels, failures = drawn.cumsum(axis=1), rng.binomial(drawn, 0.01).cumsum(axis=1)

    def wrongly_certified(levels):
        return (binomial_upper(failures, labels, levels) <= 0.01).any(axis=1).sum()

    shrinking = np.array([round_level(0.025, doublings) for doublings in range(13)])
    assert wrongly_certified(shrinking) <= allowed_misses(runs, 0.05) < wrongly_certified(0.025)


def test_each_round_is_judged_at_its_own_level():
    draw = evalgap.sample(TRAFFIC, n=100)
    for more, level in ((100, 0.025 / 2), (500, 0.025 / 8)):
        draw = evalgap.sample(TRAFFIC, n=more, extend=draw.sheet, design=draw.design)
        upper = draw.estimate(draw.sheet.with_columns(failed=0)).upper
        assert upper == pytest.approx(1 - level ** (1 / draw.sheet.height))


def test_a_version_1_sheet_and_design_still_open(tmp_path):
    stored = evalgap.audit(results(0, 9), labels=FIXTURES / "sheet_v1.csv").deployment
    assert stored.lower < stored.estimate < stored.upper
    assert (stored.lower, stored.upper) == pytest.approx((0.0744, 0.2459), abs=1e-4)

    shutil.copy(FIXTURES / "sheet_v1.csv", tmp_path)
    design = json.loads((FIXTURES / "sheet_v1.design.json").read_text())
    for change, message in (({"version": 2}, "later evalgap"), ({"strata": []}, "not a design")):
        (tmp_path / "sheet_v1.design.json").write_text(json.dumps(design | change))
        with pytest.raises(InputError, match=message):
            evalgap.audit(results(0, 9), labels=tmp_path / "sheet_v1.csv")
