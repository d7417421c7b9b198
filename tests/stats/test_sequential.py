import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from support import allowed_misses

from evalgap.stats.interval import binomial_lower
from evalgap.stats.sequential import ROWS_BETWEEN_STARTS, TILTS, Tally, Totals


def tally(losses, max_risk=0.01, window=1000):
    return Tally(max_risk, 0.95, window).after(np.asarray(losses, dtype=float))


def alarm_by_definition(losses, max_risk):
    """One product for each start and tilt, multiplied out row by row."""
    gains, weights = np.expm1(TILTS), TILTS**0.25 / (TILTS**0.25).sum()
    products = np.full(len(TILTS), 0.5)
    for row, loss in enumerate(losses):
        if row and row % ROWS_BETWEEN_STARTS == 0:
            place = np.e + row // ROWS_BETWEEN_STARTS
            products += (1 / np.log(place - 1) - 1 / np.log(place)) / 2
        products *= (1 + gains * loss) / (1 + gains * max_risk)
        if weights @ products >= 20:
            return row + 1
    return None


@pytest.mark.parametrize("seed", range(12))
def test_alarm_matches_its_definition(seed):
    rng = np.random.default_rng(seed)
    rates = np.repeat([0.01, rng.uniform(0.03, 0.2)], [rng.integers(10_000), 1000])
    parts = rng.integers(1, 5)
    losses = rng.binomial(parts, rates) / parts
    assert tally(losses, 0.05).alarm_row == alarm_by_definition(losses, 0.05)


@given(st.integers(0, 99), st.lists(st.integers(0, 3000), max_size=12), st.integers(1, 700))
def test_no_cut_into_batches_changes_a_bit(seed, cuts, window):
    rng = np.random.default_rng(seed)
    losses = rng.random(3000) * (rng.random(3000) < np.linspace(0, seed / 200, 3000))
    losses[rng.random(3000) < 0.02] = np.nan
    pieces = Tally(0.1, 0.95, window)
    for batch in np.split(losses, sorted(cuts)):
        pieces = pieces.after(batch)
    assert pieces == tally(losses, 0.1, window)


def test_false_alarms_are_rare_where_repeated_exact_tests_are_not():
    rng, runs, alarms = np.random.default_rng(0), 300, np.zeros(2)
    looks = np.arange(100, 50_001, 100)
    for _ in range(runs):
        losses = rng.random(50_000) < 0.01
        peeking = binomial_lower(losses.cumsum()[looks - 1], looks, 0.05) > 0.01
        alarms += [tally(losses).alarm_row is not None, peeking.any()]
    assert alarms[0] <= allowed_misses(runs, 0.05) < alarms[1]


def test_a_rise_after_a_long_quiet_stretch_is_caught_though_the_average_stays_low():
    rng, rates = np.random.default_rng(1), np.repeat([0.002, 0.05], [50_000, 2000])
    tallies = [tally(rng.random(len(rates)) < rates) for _ in range(41)]
    assert 50_000 < np.median([each.alarm_row for each in tallies]) < 50_450
    assert all(each.average().upper < 0.01 for each in tallies)


@pytest.mark.parametrize("rates", [np.full(150, 0.3), np.repeat([0.02, 0.9, 0.1], 50)])
def test_the_average_is_covered_at_every_row_at_once(rates):
    """Exact: carries the chance of each count among the streams that have not yet missed."""
    alive = np.ones((2, 1))
    for rows, rate in enumerate(rates, 1):
        alive = np.array([np.convolve(side, binom.pmf([0, 1], 1, rate)) for side in alive])
        for count in np.flatnonzero(alive.max(axis=0) > 1e-9):
            interval = Tally(0.5, 0.95, 1, Totals(rows, float(count))).average()
            alive[:, count] *= [
                interval.lower <= rates[:rows].mean(),
                interval.upper >= rates[:rows].mean(),
            ]
    assert alive.sum(axis=1).min() >= 0.975


def test_recent_rows_are_covered_at_every_look_at_once():
    rng, runs, misses = np.random.default_rng(2), 40, 0
    rates = 0.3 + 0.25 * np.sin(np.arange(4000) / 300)
    for _ in range(runs):
        running, missed = Tally(0.9, 0.95, 100), False
        for batch in np.split((rng.random(4000) < rates).astype(float), 50):
            running = running.after(batch)
            (rows, interval), end = running.recent(), running.totals.rows
            assert min(end, 100) <= rows < 125
            missed |= not interval.lower <= rates[end - rows : end].mean() <= interval.upper
        misses += missed
    assert misses <= allowed_misses(runs, 0.05)


@given(st.lists(st.sampled_from([0, 0.3, 1]), min_size=1, max_size=80))
def test_a_lower_limit_above_the_max_risk_comes_with_an_alarm(losses):
    lower = tally(losses).average().lower
    assert lower == 0 or tally(losses, max_risk=lower * 0.999).alarm_row


def test_unscored_rows_fail_for_the_upper_limit_and_pass_for_the_rest():
    gaps, passes, failures = (tally(([0] * 180 + [1]) * 5 + [fill] * 95) for fill in (np.nan, 0, 1))
    assert gaps.average().estimate == 5 / 905
    assert gaps.average().lower == passes.average().lower
    assert gaps.average().upper == failures.average().upper
    assert gaps.recent()[1].upper == failures.recent()[1].upper
    assert gaps.alarm_row is None


def test_no_rows_say_nothing():
    for interval in (tally([]).average(), tally([]).recent()[1], tally([np.nan]).average()):
        assert (interval.estimate, interval.lower, interval.upper) == (None, 0, 1)
