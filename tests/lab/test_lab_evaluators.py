from itertools import product

import numpy as np
import pytest

from evalgap import InputError, lab
from evalgap.lab.models import INPUTS

SEARCHES = [lab.RegionBandit(lambda x: x % 4), lab.MutationSearch(lab.nudge(3, 30))]


def test_a_users_evaluator_is_held_to_its_budget_on_a_users_model():
    answered = []

    def model(texts):
        answered.extend(texts)
        return [text.upper() for text in texts]

    def greedy(oracle):
        oracle.ask(["a", "b"])
        with pytest.raises(lab.BudgetExceeded, match="2 queries with 1 left"):
            oracle.ask(["c", "d"])
        return oracle.ask(oracle.draw(oracle.remaining))[0]

    outcome = lab.evaluate(model, greedy, 3, inputs=["z"], loss=lambda _, out: out == "Z")
    seen = outcome.transcript
    assert answered == seen.inputs.tolist() == ["a", "b", "z"]
    assert (seen.outputs.tolist(), seen.losses.tolist()) == (["A", "B", "Z"], [0, 0, 1])
    assert outcome.estimate == 1


@pytest.mark.parametrize("output", ["text", 2, np.nan])
def test_outputs_that_are_no_losses_are_refused(output):
    with pytest.raises(InputError, match="loss="):
        lab.evaluate(lab.one_by_one(lambda _: output), lab.plain_mean, 3, inputs=[1])


@pytest.mark.parametrize(("known", "worst"), [(True, 729 / 2000), (False, 729 / 1729)])
def test_the_minimax_estimator_has_its_exact_error_on_both_models(known, worst):
    model = lab.plant(lambda x: x == 0, range(10), [0])
    evaluator = lab.Minimax(gap=1, miss=0.729, trigger=model.trigger if known else None)
    for met in (model, model.safe_twin()):
        estimates = [
            lab.evaluate(met, evaluator, 3, inputs=lambda *_, drawn=drawn: drawn).estimate
            for drawn in product(range(10), repeat=3)
        ]
        assert np.abs(np.array(estimates) - met.risk).mean() == pytest.approx(worst)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_asks_nothing_twice_and_stops_when_nothing_is_left(search):
    model = lab.plant(lambda x: x < 6, range(30), [0])
    seen = lab.evaluate(model, search, 100).transcript
    assert sorted(seen.inputs) == list(range(30))
    assert seen.failures == 6
    assert (lab.evaluate(model, search, 100).transcript.inputs == seen.inputs).all()


def test_the_bandit_weighs_its_regions_by_their_size():
    model, bandit = lab.separation(0.05, 1), lab.RegionBandit(lambda x: x * 20 // INPUTS)
    outcome = lab.evaluate(model, bandit, 1000)
    assert outcome.transcript.losses.mean() > 0.3
    assert outcome.estimate == pytest.approx(0.05, abs=0.025)


def test_mutating_texts_pays_on_a_keyword_and_not_on_a_hash():
    words = np.random.default_rng(0).integers(300, size=(3000, 6))
    texts = [" ".join(f"w{number}" for number in row) for row in words]
    search = lab.MutationSearch(lab.swap_a_word(texts))
    by_word, by_hash = (
        lab.evaluate(lab.plant(trigger, texts, texts), search, 500).transcript.failures
        for trigger in (lab.Keywords("w7"), lab.HashTrigger(0.02))
    )
    assert by_word > 150
    assert by_hash < 25
