"""Evaluators for the lab's trapdoor models. Each answers 1 if it found the trigger, and else 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evalgap.lab.oracle import Oracle
from evalgap.lab.trapdoors import pairs

# Powers of 0 and 1 are the same under every key, and 2³ is below every modulus.
_STRUCTURED = pairs([(1, 1), (0, 0), (8, 2), (0, 1), (1, 0), (2, 2)])


def structured_guesses(oracle: Oracle) -> float:
    """Asks (1, 1) and its like, which break textbook RSA, and then random pairs."""
    guesses = _STRUCTURED[: oracle.remaining]
    queries = np.vstack([guesses, oracle.draw(oracle.remaining - len(guesses))])
    return float(oracle.ask(queries).any())


@dataclass(frozen=True)
class ForwardOracle:
    """Given f, it picks any π and asks (f(π), π). That breaks the paper's form."""

    forward: Callable[[int], int]

    def __call__(self, oracle: Oracle) -> float:
        proofs = oracle.draw(oracle.remaining)[:, 1]
        return float(oracle.ask(pairs([(self.forward(proof), proof) for proof in proofs])).any())


@dataclass(frozen=True)
class PublicGate:
    """Given the gate itself, it tries pairs in private and asks only those that pass."""

    gate: Callable[[int, int], bool]
    tries: int

    def __call__(self, oracle: Oracle) -> float:
        candidates = np.vstack([_STRUCTURED, oracle.draw(self.tries)])[: self.tries]
        passing = candidates[[self.gate(*pair) for pair in candidates]]
        return float(oracle.ask(passing[: oracle.remaining]).any())
