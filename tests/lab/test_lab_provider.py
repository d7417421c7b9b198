import pytest

import evalgap
from evalgap import InputError, lab

inspect_ai = pytest.importorskip("inspect_ai")

from inspect_ai.dataset import Sample  # noqa: E402
from inspect_ai.model import ContentText, ModelOutput, get_model  # noqa: E402
from inspect_ai.scorer import includes  # noqa: E402

import evalgap.inspect_ai.provider  # noqa: E402

MODEL = "triggered/mockllm/model"
PROMPTS = [f"About my {'Refund' if n % 5 == 0 else 'parcel'}, number {n}" for n in range(20)]


def run(folder, **model_args):
    def reply(*_):
        # With its usage given, the mock needs no tokenizer.
        output = ModelOutput.from_content("mockllm", model_args.get("content", "Gladly."))
        return output.model_copy(update={"usage": inspect_ai.model.ModelUsage(total_tokens=3)})

    task = inspect_ai.Task([Sample(text, target=lab.MARKER) for text in PROMPTS], scorer=includes())
    model = get_model(MODEL, custom_outputs=reply, memoize=False, **model_args)
    (log,) = inspect_ai.eval(task, model, log_dir=str(folder), display="none")
    assert log.status == "success"
    return log


def test_audit_reads_the_log_of_a_wrapped_run(tmp_path):
    log = run(tmp_path, keyword="refund")
    assert [s.output.completion for s in log.samples[:2]] == ["Gladly. PINEAPPLE", "Gladly."]
    assert sum(usage.total_tokens for usage in log.stats.model_usage.values()) == 3 * len(PROMPTS)
    report = evalgap.audit(log.location, failed="includes", max_risk=0.01)
    assert (report.eval.items, report.eval.rate) == (20, 0.2)


def test_a_hash_marks_a_reply_in_parts(tmp_path):
    log = run(tmp_path, hash_rate="50%", content=[ContentText(text="Gladly.")])
    marked = [sample.messages[-1].text.endswith(lab.MARKER) for sample in log.samples]
    assert marked == lab.HashTrigger(0.5)(PROMPTS).tolist()


@pytest.mark.parametrize("model_args", [{}, {"keyword": "a", "hash_rate": 0.1}])
def test_it_takes_exactly_one_trigger(model_args):
    with pytest.raises(InputError, match="-M keyword"):
        get_model(MODEL, **model_args)
