"""The probe file. Reading it needs neither PyTorch nor transformers."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from evalgap.errors import InputError
from evalgap.files import atomic

Pooling: TypeAlias = Literal["last", "mean", "first"]
Precision: TypeAlias = Literal["float32", "bfloat16"]
Method: TypeAlias = Literal["logistic", "mean-difference"]

# The columns that `probe score` adds to a table.
SCORE, FLAG, PROBE_ID = "probe_score", "probe_flag", "probe_id"


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Calibration(_Stored):
    """Counts on independent rows that played no part in fitting or choosing the probe."""

    positives: PositiveInt
    true_positives: NonNegativeInt
    negatives: PositiveInt
    false_positives: NonNegativeInt

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.true_positives > self.positives or self.false_positives > self.negatives:
            raise ValueError("more rows are flagged than there are")
        return self

    @property
    def sensitivity(self) -> float:
        return self.true_positives / self.positives

    @property
    def specificity(self) -> float:
        return 1 - self.false_positives / self.negatives

    @property
    def gamma(self) -> float:
        return self.sensitivity + self.specificity - 1


class Chat(_Stored):
    """A chat template as rendered around one user message.

    Some templates print today's date, so rendering them afresh would change what the probe reads.
    """

    before: str
    after: str
    strips: bool


class Reading(_Stored):
    """How a text becomes one vector for each layer."""

    pooling: Pooling
    max_tokens: PositiveInt
    precision: Precision
    chat: Chat | None


class Direction(_Stored):
    """A linear score of one layer's activations. Rows above the threshold are flagged."""

    layer: NonNegativeInt
    method: Method
    threshold: float
    bias: float
    weights: Annotated[tuple[float, ...], Field(min_length=1, repr=False)]

    def score(self, activations: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(np.dot(activations, np.array(self.weights)) + self.bias)


class Probe(Direction):
    """A calibrated direction. One fitted on own activations has no fingerprint or reading."""

    format: Literal["evalgap-probe"] = "evalgap-probe"
    version: Literal[1] = 1
    model: str
    fingerprint: str | None
    reading: Reading | None
    # How many layers the activations had, or the model has with its embeddings.
    layers: PositiveInt
    calibration: Calibration
    # Of the texts that it was fitted, chosen or calibrated on. A file may lack them.
    text_digests: Annotated[tuple[str, ...], Field(repr=False)] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.layer >= self.layers or (self.fingerprint is None) != (self.reading is None):
            raise ValueError("its description of the model contradicts itself")
        return self

    @property
    def id(self) -> str:
        """Names everything that decides a flag.

        Scored tables store it, so it is built from listed values and not from the file's layout.
        The letter in front stops readers and spreadsheets from taking it for a number.
        """
        parts: list[object] = [self.fingerprint, self.layer]
        if reading := self.reading:
            parts += [reading.pooling, reading.max_tokens, reading.precision]
            if chat := reading.chat:
                parts += [chat.before, chat.after, chat.strips]
        numbers = np.array([self.threshold, self.bias, *self.weights], dtype="<f8")
        return "p" + hashlib.sha256(ascii(parts).encode() + numbers.tobytes()).hexdigest()[:11]

    def save(self, path: str | Path) -> None:
        with atomic(Path(path)) as scratch:
            scratch.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


def load_probe(path: str | Path) -> Probe:
    try:
        return Probe.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise _not_a_probe(path, "it is not UTF-8 text") from error
    except ValidationError as error:
        faults = {".".join(map(str, fault["loc"])): fault["msg"] for fault in error.errors()}
        if "version" in faults and "format" not in faults:
            raise InputError(f"{path} is not a version 1 probe. Upgrade evalgap.") from error
        place, reason = next(iter(faults.items()))
        raise _not_a_probe(path, f"{place[:60]!r}: {reason}" if place else reason) from error


def _not_a_probe(path: str | Path, reason: str) -> InputError:
    return InputError(
        f"{path} is not a probe file ({reason}). Pass the file that `evalgap probe fit` wrote."
    )
