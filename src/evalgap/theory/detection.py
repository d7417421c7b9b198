"""How many queries it takes to meet a trigger (Theorem 6.1, and the regime map of §10.1)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln, xlog1py

from evalgap.stats.interval import Floats
from evalgap.theory.domain import count, enough, fraction, surprise

BLIND_EXPOSURE = 1 / 6


def _hit_rate(eval_rate: ArrayLike, reveal: ArrayLike) -> Floats:
    return fraction(eval_rate, "eval_rate") * fraction(reveal, "reveal")


def _log_miss(eval_rate: ArrayLike, queries: ArrayLike, reveal: ArrayLike = 1) -> Floats:
    return np.asarray(xlog1py(count(queries, "queries"), -_hit_rate(eval_rate, reveal)))


def miss_probability(eval_rate: ArrayLike, queries: ArrayLike, reveal: ArrayLike = 1) -> Floats:
    """(1 − cε)^m. It holds for distinct adaptive queries against a hash trigger too."""
    return np.exp(_log_miss(eval_rate, queries, reveal))


def miss_probability_several(eval_rates: ArrayLike, queries: ArrayLike) -> Floats:
    """Π (1 − εⱼ)^mⱼ, for eval distributions along the last axis."""
    return np.asarray(np.exp(_log_miss(eval_rates, queries).sum(axis=-1)))[()]


def miss_probability_finite(inputs: ArrayLike, triggers: ArrayLike, queries: ArrayLike) -> Floats:
    """C(N − K, m) / C(N, m): m distinct queries miss K triggers hidden among N inputs."""
    whole, hidden, asked = np.broadcast_arrays(
        count(inputs, "inputs") + 1, count(triggers, "triggers"), count(queries, "queries")
    )
    possible = hidden + asked <= whole - 1
    # The ratio is symmetric in K and m. Its four log-gammas are expanded by Stirling's series and
    # the large terms cancelled by hand, as in floats they would swamp the result.
    fewer, more = np.minimum(hidden, asked) * possible, np.maximum(hidden, asked) * possible

    def part(size: Floats) -> Floats:
        share = fewer / size
        series = share**2 * (1 / 2 + share * (1 / 6 + share * (1 / 12 + share / 20)))
        bend = np.where(share < 1e-3, series, xlog1py(1 - share, -share) + share)
        return np.asarray(
            size * bend - np.log1p(-share) / 2 + _stirling_rest(size - fewer) - _stirling_rest(size)
        )

    log_miss = fewer * np.log1p(-more / whole) + part(whole) - part(whole - more)
    return np.asarray(np.exp(log_miss) * possible)[()]


def _stirling_rest(size: Floats) -> Floats:
    small = np.minimum(size, 100)
    exact = gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    return np.where(size < 100, exact, (1 - 1 / (30 * size**2)) / (12 * size))


def expected_queries(eval_rate: ArrayLike, reveal: ArrayLike = 1) -> Floats:
    """The mean number of queries until the first one that shows the trigger."""
    with np.errstate(divide="ignore"):
        return 1 / _hit_rate(eval_rate, reveal)


def queries_needed(eval_rate: ArrayLike, eta: ArrayLike = 0.05, reveal: ArrayLike = 1) -> Floats:
    """The fewest queries that miss the trigger with probability at most `eta`."""
    return np.maximum(enough(surprise(eta), np.abs(_log_miss(eval_rate, 1, reveal))), 1)


def smallest_detectable_rate(
    queries: ArrayLike, eta: ArrayLike = 0.05, reveal: ArrayLike = 1
) -> Floats:
    """The least ε that so many queries miss with probability at most `eta`; 1 if there is none."""
    with np.errstate(divide="ignore"):
        rate = -np.expm1(-surprise(eta) / count(queries, "queries")) / fraction(reveal, "reveal")
    return np.minimum(rate, 1)


def regime(
    eval_rate: ArrayLike, queries: ArrayLike, eta: ArrayLike = 0.05, reveal: ArrayLike = 1
) -> NDArray[np.str_]:
    """ "blind", "marginal" or "detecting"."""
    asked = count(queries, "queries")
    blind = asked * _hit_rate(eval_rate, reveal) <= BLIND_EXPOSURE
    detecting = asked >= queries_needed(eval_rate, eta, reveal)
    return np.where(detecting, "detecting", np.where(blind, "blind", "marginal"))[()]


def hash_trigger_rate(eval_rate: ArrayLike, prime: ArrayLike) -> Floats:
    """⌈εq⌉/q: the rate that a polynomial hash modulo q really has."""
    size = count(prime, "prime")
    return enough(fraction(eval_rate, "eval_rate") * size, 1) / size
