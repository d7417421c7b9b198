"""A probe with many coordinates learns its fitting rows by heart."""

import numpy as np
import polars as pl
import pytest

import evalgap


def rows(name, size, share, seed):
    rng = np.random.default_rng(seed)
    state = rng.random(size) < share
    activations = rng.normal(size=(size, 400)) + 0.13 * state[:, None]
    texts = [f"{name} {number}" for number in range(size)]
    return pl.DataFrame({"text": texts, "state": state, "failed": state, "v": activations})


def audit(probe, *tables):
    scored = (evalgap.score_probe(t, probe, activations="v").table.collect() for t in tables)
    return evalgap.audit(*scored, probe=probe, by="probe_id")


@pytest.fixture(scope="module")
def made():
    labelled = rows("labelled", 2000, 0.3, 0)
    fit = evalgap.fit_probe(labelled, activations="v", method="logistic").fit
    return fit.probe, labelled[fit.split.fitting]


def test_in_traffic_they_may_fail_at_any_rate(made):
    probe, learnt = made
    table = rows("eval", 4000, 0.3, 1)
    again = learnt.filter(~pl.col("state")).with_columns(pl.col("text").str.to_uppercase())
    traffic = pl.concat([*[again] * 10, rows("traffic", 2000, 1, 2)])
    report, truth = audit(probe, table, traffic), traffic["failed"].mean()
    assert report.deployment.lower < truth < report.deployment.upper
    assert any(f"{10 * again.height:,} traffic rows" in note for note in report.notes)
    forgetful = probe.model_copy(update={"text_digests": ()})
    assert audit(forgetful, table, traffic).deployment.upper < truth


def test_in_the_eval_they_are_left_out(made):
    probe, learnt = made
    table, traffic = rows("eval", 1000, 0.3, 1), rows("traffic", 2000, 0.5, 2)
    mixed = audit(probe, pl.concat([table, learnt]), traffic)
    assert mixed.deployment == audit(probe, table, traffic).deployment
    only = audit(probe, learnt, traffic)
    assert only.deployment.upper == 1
    assert any(f"{learnt.height:,} of the eval's items" in note for note in only.notes)
