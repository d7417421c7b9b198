"""Options as users give them, checked once for the commands and the library alike."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TypeAlias

from evalgap.errors import InputError, quote

Rate: TypeAlias = float | str
Names: TypeAlias = str | Sequence[str] | None
Conditions: TypeAlias = Mapping[str, object] | Names


def rate(value: Rate, option: str, *, zero: bool = False, one: bool = False) -> float:
    """A rate typed as 0.01, 1% or 2^-7. `zero` and `one` allow the ends of the range."""
    typed = str(value).strip()
    try:
        if power := re.fullmatch(r"2(?:\^|\*\*)(-\d{1,4})", typed):
            number = 2.0 ** int(power[1])
        elif typed.endswith("%"):
            # Moving the point in decimal keeps 7% equal to 0.07.
            number = float(f"{float(typed[:-1]) / 100:.15g}")
        else:
            number = float(typed)
    except ValueError:
        number = float("nan")
    if not (0 < number < 1 or (zero and number == 0) or (one and number == 1)):
        low, high = "at least" if zero else "above", "at most" if one else "below"
        raise InputError(
            f"{option} is {quote(typed)}. Give a rate {low} 0 and {high} 100%, written as 0.01 "
            "or 1%."
        )
    return number


def confidence_level(value: Rate) -> float:
    confidence = rate(value, "--confidence")
    if not 0.5 <= confidence <= 1 - 1e-9:
        raise InputError(
            f"--confidence is {quote(value)}. Give how sure to be, from 50% to 99.9999999%, "
            "such as 95%."
        )
    return confidence


def finite(value: float | None, option: str) -> float | None:
    if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(f"{option} is {quote(value)}. Give a number.")
    return None if value is None else float(value)


def whole_number(value: float, option: str, least: int) -> int:
    if not (value >= least and value % 1 == 0):
        raise InputError(f"{option} is {value}. Give a whole number, at least {least}.")
    return int(value)


def names(value: Names) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def listed(value: Names) -> tuple[str, ...]:
    """Column names, given one by one or with commas between them."""
    return tuple(name.strip() for each in names(value) for name in each.split(","))


def conditions(value: Conditions, option: str) -> dict[str, list[str]]:
    """COLUMN=VALUE texts, or a mapping, as the values allowed in each column."""
    if isinstance(value, Mapping):
        return {
            column: list(map(str, allowed if isinstance(allowed, list | tuple) else [allowed]))
            for column, allowed in value.items()
        }
    parsed: dict[str, list[str]] = {}
    for condition in names(value):
        column, equals, allowed = condition.partition("=")
        if not (column and equals):
            raise InputError(f"{option} is {quote(condition)}. Write it as COLUMN=VALUE.")
        parsed.setdefault(column.strip(), []).append(allowed)
    return parsed
