import os
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import results, spelled

import evalgap
from evalgap import InputError, cluster
from evalgap.readers import traffic as traffic_reader
from evalgap.readers.columns import Columns
from evalgap.readers.formats import read_tables
from evalgap.regions import discovered

ROWS = 200_000
EVAL = results(3, 600, topic=[0, 1] * 300)


@pytest.fixture
def traffic(tmp_path, monkeypatch):
    """A folder with one Parquet and one JSON Lines file, named by a relative path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(traffic_reader, "PART_ROWS", 30_000)
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"topic": rng.integers(3, size=ROWS), "score": rng.random(ROWS)})
    rows = rows.with_columns(text=pl.format("question {}", pl.int_range(ROWS)))
    Path("traffic").mkdir()
    rows.head(-1000).write_parquet("traffic/a.parquet")
    rows.tail(1000).write_ndjson("traffic/b.jsonl")
    return "traffic"


def test_the_cluster_gives_the_local_result(scheduler, traffic):
    draws, audits = [], []
    for where in (None, scheduler):
        draws.append(evalgap.sample(traffic, 500, "score", EVAL, by="topic", scheduler=where))
        table = EVAL.with_columns(score=np.random.default_rng(1).random(600))
        audits.append(evalgap.audit(table, traffic, "topic", "score", scheduler=where))
    assert draws[0].design == draws[1].design
    assert draws[0].sheet.equals(draws[1].sheet)
    assert (audits[0].bases, audits[0].regions) == (audits[1].bases, audits[1].regions)
    assert audits[0].blind_spots[0].examples


def test_the_cluster_places_rows_in_regions_found_in_the_text(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(discovered, "MOST_ROWS", 2000)
    monkeypatch.setattr(discovered, "LEAST_CONVERSATIONS", 100)
    monkeypatch.setattr(traffic_reader, "PART_ROWS", 2500)
    words = np.random.default_rng(0).integers(1000, 1400, (6600, 8))
    rows = pl.DataFrame({"text": [" ".join(map(spelled, row)) for row in words], "failed": 0})
    marked = pl.when(pl.int_range(6000) % 7 == 0).then(pl.col("text") + " zzyzx").otherwise("text")
    rows[600:].with_columns(marked).write_parquet(tmp_path / "traffic.parquet")
    options = {"evaluation": rows[:600], "embedder": "none"}
    local, remote = (
        evalgap.sample(tmp_path / "traffic.parquet", scheduler=where, **options)
        for where in (None, scheduler)
    )
    assert local.design.has_blind_spots
    assert local.design == remote.design


def test_a_missing_scheduler_is_named(traffic, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.2)
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        evalgap.sample(traffic, scheduler="no-such-scheme://127.0.0.1")


def test_no_row_is_lost_or_repeated_when_a_worker_is_killed(scheduler, traffic, tmp_path):
    """It runs last, as it leaves one worker."""
    mark = tmp_path / "killed"

    def rows_of(batch):
        if batch["row"][0] == 90_000 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), 9)
        time.sleep(0.05)
        return batch["row"].to_numpy()

    tables = read_tables(traffic, "the traffic", [])
    rows = traffic_reader.read_traffic(tables, Columns(scheduler=scheduler))
    seen = np.concatenate(list(rows.map_batches("Reading", rows_of, {})))
    assert mark.exists()
    assert np.array_equal(seen, np.arange(ROWS))
