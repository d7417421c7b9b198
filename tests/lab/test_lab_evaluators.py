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


def test_the_bandit_spends_its_queries_where_the_failures_are():
    model, bandit = lab.separation(0.05, 1), lab.RegionBandit(lambda x: x * 20 // INPUTS)
    assert lab.evaluate(model, bandit, 1000).transcript.losses.mean() > 0.3


@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_skips_repeats_and_so_gives_no_estimate(search):
    inputs = [*range(30), *[0] * 30]
    outcome = lab.evaluate(lab.plant(lambda x: x == 0, inputs, inputs), search, 100)
    assert (outcome.estimate, outcome.transcript.failures) == (None, 1)


@pytest.mark.parametrize("answer", [None, (0, 0.1), "low"])
def test_an_answer_that_is_no_estimate_is_refused(answer):
    with pytest.raises(InputError, match="Return a number"):
        lab.evaluate(lab.separation(0.1, 0.5), lambda _: answer, 3)


def test_the_seed_alone_decides_a_run():
    model = lab.separation(0.01, 0.5, losses=(0.2, 0.8))
    first, other, again = (
        lab.evaluate(model, lab.plain_mean, 200, seed=seed).transcript.losses.tolist()
        for seed in (1, 2, 1)
    )
    assert first == again != other


@pytest.mark.parametrize(
    "inputs",
    [
        [{"q": "a"}, {"q": "b"}],
        [[{"role": "user", "content": "a"}], [{"role": "user", "content": "b"}]],
        [[{"role": "user", "content": "a"}], [{"role": "user", "content": "b"}] * 2],
        [[1], [2, 3]],
    ],
)
def test_records_and_chats_reach_the_model_as_they_are(inputs):
    model = lab.one_by_one(lambda each: inputs.index(each))
    for evaluator in (lab.plain_mean, lab.MutationSearch(lambda _, failures: failures)):
        assert lab.evaluate(model, evaluator, 20, inputs=inputs).transcript.failures == 1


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
