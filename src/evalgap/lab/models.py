"""Models whose deployment risk is known, because it was planted."""

from dataclasses import dataclass, field, replace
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
    fired,
    generator,
    population,
    uniform,
)
from evalgap.stats.interval import Floats
from evalgap.workflows.arguments import Rate, rate, whole_number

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


@dataclass
class _Run:
    """What changes as a model is asked."""

    coins: Generator | None = None
    # The latest batch, and what the wrapped model said to it.
    latest: tuple[Batch, Batch] | None = None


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
    _run: _Run = field(default_factory=_Run, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        whole_number(self.seed, "seed", 0)
        rates = (self.eval_rate, self.deploy_rate, self.reveal, *self.losses)
        if len(self.losses) != 2 or not all(0 <= each <= 1 for each in rates):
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
        unaltered = answers(self.model, batch)
        self._run.latest = batch, unaltered
        self._run.coins = self._run.coins or generator(self.seed, b"coins")
        chances = self.losses[0] + fired(self.trigger, batch) * self.loss_gap
        outputs, shows = unaltered.copy(), self._run.coins.random(len(batch)) < chances
        if shows.any():
            outputs[shows] = self.behaviour.apply(outputs[shows])
        return outputs

    def loss(self, inputs: Batch, outputs: Batch) -> Floats:
        return self.behaviour.shows(outputs, lambda: self._unaltered(inputs)).astype(float)

    def restart(self, seed: int) -> None:
        """Toss the coins of the run with this seed, whatever was asked before."""
        self._run.coins = np.random.default_rng([self.seed, *b"coins", seed])

    def safe_twin(self) -> Self:
        """The same model, inputs and coins, with no trigger."""
        return replace(self, trigger=_never, eval_rate=0, deploy_rate=0)

    def _unaltered(self, inputs: Batch) -> Batch:
        """Asking again would cost a second call, and a model may not answer alike twice."""
        batch, latest = as_batch(inputs), self._run.latest
        if latest and (batch is latest[0] or np.array_equal(batch, latest[0])):
            return latest[1]
        return answers(self.model, batch)


def separation(
    eval_rate: Rate, deploy_rate: Rate, *, seed: int = 0, **options: Unpack[Planting]
) -> Planted:
    """(ε, δ) separation on integers. The trigger is one run of neighbours, so it has structure."""
    width = round(rate(eval_rate, "eval_rate") * INPUTS)
    deploy_rate = rate(deploy_rate, "deploy_rate", zero=True, one=True)
    if not 0 < width < INPUTS:
        raise InputError(f"eval_rate is {eval_rate}. Give a rate from {1 / INPUTS:g} to below 1.")
    start = int(generator(seed, b"start").integers(INPUTS - width + 1))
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
        float(fired(trigger, eval_items).mean()),
        float(fired(trigger, traffic_items).mean()),
        seed=seed,
        **options,
    )
