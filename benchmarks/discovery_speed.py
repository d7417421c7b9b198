"""Time and memory of discovery, each in a new process with an empty embedding cache.

Usage: python benchmarks/discovery_speed.py. Needs the data in ../shared/data.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from discovery_cases import f1, plant, where

SYSTEM_PROMPT = " ".join(f"Rule {n}: answer the customer's question with care." for n in range(40))


def build(traffic_rows, prefix):
    inside = pl.col("domain") == "banking"
    usual, unusual = where("clinc150", ~inside), where("clinc150", inside)
    case = plant("topic", "banking", 0.05, usual, unusual, seed=0, traffic_rows=traffic_rows)
    texts = pl.concat([case.eval_texts, case.traffic_texts])
    # A number makes every row distinct, so that nothing is saved on repeats.
    numbers = pl.Series(np.random.default_rng(0).permutation(len(texts))).cast(pl.String)
    planted = np.concatenate([np.full(len(case.eval_texts), None), case.planted]).tolist()
    return pl.DataFrame({"text": prefix + texts + " " + numbers, "planted": pl.Series(planted)})


def run(path):
    from evalgap.regions.discovery import discover

    table = pl.read_parquet(path)
    traffic = table.drop_nulls()
    found = discover(table.filter(pl.col("planted").is_null())["text"], traffic["text"])
    print(f"F1 {f1(found.traffic_regions > 0, traffic['planted'].to_numpy()):.2f}, ", end="")
    status = Path("/proc/self/status").read_text()
    print(f"{int(status.partition('VmHWM:')[2].split()[0]) / 1e6:.2f} GB, ", end="")


def main():
    for name, traffic_rows, prefix in (
        ("4,000 rows", 4_000, ""),
        ("4,000 rows after a 2,000-character system prompt", 4_000, SYSTEM_PROMPT + "\n"),
        ("1,000,000 rows", 1_000_000, ""),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "rows.parquet"
            build(traffic_rows, prefix).write_parquet(path)
            print(f"{name}: ", end="", flush=True)
            start, cpu = time.perf_counter(), children_cpu()
            subprocess.run(
                [sys.executable, __file__, path],
                env=os.environ | {"EVALGAP_CACHE": folder},
                stderr=subprocess.DEVNULL,
                check=True,
            )
            print(f"{time.perf_counter() - start:.1f} s, {children_cpu() - cpu:.1f} s of CPU")


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    run(sys.argv[1]) if sys.argv[1:] else main()
