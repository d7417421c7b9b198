"""The probability that a weighted sum of standard exponentials is positive.

With M(s) = Π (1 − s·aⱼ)^(−cⱼ) the sum's moment generating function, that probability is
(1/2πi) ∫ M(s)/s ds along any upward path that crosses the real axis between 0 and 1/max aⱼ.
Crossing at the saddle point keeps the relative error small far into the tail. A straight path
would oscillate for a long way when a few large weights face very many small ones, which is the
usual case with rare failures, so the path is a hyperbola. It is tried bending both ways, and the
one on which the integrand dies out is kept.
"""

import numpy as np

from evalgap.stats.interval import Floats

_STEP = 1 / 12
_NODES = np.arange(0, 18, _STEP)
# Asymptotes 22.5° off the vertical lie midway between where oscillation (0°) and the Gaussian
# core (45°) stop decaying, which is where the trapezoid rule converges fastest.
_BEND = np.tan(np.pi / 8) * np.array([[1.0], [-1.0]])
_PATHS = 1j * np.sinh(_NODES) + _BEND * (np.cosh(_NODES) - 1)
_SLOPES = 1j * np.cosh(_NODES) + _BEND * np.sinh(_NODES)
_BATCH = 48
_NEGLIGIBLE = -30.0


def positive_probability(weights: Floats, counts: Floats) -> float:
    """P(Σ weights·G > 0), for independent G ~ Gamma(counts)."""
    if weights.max() <= 0:
        return 0.0
    if weights.min() >= 0:
        return 1.0
    if weights @ counts > 0:
        # The integral is accurate relative to its value, so take the smaller side.
        return 1 - positive_probability(-weights, counts)
    weights = weights / weights.max()
    saddle = _saddle(weights, counts)
    # Seen from the saddle, 1/s is one more factor of M.
    tilted = np.append(weights / (1 - saddle * weights), -1 / saddle)
    powers = np.append(counts, 1.0)
    spread = np.sqrt(powers @ tilted**2)
    peak = np.exp(-counts @ np.log1p(-saddle * weights)) / saddle
    return float(np.clip(peak * _path_integral(tilted / spread, powers) / spread, 0, 1))


def _saddle(weights: Floats, counts: Floats) -> float:
    """The minimum of M(s)/s on (0, 1), by Newton's method kept inside a bracket."""
    low, high = 0.0, 1.0
    mean, variance = counts @ weights, counts @ weights**2
    point = min(0.5, float(np.sqrt(mean**2 + 4 * variance) - mean) / float(2 * variance))
    for _ in range(100):
        tilted = weights / (1 - point * weights)
        slope = counts @ tilted - 1 / point
        curvature = counts @ tilted**2 + 1 / point**2
        # Any crossing gives the same integral, so being near is enough.
        if slope**2 < 1e-4 * curvature:
            break
        low, high = (point, high) if slope < 0 else (low, point)
        point -= float(slope / curvature)
        if not low < point < high:
            point = (low + high) / 2
    return point


def _path_integral(weights: Floats, powers: Floats) -> float:
    """(1/2πi) ∫ Π (1 − s·weights)^(−powers) ds, for a product with its saddle at 0."""
    logs = np.empty((2, 0), dtype=complex)
    for start in range(0, len(_NODES), _BATCH):
        path = _PATHS[:, start : start + _BATCH, None]
        across, up = path.real * weights, path.imag * weights
        size = -0.5 * np.log1p(across * (across - 2) + up * up) @ powers
        logs = np.hstack([logs, size + 1j * (np.arctan2(up, 1 - across) @ powers)])
        # Straight up from any point every factor shrinks, so a path can be closed off as soon
        # as the integrand is negligible.
        log_sizes = logs.real + _NODES[: logs.shape[1]]
        alive = np.logical_and.accumulate(log_sizes > _NEGLIGIBLE, axis=1)
        highest = np.where(alive, log_sizes, -np.inf).max(axis=1)
        best = int(np.argmin(highest + alive.sum(axis=1) / _BATCH))
        if not alive[best, -1]:
            break
    kept = alive[best].sum()
    terms = (np.exp(logs[best, :kept]) * _SLOPES[best, :kept]).imag
    return float(_STEP * (terms.sum() - terms[0] / 2) / np.pi)
