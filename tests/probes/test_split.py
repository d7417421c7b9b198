import numpy as np
import polars as pl
import pytest
from support import allowed_misses

from evalgap.errors import InputError
from evalgap.probes import fitting
from evalgap.probes.linear import best_threshold
from evalgap.probes.split import Split, split, text_key
from evalgap.stats.interval import binomial_lower


def parts_of(found):
    return [found.fitting, found.choosing, found.calibration]


def test_pairs_stay_together_and_give_calibration_one_row():
    pairs = pl.Series(np.arange(200) // 2)
    states = np.arange(200) % 2 == 0
    found = split(states, pl.Series(np.arange(200)), [pairs])
    sets = [set(pairs[rows]) for rows in parts_of(found)]
    assert [len(each) for each in sets] == [50, 20, 30]
    assert len(set.union(*sets)) == 100
    assert (len(found.calibration), states[found.calibration].sum()) == (30, 15)


def test_duplicates_count_once_however_they_are_typed():
    texts = pl.Series([form.format(n) for n in range(60) for form in ("a {}", "a {}", " A  {}")])
    found = split(np.arange(180) < 90, texts, [text_key(texts)])
    sets = [set((rows // 3).tolist()) for rows in parts_of(found)]
    assert sum(map(len, sets)) == len(set.union(*sets)) == 60
    assert len(found.calibration) == len(sets[2]) == 18
    assert texts[found.fitting].is_unique().all()


def test_pairs_that_share_a_text_are_one_draw():
    texts = pl.Series([text for n in range(50) for text in (f"yes {n}", "no")])
    with pytest.raises(InputError, match="independent rows"):
        split(np.arange(100) % 2 == 0, texts, [pl.Series(np.arange(100) // 2)])


def test_rows_without_a_key_are_not_linked():
    found = split(np.arange(40) < 20, pl.Series(range(40)), [pl.Series([None] * 40, dtype=str)])
    assert sum(map(len, parts_of(found))) == 40


def test_threshold_is_the_best_of_all_cuts():
    rng = np.random.default_rng(0)
    for _ in range(50):
        states = np.arange(40) < 8
        scores = np.round(rng.normal(states, 1), 1)

        def gamma(cut, scores=scores, states=states):
            return (scores[states] > cut).mean() - (scores[~states] > cut).mean()

        assert gamma(best_threshold(scores, states)) == pytest.approx(max(map(gamma, scores)))


def limits_too_high(runs):
    """How often the lower limit of sensitivity passes the truth, which is known in closed form."""
    from scipy.stats import norm

    rng, misses = np.random.default_rng(0), 0
    shift = np.eye(40)[0]
    for seed in range(runs):
        states = np.arange(120) < 60
        values = rng.normal(size=(120, 4, 40)) + states[:, None, None] * shift
        probe = fitting.fit_activations(
            values.repeat(5, axis=0), states.repeat(5), methods=["mean-difference"], seed=seed
        ).probe
        truth = norm.sf(probe.threshold, probe.score(shift), np.linalg.norm(probe.weights))
        counts = probe.calibration
        misses += binomial_lower(counts.true_positives, counts.positives, 0.025) > truth
    return misses


def test_calibration_counts_give_valid_limits_despite_duplicates_and_a_sweep():
    assert limits_too_high(200) <= allowed_misses(200)


def test_a_split_by_row_would_not(monkeypatch):
    def by_row(states, *_):
        rows = np.random.default_rng(0).permutation(len(states))
        return Split(rows[:300], rows[300:420], rows[420:])

    monkeypatch.setattr(fitting, "split", by_row)
    assert limits_too_high(50) > allowed_misses(50)
