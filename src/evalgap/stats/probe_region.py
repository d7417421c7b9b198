"""A one-sided confidence region for a flag rate q, a sensitivity s and a false-positive rate f.

Each has its own sample, and so an exact p-value Φ(−zᵢ) at any candidate point: against q being that
high, and against s and f being that low. These are the directions in which θ = (q − f)/(s − f)
rises. The point is in the region if ‖(z + SHIFT·w)⁺‖ ≤ radius, and each rate lies within two very
wide limits, its edges. Here w is the unit vector of the three standard errors' effects on θ,
computed from the candidate and the sample sizes alone.

Guarantee. At the true point w is a constant, the zᵢ are independent, and P(zᵢ > z) ≤ Φ(−z). So
z ≤ Z for some standard normal vector Z, and ‖(z + SHIFT·w)⁺‖² ≤ ‖Z + SHIFT·w‖², which is
non-central χ² whatever the direction of w. The radius is its quantile at `level`, less the part
that the six edges spend. Nothing is approximated: a poor w costs width, never coverage.

The shifted ball is nearly flat where θ is highest, so the three errors add as independent errors
do, to about 2.1 standard errors in all, where Bonferroni gives each its own 2.4.

The search halves the cells of a grid. It drops a cell only if the lowest z and w that the cell
allows already fall outside the ball, or if it cannot beat a value that the answer includes. So the
answer is never below the true maximum.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import chndtrix, ndtri

from evalgap.stats.interval import Floats, Integers, Interval
from evalgap.stats.probe_rates import ClassRate, Rate

SHIFT = 5.0
HALVINGS = 8
EDGES_PART_OF_LEVEL = 0.005
_CELLS = 2**HALVINGS
_AXES = np.arange(3)[:, None]
_CHILDREN = np.array(list(product((0, 1), repeat=3))).T[:, :, None]


class Region:
    def __init__(self, q: Rate, s: ClassRate, f: ClassRate, level: float) -> None:
        self._radius_squared = chndtrix(1 - level * (1 - EDGES_PART_OF_LEVEL), 3, SHIFT**2)
        edge_level = level * EDGES_PART_OF_LEVEL / 6
        rising = q, s.mirrored(), f.mirrored()
        grid = np.array([_grid(rate.interval(edge_level)) for rate in rising])
        samples = q, s.least.mirrored(), f.least.mirrored()
        self._z = -ndtri(
            [rate.p_values(points) for rate, points in zip(samples, grid, strict=True)]
        )
        self._points = np.vstack([grid[:1], 1 - grid[1:]])
        self._sizes = np.array([(q.counts.sum(),) * 2, s.size_range, f.size_range]).clip(1)

    def highest(self, value: Callable[[Floats, Floats, Floats], Floats]) -> float:
        """An upper bound on `value(q, s, f)`, which must rise with q and fall with s and f."""
        best, width = -np.inf, _CELLS // 8
        cells = np.indices((8, 8, 8)).reshape(3, -1) * width
        while True:
            near, far = self._points[_AXES, cells], self._points[_AXES, cells + width]
            best = value(*near)[self._may_hold(cells, near, near)].max(initial=best)
            values = value(*far)
            kept = (values > best) & self._may_hold(cells, near, far)
            if width == 1 or not kept.any():
                return float(values[kept].max(initial=best))
            width //= 2
            cells = (cells[:, None, kept] + width * _CHILDREN).reshape(3, -1)

    def _may_hold(self, cells: Integers, near: Floats, far: Floats) -> NDArray[np.bool_]:
        low, high = np.minimum(near, far), np.maximum(near, far)
        least, most = _effects(low, high, self._sizes)
        length = np.maximum(least + most.sum(axis=0) - most, 1e-300)
        reach = np.maximum(self._z[_AXES, cells] + SHIFT * np.sqrt(least / length), 0)
        return np.asarray((reach**2).sum(axis=0) <= self._radius_squared)


def _grid(edges: Interval) -> Floats:
    """Points about equally many standard errors apart."""
    start, stop = np.arcsin(np.sqrt([edges.lower, edges.upper])).tolist()
    return np.asarray(np.sin(np.linspace(start, stop, _CELLS + 1)) ** 2)


def _effects(low: Floats, high: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The least and most that each rate adds to the variance of q − θs − (1 − θ)f in a cell.

    θ is clipped to [0, 1], and counts as 1 where s ≤ f.
    """
    (q_low, s_low, f_low), (q_high, s_high, f_high) = low, high
    with np.errstate(divide="ignore", invalid="ignore"):
        smallest = np.where(s_high > f_high, (q_low - f_high) / (s_high - f_high), 0).clip(0, 1)
        largest = np.where(s_low > f_high, (q_high - f_low) / (s_low - f_low), 1).clip(0, 1)
    ones, middle = np.ones_like(largest), np.clip(0.5, low, high)
    least = np.array([ones, smallest, 1 - largest]) ** 2 * np.minimum(
        low * (1 - low), high * (1 - high)
    )
    most = np.array([ones, largest, 1 - smallest]) ** 2 * middle * (1 - middle)
    return least / sizes[:, 1:], most / sizes[:, :1]
