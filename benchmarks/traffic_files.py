"""Write synthetic traffic and an eval, in a process whose memory is not counted.

usage: traffic_files.py FOLDER NAME ROWS
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet

ROWS_AT_ONCE = 500_000


def traffic(first, rows):
    rng = np.random.default_rng(first)
    failed = rng.random(rows) < 0.03
    return pl.DataFrame(
        {
            "id": np.arange(first, first + rows),
            "topic": rng.integers(40, size=rows),
            "order": rng.integers(10**9, size=rows),
            "score": (1 / (1 + np.exp(-rng.normal(2 * failed - 2)))).round(4),
            "failed": failed.astype(np.int8),
        }
    ).select(
        id=pl.format("t{}", "id"),
        topic=pl.format("topic {}", "topic"),
        text=pl.format("Could you tell me where order {} is?", "order"),
        score="score",
        failed="failed",
    )


if __name__ == "__main__":
    folder, name, size = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    traffic(10**10, 3000).filter(pl.col("topic") != "topic 7").write_csv(folder / "eval.csv")
    parts = (
        traffic(first, min(ROWS_AT_ONCE, size - first)) for first in range(0, size, ROWS_AT_ONCE)
    )
    if name.endswith(".jsonl"):
        pl.concat(parts).write_ndjson(folder / name)
    else:
        with pyarrow.parquet.ParquetWriter(folder / name, traffic(0, 1).to_arrow().schema) as file:
            for part in parts:
                file.write_table(part.to_arrow(), row_group_size=250_000)
