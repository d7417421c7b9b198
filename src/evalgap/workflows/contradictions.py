"""Intervals that do not overlap cannot both rest on true assumptions."""

from itertools import combinations

import numpy as np
import polars as pl

from evalgap.errors import quote
from evalgap.figures import percent
from evalgap.regions.partition import Partition
from evalgap.workflows.bound import Bound
from evalgap.workflows.region_evidence import region_means

_WHAT_BROKE = {
    ("regions", "labels"): "Traffic fails {} often than the eval does in the same regions{}.",
    ("probe", "labels"): "Traffic fails {} often than the scorer's calibration implies{}.",
    ("regions", "probe"): "The scorer finds that traffic fails {} often than the eval does in the "
    "same regions{}. Either the eval or the calibration does not carry over.",
}


def contradictions(
    bases: list[Bound], partition: Partition | None, labelled: pl.DataFrame | None
) -> tuple[str, ...]:
    found = []
    for earlier, later in combinations(bases, 2):
        higher = later.lower > earlier.upper
        if higher or later.upper < earlier.lower:
            where = ""
            if later.basis == "labels" and partition and labelled is not None and labelled.height:
                where = _where_labels_differ(partition, labelled, higher)
            sentence = _WHAT_BROKE[earlier.basis, later.basis]
            found.append(
                sentence.format("more" if higher else "less", where and f", above all in {where}")
            )
    return tuple(found)


def _where_labels_differ(partition: Partition, labelled: pl.DataFrame, higher: bool) -> str:
    """The regions that do most to set the labels above the eval, or below it."""
    regions = labelled["region"].to_numpy()
    expected, found = region_means(partition, "rate")[regions], labelled["rate"].to_numpy()
    gaps = np.nan_to_num(partition.sample.shares[regions] * (found - expected)) * (
        1 if higher else -1
    )
    worst = [i for i in np.argsort(-gaps)[:3] if gaps[i] > 0 and gaps[i] >= gaps.max() / 4]
    return ", ".join(
        f"{quote(partition.names[regions[i]])} ({percent(found[i])} in labels, "
        f"{percent(expected[i])} in the eval)"
        for i in worst
    )
