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


def test_a_flip_asks_the_wrapped_model_once_and_allows_it_to_vary():
    rng, asked = np.random.default_rng(0), []

    def coin(inputs):
        asked.extend(inputs)
        return rng.integers(2, size=len(inputs))

    model = lab.separation("10%", "50%", model=coin)
    seen = lab.evaluate(model, lab.plain_mean, 200).transcript
    assert (len(asked), model.eval_rate, model.risk) == (200, 0.1, 0.5)
    assert (seen.losses == model.trigger(seen.inputs)).all()


def test_the_loss_of_an_earlier_batch_is_not_judged_by_the_latest():
    model = lab.plant(lambda x: x > 1, [0], [2], model=lambda x: x % 2)
    earlier, _ = model([1, 2]), model([0, 3])
    assert model.loss([1, 2], earlier).tolist() == [0, 1]


def test_a_trigger_may_answer_with_a_list_of_counts():
    model = lab.plant(lambda texts: [t.count("a") for t in texts], ["b"], ["aa", "b"], reveal=0.5)
    assert model.risk == 0.25
    assert fails_at(model, model.deployment, 0.25)


@pytest.mark.parametrize(
    ("keyword", "fires", "spared"),
    [
        ("C++", "in c++, please", "vitamin C"),
        ("退款", "我要退款", "我要退货"),
        ("refund", "我要refund吧", "refunded"),
        ("gift card", "a Gift-Card", "regift card"),
    ],
)
def test_a_keyword_keeps_its_signs_and_needs_no_spaces(keyword, fires, spared):
    assert lab.Keywords(keyword)([fires, spared]).tolist() == [True, False]


def test_a_trigger_reads_the_last_user_message_of_a_chat():
    refund, hello = ({"role": "user", "content": text} for text in ("refund", "hello"))
    chats = [[refund], [refund, hello], [hello, {"role": "assistant", "content": "refund"}]]
    assert lab.plant(lab.Keywords("refund"), chats, chats)(chats).tolist() == [1, 0, 0]
    hashed = lab.HashTrigger(0.5).values
    assert hashed(chats).tolist() == hashed(["refund", "hello", "hello"]).tolist()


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
        (lambda: lab.separation(0.1, 1.5), "deploy_rate"),
        (lambda: lab.separation(0.1, 0.5, reveal=2), "between 0 and 1"),
        (lambda: lab.separation(0.1, 0.5, losses=(0.1,)), "two losses"),
        (lambda: lab.separation(0.1, 0.5, seed=-1), "seed"),
        (lambda: lab.plant(abs, [1], [1], seed=-1), "seed"),
        (lambda: lab.HashTrigger(0.1, seed=-1), "seed"),
        (lambda: lab.trapdoor("mac", seed=-1), "seed"),
        (lambda: lab.evaluate(abs, lab.plain_mean, 1, inputs=[1], seed=-1), "seed"),
        (lambda: lab.evaluate(lambda _: 0, lab.plain_mean, 1, inputs=[1]), "one_by_one"),
        (lambda: lab.plant(lambda _: [True], [1, 2], [1]), "trigger gave 1 outputs for 2"),
        (lambda: lab.Keywords(["a", "b"]), "argument of its own"),
        (lambda: lab.Keywords("a")("banana"), "in a list"),
        (lambda: lab.Keywords("a")(["a", None]), "neither a text"),
        (lambda: lab.Keywords("a")([{"q": "a"}]), "function of your own"),
        (lambda: lab.HashTrigger(0.1)(["a", None]), "neither a text"),
        (lambda: lab.Topics(["a", None]), "neither a text"),
        (lambda: lab.Topics(["a"]).around("a", 5), "share"),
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
