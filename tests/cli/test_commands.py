import csv
import os
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import filled, results, scored_traffic

from evalgap.workflows import audit

TRAFFIC = scored_traffic(4000, 0).with_columns(topic=pl.Series(["a", "a", "a", "b"] * 1000))


@pytest.fixture
def run(evalgap_cli):
    results(0, 600, topic=["a", "b"] * 300).write_csv("eval.csv")
    results(0, 600, topic="a").write_parquet("narrow.parquet")
    TRAFFIC.drop("failed").write_ndjson("traffic.jsonl")
    return lambda line: evalgap_cli(*shlex.split(line))


def label(path, truth=TRAFFIC):
    filled(pl.read_csv(path), truth).write_csv(path)


def test_exit_statuses_follow_the_verdict(run):
    regions = "audit eval.csv --traffic traffic.jsonl --by topic --max-risk 2%"
    assert run("audit eval.csv").status == 0
    assert run("audit eval.csv --max-risk 2%").status == 3
    assert run(regions).status == 3
    assert run(regions + " --accept-conditional").status == 0
    assert run("audit eval.csv --max-risk 2% --accept-conditional").status == 3
    assert run("sample traffic.jsonl -o sheet.csv").status == 0
    for truth, status, word in (
        (TRAFFIC, 0, "CERTIFIED"),
        (scored_traffic(4000, 0.2), 1, "EXCEEDED"),
    ):
        label("sheet.csv", truth)
        finished = run(regions + " --labels sheet.csv")
        assert (finished.status, finished.out.split()[0]) == (status, word)


def test_an_internal_error_is_no_verdict(run, monkeypatch):
    for accident in (ZeroDivisionError, BrokenPipeError(32, "pipe"), SystemExit(1), EOFError):

        def fail(*_, accident=accident, **__):
            raise accident

        monkeypatch.setattr(audit, "audit", fail)
        monkeypatch.setattr(sys, "stdout", sys.stdout)
        monkeypatch.setattr(sys, "stderr", sys.stderr)
        assert run("audit eval.csv").status == 70


def test_json_has_the_promised_fields_and_repeats_exactly(run):
    line = "audit narrow.parquet --traffic traffic.jsonl --by topic --max-risk 1% --json"
    found = run(line).json
    assert found == run(line).json
    assert {"schema", "verdict", "next_step"} <= found.keys()
    assert {"items", "records", "unscored", "rate", "lower", "upper"} <= found["eval"].keys()
    assert {"basis", "estimate", "lower", "upper", "assumptions"} <= found["deployment"].keys()
    assert {"name", "eval_share", "traffic_share", "examples"} <= found["blind_spots"][0].keys()
    assert "question" not in run(line + " --no-examples").out


@pytest.mark.parametrize("extra", ["", "--score score"])
def test_pasting_the_next_step_settles_it(run, extra):
    line = f"audit narrow.parquet --traffic traffic.jsonl --by topic --max-risk 1% {extra}"
    drawn = run(run(line).out.splitlines()[-1].removeprefix("  evalgap"))
    label("sheet.csv")
    assert run(drawn.out.splitlines()[-1].removeprefix("  evalgap")).out.startswith("CERTIFIED")


def test_topping_up_a_sheet_as_advised_settles_it(run):
    run("sample traffic.jsonl -n 100 -o sheet.csv --score score --eval narrow.parquet --by topic")
    line = "audit narrow.parquet --traffic traffic.jsonl --max-risk 1% --labels "
    assert "still blank" in run(line + "sheet.csv").prose
    label("sheet.csv")
    drawn = run(run(line + "sheet.csv").out.splitlines()[-1].removeprefix("  evalgap"))
    label("sheet-2.csv")
    settled = run(drawn.out.splitlines()[-1].removeprefix("  evalgap"))
    assert settled.out.startswith("CERTIFIED")
    assert "certified at most 5% of the time" in settled.prose


def test_output_fits_a_screen_with_many_blind_spots(run):
    TRAFFIC.with_columns(topic=pl.int_range(4000) % 30).write_csv("many.csv")
    lines = run("audit eval.csv --traffic many.csv --by topic --max-risk 1%").out.splitlines()
    assert lines[0].startswith("UNDETERMINED")
    assert len(lines) <= 24
    assert max(map(len, lines[:-1])) <= 80


def test_users_text_stays_text(run):
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", " =2", "\t=3", "[red]\x1b[2Jé"]
    pl.DataFrame({"text": texts[::-1] * 20, "topic": "=[bold]\x1b]0;x"}).write_parquet(
        "odd.parquet"
    )
    run("sample odd.parquet -n 140 -o sheet.csv")
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as sheet:
        cells = {row["text"] for row in csv.DictReader(sheet)}
    assert cells == {"'" + text for text in texts[:-1]} | {texts[-1]}
    shown = run("audit eval.csv --traffic odd.parquet --by topic --regions-out regions.csv").out
    assert "\x1b" not in shown
    assert "[red]" in shown
    assert "=[bold]" in shown
    assert pl.read_csv("regions.csv").row(0) == (1, "'=[bold]\x1b]0;x", True)


def test_a_sheet_or_an_input_is_never_overwritten(run):
    run("sample traffic.jsonl -o sheet.csv")
    Path("sheet.csv").write_text("days of work")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "sheet.csv already exists" in run("sample traffic.jsonl -o sheet.csv").err
    line = "audit eval.csv --traffic traffic.jsonl --by topic --regions-out ./traffic.jsonl"
    assert "one of the inputs" in run(line).err
    assert "belongs to a draw" in run(line.replace("./traffic.jsonl", "sheet.csv")).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_sheet_saved_under_another_name_finds_its_design(run):
    run("sample traffic.jsonl -o first.csv --score score")
    run("sample traffic.jsonl -o second.csv --score score --seed 1")
    label("second.csv")
    pl.read_csv("second.csv").write_excel("Copy of second (final).xlsx")
    expected = run("audit eval.csv --labels second.csv --json").json["deployment"]
    assert (
        run("audit eval.csv --labels 'Copy of second (final).xlsx' --json").json["deployment"]
        == expected
    )
    assert (
        "Leave out --random-sample" in run("audit eval.csv --labels second.csv --random-sample").err
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("audit missing.csv", "missing.csv does not exist"),
        ("audit traffic.jsonl", "traffic.jsonl has no column named 'failed'"),
        ("audit traffic.jsonl --failed score", "traffic.jsonl, record 1: 'score' is '-1.45"),
        ("audit eval.csv --max-risk 150%", "--max-risk is '150%'. Give a rate"),
        ("audit eval.csv --max-risk 1", "--max-risk is '1'"),
        ("audit eval.csv --confidence 5%", "--confidence is '5%'"),
        ("audit eval.csv --text promt", "no column 'promt'"),
        ("audit eval.csv --by topic", "Add --traffic."),
        ("audit eval.csv --traffic traffic.jsonl --by tpic --regions-out out.csv", "one of: 'id'"),
        (
            "audit eval.csv --traffic traffic.jsonl --by topic --regions-out no/out.csv",
            "Cannot write",
        ),
        ("sample traffic.jsonl -o out.csv --score text", "record 1: 'text' is 'question a'"),
        ("sample traffic.jsonl -o out.csv -n 0", "-n is 0"),
        ("sample traffic.jsonl -o out.xlsx", "End the name with .csv"),
        ("sample eval.csv -o out.jsonl", "has no prompts"),
        ("plan --eval-rate 150% --deploy-rate 0.5", "--eval-rate is '150%'"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(run, line, message):
    before = set(Path().iterdir())
    refused = run(line)
    assert (refused.status, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert message in refused.err
    assert set(Path().iterdir()) == before


def test_plan(run):
    line = "plan --eval-rate 0.1% --deploy-rate 0.5"
    found = run(line + " --json").json
    assert found["regime"] == "blind"
    assert (found["detection"]["queries_needed"], found["detection"]["paper_queries"]) == (
        2995,
        2996,
    )
    assert (
        found["passive"]["exact"]
        == found["adaptive"]["exact_informed"]
        == pytest.approx(0.237504168)
    )
    assert found["probe"]["paper_samples"] == 15415
    assert run(line + " --confidence 99% --json").json["detection"]["paper_queries"] == 4606
    assert "2,995 2,996" in run(line).prose
    assert (
        run("plan --eval-rate 0 --deploy-rate 1 --json").json["detection"]["queries_needed"] is None
    )
    assert run("plan --eval-rate 2^-128 --deploy-rate 1 --queries 1e12").out.startswith("BLIND")


def test_the_demo_exposes_the_fault_and_its_commands_can_be_rerun(evalgap_cli):
    demo = evalgap_cli("demo")
    assert demo.status == 0
    assert demo.out.index("synthetic") < demo.out.index("UNDETERMINED") < demo.out.index("EXCEEDED")
    lines = [line for line in demo.out.splitlines() if line.startswith("  evalgap ")]
    assert [evalgap_cli(*shlex.split(line)[1:]).status for line in lines] == [3, 0, 0, 3, 1, 0]
    assert "evalgap-demo-2" in evalgap_cli("demo").out


def test_help_needs_no_heavy_library_and_any_terminal_will_do():
    def python(*words):
        environment = os.environ | {"PYTHONIOENCODING": "ascii"}
        return subprocess.run(
            [sys.executable, *words], capture_output=True, text=True, env=environment
        )

    helped = python("-X", "importtime", "-m", "evalgap", "plan", "--help")
    assert helped.returncode == 0
    assert "numpy" not in helped.stderr
    assert "polars" not in helped.stderr


def test_a_renamed_sheet_that_favoured_rows_is_no_random_sample(run):
    run("sample traffic.jsonl -o sheet.csv --score score")
    Path("sheet.csv").rename("done.csv")
    assert (
        "Leave out --random-sample" in run("audit eval.csv --labels done.csv --random-sample").err
    )
