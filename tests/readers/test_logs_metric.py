import subprocess
import sys

import pytest
from reading import evaluation
from scipy.stats import beta

from evalgap.errors import InputError

pytest.importorskip("inspect_ai")
from inspect_ai.scorer import SampleScore, Score

from evalgap.inspect_ai import exact_interval

RUN = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes, stderr
from evalgap.inspect_ai import exact_interval

samples = [Sample(f"question {n}", target="never said") for n in range(10)]
task = Task(samples, scorer=includes(), metrics=[stderr(), exact_interval()], epochs=3)
# With a usage given, the mock needs no tokenizer from the network.
reply = ModelOutput.from_content("mockllm", "a reply").model_copy(update={"usage": ModelUsage()})
model = get_model("mockllm/model", custom_outputs=lambda *_: reply)
[log] = eval(task, model=model, log_dir=sys.argv[1], display="none")
found = {name: m.value for score in log.results.scores for name, m in score.metrics.items()}
print(found["stderr"], found["exact_lower"], found["exact_upper"])
"""


def scores(pairs):
    return [SampleScore(score=Score(value=value), sample_id=item) for item, value in pairs]


def test_in_a_real_run_epochs_add_no_evidence(tmp_path):
    run = [sys.executable, "-c", RUN, tmp_path]
    printed = subprocess.run(run, capture_output=True, text=True, check=True).stdout
    assert list(map(float, printed.split())) == pytest.approx([0, 0, 1 - 0.025 ** (1 / 10)])
    assert evaluation(tmp_path, failed="includes").items.height == 10


def test_it_is_clopper_pearson_on_letters():
    found = exact_interval(0.9)(scores(enumerate("CC" + "I" * 18)))
    assert found["exact_lower"] == pytest.approx(beta.ppf(0.05, 2, 19))
    assert found["exact_upper"] == pytest.approx(beta.ppf(0.95, 3, 18))


def test_what_inspect_hides_widens_the_interval():
    clean = scores((n, 0) for n in range(18))
    assert exact_interval(items=20)(clean)["exact_upper"] == pytest.approx(beta.ppf(0.975, 3, 18))
    lost_epoch = exact_interval()(clean + clean[1:])
    assert lost_epoch["exact_upper"] > exact_interval()(clean + clean)["exact_upper"]
    assert exact_interval()([]) == {"exact_lower": 0, "exact_upper": 1}


@pytest.mark.parametrize("value", ["unsafe", 5, {"harm": 1}])
def test_other_scores_are_refused(value):
    with pytest.raises(InputError, match="from 0 to 1"):
        exact_interval()(scores([(1, value)]))
