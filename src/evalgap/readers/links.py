"""Rows that belong together because they share a key, directly or through other rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evalgap.stats.interval import Integers


def linked_groups(keys: Sequence[pl.Series], rows: int) -> Integers:
    """Each row's group, numbered from 0 in order of appearance. A null key links nothing."""
    own = np.arange(rows)
    first = pl.when(pl.col("key").is_null()).then("row").otherwise(pl.min("row").over("key"))
    firsts = [
        pl.DataFrame({"key": key, "row": own}).select(first).to_series().to_numpy()
        for key in keys
        if key.n_unique() < rows
    ]
    group = np.minimum.reduce([own, *firsts])
    if any((group[first] != group).any() for first in firsts):
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = np.tile(own, len(firsts)), np.concatenate(firsts)
        links = coo_array((np.ones(len(ends[0])), ends), shape=(rows, rows))
        return connected_components(links, directed=False)[1].astype(np.int64)
    return np.asarray(np.cumsum(group == own)[group] - 1)
