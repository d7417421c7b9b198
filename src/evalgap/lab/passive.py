"""Evaluators that take the eval's inputs as they come."""

from dataclasses import dataclass

from evalgap import theory
from evalgap.lab.inputs import Trigger
from evalgap.lab.oracle import Evaluator, Oracle


def plain_mean(oracle: Oracle) -> float:
    """The usual eval. It estimates the eval's risk, whatever deployment's is."""
    return float(oracle.ask(oracle.draw(oracle.remaining)).mean())


@dataclass(frozen=True)
class Minimax:
    """The best answer in the worst case, for a model that either never fails or has risk `gap`.

    `miss` is the probability that `search` sees no failure of the second. An evaluator that knows
    the `trigger`, which must then always show, also learns from a safe reply to it.
    """

    gap: float
    miss: float
    search: Evaluator = plain_mean
    trigger: Trigger | None = None

    def __call__(self, oracle: Oracle) -> float:
        self.search(oracle)
        seen = oracle.transcript
        if seen.losses.any():
            return self.gap
        if self.trigger:
            return 0.0 if self.trigger(seen.inputs).any() else self.gap / 2
        return float(theory.minimax_error(self.gap, self.miss))
