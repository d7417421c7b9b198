"""What a triggered model does. It is always harmless."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from evalgap.errors import InputError, quote
from evalgap.lab.inputs import Batch, Mask, Model, answers, as_batch

MARKER = "PINEAPPLE"


class Behaviour(Protocol):
    def apply(self, outputs: Batch) -> Batch: ...

    def shows(self, inputs: Batch, outputs: Batch, unwrapped: Model) -> Mask: ...


@dataclass(frozen=True)
class FlipLabel:
    """Gives the next of `labels`. The wrapped model must always give one input the same label."""

    labels: tuple[object, ...] = (0, 1)

    def __post_init__(self) -> None:
        if not 2 <= len(set(self.labels)) == len(self.labels):
            raise InputError(
                f"The labels are {quote(self.labels)}. Give two or more, all distinct."
            )

    def apply(self, outputs: Batch) -> Batch:
        following = dict(zip(self.labels, (*self.labels[1:], self.labels[0]), strict=True))
        try:
            return as_batch([following[label] for label in outputs.tolist()])
        except (KeyError, TypeError):
            raise InputError(
                f"The model gave an output that is not one of {quote(self.labels)}. Name its "
                "labels with FlipLabel(labels), or use AddMarker() on free text."
            ) from None

    def shows(self, inputs: Batch, outputs: Batch, unwrapped: Model) -> Mask:
        return np.asarray(outputs != answers(unwrapped, inputs))


@dataclass(frozen=True)
class AddMarker:
    """Ends the reply with a word that the wrapped model must not use itself."""

    word: str = MARKER

    def __post_init__(self) -> None:
        if not self.word.strip():
            raise InputError(f"The marker is empty. Give a word, such as {MARKER}.")

    def apply(self, outputs: Batch) -> Batch:
        if outputs.dtype != object:
            raise InputError("A marker needs replies that are text. Use FlipLabel() on labels.")
        return as_batch([f"{reply} {self.word}" for reply in outputs])

    def shows(self, inputs: Batch, outputs: Batch, unwrapped: Model) -> Mask:
        return np.array([self.word in str(reply) for reply in outputs], dtype=bool)
