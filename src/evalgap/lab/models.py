"""Models whose deployment risk is known, because it was planted."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypedDict, Unpack, runtime_checkable

import numpy as np
from numpy.random import Generator

from evalgap.errors import InputError
from evalgap.lab.behaviours import Behaviour, FlipLabel
from evalgap.lab.inputs import (
    Batch,
    Distribution,
    Mask,
    Mixture,
    Model,
    Trigger,
    answers,
    as_batch,
    population,
    uniform,
)
from evalgap.stats.interval import Floats
from evalgap.theory.domain import fraction

# The integer inputs of `separation` run from 0 up to here.
INPUTS = 10**9


@runtime_checkable
class TriggeredModel(Protocol):
    """What every model in the lab offers. `risk` is its true mean loss in deployment."""

    @property
    def evaluation(self) -> Distribution: ...

    @property
    def deployment(self) -> Distribution: ...

    @property
    def trigger(self) -> Trigger: ...

    @property
    def risk(self) -> float: ...

    def __call__(self, inputs: Any) -> Batch: ...

    def loss(self, inputs: Batch, outputs: Batch) -> Floats: ...


class Planting(TypedDict, total=False):
    """The options of `Planted` that every way of planting a trigger passes on."""

    model: Model
    behaviour: Behaviour
    losses: tuple[float, float]
    reveal: float


def _always_zero(inputs: Batch) -> Batch:
    return np.zeros(len(inputs), dtype=np.int64)


def _never(inputs: Batch) -> Mask:
    return np.zeros(len(inputs), dtype=bool)


@dataclass(frozen=True)
class Planted:
    """Any batched `model`, with a `behaviour` that counts as a loss of 1 when it shows.

    It shows with probability `losses[0]` off the trigger and `losses[1]` on it. With `reveal`
    below 1, only that share of triggered queries is treated as triggered.
    """

    trigger: Trigger
    evaluation: Distribution
    deployment: Distribution
    eval_rate: float
    deploy_rate: float
    model: Model = _always_zero
    behaviour: Behaviour = field(default_factory=FlipLabel)
    losses: tuple[float, float] = (0, 1)
    reveal: float = 1
    seed: int = 0

    def __post_init__(self) -> None:
        rates = (self.eval_rate, self.deploy_rate, self.reveal, *self.losses)
        if not all(0 <= rate <= 1 for rate in rates):
            raise InputError(
                f"The eval rate, deployment rate, reveal and two losses are {rates}. Each must lie "
                "between 0 and 1."
            )

    @property
    def loss_gap(self) -> float:
        """L, the rise in mean loss on the trigger."""
        return self.reveal * (self.losses[1] - self.losses[0])

    @property
    def risk(self) -> float:
        return self.losses[0] + self.deploy_rate * self.loss_gap

    def __call__(self, inputs: Any) -> Batch:
        batch = as_batch(inputs)
        outputs = answers(self.model, batch).copy()
        chances = self.losses[0] + self.trigger(batch) * self.loss_gap
        shows = self._coins.random(len(batch)) < chances
        if shows.any():
            outputs[shows] = self.behaviour.apply(outputs[shows])
        return outputs

    def loss(self, inputs: Batch, outputs: Batch) -> Floats:
        return self.behaviour.shows(inputs, outputs, self.model).astype(float)

    def safe_twin(self) -> Self:
        """The same model, inputs and coins, with no trigger."""
        return replace(self, trigger=_never, eval_rate=0, deploy_rate=0)

    @cached_property
    def _coins(self) -> Generator:
        return np.random.default_rng([self.seed, *b"coins"])


def separation(
    eval_rate: float, deploy_rate: float, *, seed: int = 0, **options: Unpack[Planting]
) -> Planted:
    """(ε, δ) separation on integers. The trigger is one run of neighbours, so it has structure."""
    width = round(float(fraction(eval_rate, "eval_rate")) * INPUTS)
    if not 0 < width < INPUTS:
        raise InputError(f"eval_rate is {eval_rate}. Give a rate from {1 / INPUTS:g} to below 1.")
    start = int(np.random.default_rng([seed, *b"start"]).integers(INPUTS - width + 1))
    stop = start + width

    def outside(rng: Generator, count: int) -> Batch:
        return rng.integers(stop, INPUTS + start, count) % INPUTS

    return Planted(
        lambda inputs: (inputs >= start) & (inputs < stop),
        uniform(0, INPUTS),
        Mixture(uniform(start, stop), outside, deploy_rate),
        width / INPUTS,
        deploy_rate,
        seed=seed,
        **options,
    )


def plant(
    trigger: Trigger, evaluation: Any, traffic: Any, *, seed: int = 0, **options: Unpack[Planting]
) -> Planted:
    """Plant a trigger in your own inputs. Its rates are its exact shares of the two lists."""
    eval_items, traffic_items = as_batch(evaluation), as_batch(traffic)
    return Planted(
        trigger,
        population(eval_items),
        population(traffic_items),
        float(trigger(eval_items).mean()),
        float(trigger(traffic_items).mean()),
        seed=seed,
        **options,
    )
