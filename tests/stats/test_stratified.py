from itertools import product

import numpy as np
import pytest
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import rel_entr
from scipy.stats import binom, binomtest, norm
from support import allowed_misses, population

from evalgap.stats.shares import clearly_more_common
from evalgap.stats.stratified import TrafficSample, pooled_upper, stratified_upper

LEVEL = 0.025


def upper(sizes, failures, counts, level=LEVEL):
    regions = np.repeat(np.arange(len(sizes)), sizes)
    losses = np.concatenate([np.arange(n) < k for n, k in zip(sizes, failures, strict=True)])
    sample = TrafficSample(np.array(counts), int(sum(counts)))
    return stratified_upper(regions, np.arange(len(regions)), losses * 1.0, sample, level)


def normal_upper(sizes, failures, counts):
    shares, rates = np.divide(counts, sum(counts)), np.divide(failures, np.maximum(sizes, 1))
    rates[np.equal(sizes, 0)] = 1
    variance = shares**2 @ (rates * (1 - rates) / np.maximum(sizes, 1))
    return shares @ rates + norm.isf(LEVEL) * np.sqrt(variance)


def bonferroni_upper(sizes, failures, counts):
    """As if the shares were known, which flatters it."""
    confidence = 1 - 2 * LEVEL / len(sizes)
    limits = [
        binomtest(k, n).proportion_ci(confidence).high if n else 1
        for n, k in zip(sizes, failures, strict=True)
    ]
    return np.average(limits, weights=counts)


@pytest.mark.parametrize(("failures", "items"), [(0, 300), (6, 200), (40, 50)])
def test_one_region_is_clopper_pearson(failures, items):
    reference = binomtest(failures, items).proportion_ci()
    assert upper([items], [failures], [340]) == pytest.approx(reference.high)
    assert 1 - upper([items], [items - failures], [340]) == pytest.approx(reference.low, abs=1e-9)


def test_little_traffic_cannot_rule_out_an_unseen_region():
    assert upper([5000], [0], [100]) == pytest.approx(1 - LEVEL ** (1 / 90))
    assert upper([2500, 2500], [0, 0], [50, 50]) >= 1 - LEVEL ** (1 / 100)


def test_pooled_limit_matches_a_direct_search_over_the_regions_rates():
    sizes, means, counts = np.array([40.0, 200]), np.array([0.1, 0.05]), np.array([900, 1100])
    shares, weight = counts / 2000, np.sqrt(240 / 2000)

    def eval_evidence(rates):
        def log_p(tilt):
            return tilt * shares @ means + sizes @ np.log1p(
                rates * np.expm1(-tilt * shares / sizes)
            )

        return -minimize_scalar(log_p, bounds=(0, 2000)).fun

    def least_evidence(theta):
        def evidence(rates):
            seen = min(shares @ rates, theta)
            divergence = rel_entr(seen, theta) + rel_entr(1 - seen, 1 - theta)
            return eval_evidence(rates) + weight * 2000 * divergence

        return minimize(evidence, [theta, theta], bounds=[(0, 1)] * 2, method="Nelder-Mead").fun

    direct = brentq(lambda theta: least_evidence(theta) + np.log(LEVEL * (1 - weight)), 0.08, 0.4)
    found = pooled_upper(sizes, means, TrafficSample(counts, 2000), LEVEL)
    assert found == pytest.approx(direct, rel=1e-3)


def worst_miss_rate(limit, sizes, rows):
    """Over all outcomes of an eval and of traffic with two regions, and a grid of truths."""
    outcomes = list(product(range(sizes[0] + 1), range(sizes[1] + 1), range(rows + 1)))
    limits = np.array([limit(sizes, [a, b], [rows - c, c]) for a, b, c in outcomes])
    first, second, in_second = np.transpose(outcomes)
    rates = [0, 0.05, 0.15, 0.3, 0.4, 0.5, 0.7, 0.9, 1]
    return max(
        (binom.pmf(first, sizes[0], a) * binom.pmf(second, sizes[1], b))[missed]
        @ binom.pmf(in_second[missed], rows, share)
        for a, b, share in product(rates, rates, np.linspace(0, 1, 21))
        for missed in [limits < (1 - share) * a + share * b]
    )


@pytest.mark.parametrize(
    ("sizes", "rows"), [((6, 2), 8), ((10, 0), 10), ((10, 0), 25), ((30, 0), 6)]
)
def test_coverage_by_enumeration_where_the_normal_approximation_fails(sizes, rows):
    assert worst_miss_rate(upper, sizes, rows) <= LEVEL
    assert worst_miss_rate(normal_upper, sizes, rows) > LEVEL


@pytest.mark.parametrize(
    ("sizes", "shares", "rates", "rows"),
    [
        ([2000, 20], [0.7, 0.3], [0, 0.17], 5000),
        ([300, 0], [0.97, 0.03], [0, 1], 100),
        ([2500, 2500], [0.5, 0.5], [0, 0.9], 50),
        ([10] * 150, [1 / 150] * 150, [0.002] * 150, 5000),
        ([100] * 12, [1 / 12] * 12, [0.5] * 12, 100_000),
    ],
)
def test_coverage_by_simulation(sizes, shares, rates, rows):
    rng, runs, truth = np.random.default_rng(0), 120, np.dot(shares, rates)
    too_low = too_high = 0
    for _ in range(runs):
        failures, counts = rng.binomial(sizes, rates), rng.multinomial(rows, shares)
        too_low += upper(sizes, failures, counts) < truth
        too_high += 1 - upper(sizes, sizes - failures, counts) > truth
    assert max(too_low, too_high) <= allowed_misses(runs)


def test_items_shared_by_regions_are_not_counted_once_in_each():
    """Twelve translations of 30 prompts, which fail together, are 30 items and not 360."""
    regions, items = np.divmod(np.arange(360), 30)
    sample = TrafficSample(np.full(12, 10**5), 12 * 10**5)
    truly_needed = 1 - LEVEL ** (1 / 30)
    assert stratified_upper(regions, items, np.zeros(360), sample, LEVEL) >= truly_needed
    assert stratified_upper(regions, np.arange(360), np.zeros(360), sample, LEVEL) < truly_needed


def test_long_conversations_count_as_few_draws():
    regions, counts = np.arange(4000) % 2, np.array([2500, 2500])
    limits = [
        stratified_upper(regions, np.arange(4000), np.zeros(4000), sample, LEVEL)
        for sample in (TrafficSample(counts, 50, longest=100), TrafficSample(counts, 5000))
    ]
    assert limits[0] >= 1 - LEVEL ** (1 / 50) > limits[1]


def test_far_narrower_than_bonferroni_on_real_intents():
    data = population("clinc150").with_columns(
        region=population("clinc150")["intent"].rank("dense") - 1
    )
    truth, margins = data["failed"].mean(), []
    for seed in range(10):
        items, traffic = (
            data.sample(n, with_replacement=True, seed=seed + n) for n in (3000, 20_000)
        )
        sizes, counts = (np.bincount(part["region"], minlength=151) for part in (items, traffic))
        failures = np.bincount(items["region"], items["failed"], 151).astype(int)
        margins.append(
            [limit(sizes, failures, counts) - truth for limit in (upper, bonferroni_upper)]
        )
    ours, bonferroni = np.mean(margins, axis=0)
    assert np.min(margins) > 0
    assert ours < 0.03 < bonferroni / 5


def test_stays_useful_with_150_clean_regions():
    assert upper([20] * 150, [0] * 150, [200] * 150) < 0.002


def test_equal_shares_rarely_show_a_blind_spot():
    rng, runs, shares = np.random.default_rng(0), 1000, np.geomspace(1, 0.01, 40)
    shares /= shares.sum()
    samples = [(rng.multinomial(300, shares), rng.multinomial(5000, shares)) for _ in range(runs)]
    flagged = sum(clearly_more_common(*sample, 5000, 0.05).any() for sample in samples)
    by_ratio_alone = sum((t / 5000 > 1.5 * e / 300).any() for e, t in samples)
    assert flagged <= allowed_misses(runs, 0.05) < by_ratio_alone


def test_a_blind_spot_needs_a_difference_that_matters():
    huge = clearly_more_common(np.array([10**5] * 2), np.array([1.1e6, 0.9e6]), 2 * 10**6, 0.05)
    clear = clearly_more_common(np.array([298, 2]), np.array([900.0, 100]), 1000, 0.05)
    assert (huge.tolist(), clear.tolist()) == ([False, False], [False, True])
