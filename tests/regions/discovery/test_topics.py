import pickle

import numpy as np
import polars as pl
import pytest
from support import allowed_misses

from evalgap.regions.discovery import discover, fitting, search, topics
from evalgap.regions.discovery.topics import lacking_topics


def blobs(rng, kinds):
    return (np.eye(16)[kinds] + rng.normal(0, 0.1, (len(kinds), 16))).astype(np.float32)


def false_reports(popularity):
    """Both sides draw from the same 3,000 texts, some of which may be far more popular."""
    rng = np.random.default_rng(0)
    vectors, chances = blobs(rng, np.arange(3000) // 200), 1 / np.arange(1, 3001) ** popularity
    vectors = np.hstack([vectors, rng.normal(0, 0.3, (3000, 32)).astype(np.float32)])
    reports = 0
    for seed in range(150):
        draws = rng.choice(3000, 600, p=chances / chances.sum())
        texts = rng.permutation(np.unique(draws))
        sides = np.isin(texts, draws[:200]), np.isin(texts, draws[200:])
        reports += bool(lacking_topics(vectors[texts], *sides, 0.05, seed))
    return reports


@pytest.mark.parametrize("popularity", [0, 0.5, 1])
def test_one_population_seldom_lacks_a_topic(popularity):
    assert false_reports(popularity) <= allowed_misses(150, 0.05)


def test_shuffling_without_searching_again_breaks_the_promise(monkeypatch):
    score, first = topics._scores, {}

    def first_scores(points, in_eval):
        if points.tobytes() not in first:
            first[points.tobytes()] = score(points, in_eval)
        return first[points.tobytes()]

    monkeypatch.setattr(topics, "_scores", first_scores)
    assert false_reports(0) > allowed_misses(150, 0.05)


def test_the_threshold_is_passed_as_often_as_the_level_says(monkeypatch):
    rng = np.random.default_rng(0)
    points, sides, everywhere = rng.normal(size=90), np.arange(90) % 3 == 0, np.ones(90, bool)
    monkeypatch.setattr(topics, "_best_topic", lambda points, marked: (points @ marked, marked))
    passed = []
    for seed in range(2000):
        marked = rng.permutation(sides)
        arguments = points, marked, everywhere, points @ marked, 0.2, seed, lambda _: None
        passed.append(points @ marked > topics._threshold(*arguments))
    assert np.mean(passed) == pytest.approx(4 / 21, abs=0.025)


def test_each_eval_item_is_scored_by_a_fit_that_leaves_it_out(monkeypatch):
    monkeypatch.setattr(topics, "POWER_STEPS", 1)
    points, in_eval = blobs(np.random.default_rng(0), np.arange(90) % 16), np.arange(90) < 30
    others, rows = points[1:30], points[30:]
    direct = points[0] @ np.linalg.solve(others.T @ others + np.eye(16), rows.sum(axis=0))
    assert topics._scores(points, in_eval)[0] == pytest.approx(direct, rel=1e-4)


def test_a_topic_that_nothing_proposed_is_found(writer, monkeypatch):
    monkeypatch.setattr(fitting, "propose", lambda *_, **__: [])
    found = discover(
        pl.Series(writer.texts(500)),
        pl.Series(writer.texts(1200)),
        eval_vectors=blobs(writer.rng, writer.rng.integers(1, 16, 500)),
        traffic_vectors=blobs(writer.rng, np.r_[[0] * 70, writer.rng.integers(1, 16, 1130)]),
    )
    assert len(found.spots) == 1
    assert ((found.traffic_regions == 1) == (np.arange(1200) < 70)).mean() > 0.995


@pytest.mark.parametrize("start", ["", "User: "])
def test_on_large_traffic_a_topics_rule_reads_words_alone(writer, monkeypatch, start):
    def embed(_, texts):
        assert not texts.str.starts_with("User").any()
        kinds = np.where(texts.str.contains("zzyzx"), 0, texts.hash().to_numpy() % 15 + 1)
        return blobs(writer.rng, kinds.astype(int))

    monkeypatch.setattr(fitting, "propose", lambda *_, **__: [])
    monkeypatch.setattr(search, "MOST_EMBEDDED", 0)
    monkeypatch.setattr(search, "_from_model", lambda _: embed)
    traffic = [start + text + " zzyzx" * (row < 100) for row, text in enumerate(writer.texts(1200))]
    found = discover(pl.Series(writer.texts(500)), pl.Series(traffic))
    assert ((found.traffic_regions == 1) == (np.arange(1200) < 100)).mean() > 0.995
    assert pickle.loads(pickle.dumps(found.place))(pl.Series(traffic[:1])).tolist() == [1]
