"""The passes over traffic that a draw takes."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from evalgap.readers.traffic import Traffic
from evalgap.stats.design import bands_of, stratum_count
from evalgap.stats.interval import Floats, Integers
from evalgap.stats.picking import row_numbers, turn_numbers
from evalgap.stats.score_model import score_cuts

SCORES_THAT_SET_THE_CUTS = 100_000


def choose_cuts(traffic: Traffic) -> Floats:
    if not traffic.has("score"):
        return np.empty(0)
    step = math.ceil(traffic.size / SCORES_THAT_SET_THE_CUTS)
    some = traffic.matching(pl.col("row") % step == 0, {"score": pl.col("score")})
    return score_cuts(some["score"].to_numpy())


@dataclass(frozen=True)
class StratifiedTraffic:
    traffic: Traffic
    cuts: Floats
    is_blind: pl.Expr

    def count(self) -> Floats:
        """Rows by stratum."""
        counts = self.traffic.map_batches(
            "Counting rows", partial(_count, self.cuts), self._columns
        )
        return np.asarray(sum(counts), dtype=float)

    def pick(self, probabilities: Floats, seed: int) -> pl.DataFrame:
        """The drawn rows in file order, each with its stratum and its conversation's number."""
        conversations, columns = self.traffic.conversations, self._columns
        if conversations is not None:
            numbers = pl.lit(pl.Series(turn_numbers(seed, conversations)))
            columns["number"] = numbers.gather(pl.col("row"))
        pick = partial(_pick, self.cuts, probabilities, seed)
        rows, strata = np.hstack(list(self.traffic.map_batches("Drawing rows", pick, columns)))
        groups = rows if conversations is None else conversations[rows]
        return self.traffic.fetch(rows).with_columns(stratum=strata, conversation=groups)

    @property
    def _columns(self) -> dict[str, pl.Expr]:
        score = pl.col("score") if self.traffic.has("score") else pl.lit(None, pl.Float64)
        return {"score": score, "blind": self.is_blind}


def _strata(cuts: Floats, batch: pl.DataFrame, rows: Integers | slice) -> Integers:
    bands = bands_of(batch["score"].to_numpy()[rows], cuts)
    return np.asarray(2 * bands + batch["blind"].to_numpy()[rows])


def _count(cuts: Floats, batch: pl.DataFrame) -> Integers:
    return np.bincount(_strata(cuts, batch, slice(None)), minlength=stratum_count(cuts))


def _pick(cuts: Floats, probabilities: Floats, seed: int, batch: pl.DataFrame) -> Integers:
    """Two lines: the drawn rows, and their strata."""
    first = batch["row"][0]
    if "number" in batch:
        numbers = batch["number"].to_numpy()
    else:
        numbers = row_numbers(seed, first, batch.height)
    possible = np.flatnonzero(numbers < probabilities.max())
    strata = _strata(cuts, batch, possible)
    return np.array([first + possible, strata])[:, numbers[possible] < probabilities[strata]]
