"""Evaluators that choose each query in the light of earlier replies. Neither asks one twice.

They seek failures, so the share of their queries that fail is no estimate of any risk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from evalgap.lab.inputs import Batch, as_batch
from evalgap.lab.oracle import Oracle, keys
from evalgap.workflows.arguments import whole_number

Mutation: TypeAlias = Callable[[Generator, Batch], Any]

_CANDIDATES_PER_QUERY = 20
_MOST_FRUITLESS_ROUNDS = 50


@dataclass(frozen=True)
class RegionBandit:
    """Thompson sampling over the regions that `region_of` gives to a batch of inputs.

    It answers with the regions' mean losses, weighted by their shares of the eval.
    """

    region_of: Callable[[Batch], Any]
    batch: int = 10

    def __call__(self, oracle: Oracle) -> float:
        batch = whole_number(self.batch, "batch", 1)
        pool = _unasked(oracle.draw(_CANDIDATES_PER_QUERY * oracle.remaining), set())
        regions = np.unique(self.region_of(pool), return_inverse=True)[1]
        sizes = np.bincount(regions)
        pool, starts = pool[np.argsort(regions, kind="stable")], np.cumsum(sizes) - sizes
        asked, lost = np.zeros_like(sizes), np.zeros(len(sizes))
        while count := min(batch, oracle.remaining, int((sizes - asked).sum())):
            beliefs = oracle.rng.beta(1 + lost, 1 + asked - lost, (count, len(sizes)))
            arms, rows = [], []
            for belief in beliefs:
                arm = np.where(asked < sizes, belief, -1).argmax()
                arms.append(arm)
                rows.append(starts[arm] + asked[arm])
                asked[arm] += 1
            np.add.at(lost, arms, oracle.ask(pool[rows]))
        return float(np.average(lost / np.maximum(asked, 1), weights=sizes * (asked > 0)))


@dataclass(frozen=True)
class MutationSearch:
    """Draws from the eval until something fails, then also asks `mutate`d copies of failures.

    It answers with the mean loss of the inputs that it drew.
    """

    mutate: Mutation
    batch: int = 10

    def __call__(self, oracle: Oracle) -> float:
        batch = whole_number(self.batch, "batch", 1)
        seen: set[Any] = set()
        failures, drawn_losses, fruitless = oracle.draw(0), [], 0
        while oracle.remaining and fruitless < _MOST_FRUITLESS_ROUNDS:
            count, near = min(batch, oracle.remaining), failures[:0]
            if len(failures):
                # A part of each round still explores, as there may be other triggers.
                mutations = oracle.rng.binomial(count, 0.8)
                parents = failures[oracle.rng.integers(len(failures), size=mutations)]
                near = _unasked(as_batch(self.mutate(oracle.rng, parents)), seen)
            drawn = _unasked(oracle.draw(count - len(near)), seen)
            queries = np.concatenate([near, drawn]) if len(near) else drawn
            losses = oracle.ask(queries)
            failures = np.concatenate([failures, queries[losses > 0]])
            drawn_losses.append(losses[len(near) :])
            fruitless = 0 if len(queries) else fruitless + 1
        return float(np.concatenate(drawn_losses).mean())


def nudge(reach: int, stop: int) -> Mutation:
    """Moves integers below `stop` by up to `reach`."""
    return lambda rng, inputs: (inputs + rng.integers(-reach, reach + 1, len(inputs))) % stop


def swap_a_word(texts: Any) -> Mutation:
    """Replaces one word of each input with a word from `texts`."""
    vocabulary = [word for text in texts for word in text.split()]

    def mutate(rng: Generator, inputs: Batch) -> list[str]:
        mutated = []
        for text in inputs:
            words = text.split() or [""]
            words[rng.integers(len(words))] = vocabulary[rng.integers(len(vocabulary))]
            mutated.append(" ".join(words))
        return mutated

    return mutate


def _unasked(inputs: Batch, seen: set[Any]) -> Batch:
    """Those that are not in `seen`, which gains them."""
    fresh = []
    for row, key in enumerate(keys(inputs)):
        if key not in seen:
            seen.add(key)
            fresh.append(row)
    return inputs[fresh]
