"""What the tests share."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

SHARED = Path(__file__).resolve().parents[2] / "shared"
FALSE_ALARM_RATE = 1e-4


def shared(name):
    """The path of a real data file kept beside the checkout. Skips the test without it."""
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def population(name):
    return pl.read_parquet(shared(f"data/{name}.parquet"))


def allowed_misses(runs, level=0.025):
    """More misses than this in so many runs show that a limit breaks its promise."""
    return int(binom.isf(FALSE_ALARM_RATE, runs, level))


def results(failures, items, **columns):
    """An eval in which the first items fail."""
    return pl.DataFrame({"id": range(items), "failed": np.arange(items) < failures, **columns})


def scored_traffic(rows, rate, seed=0):
    """Traffic with its truth in `failed`, and a score with an AUC near 0.9."""
    rng = np.random.default_rng(seed)
    failed = rng.random(rows) < rate
    return pl.DataFrame(
        {
            "id": [f"t{row}" for row in range(rows)],
            "text": [f"question {spelled(row)}" for row in range(rows)],
            "score": rng.normal(1.8 * failed),
            "failed": failed.astype(int),
        }
    )


def spelled(number):
    return str(number).translate(str.maketrans("0123456789", "abcdefghij"))


def filled(sheet, truth):
    labels = truth.select(pl.col("id").cast(sheet["id"].dtype), "failed").unique("id")
    return sheet.drop("failed").join(labels, on="id", how="left", maintain_order="left")
