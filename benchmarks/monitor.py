"""False alarms, delays, widths and speed of `monitor`, at a max risk of 1%.

Usage: python benchmarks/monitor.py [STREAMS]
If river is installed, its ADWIN drift detector is timed on the same rows.
"""

import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from evalgap.stats.gaffke import mean_interval
from evalgap.stats.sequential import Tally
from evalgap.workflows.monitor import monitor

STREAMS = int(sys.argv[1]) if len(sys.argv) > 1 else 400
ROWS = 2_000_000
rng = np.random.default_rng(0)


def tally(losses):
    return Tally(0.01, 0.95, 1000).after(losses.astype(float))


def false_alarms():
    rows = np.array([tally(rng.random(10**6) < 0.01).alarm_row or np.inf for _ in range(STREAMS)])
    for length in (10**4, 10**5, 10**6):
        print(f"False alarms in {length:,} rows at 1%: {np.mean(rows <= length):.1%} of {STREAMS}")


def delays():
    for quiet, rise in ((0, 0.05), (50_000, 0.05), (10**6, 0.05), (50_000, 0.02)):
        calm = tally(rng.random(quiet) < 0.002)
        streams = (calm.after(1.0 * (rng.random(30_000) < rise)) for _ in range(STREAMS))
        late = np.array([each.alarm_row or np.inf for each in streams]) - quiet
        median, slow = np.quantile(late, [0.5, 0.95], method="higher")
        print(f"{quiet:,} rows at 0.2%, then {rise:.0%}: median {median:,.0f}, 95% by {slow:,.0f}")


def widths():
    for rows, every in ((1000, 1001), (10_000, 200), (10**6, 200)):
        losses = np.arange(1, rows + 1) % every == 0
        ours, once = tally(losses).average(), mean_interval(losses)
        ratio = (ours.upper - ours.lower) / (once.upper - once.lower)
        print(f"{losses.sum():,} failures in {rows:,}: {ratio:.2f}× the width of a single look")


def timed(name, job, *arguments, **options):
    wall, cpu = time.perf_counter(), time.process_time()
    job(*arguments, **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{name}: {ROWS / wall / 1e6:.1f} M rows/s ({ROWS / cpu / 1e6:.1f} by CPU time)")


def speed(folder):
    frame = pl.DataFrame({"id": np.arange(ROWS), "failed": 1 * (rng.random(ROWS) < 0.005)})
    fractions = frame.with_columns(failed=rng.random(ROWS) * 0.01)
    frame.write_parquet(folder / "a.parquet")
    frame.write_csv(folder / "a.csv")
    frame.write_ndjson(folder / "a.jsonl")
    frame.with_columns(text=pl.lit("Where is my order, please?")).write_csv(folder / "quoted.csv")
    monitor(frame.head(10), 0.01)
    timed("Table", monitor, frame, 0.01)
    timed("Table of fractional losses", monitor, fractions, 0.01)
    for path in sorted(folder.iterdir()):
        timed(f"{path.name}, with a state", monitor, path, 0.01, state=f"{path}.state")
    if find_spec("river"):
        from river.drift import ADWIN

        timed("river's ADWIN", list, map(ADWIN().update, frame["failed"].to_list()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        speed(Path(scratch))
    widths()
    delays()
    false_alarms()
