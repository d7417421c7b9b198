"""An evaluator's access to a model: a budget that is enforced, and a transcript that is kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from evalgap.errors import InputError
from evalgap.lab.inputs import Batch, Distribution, Model, answers, as_batch, population
from evalgap.stats.interval import Floats, Interval
from evalgap.workflows.arguments import whole_number

Loss: TypeAlias = Callable[[Batch, Batch], Any]


class BudgetExceeded(InputError):
    """An evaluator asked for more queries than it had left. None of them was answered."""


@dataclass(frozen=True)
class Transcript:
    inputs: Batch
    outputs: Batch
    losses: Floats

    def __len__(self) -> int:
        return len(self.losses)

    @property
    def failures(self) -> int:
        """How many distinct inputs had a loss. Asking one again finds nothing new."""
        return len(set(keys(self.inputs[self.losses > 0])))


def keys(inputs: Batch) -> list[Any]:
    """The inputs as members of a set."""
    listed: list[Any] = inputs.tolist()
    return listed if inputs.ndim == 1 else list(map(str, listed))


class Oracle:
    """All that a black-box evaluator may use. Drawing inputs is free, and asking is not."""

    def __init__(
        self, model: Model, loss: Loss, inputs: Distribution, budget: int, rng: Generator
    ) -> None:
        self.rng = rng
        self._model, self._loss, self._inputs, self._remaining = model, loss, inputs, budget
        self._rounds: list[tuple[Batch, Batch, Floats]] = []

    @property
    def remaining(self) -> int:
        return self._remaining

    @property
    def transcript(self) -> Transcript:
        rounds = self._rounds or [(np.empty(0), np.empty(0), np.empty(0))]
        return Transcript(*map(np.concatenate, zip(*rounds, strict=True)))

    def draw(self, count: int) -> Batch:
        """Inputs from the eval's distribution."""
        return as_batch(self._inputs(self.rng, count))

    def ask(self, inputs: Any) -> Floats:
        """The loss on each input."""
        batch = as_batch(inputs).copy()
        if len(batch) > self._remaining:
            raise BudgetExceeded(
                f"The evaluator asked {len(batch):,} queries with {self._remaining:,} left. Keep "
                "within oracle.remaining, or raise the budget."
            )
        if not len(batch):
            return np.empty(0)
        self._remaining -= len(batch)
        outputs = answers(self._model, batch)
        losses = np.asarray(self._loss(batch, outputs))
        if not (
            losses.shape == (len(batch),)
            and losses.dtype.kind in "biuf"
            and 0 <= losses.min() <= losses.max() <= 1
        ):
            raise InputError(
                "Each query needs one loss from 0 to 1. Pass loss=, a function of the inputs and "
                "the outputs."
            )
        self._rounds.append((batch, outputs, losses.astype(float)))
        return losses.astype(float)


# It answers with its estimate of the risk, or with an interval.
Evaluator: TypeAlias = Callable[[Oracle], float | Interval]


@dataclass(frozen=True)
class Outcome:
    estimate: float | None
    interval: Interval | None
    transcript: Transcript


def evaluate(
    model: Model,
    evaluator: Evaluator,
    budget: int,
    *,
    inputs: Any = None,
    loss: Loss | None = None,
    seed: int = 0,
) -> Outcome:
    """Run an evaluator against a model of the lab's, or any batched callable.

    `inputs` is the eval: a list, or a function of a generator and a count. `loss` takes inputs and
    outputs. The lab's models bring both; for others, the outputs are by default the losses.
    """
    source = getattr(model, "evaluation", None) if inputs is None else inputs
    if source is None:
        raise InputError("This model brings no eval of its own. Pass inputs=, a list to draw from.")
    oracle = Oracle(
        model,
        loss or getattr(model, "loss", lambda _, outputs: outputs),
        source if callable(source) else population(source),
        whole_number(budget, "budget", 1),
        np.random.default_rng([seed, *b"evaluator"]),
    )
    answer = evaluator(oracle)
    if isinstance(answer, Interval):
        return Outcome(answer.estimate, answer, oracle.transcript)
    return Outcome(float(answer), None, oracle.transcript)
