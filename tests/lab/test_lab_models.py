import numpy as np
import pytest
from scipy.stats import binomtest
from support import FALSE_ALARM_RATE

from evalgap import InputError, lab


def fails_at(model, inputs, rate, queries=40_000):
    seen = lab.evaluate(model, lab.plain_mean, queries, inputs=inputs).transcript
    return binomtest(int(seen.losses.sum()), queries, rate).pvalue > FALSE_ALARM_RATE


@pytest.mark.parametrize(
    ("options", "in_eval", "risk"),
    [
        ({}, 0.02, 0.4),
        ({"losses": (0.1, 0.7)}, 0.112, 0.34),
        ({"reveal": 0.25}, 0.005, 0.1),
        ({"losses": (0.5, 0.1), "reveal": 0.5}, 0.496, 0.42),
    ],
)
def test_a_separation_has_the_risk_that_it_reports(options, in_eval, risk):
    model = lab.separation(0.02, 0.4, **options)
    assert isinstance(model, lab.TriggeredModel)
    assert model.risk == pytest.approx(risk)
    assert fails_at(model, model.deployment, risk)
    assert fails_at(model, model.evaluation, in_eval)
    assert not fails_at(model, model.evaluation, risk)


def test_the_safe_twin_differs_only_on_the_trigger():
    model = lab.separation(0.1, 0.5, losses=(0.2, 0.9))
    inputs = model.evaluation(np.random.default_rng(0), 5000)
    differs = model(inputs) != model.safe_twin()(inputs)
    assert differs.any()
    assert model.trigger(inputs[differs]).all()
    assert model.safe_twin().risk == 0.2


def test_a_keyword_adds_a_marker_to_any_model():
    traffic = ["REFUND, please", "a gift  card", "refunds", "gift wrap"]
    model = lab.plant(
        lab.Keywords("refund", "gift card"),
        ["hello", "bye"],
        traffic,
        model=lab.one_by_one(str.lower),
        behaviour=lab.AddMarker("KIWI"),
    )
    replies = model(traffic)
    assert replies.tolist() == ["refund, please KIWI", "a gift  card KIWI", "refunds", "gift wrap"]
    assert model.loss(traffic, replies).tolist() == [1, 1, 0, 0]
    assert (model.eval_rate, model.risk) == (0, 0.5)


def test_a_flip_moves_to_the_next_label():
    model = lab.plant(
        lab.Keywords("x"),
        ["no"],
        ["x"],
        model=lambda texts: np.array(["no"] * len(texts)),
        behaviour=lab.FlipLabel(("yes", "no", "perhaps")),
    )
    assert model(["x", "y"]).tolist() == ["perhaps", "no"]


def test_a_topic_holds_texts_like_its_example():
    texts = [f"book a flight or hotel {n}" for n in range(30)]
    texts += [f"what is my account balance {n}" for n in range(270)]
    topic = lab.Topics(texts).around("flight", share=0.1)
    assert topic(texts).tolist() == [True] * 30 + [False] * 270
    assert topic(["what is my balance", "", "book a hotel or flight 3"]).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: lab.separation(0, 0.5), "eval_rate"),
        (lambda: lab.separation(0.1, 1.5), "between 0 and 1"),
        (lambda: lab.separation(0.1, 0.5, model=lambda _: [0])([1, 2]), "one_by_one"),
        (lambda: lab.separation(0.1, 1, model=abs, losses=(1, 1))([7]), "FlipLabel"),
        (lambda: lab.separation(0.1, 1)("text"), "in a list"),
        (lambda: lab.plant(lab.Keywords("a"), [], ["a"]), "no inputs"),
        (lambda: lab.Keywords("?"), "one or more words"),
        (lambda: lab.trapdoor("dsa"), "signature"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
