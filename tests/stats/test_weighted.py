from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, binomtest, multinomial, norm
from support import allowed_misses, population

from evalgap.stats import weighted
from evalgap.stats.allocation import SAFE_FLOOR
from evalgap.stats.budget import labels_to_settle
from evalgap.stats.design import bands_of, design_strata, stratum_count
from evalgap.stats.interval import binomial_lower, binomial_upper
from evalgap.stats.picking import heaviest_conversation, row_numbers, turn_numbers
from evalgap.stats.score_model import ScoreModel, score_cuts
from evalgap.stats.weighted import Strata, grouped_interval, weighted_interval

LEVEL = 0.025


def designed(scores, labels, known_scores=(), known_losses=()):
    cuts = score_cuts(scores)
    size, known = stratum_count(cuts), bands_of(np.array(known_scores), cuts)
    stratum = 2 * bands_of(scores, cuts)
    items, failures = (np.bincount(known, w, size // 2) * 1.0 for w in (None, known_losses))
    return design_strata(
        np.bincount(stratum, minlength=size) * 1.0, labels, items, failures
    ), stratum


def exact(strata, drawn, losses):
    interval = weighted_interval(strata, drawn, losses, losses, LEVEL)
    return interval.lower, interval.upper


def normal(strata, drawn, losses):
    values = np.zeros(int(strata.rows.sum()))
    values[: len(drawn)] = losses / strata.probabilities[drawn]
    return norm.interval(0.95, values.mean(), values.std() / np.sqrt(len(values)) + 1e-12)


def simulate(limits, scores, losses, rows, labels, runs, known=0):
    """Each run has fresh traffic from the population, and a design made from it."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        file, seen = rng.integers(len(scores), size=rows), rng.integers(len(scores), size=known)
        strata, stratum = designed(scores[file], labels, scores[seen], losses[seen])
        picked = rng.random(rows) < strata.probabilities[stratum]
        found.append(limits(strata, stratum[picked], losses[file][picked]))
    return np.transpose(found)


def most_misses(limits, truth):
    return max((limits[0] > truth).sum(), (limits[1] < truth).sum())


def synthetic(rate, separation):
    losses = (np.arange(20_000) < rate * 20_000) * 1.0
    return np.random.default_rng(1).normal(separation * losses), losses


def test_equal_chances_give_clopper_pearson():
    strata = Strata(np.array([600.0, 400]), np.full(2, 0.1), ScoreModel(np.zeros(2), 0))
    losses = (np.arange(97) < 5) * 1.0
    assert exact(strata, np.arange(97) % 2, losses) == pytest.approx(
        binomtest(5, 97).proportion_ci()
    )


def test_limit_matches_the_test_that_it_inverts():
    """Simulate the p-value at the limit, row by row, from the definition."""
    strata = Strata(
        np.array([70.0, 30]), np.array([0.2, 0.6]), ScoreModel(np.array([-1.0, 1]), 0.7)
    )
    drawn, losses = np.repeat([0, 1], [14, 18]), np.zeros(32)
    losses[[0, 14, 15, 16, 17, 18]] = 1
    limit, shares = exact(strata, drawn, losses)[1], strata.rows / 100
    step = np.searchsorted(weighted._STEP_EDGES, limit) - 1
    guess = strata.model.predict(shares, weighted._STEP_RATES)[step]
    guess += limit - guess @ shares
    values = [
        *(guess[drawn] + (losses - guess[drawn]) / strata.probabilities[drawn]),
        *np.repeat(guess, [56, 12]),
        (guess + (1 - guess) / strata.probabilities).max(),
    ]
    means = np.random.default_rng(0).dirichlet(np.ones(101), 100_000) @ values
    assert (means > limit).mean() == pytest.approx(LEVEL, abs=0.002)


def test_coverage_by_enumeration_with_the_design_made_from_the_file():
    """Every file of six rows with a yes/no score, every draw from it, and every labelling."""
    tallies = [(*t, 6 - sum(t)) for t in product(range(7), repeat=5) if sum(t) <= 6]
    worst = dict.fromkeys((exact, normal), 0)
    for limits in worst:
        found, chances = [], []
        for tally in tallies:
            # Low and high scores; of each, not drawn, drawn and passed, drawn and failed.
            high, kind = np.divmod(np.repeat(np.arange(6), tally), 3)
            strata, stratum = designed(high * 1.0, labels=4)
            found.append(limits(strata, stratum[kind > 0], kind[kind > 0] - 1.0))
            q = strata.probabilities[stratum]
            chances.append(
                np.prod(np.where(kind > 0, q, 1 - q))
                * multinomial.pmf(tally, 6, [1 / 6] * 6)
                * 6**6
            )
        lower, upper = np.transpose(found)
        for share, *rates in product([0.1, 0.5, 0.9], *[np.linspace(0, 1, 11)] * 2):
            cells = np.outer([1 - share, share], [1, 1, 1]) * [[1, 1 - r, r] for r in rates]
            weights = chances * np.prod(cells.ravel() ** np.array(tallies), axis=1)
            truth = np.dot([1 - share, share], rates)
            assert weights.sum() == pytest.approx(1)
            worst[limits] = max(worst[limits], weights @ (upper < truth), weights @ (lower > truth))
    assert worst[exact] <= LEVEL < worst[normal]


@pytest.mark.parametrize("separation", [1.8, 0, -3], ids=["good", "useless", "reversed"])
@pytest.mark.parametrize(
    ("rate", "rows", "labels"),
    [(0, 200, 10), (0.001, 20_000, 5000), (0.012, 3000, 150), (0.1, 50, 30), (0.5, 400, 100)],
)
def test_coverage_whatever_the_score(rate, rows, labels, separation):
    limits = simulate(exact, *synthetic(rate, separation), rows, labels, runs=150)
    assert most_misses(limits, rate) <= allowed_misses(150)


def test_the_normal_approximation_fails_the_same_test():
    limits = simulate(normal, *synthetic(0.012, -3), 3000, 150, runs=150)
    assert most_misses(limits, 0.012) > allowed_misses(150)


@pytest.mark.parametrize("name", ["msts_judges", "wiki_toxicity", "clinc150", "evouna"])
@pytest.mark.parametrize(("rows", "labels", "known"), [(200, 100, 0), (5000, 300, 2000)])
def test_coverage_on_real_populations(name, rows, labels, known):
    scores, losses = population(name).select("score", "failed").to_numpy().astype(float).T
    limits = simulate(exact, scores, losses, rows, labels, runs=150, known=known)
    assert most_misses(limits, losses.mean()) <= allowed_misses(150)


def test_a_good_score_narrows_and_a_checked_useless_one_costs_next_to_nothing():
    def width(separation, known):
        lower, upper = simulate(exact, *synthetic(0.1, separation), 10_000, 500, 30, known)
        return (upper - lower).mean()

    uniform = binomial_upper(50, 500, LEVEL) - binomial_lower(50, 500, LEVEL)
    assert width(1.8, known=0) < 0.85 * uniform
    assert width(0, known=2000) < 1.04 * uniform


@pytest.mark.parametrize("labels", [1, 400, 9000, 20_000])
def test_probabilities_give_the_size_asked_for_and_starve_no_row(labels):
    scores = np.random.default_rng(0).normal(size=10_000)
    scores[:500] = np.nan
    strata, stratum = designed(scores, labels)
    chances = strata.probabilities[stratum]
    assert chances.sum() == pytest.approx(min(labels, 10_000))
    assert SAFE_FLOOR * min(labels / 10_000, 1) - 1e-12 <= chances.min() <= chances.max() <= 1


def test_random_numbers_do_not_depend_on_batches():
    parts = [row_numbers(3, first, 100) for first in (0, 100, 200)]
    assert np.array_equal(np.concatenate(parts), row_numbers(3, 0, 300))


def test_conversations_that_fail_as_a_whole_are_covered_only_as_groups():
    rng, runs, misses = np.random.default_rng(0), 300, np.zeros(2)
    for seed in range(runs):
        # Long conversations are the ones that fail: 5% of conversations, and 25% of turns.
        failing = rng.random(100) < 0.05
        turns = np.repeat(np.arange(100), np.where(failing, 19, 3))
        picked = turns[turn_numbers(seed, turns) < 0.5]
        losses, weights = failing[picked] * 1.0, np.full(len(picked), 2.0)
        heaviest = heaviest_conversation(np.bincount(turns).max(), 0.5, 0.5)
        assert np.bincount(picked, weights).max() <= heaviest
        as_groups = grouped_interval(picked, weights, losses, losses, heaviest, LEVEL).upper
        misses += np.array([as_groups, binomial_upper(losses.sum(), len(losses), LEVEL)]) < 0.25
    assert misses[0] <= allowed_misses(runs) < misses[1]


@pytest.mark.parametrize(
    ("rate", "max_risk"), [(0, 0.01), (0.002, 0.01), (0.03, 0.07), (0.14, 0.07)]
)
def test_advised_labels_probably_settle_it(rate, max_risk):
    def chance(size):
        drawn = np.random.default_rng(0).poisson(size, 4000)
        failures = binom.rvs(drawn, rate, random_state=1)
        lower, upper = (limit(failures, drawn, LEVEL) for limit in (binomial_lower, binomial_upper))
        return ((upper <= max_risk) | (lower > max_risk)).mean()

    size = labels_to_settle(rate, max_risk, LEVEL)
    assert chance(size) > 0.72 > chance(size // 2)
