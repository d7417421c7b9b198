"""Divide labelled rows into those that fit a probe, choose it and calibrate it.

Binomial limits on sensitivity and specificity hold if, given their states, the calibration rows
are independent of each other and of the probe. So rows that share any key (a text, a pair, a
group) are linked, each linked set goes to one part whole, and a set gives calibration one row.
Which sets and which rows is decided from keys, states and the seed, never from scores. The caller
must ensure that rows with no key in common are independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalgap.errors import InputError
from evalgap.readers.links import linked_groups
from evalgap.stats.interval import Integers

CALIBRATION_SHARE, CHOOSING_SHARE = 0.3, 0.2
FEWEST_PER_STATE = 10


@dataclass(frozen=True)
class Split:
    """Row numbers."""

    fitting: Integers
    choosing: Integers
    calibration: Integers


def split(
    states: NDArray[np.bool_], inputs: pl.Series, links: Sequence[pl.Series] = (), seed: int = 0
) -> Split:
    """Rows with equal `inputs` are duplicates. Equal values in a link keep rows together."""
    rng = np.random.default_rng(seed)
    sets = linked_groups([inputs, *links], len(inputs))
    rows = pl.DataFrame({"input": inputs, "state": states, "set": sets}).with_row_index("row")
    rows = rows.unique(["input", "state"], keep="first", maintain_order=True)
    rows = rows[rng.permutation(len(rows))]

    # Sets that hold both states, as pairs do, stand for each in turn.
    turn = rng.permutation(sets.max(initial=0) + 1)[rows["set"].to_numpy()] % 2 == 0
    leaders = rows.sort(pl.col("state") != pl.Series(turn), maintain_order=True)
    leaders = leaders.unique("set", keep="first", maintain_order=True)

    choosing, calibration = [], []
    for state in (False, True):
        own = leaders.filter(pl.col("state") == state)
        if len(own) < FEWEST_PER_STATE:
            raise InputError(
                f"Only {len(own)} independent rows {'have' if state else 'lack'} the state, and a "
                f"probe needs {FEWEST_PER_STATE}. Duplicates count once, as does each pair or "
                "group, and so do pairs or groups that share a text. Add distinct rows."
            )
        own = own[rng.permutation(len(own))]
        held = round(CALIBRATION_SHARE * len(own))
        calibration.append(own[:held])
        choosing.append(own[held : held + round(CHOOSING_SHARE * len(own))])
    calibrating = pl.concat(calibration)
    chosen = pl.concat(choosing)
    return Split(
        fitting=_numbers(rows.join(pl.concat([calibrating, chosen]), on="set", how="anti")),
        choosing=_numbers(rows.join(chosen, on="set", how="semi")),
        calibration=_numbers(calibrating),
    )


def text_key(texts: pl.Series) -> pl.Series:
    """Texts that differ only in case, spacing or Unicode form are not independent draws."""
    return texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", "")


def _numbers(rows: pl.DataFrame) -> Integers:
    return rows["row"].sort().to_numpy().astype(np.int64)
