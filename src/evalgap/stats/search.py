"""One-dimensional searches.

scipy.optimize has their like, but importing it takes longer than a whole audit.
"""

from collections.abc import Callable

import numpy as np

from evalgap.stats.interval import Floats


def crossing(falling: Callable[[float], float], guess: float, slope: float) -> float:
    """Where a falling function passes 0 on [0, 1], to nine digits and never too low.

    Secant steps start from `guess` and its rough `slope`; bisection takes over when they stray.
    """
    low, high = 0.0, 1.0
    point = min(max(guess, 1e-12), 1 - 1e-12)
    value = falling(point)
    for step in range(200):
        low, high = (point, high) if value > 0 else (low, point)
        tolerance = 1e-9 * min(high, 1 - low) + 1e-15
        if high - low <= 2 * tolerance:
            break
        # Overshooting by the tolerance closes the bracket from its other side.
        trial = point - value / slope + (tolerance if value > 0 else -tolerance) / 2
        if step > 20 or not low < trial < high:
            trial = (low + high) / 2
        trial_value = falling(trial)
        slope = min((trial_value - value) / (trial - point), -1e-12)
        point, value = trial, trial_value
    return float(high)


def minimise(
    valley: Callable[[Floats], Floats], low: Floats, high: Floats, rounds: int
) -> tuple[Floats, Floats]:
    """Where single-valley functions are lowest, and their values there, many at once.

    `valley` gets the shape of `low` plus one last axis of trial points. Each round narrows the
    search fourfold.
    """
    steps = np.linspace(0, 1, 9)
    for _ in range(rounds):
        points = low[..., None] + (high - low)[..., None] * steps
        values = valley(points)
        best = np.take_along_axis(points, values.argmin(axis=-1)[..., None], axis=-1)[..., 0]
        reach = (high - low) * steps[1]
        low, high = np.maximum(best - reach, low), np.minimum(best + reach, high)
    return best, values.min(axis=-1)


def least_count(suffices: Callable[[int], bool], most: int, precision: float = 0.0) -> int | None:
    """The least count up to `most` that suffices, to a relative `precision`; None if none does."""
    low, high = 0, min(32, most)
    while not suffices(high):
        if high >= most:
            return None
        low, high = high, min(4 * high, most)
    while high - low > max(1, precision * high):
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
