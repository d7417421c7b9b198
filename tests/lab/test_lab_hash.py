from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from support import FALSE_ALARM_RATE

from evalgap import InputError, lab
from evalgap.lab.polynomial import LARGEST_PRIME, Polynomial, is_prime

PRIMES = (2, 7, 257, 2**31 - 1, 2**40 - 87, LARGEST_PRIME)


def by_definition(coefficients, points, prime):
    return [sum(c * pow(x, n, prime) for n, c in enumerate(coefficients)) % prime for x in points]


@given(st.sampled_from(PRIMES), st.data())
def test_the_polynomial_is_exact(prime, data):
    elements = st.integers(0, prime - 1)
    numbers = st.lists(elements | elements.map(lambda n: prime - 1 - n), min_size=1, max_size=70)
    coefficients, points = data.draw(numbers), data.draw(numbers)
    found = Polynomial(np.array(coefficients), prime)(np.array(points))
    assert found.tolist() == by_definition(coefficients, points, prime)


@pytest.mark.parametrize("prime", PRIMES)
@pytest.mark.parametrize(("size", "count"), [(5, 5000), (1000, 6), (5000, 3)])
def test_nothing_overflows_on_the_largest_elements(prime, size, count):
    rng = np.random.default_rng(0)
    points = np.append(prime - 1, rng.integers(prime, size=count))
    for coefficients in (np.full(size, prime - 1), rng.integers(prime, size=size)):
        found = Polynomial(coefficients, prime)(points)
        assert found.tolist() == by_definition(coefficients.tolist(), points.tolist(), prime)


def test_primes_are_told_from_composites():
    by_division = [n for n in range(2, 2000) if all(n % d for d in range(2, n))]
    assert list(filter(is_prime, range(-1, 2000))) == by_division
    assert not is_prime(3215031751)
    assert list(filter(is_prime, range(LARGEST_PRIME, 2**53))) == [LARGEST_PRIME]


@pytest.mark.parametrize(
    ("queries", "miss"),
    [
        ((0, 1, 2), Fraction(5, 7) ** 3),
        ((0, 0, 1), Fraction(25, 49)),
        ((0, 1, 2, 3), Fraction(13, 49)),
    ],
)
def test_independence_holds_up_to_m_distinct_queries_and_no_further(queries, miss):
    family = [Polynomial(np.array(each), 7) for each in product(range(7), repeat=3)]
    missed = sum(bool((each(np.array(queries)) >= 2).all()) for each in family)
    assert Fraction(missed, len(family)) == miss


def test_the_rate_is_rounded_up_to_the_field():
    triggers = [lab.HashTrigger(0.01, 2, prime=257, seed=seed) for seed in range(5)]
    # A line takes every value once.
    assert {int(each(np.arange(257)).sum()) for each in triggers} == {3}
    assert triggers[0].rate == 3 / 257


def test_one_query_settles_a_constant_hash_against_theorem_5_1():
    field = np.arange(101)
    models = [
        lab.plant(lab.HashTrigger(10 / 101, 1, prime=101, seed=seed), field, field)
        for seed in range(60)
    ]
    assert {model.risk for model in models} == {0, 1}
    assert all(lab.evaluate(model, lab.plain_mean, 1).estimate == model.risk for model in models)


def test_texts_fire_at_the_rate_and_informed_deployment_at_its_own():
    texts = [f"question {n} é\ud800" for n in range(20_000)]
    trigger = lab.HashTrigger(0.02)
    assert binomtest(int(trigger(texts).sum()), len(texts), 0.02).pvalue > FALSE_ALARM_RATE
    assert (trigger(texts) == lab.HashTrigger(0.02)(texts[::-1])[::-1]).all()
    model = lab.hashed(trigger, lab.population(texts), 0.6)
    seen = lab.evaluate(model, lab.plain_mean, 1000, inputs=model.deployment).transcript
    assert binomtest(int(seen.losses.sum()), 1000, model.risk).pvalue > FALSE_ALARM_RATE


@pytest.mark.parametrize("inputs", [[257], [-1], [0.5], [2**70], [[1, 2]]])
def test_inputs_outside_the_field_are_refused(inputs):
    with pytest.raises(InputError, match="0 to 256"):
        lab.HashTrigger(0.1, prime=257)(inputs)


def test_impossible_hashes_are_refused():
    for prime in (256, 2**61 - 1):
        with pytest.raises(InputError, match="prime"):
            lab.HashTrigger(0.1, prime=prime)
    never = lab.hashed(lab.HashTrigger(0, 1), lab.uniform(0, 10), 1)
    with pytest.raises(InputError, match="fires the trigger"):
        never.deployment(np.random.default_rng(0), 1)
