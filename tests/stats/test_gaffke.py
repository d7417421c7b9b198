from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest, multinomial, norm

from evalgap.stats import gaffke
from evalgap.stats.exponential_sum import positive_probability
from evalgap.stats.gaffke import mean_interval, mean_upper, ratio_upper
from evalgap.stats.interval import binomial_lower, binomial_upper

RATES = np.concatenate([[0], np.geomspace(1e-4, 0.5, 60)])


def race(weights):
    """Exact reference: exponentials have no memory, so the two sides knock each other out."""
    against = [-weight for weight in weights if weight < 0]
    wins = [Fraction(0)] * (len(against) + 1)
    for ours in (weight for weight in weights if weight > 0):
        row = [Fraction(1)]
        for j, theirs in enumerate(against, 1):
            row.append((ours * row[-1] + theirs * wins[j]) / (ours + theirs))
        wins = row
    return wins[-1]


@given(st.lists(st.tuples(st.integers(-2000, 2000), st.integers(1, 12)), min_size=1, max_size=6))
def test_integral_matches_exact_fractions(terms):
    weights, counts = np.array(terms, dtype=float).T
    exact = race([weight for weight, count in terms for _ in range(count)])
    assert positive_probability(weights, counts) == pytest.approx(float(exact), rel=1e-9)


@pytest.mark.parametrize(
    ("failures", "trials"), [(0, 1), (0, 300), (1, 2), (7, 40), (5, 10**6), (999, 1000), (9, 9)]
)
def test_is_clopper_pearson_on_counts(failures, trials):
    reference = binomtest(failures, trials).proportion_ci(0.95)
    by_integral = ratio_upper([0, 1], [1, 1], [trials - failures, failures], [(1, 1)], 0.025)
    interval = mean_interval(np.arange(trials) < failures)
    assert by_integral == pytest.approx(reference.high, rel=1e-6)
    assert (interval.lower, interval.upper) == pytest.approx(tuple(reference), rel=1e-6)


def test_matches_simulated_quantiles_on_fractions():
    rng = np.random.default_rng(0)
    losses = rng.random(15) ** 3
    shares = rng.dirichlet(np.ones(16), size=400_000)
    interval = mean_interval(losses)
    assert interval.upper == pytest.approx(np.quantile(shares @ [*losses, 1], 0.975), abs=2e-3)
    assert interval.lower == pytest.approx(np.quantile(shares @ [*losses, 0], 0.025), abs=1e-3)


def test_no_evidence_says_nothing_and_constant_losses_leave_width():
    empty, constant = mean_interval([]), mean_interval([0.25] * 50)
    assert (empty.estimate, empty.lower, empty.upper) == (None, 0, 1)
    assert constant.upper == pytest.approx(0.25 + 0.75 * (1 - 0.025 ** (1 / 50)))
    assert constant.lower == pytest.approx(0.25 * 0.025 ** (1 / 50))


def test_rounding_many_distinct_losses_only_widens(monkeypatch):
    losses = np.random.default_rng(1).random(500)
    exact = mean_interval(losses)
    monkeypatch.setattr(gaffke, "MOST_DISTINCT_LOSSES", 64)
    rounded = mean_interval(losses)
    assert exact.upper < rounded.upper < exact.upper + 1 / 63
    assert exact.lower > rounded.lower > exact.lower - 1 / 63


def exact_limits(failures, trials):
    return binomial_lower(failures, trials, 0.025), binomial_upper(failures, trials, 0.025)


def normal_limits(failures, trials):
    rate = failures / trials
    margin = norm.isf(0.025) * np.sqrt(rate * (1 - rate) / trials)
    return rate - margin, rate + margin


def worst_miss_rate(limits, trials):
    failures = np.arange(trials + 1)
    lower, upper = limits(failures, trials)
    chance = binom.pmf(failures, trials, RATES[:, None])
    too_low, too_high = upper < RATES[:, None], lower > RATES[:, None]
    return max((chance * missed).sum(axis=1).max() for missed in (too_low, too_high))


@pytest.mark.parametrize("trials", [10, 30, 100, 300, 1000, 5000])
def test_counts_are_covered_where_the_normal_approximation_fails(trials):
    assert worst_miss_rate(exact_limits, trials) <= 0.025
    assert worst_miss_rate(normal_limits, trials) > 0.025


def worst_miss_rate_on_three_values(upper_limit, values, trials=10):
    tallies = [(a, b, trials - a - b) for a, b in product(range(trials + 1), repeat=2)]
    tallies = [tally for tally in tallies if tally[2] >= 0]
    uppers = np.array([upper_limit(np.repeat(values, tally)) for tally in tallies])
    mixes = np.random.default_rng(2).dirichlet([1, 0.5, 0.5], size=300)
    return max(multinomial.pmf(tallies, trials, mix)[uppers < mix @ values].sum() for mix in mixes)


@pytest.mark.parametrize("values", [(0, 0.1, 1), (0, 0.5, 1), (0.2, 0.9, 1)])
def test_fractional_losses_are_covered_only_with_the_unseen_extreme(values):
    def without_extreme(losses):
        return ratio_upper(losses, np.ones(10), np.ones(10), [(losses.max(), 1)], 0.025)

    assert worst_miss_rate_on_three_values(lambda x: mean_upper(x, 0.025), values) <= 0.025
    assert worst_miss_rate_on_three_values(without_extreme, values) > 0.025
