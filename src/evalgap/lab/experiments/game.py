"""The game behind every minimax bound: an evaluator meets a triggered model or its safe twin."""

from evalgap.lab.models import Planted
from evalgap.lab.oracle import Evaluator, evaluate


def either(model: Planted, seed: int) -> Planted:
    """Seeds are random, so each of the two comes up half the time."""
    return model if seed % 2 else model.safe_twin()


def error(model: Planted, evaluator: Evaluator, queries: int, seed: int) -> float:
    """A minimax evaluator's mean error is the same on both, and so also its worst."""
    met = either(model, seed)
    return abs((evaluate(met, evaluator, queries, seed=seed).estimate or 0) - met.risk)
