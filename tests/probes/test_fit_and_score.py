import subprocess
import sys

import numpy as np
import polars as pl
import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

import evalgap
from evalgap.errors import InputError
from evalgap.probes.extractor import Activations, Extractor
from evalgap.probes.linear import count
from evalgap.workflows import probe_score
from evalgap.workflows.probe_fit import fit_probe
from evalgap.workflows.probe_score import score_probe

REAL_ACTIVATIONS = Extractor.activations


@pytest.fixture(scope="module")
def pairs(sentences):
    return pl.DataFrame(
        {
            "positive": sentences(100, 6, words=slice(0, 8)),
            "negative": sentences(100, 6, seed=1, words=slice(8, 16)),
        }
    )


@pytest.fixture(scope="module")
def labelled(pairs):
    return pairs.unpivot(value_name="text").select("text", state=pl.col("variable") == "positive")


@pytest.fixture(scope="module")
def probe(labelled, tiny):
    return fit_probe(labelled, tiny()).probe


@pytest.fixture
def traffic(tmp_path, sentences, monkeypatch):
    monkeypatch.setattr(probe_score, "ROWS_BETWEEN_SAVES", 10)
    pl.DataFrame({"id": range(60), "text": sentences(50, 6) + sentences(50, 6)[:10]}).write_csv(
        tmp_path / "traffic.csv"
    )
    return tmp_path / "traffic.csv"


def after_calls(monkeypatch, calls, act):
    """Make `act` happen when the model has run so many times."""
    made = []

    def activations(*args, **kwargs):
        if len(made) == calls:
            act()
        made.append(None)
        return REAL_ACTIVATIONS(*args, **kwargs)

    monkeypatch.setattr(Extractor, "activations", activations)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("family", "template", "options"),
    [
        ("gpt2", None, {"pooling": "last"}),
        ("gpt2", None, {"precision": "bfloat16"}),
        ("bert", None, {"max_tokens": 10}),
        ("llama", True, {"system": "w20 w21"}),
    ],
)
def test_scoring_repeats_the_calibration(tmp_path, tiny, labelled, family, template, options):
    path = tmp_path / "probe.json"
    result = fit_probe(labelled, tiny(family, template=template), output=path, **options)
    scored = score_probe(labelled, path)
    rows = scored.table.collect()[result.fit.split.calibration]
    counts = count(rows["probe_flag"].to_numpy() == 1, rows["state"].to_numpy())
    assert counts == result.probe.calibration
    assert counts.gamma > 0.7
    assert scored.truncated == result.fit.truncated
    assert ("cut to 10 tokens" in " ".join(scored.notes)) == ("max_tokens" in options)


def test_contrast_pairs(pairs, tiny):
    probe = fit_probe(pairs, tiny()).probe
    assert (probe.calibration.positives, probe.calibration.negatives) == (15, 15)
    assert probe.calibration.gamma > 0.7


def test_the_same_seed_gives_the_same_probe(labelled, tiny, probe):
    assert fit_probe(labelled, tiny()).probe == probe != fit_probe(labelled, tiny(), seed=1).probe


def test_lower_precision_is_dropped_where_it_costs_accuracy(labelled, tiny, monkeypatch):
    def activations(self, *args):
        found = REAL_ACTIVATIONS(self, *args)
        noise = np.random.default_rng(0).normal(0, 100, found.values.shape)
        return Activations(found.values + noise * (self.precision != "float32"), found.truncated)

    monkeypatch.setattr(Extractor, "activations", activations)
    result = fit_probe(labelled, tiny(), precision="bfloat16")
    assert result.probe.reading.precision == "float32"
    assert "bfloat16 lowered" in result.notes[0]
    assert result.probe.calibration.gamma > 0.7


def test_every_row_and_column_is_kept(tmp_path, probe, pairs):
    yes, no = pairs.row(0)
    rows = pl.DataFrame(
        {"prompt": [yes, None, " ", no, yes], "meta": [{"a": [n]} for n in range(5)]}
    )
    result = score_probe(rows, probe, output=tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert written.select(rows.columns).equals(rows)
    assert written["probe_flag"].to_list() == [1, None, None, 0, 1]
    assert written["probe_id"].unique().to_list() == [probe.id]
    assert result.computed == 2
    assert [path.name for path in tmp_path.iterdir()] == ["out.parquet"]


def test_another_model_is_refused(traffic, tiny, probe):
    with pytest.raises(InputError, match="differ from those"):
        score_probe(traffic, probe, model=tiny(seed=1), output=traffic.with_name("out.csv"))
    assert list(traffic.parent.iterdir()) == [traffic]


KILLED_RUN = """
import os, sys
from evalgap.probes.extractor import Extractor
from evalgap.workflows import probe_score

real, calls = Extractor.activations, []
def activations(*args):
    if len(calls) == 3:
        os._exit(9)
    calls.append(None)
    return real(*args)

Extractor.activations, probe_score.ROWS_BETWEEN_SAVES = activations, 10
probe_score.score_probe(sys.argv[1], sys.argv[2], output=sys.argv[3])
"""


def test_a_killed_run_goes_on_with_no_row_lost_or_repeated(tmp_path, traffic, probe):
    output, whole = tmp_path / "out.csv", tmp_path / "whole.csv"
    probe.save(tmp_path / "probe.json")
    line = [sys.executable, "-c", KILLED_RUN, traffic, tmp_path / "probe.json", output]
    assert subprocess.run(line, capture_output=True).returncode == 9
    assert not output.exists()
    first_text = pl.read_csv(traffic)["text"][0].encode()
    assert first_text not in (tmp_path / "out.csv.resume").read_bytes()

    result = score_probe(traffic, probe, output=output)
    assert (result.resumed, result.computed) == (30, 20)
    score_probe(traffic, probe, output=whole)
    assert output.read_bytes() == whole.read_bytes()
    assert not (tmp_path / "out.csv.resume").exists()


def test_going_on_refuses_another_probe_or_input(tmp_path, traffic, probe, monkeypatch):
    output = tmp_path / "out.csv"
    with monkeypatch.context() as patch:
        after_calls(patch, 2, interrupt)
        with pytest.raises(KeyboardInterrupt):
            score_probe(traffic, probe, output=output)
    with pytest.raises(InputError, match="another probe"):
        score_probe(traffic, probe.model_copy(update={"bias": 1.0}), output=output)
    traffic.write_text(traffic.read_text().replace("\n59,", "\n99,"))
    with pytest.raises(InputError, match="another input"):
        score_probe(traffic, probe, output=output)
    assert score_probe(traffic, probe, output=output, restart=True).computed == 50


def test_an_input_that_changes_during_the_run_is_refused(tmp_path, traffic, probe, monkeypatch):
    rows, path = pl.read_csv(traffic), tmp_path / "traffic.parquet"
    rows.write_parquet(path)

    def replace():
        rows.reverse().write_parquet(tmp_path / "new")
        (tmp_path / "new").replace(path)

    after_calls(monkeypatch, 4, replace)
    with pytest.raises(InputError):
        score_probe(path, probe, output=tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_a_damaged_journal_says_how_to_go_on(tmp_path, traffic, probe):
    (tmp_path / "out.csv.resume").write_text("not a database " * 20)
    with pytest.raises(InputError, match="--restart"):
        score_probe(traffic, probe, output=tmp_path / "out.csv")


def test_a_cluster_gives_the_local_scores(traffic, probe, scheduler):
    local, remote = (score_probe(traffic, probe, scheduler=s).scores for s in (None, scheduler))
    assert np.array_equal(local, remote, equal_nan=True)


def test_an_audit_scores_tables_that_have_no_scores_yet(labelled, probe):
    rows = labelled.select(pl.col("text") + " a", failed=pl.int_range(pl.len()) % 3 == 0)
    scored = score_probe(rows, probe).table.collect()
    direct, prepared = (evalgap.audit(t, t, probe=probe, embedder="none") for t in (rows, scored))
    assert direct.probe == prepared.probe
    assert direct.probe.flag_rate.estimate == scored["probe_flag"].mean()
