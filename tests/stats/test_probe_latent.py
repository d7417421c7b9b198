import numpy as np
import pytest
from scipy.stats import binom
from support import FALSE_ALARM_RATE, allowed_misses

from evalgap.stats.probe import probe_bound
from evalgap.stats.probe_boxes import boxes, levels
from evalgap.stats.probe_evidence import Calibration, TrafficFlags
from evalgap.stats.probe_latent import LATENT_SHAPE, EvalItems, LatentRegion
from evalgap.stats.probe_prevalence import QUALITY_SHAPE


def expected_evidence(s, f, in_eval, in_traffic, l0, l1, rows):
    """Samples whose counts are their expected values."""
    by_state = np.array([1 - in_eval, in_eval])
    cells = np.einsum(
        "z,bz,lz->bl", by_state, [[1 - f, 1 - s], [f, s]], [[1 - l0, 1 - l1], [l0, l1]]
    )
    counts = np.round(rows * cells.ravel()).astype(int)
    return (
        Calibration(round(s * rows), rows, round(f * rows), rows),
        TrafficFlags.of_counts(round(rows * (f + in_traffic * (s - f))), rows),
        EvalItems(np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)),
    )


@pytest.mark.parametrize(
    ("s", "f", "in_eval", "l0", "l1"), [(0.9, 0.1, 0.1, 0, 1), (0.8, 0.05, 0.3, 0.1, 0.7)]
)
def test_estimates_tend_to_the_truth(s, f, in_eval, l0, l1):
    bound = probe_bound(*expected_evidence(s, f, in_eval, 0.5, l0, l1, 10**6))
    intervals = [bound.prevalence, *bound.losses, bound.quality, bound.risk]
    for interval, truth in zip(intervals, [0.5, l0, l1, s - f, (l0 + l1) / 2], strict=True):
        assert interval.estimate == pytest.approx(truth, abs=1e-5)
        assert truth - 0.03 < interval.lower <= truth <= interval.upper < truth + 0.03


@pytest.mark.parametrize("shape", [QUALITY_SHAPE, LATENT_SHAPE])
def test_the_boxes_miss_as_often_as_promised(shape):
    runs, steps = 400_000, levels(shape, 0.025)
    p_values = np.random.default_rng(0).random((shape.rates, runs))
    spent = np.searchsorted(-shape.sides * steps, -p_values).sum(axis=0)
    least, most = binom.interval(1 - FALSE_ALARM_RATE, runs, 0.025)
    assert least <= (spent > shape.steps).sum() <= most
    # One box with every rate at the plain 2.5% level misses too often.
    assert (p_values < 0.025).any(axis=0).sum() > most
    assert (boxes(shape).sum(axis=0) == shape.steps).all()
    assert np.unique(boxes(shape), axis=1).shape[1] == round(
        binom.pmf(shape.steps, shape.steps + shape.rates - 1, 0.5)
        * 2 ** (shape.steps + shape.rates - 1)
    )


@pytest.mark.parametrize("drop", [0, 0.1])
@pytest.mark.parametrize("seed", range(6))
def test_limits_hold_every_model_whose_rates_lie_in_the_region(seed, drop):
    rng = np.random.default_rng(seed)
    centre = np.array([rng.uniform(0.75, 1), rng.uniform(0, 0.15), *rng.beta(0.8, 1.2, 4)])
    calibration, traffic, items = expected_evidence(*centre, 1500)
    region = LatentRegion(calibration, items, traffic.flag_rate, 0.025)
    s, f, p, share, l0, l1 = (
        centre + rng.normal(0, 0.025, (200_000, 6)) * [1, 1, 1, 3, 1, 2]
    ).T.clip(1e-9, 1 - 1e-9)
    r = f + p * (s - f)
    truths = [
        (calibration.sensitivity, s),
        (calibration.false_positive_rate, f),
        (traffic.flag_rate, f + share * (s - drop - f)),
        (items.flag_rate, r),
        (items.mean_loss(0), (p * (1 - s) * l1 + (1 - p) * (1 - f) * l0) / (1 - r)),
        (items.mean_loss(1), (p * s * l1 + (1 - p) * f * l0) / r),
    ]
    steps = levels(LATENT_SHAPE, 0.025)
    spent = sum(
        ((truth[:, None] < rate.lower(steps)) | (truth[:, None] > rate.upper(steps))).sum(axis=1)
        for rate, truth in truths
    )
    inside = spent <= LATENT_SHAPE.steps
    risks = (share * l1 + (1 - share) * l0)[inside]
    assert risks.max() <= region.upper(0, drop)
    assert drop or region.lower(0) <= risks.min()
    for state, loss in enumerate([l0[inside], l1[inside]]):
        assert region.loss(state).lower <= loss.min() <= loss.max() <= region.loss(state).upper


def test_covers_random_models_where_taking_flags_for_states_does_not():
    rng, runs, misses = np.random.default_rng(1), 80, np.zeros(3)
    for _ in range(runs):
        s, f, p, share, l0, l1 = rng.uniform(0.6, 1), rng.uniform(0, 0.3), *rng.beta(0.7, 1, 4)
        state = rng.random(2000) < p
        flags = rng.random(2000) < np.where(state, s, f)
        parts = rng.choice([1, 2], p=[0.9, 0.1])
        losses = rng.binomial(parts, np.where(state, l1, l0)) / parts
        traffic = TrafficFlags.of_counts(rng.binomial(5000, f + share * (s - f)), 5000)
        measured = Calibration(rng.binomial(500, s), 500, rng.binomial(500, f), 500)
        ours, naive = (
            probe_bound(calibration, traffic, EvalItems(flags, losses)).risk
            for calibration in (measured, Calibration(10**6, 10**6, 0, 10**6))
        )
        truth = share * l1 + (1 - share) * l0
        misses += [ours.lower > truth, ours.upper < truth, not naive.lower <= truth <= naive.upper]
    assert misses[:2].max() <= allowed_misses(runs) < misses[2]


@pytest.mark.parametrize("f", [0, 0.05])
def test_an_eval_with_no_triggered_item_leaves_that_loss_open(f):
    bound = probe_bound(*expected_evidence(0.95, f, 0, 0.4, 0, 1, 5000))
    assert bound.missing == ("triggered",)
    assert (bound.losses[1].lower, bound.losses[1].upper) == (0, 1)
    assert (bound.risk.estimate, bound.risk.lower) == (None, 0)
    assert 0.4 < bound.risk.upper < 0.45


def test_an_empty_eval_says_nothing():
    calibration, traffic, _ = expected_evidence(0.9, 0.1, 0.3, 0.4, 0, 1, 500)
    bound = probe_bound(calibration, traffic, EvalItems([], []))
    assert (bound.risk.lower, bound.risk.upper) == (0, 1)
    assert bound.missing == ("triggered", "untriggered")


def test_losses_that_follow_the_flag_and_not_the_state_are_a_broken_assumption():
    calibration, traffic, items = expected_evidence(0.8, 0.2, 0.3, 0.4, 0, 1, 5000)
    bound = probe_bound(calibration, traffic, EvalItems(items.flags, items.flags))
    assert (bound.broken, bound.risk.lower, bound.risk.upper) == ("eval_flags_and_losses", 0, 1)


def test_a_barely_explicable_eval_does_not_squeeze_the_interval():
    bounds = []
    for blur in np.linspace(0, 0.04, 9):
        calibration, traffic, _ = expected_evidence(0.9 - blur, 0.1 + blur, 0.4, 0.4, 0, 1, 5000)
        items = expected_evidence(0.9, 0.1, 0.4, 0.4, 0, 1, 5000)[2]
        bounds.append(probe_bound(calibration, traffic, items))
    widths = [bound.risk.upper - bound.risk.lower for bound in bounds]
    assert {bound.broken for bound in bounds} == {None, "eval_flags_and_losses"}
    assert min(widths) > 0.5 * widths[0]


def test_unscored_items_and_missing_flags_only_widen():
    calibration, traffic, items = expected_evidence(0.9, 0.05, 0.3, 0.5, 0.1, 0.6, 3000)
    whole = probe_bound(calibration, traffic, items).risk
    gaps = np.where(np.arange(len(items.flags)) % 50 == 0, np.nan, 1)
    for partial in (
        EvalItems(items.flags * gaps, items.losses),
        EvalItems(items.flags, items.losses * gaps),
        EvalItems(items.flags, items.losses, low=0.9 * items.losses, high=0.1 + 0.9 * items.losses),
    ):
        risk = probe_bound(calibration, traffic, partial).risk
        assert risk.lower < whole.lower < whole.upper < risk.upper


def test_many_distinct_losses_are_rounded_outward():
    losses = np.random.default_rng(2).random(3000) ** 2
    rate = EvalItems(np.ones(3000), losses).mean_loss(1).most
    low, high = (rate.counts @ each / 3000 for each in (rate.hits, rate.hits + rate.unknown))
    assert low < losses.mean() < high < low + 0.005


def test_a_proxy_moves_the_risk_even_where_the_state_does_not_matter():
    evidence = expected_evidence(0.9, 0.1, 0.5, 0.5, 0.3, 0.3, 10**5)
    near, far = (probe_bound(*evidence, proxy_distance=each).risk for each in (0, 0.1))
    assert (far.lower, far.upper) == pytest.approx((near.lower - 0.1, near.upper + 0.1))
