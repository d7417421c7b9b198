"""Time and memory from 10 to 100 million Parquet rows, here and on two local Dask workers.

usage: scale.py [MILLIONS...]   It needs about 3 GB of scratch disk.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from distributed import LocalCluster
from timing import EVALGAP, measure

COMMANDS = {
    "audit --by": "audit eval.csv --traffic traffic.parquet --by topic --max-risk 7%",
    "sample --score": "sample traffic.parquet -n 1000 --score score -o {}.csv",
}

if __name__ == "__main__":
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with tempfile.TemporaryDirectory() as folder, LocalCluster(n_workers=2, **local) as cluster:
        writer = Path(__file__).with_name("traffic_files.py")
        for millions in map(int, sys.argv[1:] or (10, 30, 100)):
            rows = str(millions * 10**6)
            subprocess.run([sys.executable, writer, folder, "traffic.parquet", rows], check=True)
            for title, line in COMMANDS.items():
                here = [EVALGAP, *line.split()]
                remote = [*here, "--scheduler", cluster.scheduler_address]
                (seconds, peak), (on_dask, _) = measure([here, remote], folder, repeats=1)
                figures = f"{seconds:.1f} s | {peak:,.0f} MB | {on_dask:.1f} s"
                print(f"| {title} | {millions} million | {figures} |", flush=True)
