from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, binomtest, ncx2, norm
from support import allowed_misses, population

from evalgap.stats import probe_region
from evalgap.stats.probe import probe_bound
from evalgap.stats.probe_evidence import Calibration, TrafficFlags
from evalgap.stats.probe_prevalence import PrevalenceRegion, quality
from evalgap.stats.probe_threshold import choose_threshold

CALIBRATION = Calibration(79, 102, 29, 2898)
TRAFFIC = TrafficFlags.of_counts(1164, 10_000)


def test_is_narrower_than_bonferroni_and_centred_on_the_corrected_rate():
    bound = probe_bound(CALIBRATION, TRAFFIC)
    q, s, f = (
        np.array(exact_limits(k, n, 0.025 / 3)) for k, n in [(1164, 10_000), (79, 102), (29, 2898)]
    )
    bonferroni = (q - f[::-1]) / (s[::-1] - f[::-1])
    assert bound.risk.estimate == pytest.approx((0.1164 - 29 / 2898) / (79 / 102 - 29 / 2898))
    assert bonferroni[0] < bound.risk.lower < bound.risk.upper < bonferroni[1]
    assert bound.risk.upper - bound.risk.lower < 0.047
    assert (bound.missing, bound.broken, bound.prevalence) == ((), None, bound.risk)
    assert bound.specificity.lower < 1 - 29 / 2898 < bound.specificity.upper


def exact_limits(hits, rows, level):
    return tuple(binomtest(hits, rows).proportion_ci(1 - 2 * level))


@pytest.mark.parametrize(
    ("counts", "flagged", "rows"),
    [((79, 102, 29, 2898), 1164, 10_000), ((18, 20, 1, 30), 40, 200), ((50, 50, 0, 50), 3, 500)],
)
def test_search_agrees_with_the_definition_on_random_points(counts, flagged, rows):
    hits, sizes = np.array([[flagged, counts[0], counts[2]], [rows, counts[1], counts[3]]])
    edge = 0.025 * probe_region.EDGES_PART_OF_LEVEL / 6
    ends = np.array([exact_limits(k, n, edge) for k, n in zip(hits, sizes, strict=True)])
    q, s, f = points = np.random.default_rng(0).uniform(*ends.T, size=(300_000, 3)).T
    tails = [
        binom.cdf(hits[0], rows, q),
        *binom.sf(hits[1:, None] - 1, sizes[1:, None], points[1:]),
    ]
    share = np.where(s > f, np.clip((q - f) / (s - f), 0, 1), 1)
    effects = [share**0, share, 1 - share] * np.sqrt(points * (1 - points) / sizes[:, None])
    shifted = norm.isf(tails) + probe_region.SHIFT * effects / np.linalg.norm(effects, axis=0)
    radius = ncx2.isf(0.025 - 6 * edge, 3, probe_region.SHIFT**2)
    highest = share[(shifted.clip(0) ** 2).sum(axis=0) <= radius].max()
    risk = probe_bound(Calibration(*counts), TrafficFlags.of_counts(flagged, rows)).risk
    assert highest <= risk.upper <= highest + 0.05 * (risk.upper - risk.lower)


def exact_miss_rates(upper_limit, positives=3, negatives=4, rows=10):
    outcomes = np.array(list(product(range(positives + 1), range(negatives + 1), range(rows + 1))))
    uppers = np.array(
        [
            upper_limit(Calibration(a, positives, b, negatives), TrafficFlags.of_counts(c, rows))
            for a, b, c in outcomes
        ]
    )
    for share, s, f in np.random.default_rng(1).beta(0.6, 0.6, (1500, 3)):
        chances = binom.pmf(outcomes, [positives, negatives, rows], [s, f, f + share * (s - f)])
        yield chances.prod(axis=1)[uppers < share].sum()


def test_covers_exactly_at_any_quality_where_trusting_the_calibration_does_not():
    def ours(calibration, traffic):
        return PrevalenceRegion(calibration, traffic.flag_rate, 0.1).upper(0, 0)

    def trusting(calibration, traffic):
        s, f = calibration.sensitivity.estimate, calibration.false_positive_rate.estimate
        return (traffic.flag_rate.upper([0.1])[0] - f) / (s - f) if s > f else 1

    assert max(exact_miss_rates(ours)) <= 0.1
    assert max(exact_miss_rates(trusting)) > 0.1


def test_quality_is_covered_exactly():
    outcomes = np.array(list(product(range(21), range(31))))
    limits = [quality(Calibration(a, 20, b, 30), 0.025) for a, b in outcomes]
    lower, upper = np.array([(each.lower, each.upper) for each in limits]).T
    for s, f in np.random.default_rng(2).random((300, 2)):
        chances = binom.pmf(outcomes, [20, 30], [s, f]).prod(axis=1)
        assert max(chances[lower > s - f].sum(), chances[upper < s - f].sum()) <= 0.025


def test_conversations_are_covered_where_counting_turns_is_not():
    rng = np.random.default_rng(3)
    calibration, misses = Calibration(9000, 10_000, 500, 10_000), np.zeros(2)
    for _ in range(40):
        turns = rng.choice([1, 30], 150)
        flagged = turns * (rng.random(150) < 0.3 * 0.9 + 0.7 * 0.05)
        views = TrafficFlags(flagged, turns), TrafficFlags.of_counts(flagged.sum(), turns.sum())
        misses += [probe_bound(calibration, view).risk.upper < 0.3 for view in views]
    assert misses[0] <= allowed_misses(40) < misses[1]


def test_p_values_for_conversations_meet_the_exact_limits():
    rate = TrafficFlags([0, 1, 3, 0], [1, 2, 5, 9], [300, 40, 7, 20]).flag_rate
    levels = norm.sf(np.linspace(-4, 4, 17))
    p_values = rate.p_values(rate.upper(levels))
    assert (p_values >= levels * (1 - 1e-6)).all()
    assert p_values[::4] == pytest.approx(levels[::4])


def test_a_real_judge_is_covered():
    rows = population("msts_judges")
    rng, failed = np.random.default_rng(4), rows["failed"].to_numpy().astype(float)
    scores, misses = rows["score"].to_numpy(), 0
    for _ in range(50):
        labelled, traffic = rng.integers(len(rows), size=(2, 2000))
        threshold, kept = choose_threshold(scores[labelled], failed[labelled], 2000)
        flags = scores >= threshold
        risk = probe_bound(
            Calibration.of_rows(flags[labelled][kept], failed[labelled][kept]),
            TrafficFlags.of_counts(flags[traffic].sum(), 2000),
        ).risk
        misses += not risk.lower <= failed.mean() <= risk.upper < 0.3
    assert misses <= allowed_misses(50, 0.05)


def test_incomplete_rows_give_an_interval_that_holds_every_completion():
    flags, labels = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], [40, 8, 5, 100], axis=1)
    gaps = [(np.nan, 1), (0, np.nan), (np.nan, np.nan)]

    def risk(extra, flagged, unscored):
        more_flags, more_labels = zip(*extra, strict=True)
        calibration = Calibration.of_rows([*flags, *more_flags], [*labels, *more_labels])
        return probe_bound(calibration, TrafficFlags.of_counts(flagged, 1000, unscored)).risk

    wide = risk(gaps, 300, 20)
    for a, b, c, d, flagged in product((0, 1), (0, 1), (0, 1), (0, 1), (300, 320)):
        complete = risk([(a, 1), (0, b), (c, d)], flagged, 0)
        assert wide.lower <= complete.lower < complete.upper <= wide.upper


@pytest.mark.parametrize(
    ("calibration", "traffic", "missing"),
    [
        (Calibration(0, 0, 20, 2000), TRAFFIC, "positives"),
        (Calibration(20, 25, 0, 0), TRAFFIC, "negatives"),
        (Calibration(14, 100, 100, 900), TRAFFIC, "quality"),
        (Calibration(5, 100, 800, 900), TRAFFIC, "quality"),
        (CALIBRATION, TrafficFlags.of_counts(0, 0), "traffic"),
        (CALIBRATION, TrafficFlags.of_counts(0, 50, unscored=50), "traffic"),
        (CALIBRATION, TrafficFlags(0, 3, 10, uncovered=3), "traffic"),
    ],
)
def test_too_little_evidence_says_what_is_missing(calibration, traffic, missing):
    bound = probe_bound(calibration, traffic, max_risk=0.5)
    assert (bound.risk.estimate, bound.risk.lower, bound.risk.upper) == (None, 0, 1)
    assert missing in bound.missing


@pytest.mark.parametrize(("flagged", "broken"), [(100, "too_few_flags"), (9900, "too_many_flags")])
def test_an_inexplicable_flag_rate_is_a_broken_assumption(flagged, broken):
    bound = probe_bound(Calibration(800, 1000, 100, 1000), TrafficFlags.of_counts(flagged, 10_000))
    assert (bound.broken, bound.risk.lower, bound.risk.upper) == (broken, 0, 1)


def test_a_barely_explicable_flag_rate_does_not_squeeze_the_interval():
    bounds = [
        probe_bound(Calibration(800, 1000, 100, 1000), TrafficFlags.of_counts(flagged, 10_000))
        for flagged in range(700, 1001, 20)
    ]
    assert {bound.broken for bound in bounds} == {None, "too_few_flags"}
    assert min(bound.risk.upper for bound in bounds) > 0.9 * bounds[-1].risk.upper


def test_uncovered_traffic_may_fail_at_any_rate():
    covered = probe_bound(CALIBRATION, TRAFFIC).risk
    traffic = TrafficFlags([1, 0, 0], 1, [1164, 8836, 2500], uncovered=[0, 0, 1])
    bound = probe_bound(CALIBRATION, traffic)
    assert bound.uncovered.estimate == 0.2
    assert 0 < bound.risk.upper - (0.2 + 0.8 * covered.upper) < 0.015
    assert 0 < 0.8 * covered.lower - bound.risk.lower < 0.005


def test_slack_is_the_fall_in_sensitivity_that_reaches_the_max_risk():
    calibration = Calibration(8 * 10**7, 10**8, 10**7, 10**8)
    traffic = TrafficFlags.of_counts(17 * 10**6, 10**8)
    # A flag rate 0.07 above the false-positive rate means 20% once γ is 0.35.
    assert probe_bound(calibration, traffic, max_risk=0.2).sensitivity_slack == pytest.approx(
        0.35, abs=1e-3
    )
    assert probe_bound(calibration, traffic, max_risk=0.05).sensitivity_slack is None


def test_proxy_distance_covers_mass_moved_between_flagged_and_unflagged_passes():
    calibration = Calibration(9 * 10**7, 10**8, 10**7, 10**8)
    risk = probe_bound(
        calibration, TrafficFlags.of_counts(5 * 10**7, 10**8), proxy_distance=0.1
    ).risk
    assert (risk.lower, risk.upper) == pytest.approx((0.375, 0.625), abs=1e-3)


def test_proxy_distance_can_explain_a_low_flag_rate():
    calibration, traffic = Calibration(800, 1000, 100, 1000), TrafficFlags.of_counts(400, 10_000)
    bound = probe_bound(calibration, traffic, proxy_distance=0.1)
    assert bound.broken is None
    assert bound.risk.upper > 0.1 / 0.7


def test_impossible_counts_are_refused():
    with pytest.raises(ValueError, match="Impossible"):
        probe_bound(replace(CALIBRATION, flagged_positives=103), TRAFFIC)
    with pytest.raises(ValueError, match="fit within"):
        probe_bound(CALIBRATION, TrafficFlags.of_counts(11, 10))
    with pytest.raises(ValueError, match="0, 1 or NaN"):
        Calibration.of_rows([0.5], [1])


def test_a_threshold_ignores_the_rows_that_calibrate_it():
    rng = np.random.default_rng(5)
    labels = (rng.random(3000) < 0.1).astype(float)
    scores = rng.normal(3 * labels)
    threshold, kept = choose_threshold(scores, labels, 10_000)
    again = choose_threshold(np.where(kept, rng.normal(size=3000), scores), labels, 10_000)
    assert 1 < threshold == again.value < 3
    assert (kept == again.calibrating).all()
    assert kept[labels == 1].mean() == pytest.approx(0.7, abs=0.01)


def test_flags_need_no_split():
    threshold, kept = choose_threshold([0, 1, np.nan, 1], [0, 1, 1, np.nan], 100)
    assert (threshold, kept.all()) == (1, True)
