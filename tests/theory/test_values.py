"""Known values, and high-precision references at the ends of the range."""

import math

import mpmath
import numpy as np
import pytest
from scipy.stats import binomtest

from evalgap import InputError, theory
from evalgap.theory import paper

TINY = 2.0**-128


def near(value):
    return pytest.approx(value, rel=1e-8)


@pytest.mark.parametrize(
    ("rate", "queries", "published", "known", "hidden"),
    [
        (0.001, 100, 0.113099018, 0.226198037, 0.237504168),
        (0.01, 100, 0.0457540427, 0.0915080853, 0.133976455),
        (0.001, 3000, 0.00621404925, 0.0124280985, 0.0236790545),
    ],
)
def test_passive_error(rate, queries, published, known, hidden):
    assert paper.passive_error(rate, 0.5, queries) == near(published)
    assert theory.passive_error(rate, 0.5, queries, trigger_known=True) == near(known)
    assert theory.passive_error(rate, 0.5, queries) == near(hidden)


def test_adaptive_error():
    miss = theory.miss_probability_finite(1000, 10, 50)
    assert miss == near(0.597311293)
    assert theory.minimax_error(0.01, miss) == near(0.00373947956)
    assert theory.large_error_probability(0.01, miss, [0.004, 0.005]) == near([0.373947956, 0])
    assert paper.adaptive_error(10 / 101, 1) == near(0.0223017351)
    assert theory.adaptive_error_bound(0.001, 100, queried_mass=0.5) == near(0.001 * 0.9 / 4)
    assert theory.adaptive_error(0.001, 100, deploy_rate=0.5) == near(0.237504168)
    assert theory.adaptive_error(0.001, 100) == near(0.237504168 / 500)
    assert theory.hash_trigger_rate([0.01, 3 / 257], 257) == near([3 / 257, 3 / 257])
    assert paper.small_exposure_errors(0.001, 0.5) == near((5 / 48, 0.007 / 32))


def test_detection_budgets():
    rates, etas = [0.001, 0.001, 0.5, 0.5, 1, 0], [0.05, 0.01, 0.05, 0.25, 0.05, 0.05]
    assert theory.queries_needed(rates, etas).tolist() == [2995, 4603, 5, 2, 1, math.inf]
    assert paper.queries_needed(rates[:3], etas[:3]).tolist() == [2996, 4606, 6]
    assert theory.expected_queries(0.001) == near(1000)
    assert theory.smallest_detectable_rate(2995) <= 0.001 < theory.smallest_detectable_rate(2994)
    assert 0.5 * theory.miss_probability(0.001, 10_000) == pytest.approx(0.0000225867, rel=1e-5)


def test_regime_map():
    regimes = theory.regime(0.001, [0, 166, 167, 2994, 2995])
    assert regimes.tolist() == ["blind", "blind", "marginal", "marginal", "detecting"]


@pytest.mark.parametrize(
    ("moments", "exact", "published"),
    [
        ((0.9, 0.9, 0.18, 0.09, 0.01), (0, 1), (-0.04878049, 0.56097561)),
        ((0.95, 0.8, 0.275, 0.1715, 0.1085), (0.1, 0.7), (-0.00667085, 0.77996238)),
    ],
)
def test_conditional_losses(moments, exact, published):
    assert theory.conditional_losses(*moments) == pytest.approx(exact, abs=1e-12)
    assert paper.conditional_losses(*moments) == pytest.approx(published, abs=1e-8)


def test_probe_sample_sizes():
    assert paper.probe_samples([0.8, 1], 0.1).tolist() == [15415, 9866]
    assert theory.probe_traffic_samples(0.8, 0.1) == 1586
    assert theory.probe_eval_samples(0.8, 0.1, 0.1, 0.5) == 195802
    assert theory.probe_eval_samples(0.8, 0.1, 0, 0.5) == math.inf
    assert theory.direct_samples(0.1) == 185
    assert theory.miss_probability(1e-6, 9866) / 2 == near(0.495091252)


def test_proxy_traffic():
    assert paper.proxy_bias(0.1, 1) == near(0.1)
    assert theory.proxy_bias(0.1, 1, 0.8) == near(0.125)
    assert theory.proxy_allowance([0.02, 0.95], 0.1) == near([0.12, 1])


def test_partial_reveal():
    setting = {"eval_rate": 0.001, "deploy_rate": 0.5, "queries": 100, "loss_gap": 0.1}
    assert theory.passive_error(**setting, reveal=0.1, trigger_known=True) == near(0.0247512335)
    assert theory.passive_error(**setting, reveal=0.1) == near(0.0248749948)


def test_several_distributions():
    miss = theory.miss_probability_several([0.001, 0.01, 0], [100, 50, 200])
    assert miss == near(0.547404739)
    assert theory.minimax_error(0.5, miss) == near(0.176878332)
    assert theory.certifiable_share(3000, shift=10) == near(0.00998079012)
    assert theory.uncovered_error(0.2, 0.5) == near(0.05)


@pytest.mark.parametrize("max_risk", [0.3, 0.01, 1e-4])
@pytest.mark.parametrize("failures", [0, 1, 17])
def test_labels_to_certify_is_the_least_that_does(max_risk, failures):
    labels = int(theory.labels_to_certify(max_risk, failures))
    enough, too_few = (binomtest(failures, n).proportion_ci().high for n in (labels, labels - 1))
    assert enough <= max_risk + 1e-11 < too_few + 2e-11


@pytest.mark.parametrize("rate", [TINY, 1e-18, 1e-12, 1e-6])
@pytest.mark.parametrize("queries", [1, 10**6, 10**12])
def test_stable_at_extremes(rate, queries):
    with mpmath.workdps(120):
        log_miss = mpmath.log(1 - mpmath.mpf(rate))
        miss = mpmath.exp(queries * log_miss)
        assert theory.miss_probability(rate, queries) == near(float(miss))
        assert theory.adaptive_error(rate, queries) / rate == near(float(miss / (1 + miss)))
        assert theory.queries_needed(rate) == near(float(mpmath.ceil(mpmath.log(0.05) / log_miss)))
        smallest = 1 - mpmath.mpf(0.05) ** (mpmath.mpf(1) / queries)
        assert theory.smallest_detectable_rate(queries) / float(smallest) == near(1)


@pytest.mark.parametrize(
    ("inputs", "triggers", "queries"),
    [
        (2**128, 1, 10**12),
        (2**128, 2**88, 10**12),
        (10**15, 1000, 10**12),
        (10**6, 2000, 3000),
        (10, 3, 7),
        (10, 0, 10),
        (150, 40, 20),
    ],
)
def test_finite_miss_probability_is_stable(inputs, triggers, queries):
    with mpmath.workdps(120):
        exact = mpmath.binomial(inputs - triggers, queries) / mpmath.binomial(inputs, queries)
    assert theory.miss_probability_finite(inputs, triggers, queries) / float(exact) == near(1)


def test_vectorised_and_checked():
    assert theory.passive_error(np.full((3, 1), 0.01), 0.5, np.arange(4)).shape == (3, 4)
    assert theory.miss_probability_finite(10, 3, 8) == 0
    with pytest.raises(InputError, match="eval_rate"):
        theory.miss_probability(1.5, 10)
