"""Every traffic row's region, as a file."""

from pathlib import Path

import polars as pl

from evalgap.errors import InputError
from evalgap.readers.sheet import as_text
from evalgap.readers.table import reading
from evalgap.workflows.evidence import Evidence


def row_regions(evidence: Evidence) -> pl.LazyFrame:
    """Columns: id, region and blind_spot."""
    traffic, partition = evidence.traffic, evidence.partition
    if traffic is None or partition is None:
        raise InputError("There are no regions to write. Add --traffic FILE, with text or --by.")
    name = partition.of_traffic.replace_strict(
        dict(enumerate(partition.names)), return_dtype=pl.String
    )
    return traffic.rows.select("id", region=name, blind_spot=partition.is_blind)


def write_row_regions(evidence: Evidence, path: Path, suffix: str) -> None:
    rows = row_regions(evidence)
    with reading(evidence.tables["traffic"]):
        if suffix == ".parquet":
            rows.sink_parquet(path)
        elif suffix in (".jsonl", ".ndjson"):
            rows.sink_ndjson(path)
        else:
            rows.with_columns(as_text(pl.col(pl.String)).name.keep()).sink_csv(path)
