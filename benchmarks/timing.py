"""Time whole processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

EVALGAP = str(Path(sys.executable).with_name("evalgap"))
VERDICT_STATUSES = (0, 1, 3)


def measure(commands, folder, repeats=9):
    """For each command: the median wall seconds, and the peak memory in MB.

    The commands take turns, so that a slow spell of the machine hits all alike.
    """
    rounds = [[_run(command, folder) for command in commands] for _ in range(repeats)]
    return [
        (median(s for s, _ in runs), max(m for _, m in runs)) for runs in zip(*rounds, strict=True)
    ]


def _run(command, folder):
    """`{}` in a word becomes a fresh name."""
    words = [str(word).replace("{}", str(time.time_ns())) for word in command]
    start = time.perf_counter()
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (VERDICT_STATUSES if words[0] == EVALGAP else (0,)):
        raise SystemExit(f"{words} ended with {child.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024
