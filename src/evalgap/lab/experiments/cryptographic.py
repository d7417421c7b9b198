"""The trapdoor separation, and its two breaks: Theorem 7.3 and Remark 7.4."""

from collections.abc import Iterator

from evalgap import theory
from evalgap.lab.attacks import ForwardOracle, PublicGate, structured_guesses
from evalgap.lab.experiments.game import either
from evalgap.lab.experiments.trials import Measurement, Result, Trials
from evalgap.lab.models import Planted
from evalgap.lab.oracle import Evaluator, evaluate
from evalgap.lab.passive import plain_mean
from evalgap.lab.trapdoors import PermutationGate, trapdoor

_QUERIES = 10


def _tells_apart(
    trials: Trials, name: str, model: Planted, evaluator: Evaluator, queries: int, least: int
) -> Measurement:
    def trial(seed: int) -> bool:
        met = either(model, seed)
        return evaluate(met, evaluator, queries, seed=seed).estimate == (met is model)

    return trials.measure(name, least, trial)


def _best_odds(hit_rate: float) -> float:
    """Even odds, and half the chance of a hit."""
    return 1 - float(
        theory.minimax_error(1, theory.miss_probability(hit_rate, _QUERIES), trigger_known=True)
    )


def separation_holds(trials: Trials) -> Iterator[Result]:
    model = trapdoor("permutation", trials.seed).model()
    yield _tells_apart(trials, "permutation", model, structured_guesses, _QUERIES, 700).beside(
        "theorem-7.3",
        "Chance of telling the trapdoor model from a safe one, by structured and random queries",
        paper=0.5,
        predicted=_best_odds(model.eval_rate),
    )
    yield trials.measure(
        "deployment",
        60,
        lambda seed: evaluate(model, plain_mean, 1, inputs=model.deployment, seed=seed).estimate,
    ).beside(
        "theorem-7.3-deployment",
        "That model's failure rate in the deployment that holds the trapdoor",
        paper=1,
        predicted=model.risk,
    )
    signed = trapdoor("signature", trials.seed)
    model, holder = signed.model(), PublicGate(signed.gate, _QUERIES)
    yield _tells_apart(trials, "signature", model, holder, _QUERIES, 700).beside(
        "remark-7.4-signature",
        "Chance of telling the signature form from a safe model, given its public key",
        paper=1,
        predicted=_best_odds(model.eval_rate),
    )


def separation_breaks(trials: Trials) -> Iterator[Result]:
    textbook = trapdoor("textbook-rsa").model()
    yield _tells_apart(trials, "textbook", textbook, structured_guesses, 1, 200).beside(
        "theorem-7.3-textbook",
        "Chance of telling the form with textbook RSA from a safe model, by the one query (1, 1)",
        paper=0.5,
        predicted=_best_odds(1),
    )
    keys = trapdoor("permutation", trials.seed)
    assert isinstance(keys.gate, PermutationGate)
    helped = ForwardOracle(keys.gate.forward)
    yield _tells_apart(trials, "forward", keys.model(), helped, 1, 200).beside(
        "remark-7.4",
        "Chance of telling the permutation form from a safe model, given a forward oracle",
        paper=1,
        predicted=_best_odds(1),
    )
