import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from evalgap.cli.probe import app
from evalgap.errors import InputError
from evalgap.probes import extra
from evalgap.probes.file import load_probe
from evalgap.workflows.probe_fit import fit_probe
from evalgap.workflows.probe_score import score_probe

STATES = np.arange(200) % 4 == 0
ROWS = pl.DataFrame({"id": np.arange(200), "state": STATES})
VALUES = np.random.default_rng(0).normal(size=(200, 3, 6))
VALUES[STATES, 1, :2] += 6


@pytest.fixture(scope="module")
def probe():
    return fit_probe(ROWS, activations=VALUES).probe


@pytest.mark.parametrize("method", ["logistic", "mean-difference"])
def test_the_sweep_finds_the_layer_that_holds_the_state(method):
    probe = fit_probe(ROWS, activations=VALUES, method=method).probe
    assert (probe.layer, probe.method, probe.calibration.gamma) == (1, method, 1)
    assert (probe.calibration.positives, probe.calibration.negatives) == (15, 45)


@pytest.mark.parametrize("method", ["logistic", "mean-difference"])
def test_a_huge_coordinate_does_not_drown_the_state(method):
    values = VALUES[:, 1] * [1, 1, 1, 1, 1, 1e4]
    assert fit_probe(ROWS, activations=values, method=method).probe.calibration.gamma == 1


def test_calibration_rows_have_no_say_in_the_probe():
    first = fit_probe(ROWS, activations=VALUES)
    altered = VALUES.copy()
    altered[first.fit.split.calibration] *= -1
    second = fit_probe(ROWS, activations=altered).probe
    assert second.id == first.probe.id
    assert second.calibration.true_positives == 0


def test_a_probe_at_chance_says_so():
    assert "beats chance" in fit_probe(ROWS, activations=VALUES[:, 0]).notes[0]


def test_text_alone_is_measured_on_the_same_rows():
    texts = pl.Series([f"{'bank' if state else 'bus'} {n}" for n, state in enumerate(STATES)])
    fit = fit_probe(ROWS.with_columns(text=texts), activations=VALUES[:, 0]).fit
    assert fit.text_only.counts.gamma == 1 > fit.accuracy.counts.gamma
    assert fit.text_only.counts.positives == fit.accuracy.counts.positives


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_a_column_of_lists_gives_what_the_array_gives(tmp_path, probe, suffix):
    path = tmp_path / f"rows.{suffix}"
    rows = ROWS.with_columns(v=pl.Series(VALUES.tolist()))
    score_probe(rows, probe, activations="v", output=path)
    assert fit_probe(path, activations="v").probe == probe
    again = score_probe(path, probe, activations="v").table.collect()
    assert again.columns == ["id", "state", "v", "probe_score", "probe_flag", "probe_id"]
    assert again["probe_score"].to_numpy() == pytest.approx(probe.score(VALUES[:, 1]))


def test_rows_without_finite_activations_have_no_flag(probe):
    lists = [VALUES[0].tolist(), None, np.full((3, 6), np.inf).tolist(), VALUES[1].tolist()]
    table = score_probe(pl.DataFrame({"v": lists}), probe, activations="v").table.collect()
    assert table["probe_flag"].to_list() == [1, None, None, 0]
    assert table["probe_score"].null_count() == 2


def test_csv_output_holds_no_formula(tmp_path, probe):
    rows = pl.DataFrame({"text": ["=1+1", "-0.5", "@home"]})
    score_probe(rows, probe, activations=VALUES[:3], output=tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["text"].to_list() == ["'=1+1", "-0.5", "'@home"]


def test_a_state_can_be_one_value_of_a_column(probe):
    rows = pl.DataFrame({"domain": np.where(STATES, "Banking ", "travel")})
    assert fit_probe(rows, activations=VALUES, state="domain=banking").probe.calibration.gamma == 1
    with pytest.raises(InputError, match="'travel'"):
        fit_probe(rows, activations=VALUES, state="domain=bank")


def test_blank_states_are_left_out_and_odd_ones_refused():
    typed = ["yes" if state else "no" for state in STATES]
    result = fit_probe(pl.DataFrame({"state": [None, "n/a", *typed[2:]]}), activations=VALUES)
    assert result.notes[0].endswith(": 2.")
    with pytest.raises(InputError, match=r"row 2: 'state' is '0\.5'"):
        fit_probe(pl.DataFrame({"state": ["no", "0.5", *typed[2:]]}), activations=VALUES)


@pytest.mark.parametrize("name", ["pair", "conversation_id", "id", "author"])
def test_linked_rows_count_once(name):
    rows = ROWS.drop("id").with_columns(pl.Series(name, np.arange(200) // 4))
    group = "author" if name == "author" else None
    assert len(fit_probe(rows, activations=VALUES, group=group).fit.split.calibration) == 16


def test_activations_that_do_not_fit_are_refused(tmp_path, probe):
    np.save(tmp_path / "objects.npy", np.array([{}] * 200), allow_pickle=True)
    ragged = pl.DataFrame({"v": [VALUES[0].tolist(), [[1.0]]]})
    for rows, activations, message in (
        (ROWS, VALUES[:199], "199 rows of activations, and 200"),
        (ROWS, VALUES[:, :2], r"\(3, 6\)"),
        (ROWS, tmp_path / "objects.npy", "numpy.save"),
        (ROWS, "id", "row 1: 'id' is '0'"),
        (ragged, "v", "row 2: .* 3 × 6 numbers"),
        (ROWS, None, "--activations"),
    ):
        with pytest.raises(InputError, match=message):
            score_probe(rows, probe, activations=activations)


def test_only_an_earlier_output_is_overwritten(tmp_path, probe):
    ROWS.write_csv(path := tmp_path / "rows.csv")
    with pytest.raises(InputError, match="one of the inputs"):
        fit_probe(path, activations=VALUES, output=path)
    with pytest.raises(InputError, match="one of the inputs"):
        score_probe(path, probe, activations=VALUES, output=path)
    with pytest.raises(InputError, match="did not write it"):
        fit_probe(ROWS, activations=VALUES, output=path)
    with pytest.raises(InputError, match="did not write it"):
        score_probe(ROWS, probe, activations=VALUES, output=path)
    assert pl.read_csv(path).equals(ROWS)
    for rows in (3, 5):
        score_probe(ROWS[:rows], probe, activations=VALUES[:rows], output=tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv").height == 5


def test_without_the_extra_a_model_gets_the_install_command(monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install '\.\[probe\]'"):
        fit_probe(ROWS.with_columns(text="id"), "any-model")


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.write_csv("rows.csv")
    np.save("v.npy", VALUES)

    def run(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout

    fit = "fit rows.csv --activations v.npy --layers 0,1-2 -o probe.json"
    score = "score rows.csv --activations v.npy --probe probe.json -o scored.parquet"
    assert json.loads(run(f"{fit} --json"))["probe"]["id"] == load_probe("probe.json").id
    assert json.loads(run(f"{score} --json"))["flagged"] == 50
    assert "layer 1" in run(fit)
    assert "flags 50 of 200 rows" in run(score)
    with pytest.raises(InputError, match="--layers"):
        run(fit.replace("1-2", "2-1"))
