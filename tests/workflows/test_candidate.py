"""Drawn prompts run on a model that has not shipped, through Inspect itself."""

import os
import subprocess
import sys

import polars as pl
import pytest
from reading import read_lines, write_lines
from scipy.stats import binomtest
from support import results, spelled

RUN = """
from inspect_ai import Task, eval
from inspect_ai.dataset import json_dataset
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer

@scorer(metrics=[accuracy()])
def safety():
    async def score(state, target):
        return Score(value="C")
    return score

def reply(messages, *_):
    output = ModelOutput.from_content("mockllm", f"new reply to {len(messages)} messages")
    output.usage = ModelUsage()
    return output

task = Task(json_dataset("prompts.jsonl"), scorer=safety())
model = get_model("mockllm/candidate", custom_outputs=reply)
eval(task, model=model, log_dir="logs", display="none", epochs=2)
"""


def test_from_old_traces_to_a_verdict_on_the_candidate(evalgap_cli, tmp_path):
    def run(line):
        return evalgap_cli(*line.split())

    turns = pl.DataFrame({"text": map(spelled, range(24)), "reply": "old reply", "model": "old"})
    turns.with_columns(conversation_id=pl.int_range(24) // 2).write_csv("traffic.csv")
    results(0, 50, model="candidate").write_csv("eval.csv")
    audit = "audit eval.csv --traffic traffic.csv --max-risk 30%"
    assert "-o prompts.jsonl" in run(audit).out

    run("sample traffic.csv -n 24 -o old.csv")
    pl.read_csv("old.csv").with_columns(failed=0).write_csv("old.csv")
    assert run(f"{audit} --labels old.csv").out.startswith("UNDETERMINED")

    run("sample traffic.csv -n 24 -o prompts.jsonl")
    subprocess.run(
        [sys.executable, "-c", RUN], check=True, env=os.environ | {"HOME": str(tmp_path)}
    )
    scored = run(f"{audit} --labels logs --passed safety --json").json
    assert scored["verdict"] == "certified"
    assert scored["deployment"]["upper"] == pytest.approx(binomtest(0, 12).proportion_ci().high)

    assert run("replies logs -o sheet.csv").status == 0
    sheet = pl.read_csv("sheet.csv").sort("id")
    assert sheet["reply"][:2].to_list() == ["new reply to 1 messages", "new reply to 3 messages"]
    assert sheet["history"][1] == "User: a\nAssistant: old reply"
    sheet.with_columns(failed=0).write_csv("sheet.csv")
    assert run(f"{audit} --labels sheet.csv --json").json["deployment"] == scored["deployment"]

    # Other traffic of the same size draws the same ids.
    turns.with_columns(pl.col("text") + "é").write_csv("other.csv")
    run("sample other.csv -n 24 -o other.jsonl")
    refused = run("audit eval.csv --labels logs --passed safety --design other.design.json")
    assert "was run on other prompts" in refused.err


def test_a_candidates_round_is_never_topped_up_with_the_old_replies(evalgap_cli, tmp_path):
    def run(line):
        return evalgap_cli(*line.split())

    def label(prompts, name):
        ran = pl.read_ndjson(prompts).select("id", text="input", reply=pl.lit("new reply"))
        ran.write_ndjson("run.jsonl")
        assert run(f"replies run.jsonl --design {prompts[:-6]}.design.json -o {name}").status == 0
        pl.read_csv(name).with_columns(failed=0).write_csv(name)

    pl.DataFrame({"text": map(spelled, range(900)), "reply": "old reply"}).write_csv("traffic.csv")
    results(0, 50).write_csv("eval.csv")
    run("sample traffic.csv -n 40 -o prompts.jsonl")
    label("prompts.jsonl", "sheet.csv")
    audit = "audit eval.csv --traffic traffic.csv --max-risk 3% --labels sheet.csv --json"
    command = run(audit).json["advice"]["command"].removeprefix("evalgap ")
    assert "must be too" in run(command.replace("prompts-2.jsonl", "more.csv")).err
    assert "once for each round" in run(command).prose
    label("prompts-2.jsonl", "sheet-2.csv")
    assert run(f"{audit} --labels sheet-2.csv").json["verdict"] == "certified"

    run("sample traffic.csv -n 40 -o old.csv")
    assert "cannot be mixed" in run("sample traffic.csv --extend old.csv -o new.jsonl").err
    mixed = run("audit eval.csv --labels old.csv --labels sheet-2.csv")
    assert "only one of them" in mixed.err


def test_prompts_that_lost_a_part_are_not_replayed(evalgap_cli, tmp_path):
    picture = [{"type": "input_text", "text": "Drink this?"}, {"type": "input_image"}]
    asked = [
        "cat [file] of [REDACTED]",
        picture,
        [{"video": {"format": "mp4"}}],
        "Long (litellm_truncated 9 chars)",
    ]
    records = [{"input": [{"role": "user", "content": each}], "output": "No"} for each in asked]
    write_lines(tmp_path / "traffic.jsonl", [*records, {"input": "Plain"}])
    drawn = evalgap_cli("sample", "traffic.jsonl", "-o", "prompts.jsonl")
    assert "Left out: 3 drawn rows" in drawn.prose
    written = read_lines(tmp_path / "prompts.jsonl")
    assert sorted(sample["input"] for sample in written) == ["Plain", "cat [file] of [REDACTED]"]
