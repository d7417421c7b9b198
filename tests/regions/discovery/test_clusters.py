import numpy as np
import polars as pl
import pytest
from support import allowed_misses

from evalgap.regions.discovery import clusters, discover, fitting
from evalgap.regions.discovery.clusters import lacking_clusters


def blobs(rng, kinds):
    return (np.eye(16)[kinds] + rng.normal(0, 0.1, (len(kinds), 16))).astype(np.float32)


def false_reports(monkeypatch, popularity):
    """Both sides draw from the same 3,000 texts, some of which may be far more popular."""
    monkeypatch.setattr(clusters, "SHUFFLES", 99)
    monkeypatch.setattr(clusters, "CENTRES", 30)
    rng = np.random.default_rng(0)
    kinds = np.arange(3000) // 500
    vectors, chances = blobs(rng, kinds), 1 / np.arange(1, 3001) ** popularity
    reports = 0
    for seed in range(150):
        draws = rng.choice(3000, 300, p=chances / chances.sum())
        texts = rng.permutation(np.unique(draws))
        sides = np.isin(texts, draws[:100]), np.isin(texts, draws[100:])
        reports += bool(lacking_clusters(vectors[texts], *sides, 0.05, seed))
    return reports


@pytest.mark.parametrize("popularity", [0, 1])
def test_one_population_seldom_has_a_cluster(monkeypatch, popularity):
    assert false_reports(monkeypatch, popularity) <= allowed_misses(150, 0.05)


def test_testing_each_cluster_alone_breaks_the_promise(monkeypatch):
    monkeypatch.setattr(clusters, "_threshold", lambda *_: 0.05)
    assert false_reports(monkeypatch, 0) > allowed_misses(150, 0.05)


def test_the_threshold_of_one_cluster_is_the_level():
    p_values = clusters.hypergeometric(np.arange(2001), 2000, 2000, 6000).cumsum()[None]
    arguments = np.arange(2000)[None], np.array([2000]), p_values, np.arange(6000) % 3 == 0
    assert clusters._threshold(*arguments, 0.2, 0) == pytest.approx(0.2, abs=0.05)


def test_a_cluster_that_nothing_proposed_is_found(writer, monkeypatch):
    monkeypatch.setattr(fitting, "propose", lambda *_, **__: [])
    found = discover(
        pl.Series(writer.texts(500)),
        pl.Series(writer.texts(1200)),
        eval_vectors=blobs(writer.rng, writer.rng.integers(1, 16, 500)),
        traffic_vectors=blobs(writer.rng, np.r_[[0] * 70, writer.rng.integers(1, 16, 1130)]),
    )
    assert len(found.spots) == 1
    assert ((found.traffic_regions == 1) == (np.arange(1200) < 70)).mean() > 0.995
