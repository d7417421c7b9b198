"""What discovery returns."""

from dataclasses import dataclass
from typing import Protocol

import polars as pl
from numpy.typing import ArrayLike

from evalgap.regions.discovery.lexical import Mask
from evalgap.stats.interval import Integers, Interval


class Place(Protocol):
    def __call__(self, texts: pl.Series, vectors: ArrayLike | None = None) -> Integers: ...


@dataclass(frozen=True)
class Spot:
    name: str
    # Places of typical traffic rows, with different texts.
    examples: tuple[int, ...]
    # ε, on the eval items that proposed nothing. Near-copies count once.
    eval_share: Interval
    # δ, on the held-out traffic rows.
    traffic_share: Interval


@dataclass(frozen=True)
class Discovery:
    # Region i is spots[i - 1], region BORDER is near some spot, and region 0 is everything else.
    spots: tuple[Spot, ...]
    eval_regions: Integers
    traffic_regions: Integers
    # A random sample of the traffic's rows, in whole conversations, that neither proposed nor
    # confirmed a region. Given the regions, they are fresh draws.
    held_out: Mask
    # Nearly all the traffic is unlike the eval. There is then one spot.
    eval_resembles_nothing: bool
    # The least share of traffic at which a region could be confirmed; None if none could.
    smallest_share: float | None
    # Passages, such as a system prompt, that most of the traffic has and the eval lacks. They were
    # ignored so that other spots could show, but the eval says nothing of their effect.
    untested_boilerplate: tuple[str, ...]
    # The regions of any other texts. It can be pickled if the rules read words alone.
    place: Place
    # The search was given embeddings, so `place` must be too.
    needs_vectors: bool
