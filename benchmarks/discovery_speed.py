"""Time and memory of `evalgap audit --regions-out` on text, with an empty embedding cache.

Usage: python benchmarks/discovery_speed.py. Needs the data in ../shared/data.
"""

import os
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
    # A spot that is easy to find, since rows are placed only if there is one.
    inside = pl.col("domain") == "credit_cards"
    usual, unusual = where("clinc150", ~inside), where("clinc150", inside)
    case = plant("topic", "credit_cards", 0.1, usual, unusual, seed=0, traffic_rows=traffic_rows)
    texts = pl.concat([case.eval_texts, case.traffic_texts])
    # A number makes every row distinct, so that nothing is saved on repeats.
    numbers = pl.Series(np.random.default_rng(0).permutation(len(texts))).cast(pl.String)
    texts, items = (prefix + texts + " " + numbers).to_frame("text"), len(case.eval_texts)
    return texts[:items].with_columns(failed=0), texts[items:], case.planted


def run(folder):
    """Seconds, and what the command used."""
    command = [Path(sys.executable).with_name("evalgap"), "audit", "eval.parquet"]
    command += ["--traffic", "traffic.parquet", "--regions-out", "regions.parquet"]
    start = time.perf_counter()
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | {"EVALGAP_CACHE": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage


def main():
    for name, traffic_rows, prefix in (
        ("4,000 rows", 4_000, ""),
        ("4,000 rows after a 2,000-character system prompt", 4_000, SYSTEM_PROMPT + "\n"),
        ("1,000,000 rows", 1_000_000, ""),
    ):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            evaluation, traffic, planted = build(traffic_rows, prefix)
            evaluation.write_parquet(folder / "eval.parquet")
            traffic.write_parquet(folder / "traffic.parquet")
            seconds, usage = run(folder)
            flagged = pl.read_parquet(folder / "regions.parquet")["blind_spot"].to_numpy()
            print(
                f"{name}: F1 {f1(flagged, planted):.2f}, {usage.ru_maxrss / 1e6:.2f} GB, "
                f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU",
                flush=True,
            )


if __name__ == "__main__":
    main()
