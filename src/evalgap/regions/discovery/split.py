"""Which rows propose regions, which confirm them, and which only measure them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from evalgap.regions.discovery.families import find_families
from evalgap.regions.discovery.lexical import LONGEST_TEXT, Mask, clip
from evalgap.stats.interval import Integers

SAMPLED_SHARE = 0.75
PROPOSING_SHARE = 0.55
MOST_TRAFFIC = 8_000
MOST_EVAL = 20_000
MOST_PROPOSING_EVAL = 1_500


@dataclass(frozen=True)
class Sample:
    """The eval's and the traffic's rows that discovery learns from, pooled, in random order."""

    # Places among the eval's texts followed by the traffic's.
    rows: Integers
    in_eval: Mask
    families: Integers
    # Whole families propose or confirm, so no copy of a proposing row can confirm.
    confirms: Mask
    # One value for every traffic row: it and its conversation are outside this sample.
    held_out: Mask

    def proposers(self) -> tuple[Integers, Integers]:
        """The proposing eval rows and traffic rows: one from each family on each side."""
        return self._one_each(self.in_eval)[:MOST_PROPOSING_EVAL], self._one_each(~self.in_eval)

    def speakers(self, texts: pl.Series) -> Integers:
        """The place of one row from each family. The texts alone decide which, and their order."""
        order = np.argsort(texts.gather(self.rows).hash().to_numpy(), kind="stable")
        return order[np.sort(np.unique(self.families[order], return_index=True)[1])]

    def _one_each(self, side: Mask) -> Integers:
        places = np.flatnonzero(side & ~self.confirms)
        firsts = np.unique(self.families[places], return_index=True)[1]
        return self.rows[places[np.sort(firsts)]]


def draw_sample(
    texts: pl.Series, eval_size: int, conversations: Integers | None, level: float, seed: int
) -> Sample:
    """`texts` has the eval's first. `conversations` numbers those of the traffic from 0."""
    rng = np.random.default_rng([seed, 4])
    traffic_size = len(texts) - eval_size
    units = traffic_size if conversations is None else int(conversations.max(initial=-1)) + 1
    chosen = rng.choice(units, min(int(SAMPLED_SHARE * units), MOST_TRAFFIC), replace=False)
    held_out = np.ones(units, bool)
    held_out[chosen] = False
    if conversations is not None:
        # Turns of one conversation are not independent, so one at random speaks for it.
        held_out = held_out[conversations]
        turns = rng.permutation(np.flatnonzero(~held_out))
        chosen = turns[np.unique(conversations[turns], return_index=True)[1]]
    items = rng.choice(eval_size, min(eval_size, MOST_EVAL), replace=False)
    rows = rng.permutation(np.concatenate([items, eval_size + chosen]))
    in_eval = rows < eval_size
    families = np.arange(len(rows))
    if len(items) and len(chosen):
        families = find_families(clip(texts.gather(rows), LONGEST_TEXT), in_eval, level)
    confirms = rng.random(len(rows)) >= PROPOSING_SHARE
    return Sample(rows, in_eval, families, confirms[families], held_out)
