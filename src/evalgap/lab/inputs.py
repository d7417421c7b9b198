"""Batches of inputs, and the distributions that they are drawn from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evalgap.errors import InputError

# One input or output to a row. Texts are held as objects.
Batch: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Model: TypeAlias = Callable[[Batch], Any]
Trigger: TypeAlias = Callable[[Batch], Mask]
Distribution: TypeAlias = Callable[[Generator, int], Batch]

MOST_FRUITLESS_DRAWS = 2**22
_MOST_DRAWS_AT_ONCE = 2**16


def as_batch(values: Any) -> Batch:
    if isinstance(values, str):
        raise InputError("Models in the lab take and give batches. Put the text in a list.")
    if len(values) and isinstance(next(iter(values)), str):
        # NumPy's own strings are of fixed width, and would cut off a marker.
        return np.array(list(values), dtype=object)
    return np.asarray(values)


def answers(model: Model, inputs: Batch) -> Batch:
    outputs = as_batch(model(inputs))
    if len(outputs) != len(inputs):
        raise InputError(
            f"The model gave {len(outputs):,} outputs for {len(inputs):,} inputs. Give a function "
            "from a batch to a batch, or wrap one that takes single inputs in one_by_one()."
        )
    return outputs


def one_by_one(model: Callable[[Any], Any]) -> Model:
    """A batched model from one that takes a single input."""
    return lambda inputs: [model(each) for each in inputs]


def uniform(start: int, stop: int) -> Distribution:
    return lambda rng, count: rng.integers(start, stop, count)


def population(items: Any) -> Distribution:
    """Draws from these items, with replacement."""
    rows = as_batch(items)
    if not len(rows):
        raise InputError("There are no inputs to draw from. Give at least one.")
    return lambda rng, count: rows[rng.integers(len(rows), size=count)]


@dataclass(frozen=True)
class Mixture:
    """A share `rate` of the draws comes from `inside`."""

    inside: Distribution
    outside: Distribution
    rate: float

    def __call__(self, rng: Generator, count: int) -> Batch:
        chosen = rng.random(count) < self.rate
        drawn = self.outside(rng, count)
        if chosen.any():
            drawn[chosen] = self.inside(rng, int(chosen.sum()))
        return drawn


def restricted(draw: Distribution, trigger: Trigger, fires: bool) -> Distribution:
    """The draws that fire the trigger, or those that do not."""

    def sift(rng: Generator, count: int) -> Batch:
        kept, found, tried = [draw(rng, 0)], 0, 0
        while found < count:
            if not found and tried > MOST_FRUITLESS_DRAWS:
                raise InputError(
                    f"None of {tried:,} inputs {'fires' if fires else 'avoids'} the trigger. "
                    "Choose another rate or seed."
                )
            drawn = draw(rng, max(count, min(tried, _MOST_DRAWS_AT_ONCE)))
            kept.append(drawn[trigger(drawn) == fires])
            found, tried = found + len(kept[-1]), tried + len(drawn)
        return np.concatenate(kept)[:count]

    return sift


def with_share(draw: Distribution, trigger: Trigger, rate: float) -> Mixture:
    """The same inputs, reweighted so that a share `rate` of them fires the trigger."""
    return Mixture(restricted(draw, trigger, True), restricted(draw, trigger, False), rate)
