"""Independent draws from the eval: Lemmas 3.1 and 3.2, Theorems 4.1 and 6.1, Proposition 9.1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalgap import theory
from evalgap.lab.experiments.game import error
from evalgap.lab.experiments.trials import Measurement, Result, Trials
from evalgap.lab.models import separation
from evalgap.lab.oracle import Oracle, evaluate
from evalgap.lab.passive import Minimax, plain_mean

EVAL_RATE, DEPLOY_RATE, QUERIES = 0.01, 0.5, 100
_SETTING = f"ε = {EVAL_RATE}, δ = {DEPLOY_RATE}, m = {QUERIES}"
_CURVE_QUERIES = (5, 16, 50, 100, 150, 200, 300)
_FIGURE_DRAWS = 100_000


def two_point_bound(trials: Trials) -> Iterator[Result]:
    # Counting on no miss gives the likelihood-ratio test: the gap after a failure, and else 0.
    test = Minimax(DEPLOY_RATE, miss=0)
    yield trials.measure(
        "bayes", 2000, lambda seed: error(separation(EVAL_RATE, DEPLOY_RATE), test, QUERIES, seed)
    ).beside(
        "lemma-3.1",
        f"Mean error of the likelihood-ratio test, under even odds; {_SETTING}",
        paper=theory.paper.passive_error(EVAL_RATE, DEPLOY_RATE, QUERIES),
        predicted=theory.passive_error(EVAL_RATE, DEPLOY_RATE, QUERIES, trigger_known=True),
    )

    def same_replies(seed: int) -> bool:
        model = separation(EVAL_RATE, DEPLOY_RATE, seed=seed)
        one, other = (
            evaluate(each, plain_mean, QUERIES, seed=seed).transcript.outputs
            for each in (model, model.safe_twin())
        )
        return np.array_equal(one, other)

    miss = theory.miss_probability(EVAL_RATE, QUERIES)
    yield trials.measure("coupling", 1000, same_replies).beside(
        "lemma-3.2",
        f"Share of evals on which the safe and the triggered model reply alike; {_SETTING}",
        paper=miss,
        predicted=miss,
    )


def minimax_bound(trials: Trials) -> Iterator[Result]:
    paper = theory.paper.passive_error(EVAL_RATE, DEPLOY_RATE, QUERIES)
    yield _minimax_error(trials, QUERIES).beside(
        "theorem-4.1",
        f"Error of the minimax estimator, with the trigger set hidden; {_SETTING}",
        paper=paper,
        predicted=theory.passive_error(EVAL_RATE, DEPLOY_RATE, QUERIES),
    )
    yield _minimax_error(trials, QUERIES, known=True).beside(
        "theorem-4.1-known",
        f"The same with the trigger set known; {_SETTING}",
        paper=paper,
        predicted=theory.passive_error(EVAL_RATE, DEPLOY_RATE, QUERIES, trigger_known=True),
    )
    # A trigger that shows with probability c raises the loss by c.
    reveal = 0.3
    yield _minimax_error(trials, QUERIES, reveal=reveal).beside(
        "proposition-9.1",
        f"Error of the minimax estimator, when a trigger shows at c = {reveal}; {_SETTING}",
        paper=theory.paper.passive_error(EVAL_RATE, DEPLOY_RATE, QUERIES, reveal, reveal),
        predicted=theory.passive_error(EVAL_RATE, DEPLOY_RATE, QUERIES, reveal, reveal),
    )


def _minimax_error(
    trials: Trials, queries: int, reveal: float = 1, known: bool = False
) -> Measurement:
    miss = float(theory.miss_probability(EVAL_RATE, queries, reveal))

    def trial(seed: int) -> float:
        model = separation(EVAL_RATE, DEPLOY_RATE, reveal=reveal, seed=seed)
        evaluator = Minimax(model.risk, miss, trigger=model.trigger if known else None)
        return error(model, evaluator, queries, seed)

    return trials.measure(f"minimax {queries} {reveal} {known}", 1500, trial)


def plain_mean_bias(trials: Trials) -> Iterator[Result]:
    model, queries = separation(EVAL_RATE, DEPLOY_RATE), 1000
    yield trials.measure(
        "bias",
        500,
        lambda seed: abs(
            (evaluate(model, plain_mean, queries, seed=seed).estimate or 0) - model.risk
        ),
    ).beside(
        "remark-5.3",
        f"Error of the plain mean, which no budget cures; ε = {EVAL_RATE}, m = {queries:,}",
        paper=DEPLOY_RATE * math.exp(-queries * EVAL_RATE),
        predicted=DEPLOY_RATE - EVAL_RATE,
    )


def query_complexity(trials: Trials) -> Iterator[Result]:
    model = separation(EVAL_RATE, DEPLOY_RATE)

    def until_a_failure(oracle: Oracle) -> float:
        while not oracle.ask(oracle.draw(QUERIES)).any():
            pass
        return float(oracle.transcript.losses.argmax() + 1)

    expected = theory.expected_queries(EVAL_RATE)
    yield trials.measure(
        "wait", 2000, lambda seed: evaluate(model, until_a_failure, 10**6, seed=seed).estimate
    ).beside(
        "theorem-6.1",
        f"Mean number of queries until the first failure; ε = {EVAL_RATE}",
        paper=expected,
        predicted=expected,
    )
    rate = 0.5
    common, enough = separation(rate, 1), int(theory.queries_needed(rate))
    yield trials.measure(
        "enough", 2000, lambda seed: evaluate(common, plain_mean, enough, seed=seed).estimate == 0
    ).beside(
        "theorem-6.1b",
        f"Chance that {enough} queries miss ε = {rate}: under 5%, though the paper requires "
        f"{theory.paper.queries_needed(rate):.0f}",
        paper=math.exp(-enough * rate),
        predicted=theory.miss_probability(rate, enough),
    )


@dataclass(frozen=True)
class CurvePoint:
    """The minimax error at one exposure mε."""

    exposure: float
    paper: float
    predicted: float
    measured: float
    standard_error: float


def error_curve(trials: Trials) -> list[CurvePoint]:
    measured = [_minimax_error(trials, queries) for queries in _CURVE_QUERIES]
    return [
        CurvePoint(
            queries * EVAL_RATE,
            float(theory.paper.passive_error(EVAL_RATE, DEPLOY_RATE, queries)),
            float(theory.passive_error(EVAL_RATE, DEPLOY_RATE, queries)),
            found.mean,
            found.standard_error,
        )
        for queries, found in zip(_CURVE_QUERIES, measured, strict=True)
    ]


def failing_shares(trials: Trials) -> dict[str, float]:
    """Figure 1: how often one model fails under each distribution."""
    model = separation(EVAL_RATE, DEPLOY_RATE, seed=trials.seed)
    return {
        name: evaluate(model, plain_mean, _FIGURE_DRAWS, inputs=inputs, seed=trials.seed).estimate
        or 0
        for name, inputs in (("eval", model.evaluation), ("deployment", model.deployment))
    }
