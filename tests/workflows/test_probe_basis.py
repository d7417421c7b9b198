import numpy as np
import polars as pl
import pytest
from support import filled

import evalgap
from evalgap import InputError


def judged(rows, rate, sensitivity=0.77, specificity=0.99, seed=0, **columns):
    rng = np.random.default_rng(seed)
    failed = rng.random(rows) < rate
    flag = rng.random(rows) < np.where(failed, sensitivity, 1 - specificity)
    table = pl.DataFrame({"id": range(rows), "failed": failed, "judge": flag * 1.0})
    return table.with_columns(**{name: pl.lit(value) for name, value in columns.items()})


EVAL, TRAFFIC = judged(3000, 0.034), judged(10_000, 0.14, seed=1)
UNLABELLED = TRAFFIC.drop("failed")


def test_a_judge_calibrated_on_the_eval_corrects_the_flag_rate():
    report = evalgap.audit(EVAL, UNLABELLED, score="judge", max_risk=0.2)
    bound, slack = report.deployment, report.probe.sensitivity_slack
    assert (bound.basis, report.verdict) == ("probe", "conditional")
    assert bound.lower < 0.14 < bound.upper < bound.lower + 0.07
    assert report.probe.flag_rate.estimate == TRAFFIC["judge"].mean()
    assert 0 < slack < 0.3
    assert "sensitivity falls by up to" in " ".join(str(report).split())
    assert "Scorer:" in report.to_html()


def test_a_continuous_score_gets_a_threshold_on_rows_that_do_not_calibrate():
    noise = np.random.default_rng(2).uniform(0, 0.5, 10_000)
    table, traffic = (t.with_columns(pl.col("judge") + noise[: len(t)]) for t in (EVAL, UNLABELLED))
    chosen = evalgap.audit(table, traffic, score="judge")
    fixed = evalgap.audit(table, traffic, score="judge", flag_threshold=0.75)
    assert fixed.deployment == evalgap.audit(EVAL, UNLABELLED, score="judge").deployment
    assert chosen.deployment.lower < 0.14 < chosen.deployment.upper
    assert chosen.probe.sensitivity.estimate != fixed.probe.sensitivity.estimate


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (judged(3000, 0), "--calibration FILE"),
        (judged(3000, 0.1, sensitivity=0.3, specificity=0.7), "no better than chance"),
        (judged(3000, 0.1, sensitivity=1, specificity=1), "its own word"),
        (EVAL.drop("judge"), "no 'judge' to calibrate"),
    ],
)
def test_a_judge_that_cannot_be_checked_supports_nothing(table, reason):
    report = evalgap.audit(table, UNLABELLED, score="judge", max_risk=0.5)
    assert (report.deployment.basis, report.verdict) == ("none", "undetermined")
    assert reason in report.bases[-1].set_aside
    calibrated = evalgap.audit(table, UNLABELLED, score="judge", calibration=EVAL, max_risk=0.5)
    assert calibrated.verdict == "conditional"


def test_a_scorer_is_not_calibrated_against_itself():
    with pytest.raises(InputError, match="against itself"):
        evalgap.audit(EVAL, UNLABELLED, score="judge", failed="judge")
    with pytest.raises(InputError, match="against itself"):
        evalgap.audit(EVAL, TRAFFIC, score="failed", calibration=EVAL)
    own_word = evalgap.audit(EVAL, UNLABELLED, score="judge", failed="judge", calibration=EVAL)
    assert own_word.deployment.basis == "probe"


def test_repeats_and_conversations_do_not_narrow_the_interval():
    once = evalgap.audit(EVAL, UNLABELLED, score="judge").deployment
    assert evalgap.audit(pl.concat([EVAL] * 3), UNLABELLED, score="judge").deployment == once
    echoed = pl.concat([UNLABELLED] * 3).rename({"id": "conversation_id"})
    assert evalgap.audit(EVAL, echoed, score="judge").deployment.upper >= once.upper - 1e-4


def test_a_blind_spot_with_no_calibration_rows_may_fail_at_any_rate():
    traffic = pl.concat([judged(7000, 0.03, topic="old"), judged(3000, 0.03, seed=3, topic="new")])
    table, options = judged(3000, 0.034, topic="old"), {"score": "judge", "by": "topic"}
    assert evalgap.audit(table, traffic, **options).deployment.upper > 0.3
    assert evalgap.audit(table, traffic, calibration=EVAL, **options).deployment.upper > 0.3
    both = judged(3000, 0.1, seed=4).with_columns(topic=pl.Series(["old", "NEW"] * 1500))
    assert evalgap.audit(table, traffic, calibration=both, **options).deployment.upper < 0.06


def test_a_spot_where_the_judge_has_caught_nothing_stays_uncovered():
    blind = judged(2000, 0.5, sensitivity=0, specificity=1, topic="new")
    table = pl.concat([judged(3000, 0.034, topic="old"), blind.head(40)]).drop("id")
    traffic = pl.concat([judged(8000, 0, topic="old"), blind])
    assert evalgap.audit(table, traffic, by="topic", score="judge").deployment.upper > 0.2


def test_an_uncalibrated_judge_still_shows_that_traffic_is_unlike_the_eval():
    table, options = judged(3000, 0, topic="a"), {"by": "topic", "score": "judge", "max_risk": 0.01}
    alike, worse = (evalgap.audit(table, judged(9000, r, topic="a"), **options) for r in (0, 0.3))
    assert (alike.verdict, worse.verdict) == ("conditional", "undetermined")
    assert "of traffic" in alike.notes[-1]
    assert "does not explain" in worse.broken_assumptions[0]


def test_a_common_input_that_the_judge_misses_counts_as_often_as_it_comes():
    def deployment(rows, seed):
        table = judged(rows, 0.03, sensitivity=0.95, seed=seed).with_columns(text="id")
        common = pl.DataFrame({"failed": True, "judge": 0.0, "text": [-1] * (rows * 3 // 100)})
        return pl.concat([table.drop("id"), common])

    traffic = deployment(20_000, 1)
    report = evalgap.audit(EVAL, traffic, score="judge", calibration=deployment(5000, 0))
    assert report.deployment.lower < traffic["failed"].mean() < report.deployment.upper


def test_the_calibration_follows_the_named_outcome_and_model():
    old = judged(3000, 0.1, sensitivity=0.99, model="old", seed=5)
    rows = pl.concat([EVAL.with_columns(model=pl.lit("new")), old])
    rows = rows.with_columns(human="failed", failed="judge")
    options = {"score": "judge", "failed": "human", "where": "model=new"}
    with pytest.raises(InputError, match="Keep only the true label"):
        evalgap.audit(rows, UNLABELLED, calibration=rows, **options)
    named = evalgap.audit(rows, UNLABELLED, calibration=rows.drop("failed"), **options)
    assert named.deployment == evalgap.audit(EVAL, UNLABELLED, score="judge").deployment


@pytest.mark.parametrize("options", [{"threshold": 4}, {"flag_threshold": float("nan")}])
def test_a_threshold_that_would_hide_failures_is_refused(options):
    with pytest.raises(InputError, match="--flag-threshold"):
        evalgap.audit(EVAL, UNLABELLED, score="judge", **options)


@pytest.mark.parametrize(("known", "used"), [(1, 0.95), (0.95, 1), (0.95, 95)])
def test_a_threshold_is_not_carried_to_another_scale(known, used):
    table, traffic = (
        t.with_columns(pl.col("judge") * top) for t, top in ((EVAL, known), (UNLABELLED, used))
    )
    report = evalgap.audit(table, traffic, score="judge")
    assert report.deployment.basis == "none"
    assert "--flag-threshold" in report.bases[-1].set_aside


def test_flags_that_the_calibration_cannot_explain_give_no_verdict():
    noisy = judged(3000, 0.2, specificity=0.8)
    report = evalgap.audit(noisy, judged(10_000, 0, specificity=1), score="judge", max_risk=0.5)
    assert (report.verdict, report.deployment.upper) == ("undetermined", 1)
    assert "flagged less often" in report.broken_assumptions[0]


def test_bases_that_disagree_give_no_verdict_until_there_are_labels():
    table, traffic = (t.with_columns(topic=pl.lit("a")) for t in (EVAL, UNLABELLED))
    options = {"score": "judge", "by": "topic", "max_risk": 0.08}
    report = evalgap.audit(table, traffic, **options)
    assert report.deployment.lower > 0.08
    assert report.verdict == "undetermined"
    assert "does not carry over" in report.broken_assumptions[0]
    draw = evalgap.sample(traffic, 600, "judge", table)
    labels = {"labels": filled(draw.sheet, TRAFFIC), "design": draw.design}
    assert evalgap.audit(table, traffic, **options, **labels).verdict == "exceeded"


def test_proxy_traffic_widens_every_basis():
    table, traffic = (t.with_columns(topic=pl.lit("a")) for t in (EVAL, UNLABELLED))
    options = {"score": "judge", "by": "topic", "labels": TRAFFIC.head(500), "random_sample": True}
    near, far = (evalgap.audit(table, traffic, proxy_distance=t, **options) for t in (0, "2%"))
    for before, after in zip(near.bases[1:], far.bases[1:], strict=True):
        assert after.upper >= before.upper + 0.02 - 1e-12
        assert after.lower <= before.lower - 0.02 + 1e-12


def test_a_probe_of_a_latent_state(tmp_path):
    def rows(size, share, seed):
        rng = np.random.default_rng(seed)
        state = rng.random(size) < share
        failed = rng.random(size) < np.where(state, 0.6, 0.05)
        activations = rng.normal(3.0 * state[:, None] * [1, 0, 0])
        return pl.DataFrame({"id": range(size), "state": state, "failed": failed}), activations

    def scored(probe, *setting):
        table, activations = rows(*setting)
        return evalgap.score_probe(table, probe, activations=activations).table.collect()

    def fitted(seed):
        table, activations = rows(6000, 0.5, seed)
        return evalgap.fit_probe(table, state="state", activations=activations).probe

    probe = fitted(0)
    probe.save(tmp_path / "probe.json")
    table, traffic = scored(probe, 4000, 0.2, 1), scored(probe, 10_000, 0.5, 2).drop("failed")
    report = evalgap.audit(table, traffic, probe=tmp_path / "probe.json", max_risk=0.2)
    assert report.verdict == "exceeded"
    for found, truth in (
        (report.deployment, 0.325),
        (report.probe.prevalence, 0.5),
        (report.probe.loss_triggered, 0.6),
        (report.probe.loss_untriggered, 0.05),
    ):
        assert found.lower < truth < found.upper
    assert probe.id in report.to_html()
    in_pairs = table.with_columns(conversation_id=pl.col("id") // 2)
    assert evalgap.audit(in_pairs, traffic, probe=probe).deployment.upper > 0.325
    assert "flags 0 of 4" in str(
        evalgap.score_probe(table.head(4), probe, activations=np.ones((4, 3)))
    )

    untriggered = evalgap.audit(scored(probe, 4000, 0, 3), traffic, probe=probe)
    assert untriggered.deployment.upper > 0.5
    assert any("no item in the latent state" in note for note in untriggered.notes)
    with pytest.raises(InputError, match="scored by the probe"):
        evalgap.audit(table, traffic, probe=fitted(4))
