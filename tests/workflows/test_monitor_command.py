"""The command in a process of its own, with real pipes, signals and kills."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import polars as pl

from evalgap.workflows.monitor import monitor

# A background job hands down an ignored SIGINT.
LAUNCH = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from evalgap.cli import main
from evalgap.readers import stream_bytes
stream_bytes.BLOCK_BYTES = 4096
main.main()
"""
RISE = "failed\n" + "0\n" * 300 + "1\n" * 20


@contextmanager
def running(*arguments):
    command = [sys.executable, "-c", LAUNCH, "monitor", *map(str, arguments), "--max-risk", "1%"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, text=None):
    output, _ = process.communicate(text, timeout=60)
    return process.returncode, output


def saved_rows(state):
    return json.loads(state.read_text())["tally"]["totals"][0] if state.exists() else 0


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_kills_lose_no_row_and_count_none_twice(tmp_path):
    path, state, rng = tmp_path / "stream.csv", tmp_path / "state", np.random.default_rng(0)
    failed = rng.random(400_000) < np.repeat([0.005, 0.02], 200_000)
    frame = pl.DataFrame(
        {"id": range(len(failed)), "failed": failed * rng.choice([0.7, 1], len(failed))}
    )
    frame.write_csv(path)
    for _ in range(5):
        before = saved_rows(state)
        with running(path, "--state", state, "--follow") as process:
            wait_until(lambda before=before: saved_rows(state) > before)
            time.sleep(rng.uniform(0, 0.03))
        assert process.returncode == -signal.SIGKILL
    assert saved_rows(state) < len(frame)
    assert monitor(path, 0.01, state=state) == monitor(frame, 0.01)


def test_standard_input_gives_the_files_result_and_can_be_replayed(tmp_path):
    (tmp_path / "stream").write_text(RISE)
    arguments = "-", "--state", tmp_path / "state", "--json"
    with running(*arguments) as process:
        status, output = finish(process, RISE[:207])
    assert (status, json.loads(output)["rows"], json.loads(output)["alarm_row"]) == (0, 100, None)
    with running(*arguments) as process:
        status, output = finish(process, RISE)
    assert (status, json.loads(output)) == (1, monitor(tmp_path / "stream", 0.01).to_dict())
    with running(*arguments) as process:
        assert finish(process, "failed\n0\n") == (2, "")


def test_an_open_pipe_ends_at_the_alarm():
    with running("-") as process:
        process.stdin.write(RISE)
        process.stdin.flush()
        assert process.wait(timeout=60) == 1
        output, updates = process.stdout.read(), process.stderr.read()
    assert output.startswith("ALARM Row 30")
    assert "Average so far" in output
    assert "Recent rows" in output
    assert "ALARM at row 30" in updates


def test_following_waits_for_the_rest_of_a_line(tmp_path):
    path, state = tmp_path / "stream", tmp_path / "state"
    path.write_text('{"failed": 0}\n' * 10 + '{"failed": 1')
    with running(path, "--follow", "--state", state, "--json") as process:
        wait_until(lambda: saved_rows(state) == 10)
        with path.open("a") as file:
            file.write("e-1}\n" + '{"failed": 1}\n' * 9)
        status, output = finish(process)
    assert (status, json.loads(output)["rows"], json.loads(output)["rate"]) == (1, 20, 9.1 / 20)


def test_an_interrupt_ends_following_with_the_result_so_far(tmp_path):
    (tmp_path / "stream").write_text("failed\n0\n0\n")
    with running(tmp_path / "stream", "--follow") as process:
        assert process.stderr.readline().startswith("2 rows")
        process.send_signal(signal.SIGINT)
        status, output = finish(process)
    assert status == 0
    assert "do not yet rule it out" in " ".join(output.split())
