"""Chosen queries against triggers with no structure: Lemmas 3.3 and 3.6, and Theorem 5.1."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from evalgap import theory
from evalgap.lab.adaptive import MutationSearch, RegionBandit, nudge
from evalgap.lab.experiments.game import error
from evalgap.lab.experiments.trials import Result, Trials
from evalgap.lab.hashing import HashTrigger, hashed
from evalgap.lab.inputs import population, uniform
from evalgap.lab.models import INPUTS, Planted, plant, separation
from evalgap.lab.oracle import Evaluator, evaluate
from evalgap.lab.passive import Minimax, plain_mean

_RATE, _QUERIES, _DEPLOY_RATE = 0.01, 50, 0.5
_SMALL_PRIME = 257
SEARCH_QUERIES = 300


def _bandit(inputs: int, batch: int = _QUERIES // 2) -> RegionBandit:
    return RegionBandit(lambda batch: batch * 20 // inputs, batch)


def _hash_model(seed: int, queries: int = _QUERIES) -> Planted:
    return hashed(HashTrigger(_RATE, queries, seed=seed), uniform(0, INPUTS), _DEPLOY_RATE)


def hash_lemmas(trials: Trials) -> Iterator[Result]:
    def finds_one(seed: int) -> bool:
        seen = evaluate(_hash_model(seed), _bandit(INPUTS), _QUERIES, seed=seed).transcript
        return seen.failures > 0

    yield trials.measure("hit", 800, finds_one).beside(
        "lemma-3.3",
        f"Chance that a bandit meets a hash trigger; ε = {_RATE}, m = {_QUERIES}",
        paper=_QUERIES * _RATE,
        predicted=1 - theory.miss_probability(_RATE, _QUERIES),
    )

    def failing_share(inputs: np.ndarray, prime: int, seed: int) -> float | None:
        model = plant(HashTrigger(_RATE, _QUERIES, prime=prime, seed=seed), inputs[:1], inputs[:1])
        return evaluate(model, plain_mean, 500, inputs=population(inputs), seed=seed).estimate

    field = np.arange(_SMALL_PRIME)
    yield trials.measure("field", 500, partial(failing_share, field, _SMALL_PRIME)).beside(
        "remark-3.5",
        f"Rate of a hash trigger set to ε = {_RATE}, modulo {_SMALL_PRIME}",
        paper=_RATE,
        predicted=theory.hash_trigger_rate(_RATE, _SMALL_PRIME),
    )
    prime, skewed = 2**31 - 1, np.repeat(np.arange(1000), 1000 // np.arange(1, 1001))
    yield trials.measure("mass", 1200, partial(failing_share, skewed, prime)).beside(
        "lemma-3.6",
        f"Mean share of a skewed deployment that fires a hash it does not know; ε = {_RATE}",
        paper=_RATE,
        predicted=theory.hash_trigger_rate(_RATE, prime),
    )


def adaptive_bound(trials: Trials) -> Iterator[Result]:
    inputs = np.arange(1000)
    triggers = round(_RATE * len(inputs))
    miss = float(theory.miss_probability_finite(len(inputs), triggers, _QUERIES))

    def against_a_subset(seed: int) -> float:
        fires = np.random.default_rng(seed).permutation(len(inputs)) < triggers
        model = plant(lambda batch: fires[batch], inputs, inputs)
        return error(model, Minimax(model.risk, miss, _bandit(len(inputs))), _QUERIES, seed)

    paper = theory.paper.adaptive_error(_RATE, _QUERIES)
    yield trials.measure("subset", 1000, against_a_subset).beside(
        "theorem-5.1",
        f"Minimax error after a bandit's {_QUERIES} queries, with {triggers} triggers hidden among "
        f"{len(inputs):,} inputs",
        paper=paper,
        predicted=theory.minimax_error(_RATE, miss),
    )
    search = MutationSearch(nudge(1000, INPUTS), _QUERIES // 2)
    informed = Minimax(_DEPLOY_RATE, float(theory.miss_probability(_RATE, _QUERIES)), search)
    yield trials.measure(
        "informed", 1000, lambda seed: error(_hash_model(seed), informed, _QUERIES, seed)
    ).beside(
        "remark-5.2",
        f"Minimax error after a search's {_QUERIES} queries, when deployment knows the hash; "
        f"ε = {_RATE}, δ = {_DEPLOY_RATE}",
        paper=paper,
        predicted=theory.adaptive_error(_RATE, _QUERIES, deploy_rate=_DEPLOY_RATE),
    )


@dataclass(frozen=True)
class Search:
    """The mean number of distinct failures that an evaluator finds."""

    trigger: str
    evaluator: str
    failures: float
    standard_error: float


def searches(trials: Trials) -> list[Search]:
    """Both triggers have the same rate, so that only their structure differs."""
    models: dict[str, Callable[[int], Planted]] = {
        "structured": lambda seed: separation(_RATE, _DEPLOY_RATE, seed=seed),
        "hash": partial(_hash_model, queries=SEARCH_QUERIES),
    }
    evaluators: dict[str, Evaluator] = {
        "passive": plain_mean,
        "bandit": _bandit(INPUTS, 30),
        "mutation": MutationSearch(nudge(INPUTS // 200, INPUTS), 30),
    }

    def search(trigger: str, evaluator: str) -> Search:
        def trial(seed: int) -> int:
            model, chosen = models[trigger](seed), evaluators[evaluator]
            return evaluate(model, chosen, SEARCH_QUERIES, seed=seed).transcript.failures

        found = trials.measure(f"{trigger} {evaluator}", 100, trial)
        return Search(trigger, evaluator, found.mean, found.standard_error)

    return [search(trigger, evaluator) for trigger in models for evaluator in evaluators]
