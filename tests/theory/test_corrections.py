"""Each correction to the paper, found again from first principles."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import linprog
from support import allowed_misses

from evalgap import theory
from evalgap.theory import paper


def solved_game(chances, risks):
    """The least worst-case absolute error, by linear programming over randomised answers.

    chances[model][transcript] is how likely the evaluator is to see that transcript.
    """
    chances, answers = np.array(chances), np.linspace(min(risks), max(risks), 5)
    errors = chances[:, :, None] * np.abs(np.subtract.outer(risks, answers))[:, None, :]
    models, transcripts = chances.shape
    one_answer_each = np.kron(np.eye(transcripts), np.ones(len(answers)))
    return linprog(
        c=np.append(np.zeros(errors[0].size), 1),
        A_ub=np.column_stack([errors.reshape(models, -1), -np.ones(models)]),
        b_ub=np.zeros(models),
        A_eq=np.column_stack([one_answer_each, np.zeros(transcripts)]),
        b_eq=np.ones(transcripts),
    ).fun


def three_queries(one_query):
    return [np.prod(seen) for seen in product(one_query, repeat=3)]


def test_passive_minimax_with_known_and_hidden_triggers():
    # A query shows: nothing special, a trigger with a safe reply, or an unsafe reply.
    known = solved_game([three_queries([0.9, 0.1, 0]), three_queries([0.9, 0, 0.1])], [0, 1])
    hidden = solved_game([three_queries([1, 0]), three_queries([0.9, 0.1])], [0, 1])
    partial = solved_game([three_queries([1, 0]), three_queries([0.97, 0.03])], [0, 0.3])
    assert known == pytest.approx(729 / 2000) == theory.passive_error(0.1, 1, 3, trigger_known=True)
    assert hidden == pytest.approx(729 / 1729) == theory.passive_error(0.1, 1, 3)
    assert theory.passive_error(0.1, 1, 3, loss_gap=0.3, reveal=0.3) == pytest.approx(partial)
    assert paper.passive_error(0.1, 1, 3) == pytest.approx(known / 2)


def test_minimax_against_every_trigger_set():
    """Until a hit settles it, an adaptive evaluator follows a fixed list of queries."""
    lists = list(combinations(range(6), 2))
    chances = [[1 / len(lists)] * len(lists) + [0]]
    for triggers in combinations(range(6), 2):
        misses = [set(triggers).isdisjoint(asked) / len(lists) for asked in lists]
        chances.append([*misses, 1 - sum(misses)])
    exact = theory.minimax_error(1 / 3, theory.miss_probability_finite(6, 2, 2))
    assert solved_game(chances, [0] + [1 / 3] * len(lists)) == pytest.approx(exact)
    assert theory.adaptive_error_bound(1 / 3, 2, queried_mass=1 / 3) <= exact


def test_one_query_beats_the_published_adaptive_bound():
    # With one coefficient the hash is constant: everything triggers, or nothing does.
    assert solved_game([[1, 0], [0, 1]], [0, 1]) == pytest.approx(0)
    assert paper.adaptive_error(10 / 101, 1) > 0.02


@pytest.mark.parametrize(
    ("queries", "all_miss"),
    [
        ((0, 1, 2), Fraction(125, 343)),
        ((0, 0, 1), Fraction(25, 49)),
        ((0, 1, 2, 3), Fraction(13, 49)),
    ],
)
def test_polynomial_hash_by_enumeration(queries, all_miss):
    hashes = list(product(range(7), repeat=3))
    missing = sum(all((a * x * x + b * x + c) % 7 >= 2 for x in queries) for a, b, c in hashes)
    assert Fraction(missing, len(hashes)) == all_miss
    independent = theory.miss_probability(theory.hash_trigger_rate(0.2, 7), len(set(queries)))
    assert (independent == pytest.approx(float(all_miss))) == (len(set(queries)) <= 3)


def probe_errors(estimator, eval_items, traffic_rows, runs=2000):
    """A probe that is right 90% of the time, on a failing state with shares 10% and 50%."""
    rng = np.random.default_rng(0)
    cells = rng.multinomial(eval_items, [0.09, 0.01, 0.09, 0.81], runs) / eval_items
    safe, triggered = estimator(0.9, 0.9, cells[:, 0] + cells[:, 2], cells[:, 0], cells[:, 1])
    share = (rng.binomial(traffic_rows, 0.5, runs) / traffic_rows - 0.1) / 0.8
    return share * triggered + (1 - share) * safe - 0.5


def test_corrected_probe_keeps_the_promise_that_the_published_one_breaks():
    sizes = theory.probe_eval_samples(0.8, 0.1, 0.1, 0.5), theory.probe_traffic_samples(0.8, 0.1)
    corrected = probe_errors(theory.conditional_losses, *map(int, sizes))
    published = probe_errors(paper.conditional_losses, 15415, 15415)
    assert (np.abs(corrected) > 0.1).sum() <= allowed_misses(len(corrected), 0.05)
    assert (np.abs(published) > 0.1).all()
    assert 0.5 + published.mean() == pytest.approx(0.256097561, abs=1e-3)


def test_proxy_traffic_can_bias_a_probe_by_more_than_published():
    flagged, moved = 0.1, 0.1
    estimates = [(rate - 0.1) / 0.8 for rate in (flagged, flagged + moved)]
    assert np.ptp(estimates) == pytest.approx(theory.proxy_bias(moved, 1, 0.8))
    assert np.ptp(estimates) > paper.proxy_bias(moved, 1)
