"""Numbers as people read them. A limit is never rounded towards the safe-looking side."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal


def percent(rate: float, rounding: str = ROUND_HALF_EVEN, digits: int = 3) -> str:
    # The first rounding removes floating-point dust, which would otherwise round up.
    value = Context(digits, rounding).plus(Decimal(f"{100 * rate:.12g}")).normalize()
    return f"{value:f}%" if abs(rate) >= 1e-7 or rate == 0 else f"{value:e}%"


def exact_percent(rate: float) -> str:
    return percent(rate, digits=12)


def upper_percent(rate: float) -> str:
    return percent(rate, ROUND_CEILING)


def lower_percent(rate: float) -> str:
    return percent(rate if rate >= 1e-5 else 0, ROUND_FLOOR)


def percent_range(lower: float, upper: float) -> str:
    return f"{lower_percent(lower)} to {upper_percent(upper)}"


def counted(number: float, noun: str) -> str:
    amount = f"{number:,.0f}" if number < 1e15 else f"{number:.3g}"
    return f"{amount} {noun}{'' if amount == '1' else 's'}"


def round_up(count: int) -> int:
    """To two significant digits, as befits advice."""
    return int(Context(2, ROUND_CEILING).plus(Decimal(count)))
