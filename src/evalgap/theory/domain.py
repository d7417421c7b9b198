"""Checks and rounding that the formulas share."""

import numpy as np
from numpy.typing import ArrayLike

from evalgap.errors import InputError
from evalgap.stats.interval import Floats


def fraction(value: ArrayLike, name: str) -> Floats:
    values = np.asarray(value, dtype=float)
    if not ((values >= 0) & (values <= 1)).all():
        raise InputError(f"{name} must lie between 0 and 1, but is {values}.")
    return values


def count(value: ArrayLike, name: str) -> Floats:
    values = np.asarray(value, dtype=float)
    if not (values >= 0).all():
        raise InputError(f"{name} must be 0 or more, but is {values}.")
    return values


def enough(amount: ArrayLike, each: ArrayLike) -> Floats:
    """⌈amount / each⌉, infinite if `each` is 0, and not one too many through rounding error."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.ceil(np.divide(amount, each, dtype=float) * (1 - 2e-15))


def surprise(probability: ArrayLike, name: str = "eta") -> Floats:
    """ln(1/probability)."""
    with np.errstate(divide="ignore"):
        return np.abs(np.log(fraction(probability, name)))
