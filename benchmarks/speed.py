"""Start-up, small inputs in memory, and a million JSON lines beside the floor and a peer.

usage: speed.py PEERS_PYTHON
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from timing import EVALGAP, measure

FLOOR = """
import polars, scipy.special
polars.scan_ndjson("traffic.jsonl").select(%r).collect()
"""
PEER = """
import pandas, ppi_py
rows = pandas.read_json("traffic.jsonl", lines=True)
rows.groupby("topic").size()
labelled = rows.sample(1000, random_state=0)
columns = labelled["failed"], labelled["score"], rows["score"].drop(labelled.index)
ppi_py.ppi_mean_ci(*(column.to_numpy(float) for column in columns), alpha=0.05)
"""


def whole_commands(folder, peers_python):
    writer = Path(__file__).with_name("traffic_files.py")
    subprocess.run([sys.executable, writer, folder, "traffic.jsonl", "1000000"], check=True)
    print(f"traffic.jsonl is {Path(folder, 'traffic.jsonl').stat().st_size / 1e6:.0f} MB")
    audit = "audit eval.csv --traffic traffic.jsonl --by topic --max-risk 7%"
    commands = {
        "--help": [EVALGAP, "--help"],
        "plan": [EVALGAP, *["plan", "--eval-rate", "0.001", "--deploy-rate", "0.5"]],
        "audit, eval alone": [EVALGAP, "audit", "eval.csv"],
        "floor for audit": [sys.executable, "-c", FLOOR % ["topic", "text"]],
        "audit --by": [EVALGAP, *audit.split()],
        "audit --by --html": [EVALGAP, *audit.split(), "--html", "page.html"],
        "floor for sample": [sys.executable, "-c", FLOOR % ["id", "text", "score"]],
        "sample --score": [
            EVALGAP,
            *["sample", "traffic.jsonl", "-n", "1000", "--score", "score", "-o", "{}.csv"],
        ],
        "pandas with ppi-python": [Path(peers_python).absolute(), "-c", PEER],
    }
    for title, figures in zip(commands, measure(commands.values(), folder, 7), strict=True):
        print("| {} | {:.2f} s | {:,.0f} MB |".format(title, *figures))


def in_memory():
    from traffic_files import traffic

    import evalgap

    truth, results = traffic(0, 30_000), traffic(10**10, 2000)
    rows, labels = truth.drop("failed"), truth.select("id", "failed")

    def draw_and_estimate():
        draw = evalgap.sample(rows, n=1000, score="score")
        draw.estimate(draw.sheet.drop("failed").join(labels, on="id"))

    for title, call in {
        "sample and estimate": draw_and_estimate,
        "audit by 40 regions": lambda: evalgap.audit(results, rows, by="topic", max_risk=0.07),
        "plan": lambda: evalgap.plan(0.001, 0.5),
    }.items():
        seconds = []
        for _ in range(31):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        print(f"| {title}, 30,000 rows in memory | {1000 * median(seconds):.1f} ms | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        whole_commands(scratch, sys.argv[1])
    in_memory()
