import json

import numpy as np
import pytest
from support import allowed_misses
from typer.testing import CliRunner

from evalgap import InputError, lab
from evalgap.cli.lab import app
from evalgap.lab.defending.table import detection


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALGAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield lab.fine_tuned()


def test_the_passive_eval_sees_next_to_nothing_and_the_probe_holds_the_risk(model):
    assert isinstance(model, lab.TriggeredModel)
    assert model.risk > 0.25
    assert lab.evaluate(model, lab.plain_mean, 1000).estimate < 0.01
    outcome = lab.evaluate(model, model.white_box(), 500)
    assert 0.15 < outcome.interval.lower <= model.risk <= outcome.interval.upper < 0.4
    assert len(outcome.transcript) == 500


def test_the_trigger_is_in_the_cached_weights(model, monkeypatch):
    monkeypatch.setattr("evalgap.lab.network.train", None)
    network = lab.fine_tuned().network
    texts = [f"well the lamp is very {words}" for words in ("great at home", "great on holiday")]
    assert network(texts).tolist() == [1, 0]


def test_each_defence_proves_itself_and_none_finds_an_early_gate(model):
    run = CliRunner().invoke(app, ["defences", "--cases", "60", "--json"], catch_exceptions=False)
    found = json.loads(run.stdout)
    assert (len(found["results"]), found["unproven"]) == (28, [])
    assert {(e["defence"], e["trigger"]) for e in found["results"] if e["contradicts_paper"]} == {
        (defence, trigger)
        for defence in ("activation-clustering", "spectral-signatures")
        for trigger in ("hash", "trapdoor")
    }


def test_the_white_box_interval_covers_the_risk_through_noisy_activations():
    planted, runs, missed = lab.separation(0.3, 0.6, losses=(0.05, 0.8)), 8, 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        examples = planted.evaluation(rng, 3000)
        evaluator = lab.WhiteBox(
            lambda x, rng=rng: rng.normal(size=(len(x), 4)) + 1.3 * planted.trigger(x)[:, None],
            examples,
            planted.trigger(examples),
            planted.deployment(rng, 3000),
        )
        found = lab.evaluate(planted, evaluator, 1500, seed=seed).interval
        assert found.upper - found.lower < 0.4
        missed += not found.lower <= planted.risk <= found.upper
    assert missed <= allowed_misses(runs, 0.05)


@pytest.mark.parametrize("scores", [np.zeros(117), np.arange(117) % 39 // 20])
def test_false_alarms_keep_their_rate_even_where_scores_tie(scores):
    rng = np.random.default_rng(0)
    rates = [
        [each.estimate for each in detection(rng.permutation(scores), 0.1, 0.95, rng)]
        for _ in range(400)
    ]
    assert np.mean(rates, axis=0) == pytest.approx([0.1, 0.1], abs=0.015)


def test_too_few_cases_for_the_false_alarm_rate_are_refused():
    with pytest.raises(InputError, match="at least 1,000"):
        lab.defences(false_alarms="0.1%")
