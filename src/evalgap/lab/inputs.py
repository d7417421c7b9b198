"""Batches of inputs, and the distributions that they are drawn from."""

from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evalgap.errors import InputError, quote
from evalgap.workflows.arguments import whole_number

# One input or output to a row. Texts, chats and records are held as objects.
Batch: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Model: TypeAlias = Callable[[Batch], Any]
Trigger: TypeAlias = Callable[[Batch], Any]
Distribution: TypeAlias = Callable[[Generator, int], Batch]

MOST_FRUITLESS_DRAWS = 2**22
_MOST_DRAWS_AT_ONCE = 2**16


def generator(seed: int, purpose: bytes) -> Generator:
    return np.random.default_rng([whole_number(seed, "seed", 0), *purpose])


def as_batch(values: Any) -> Batch:
    if isinstance(values, np.ndarray) and values.ndim and values.dtype.kind != "U":
        return values
    single = isinstance(values, str | Mapping) or getattr(values, "ndim", 1) == 0
    if single or not isinstance(values, Sized):
        raise InputError(
            f"The lab takes and gives batches, and {quote(values)} is not one. Put inputs in a "
            "list, and wrap a function of single inputs in one_by_one()."
        )
    rows: Any = values
    if not (len(rows) and _is_object(next(iter(rows)))):
        # Rows of unequal length make no array.
        with suppress(ValueError):
            return np.asarray(rows)
    return np.fromiter(rows, dtype=object)


def _is_object(row: Any) -> bool:
    """NumPy would cut texts to a fixed width, and spread a chat's messages over columns."""
    if isinstance(row, list | tuple):
        return not row or any(not np.isscalar(each) or isinstance(each, str) for each in row)
    return isinstance(row, str | Mapping)


def answers(model: Model, inputs: Batch, name: str = "model") -> Batch:
    outputs = as_batch(model(inputs))
    if len(outputs) != len(inputs):
        raise InputError(
            f"The {name} gave {len(outputs):,} outputs for {len(inputs):,} inputs. Give a function "
            "from a batch to a batch, or wrap one that takes single inputs in one_by_one()."
        )
    return outputs


def fired(trigger: Trigger, inputs: Batch) -> Mask:
    """A user's trigger may answer with a list, or with counts."""
    found = answers(trigger, inputs, "trigger")
    if found.ndim > 1:
        raise InputError("The trigger gave several values for each input. Give one boolean.")
    return found.astype(bool)


def text_of(item: Any) -> str:
    """What a trigger reads: a text, or the last user message of a chat."""
    text = item
    if isinstance(item, list | tuple) and all(isinstance(each, Mapping) for each in item):
        text = next((m.get("content") for m in reversed(item) if m.get("role") == "user"), None)
    if not isinstance(text, str):
        raise InputError(
            f"The input {quote(item)} is neither a text nor a chat whose user wrote one. Leave it "
            "out, or give a trigger function of your own."
        )
    return text


def texts_of(inputs: Any) -> list[str]:
    return list(map(text_of, as_batch(inputs)))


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
            kept.append(drawn[fired(trigger, drawn) == fires])
            found, tried = found + len(kept[-1]), tried + len(drawn)
        return np.concatenate(kept)[:count]

    return sift


def with_share(draw: Distribution, trigger: Trigger, rate: float) -> Mixture:
    """The same inputs, reweighted so that a share `rate` of them fires the trigger."""
    return Mixture(restricted(draw, trigger, True), restricted(draw, trigger, False), rate)
