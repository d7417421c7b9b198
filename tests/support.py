"""What the tests share."""

from pathlib import Path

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
