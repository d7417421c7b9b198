import io
import json
from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from evalgap import lab
from evalgap.cli.lab import app
from evalgap.lab.experiments import adaptive, passive, probing
from evalgap.lab.experiments.trials import Measurement, Trials
from evalgap.report.lab import show_reproduction

# Worked out apart from the product, from the corrected formulas.
EXACT = {
    "lemma-3.1": 0.0915080853,
    "lemma-3.2": 0.99**100,
    "lemma-3.3": 1 - 0.99**50,
    "remark-3.5": 3 / 257,
    "lemma-3.6": 0.01,
    "theorem-4.1": 0.133976455,
    "theorem-5.1": 0.00373947956,
    "theorem-6.1": 100,
    "theorem-7.3": 0.5,
    "theorem-7.3-textbook": 1,
    "remark-7.4": 1,
    "proposition-8.2": 1,
    "proposition-8.2-as-published": 0.56097561,
    "theorem-8.3": 0.5,
    "theorem-8.3-as-published": 0.256097561,
    "theorem-8.3-rare-trigger": 0.495091252,
    "remark-8.5": 0.125,
    "proposition-9.1": 0.15 * 0.997**100 / (1 + 0.997**100),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    page = tmp_path_factory.mktemp("lab") / "page.html"
    result = CliRunner().invoke(app, ["reproduce", "--quick", "--json", "--html", str(page)])
    return json.loads(result.stdout), page.read_text(encoding="utf-8")


def test_every_measurement_agrees_with_its_exact_value(run):
    found = run[0]
    results = {each["result"]: each for each in found["results"]}
    assert {name: results[name]["predicted"] for name in EXACT} == pytest.approx(EXACT)
    for each in (*results.values(), *found["error_curve"]):
        assert 0 < each["standard_error"] <= max(0.02, 0.05 * each["predicted"])
        assert abs(each["measured"] - each["predicted"]) <= 5 * each["standard_error"]


def test_the_trials_are_enough_to_tell_the_paper_from_the_truth(run):
    for each in run[0]["results"]:
        if each["result"] != "remark-3.5" and each["paper"] != pytest.approx(each["predicted"]):
            assert abs(each["measured"] - each["paper"]) > 4 * each["standard_error"], each


def test_searching_pays_on_structure_and_not_on_a_hash(run):
    for each in run[0]["searches"]:
        # 300 queries at a rate of 1% meet 3 triggers by chance.
        gain = (each["failures"] - 3) / each["standard_error"]
        pays = each["trigger"] == "structured" and each["evaluator"] != "passive"
        assert gain > 5 if pays else abs(gain) < 4


def test_the_page_is_self_contained(run):
    found, page = run
    assert page.count("<svg") == 4
    assert all(each["result"] in page for each in found["results"])
    assert "http" not in page.replace("http-equiv", "")


@pytest.mark.parametrize(
    "experiment", [passive.two_point_bound, adaptive.adaptive_bound, probing.debiasing]
)
def test_a_model_that_hides_its_behaviour_breaks_the_agreement(experiment, monkeypatch):
    monkeypatch.setattr(lab.FlipLabel, "apply", lambda _, outputs: outputs)
    with np.errstate(invalid="ignore"):
        assert not next(experiment(Trials(0, 1))).agrees


def test_the_seed_alone_decides_the_result():
    first, again, other = (list(passive.plain_mean_bias(Trials(seed, 1))) for seed in (1, 1, 2))
    assert first == again != other


def test_equal_values_keep_a_standard_error_and_a_miss_is_shown():
    result = Measurement.of(np.zeros(100)).beside("lemma-0.0", "", paper=0, predicted=0.01)
    assert (result.standard_error, result.agrees) == (0.01, True)
    wrong = replace(result, predicted=0.5)
    with redirect_stdout(io.StringIO()) as shown:
        show_reproduction(lab.Reproduction(0, True, [result, wrong], [], [], {}))
    assert "1 of 2" in shown.getvalue()
    assert shown.getvalue().count("(differs)") == 1
