"""Time whole processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

EVALGAP = str(Path(sys.executable).with_name("evalgap"))
VERDICT_STATUSES = (0, 1, 3)


def measure(command, folder, repeats=5):
    """The median wall seconds and the peak memory in MB. `{}` in a word becomes a fresh name."""
    seconds, peaks = [], []
    for _ in range(repeats):
        words = [str(word).replace("{}", str(time.time_ns())) for word in command]
        start = time.perf_counter()
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        seconds.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss / 1024)
        if child.returncode not in (VERDICT_STATUSES if words[0] == EVALGAP else (0,)):
            raise SystemExit(f"{words} ended with {child.returncode}")
    return median(seconds), max(peaks)
