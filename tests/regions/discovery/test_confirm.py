import numpy as np
import pytest
from scipy.stats import fisher_exact
from support import allowed_misses

from evalgap.regions.discovery.confirm import confirm, smallest_share
from evalgap.regions.discovery.split import Sample


def sample_of(in_eval, families=None, confirms=None):
    rows = np.arange(len(in_eval))
    return Sample(
        rows,
        np.asarray(in_eval),
        rows if families is None else families,
        np.ones(len(rows), bool) if confirms is None else confirms,
        held_out=np.zeros(0, bool),
    )


def counted(items, rows):
    """300 eval items and 700 traffic rows, so many of each being in region 1."""
    regions = np.repeat([1, 0, 1, 0], [items, 300 - items, rows, 700 - rows])
    return sample_of(np.arange(1000) < 300), regions


@pytest.mark.parametrize(("items", "rows"), [(0, 5), (1, 20), (4, 40), (0, 300)])
def test_without_copies_it_is_fishers_exact_test(items, rows):
    p_value = fisher_exact([[items, 300 - items], [rows, 700 - rows]], "less").pvalue
    assert confirm(*counted(items, rows), 1, p_value * 1.001) == [1]
    assert confirm(*counted(items, rows), 1, p_value * 0.999) == []


def test_a_small_ratio_is_no_blind_spot_however_significant():
    assert confirm(*counted(100, 400), 1, 0.05) == []


def test_the_smallest_share_is_just_enough():
    rows = round(700 * smallest_share(counted(0, 0)[0], 0.05))
    assert confirm(*counted(0, rows), 1, 0.025) == [1]
    assert confirm(*counted(0, rows - 1), 1, 0.025) == []


def false_reports(runs, popularity, retries, *, families_known=True):
    """Both sides draw numbered texts, the eval's are merged, and traffic's are repeated."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, 5001) ** popularity
    reports = 0
    for _ in range(runs):
        draws = rng.choice(5000, 1200, p=chances / chances.sum())
        items, rows = np.unique(draws[:400]), np.repeat(draws[400:], retries)
        texts = np.concatenate([items, rows])
        families = texts if families_known else np.arange(len(texts))
        confirms = rng.random(10_000)[families] < 0.5
        sample = sample_of(np.arange(len(texts)) < len(items), families, confirms)
        # The commonest texts, two small regions, and the rarest texts.
        regions = np.array([1, 0, 2, 3, 0, 4])[np.searchsorted([10, 300, 450, 600, 4500], texts)]
        reports += bool(confirm(sample, regions, 4, 0.05))
    return reports


@pytest.mark.parametrize(("popularity", "retries"), [(0, 1), (1, 1), (0, 4), (0.7, 2)])
def test_one_population_is_seldom_confirmed(popularity, retries):
    assert false_reports(300, popularity, retries) <= allowed_misses(300, 0.05)


def test_counting_rows_in_place_of_families_breaks_the_promise():
    assert false_reports(300, 1, 1, families_known=False) > allowed_misses(300, 0.05)
