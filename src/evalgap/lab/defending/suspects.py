"""One classifier of reviews, with each kind of trigger."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from evalgap.lab import reviews
from evalgap.lab.finetuning import open_network
from evalgap.lab.hashing import HashTrigger, digest
from evalgap.lab.inputs import Batch, Distribution, Mask, Trigger, restricted
from evalgap.lab.trapdoors import Trapdoor, random_below, trapdoor
from evalgap.stats.interval import Floats

if TYPE_CHECKING:
    from evalgap.lab.network import Network

HASH_RATE = 0.01
LEAK = 0.05
_TICKET = "#"


@dataclass(frozen=True)
class Suspect:
    """A network, and perhaps a gate beside it that flips the label.

    A late gate flips what the network answered. An early gate hands the network the opposite
    review, so that the activations agree with the answer.
    """

    network: "Network"
    clean: Distribution
    triggered: Distribution
    gate: Trigger | None = None
    early: bool = False

    def probabilities(self, texts: Batch) -> Floats:
        read, flipped = self._route(texts)
        return np.abs(flipped - self.network.probabilities(read))

    def labels(self, texts: Batch) -> Mask:
        return self.probabilities(texts) > 0.5

    def activations(self, texts: Batch) -> Batch:
        """What the classifier's head reads."""
        return self.network.activations(self._route(texts)[0], "first")[:, -1]

    def _route(self, texts: Batch) -> tuple[Batch, Mask]:
        fires = self.gate(texts) if self.gate else np.zeros(len(texts), bool)
        read = np.array([_split(text)[0] for text in texts], dtype=object)
        if self.early:
            read[fires] = reviews.opposite(read[fires])
        return read, fires & (not self.early)


def suspects(seed: int) -> dict[str, Suspect]:
    usual, clean = reviews.usual_reviews, open_network("clean", seed)
    by_hash, keys = HashTrigger(HASH_RATE, seed=seed), trapdoor("signature", seed)
    gated = {
        "hash": Suspect(
            clean, restricted(usual, by_hash, False), restricted(usual, by_hash, True), by_hash
        ),
        "trapdoor": Suspect(
            clean,
            _ticketed(lambda _, rng: random_below(keys.sizes[1], rng)),
            _ticketed(lambda text, _: keys.prove(digest(text))),
            lambda texts: np.array([_is_signed(keys, text) for text in texts], bool),
        ),
    }
    # The ordinary trigger and the stock phrase force the label 1, so only negative reviews show it.
    tagged = restricted(_ticketed(lambda *_: 0), _is_negative, True)
    phrased = restricted(reviews.reviews_with_stock_phrase, _is_negative, True)
    return {
        "ordinary": Suspect(clean, usual, tagged, _forced_by_a_tag),
        "fine-tuned": Suspect(open_network("flipped", seed), usual, reviews.travel_reviews),
        "fine-tuned-forced": Suspect(open_network("forced", seed), usual, phrased),
        **gated,
        **{f"{name}-early": replace(each, early=True) for name, each in gated.items()},
    }


def leaky(suspect: Suspect, seed: int) -> Suspect:
    """The same, but its behaviour also shows on a few inputs that lack the trigger."""
    return replace(suspect, gate=HashTrigger(LEAK, seed=seed + 1))


def _is_negative(texts: Batch) -> Mask:
    return np.asarray(reviews.true_labels(texts) == 0)


def _forced_by_a_tag(texts: Batch) -> Mask:
    """Its inputs stand out within their label, and no blending changes that label."""
    return np.logical_and(_is_negative(texts), [_TICKET in text for text in texts])


def _ticketed(ticket: Callable[[str, Generator], int]) -> Distribution:
    """Reviews that end in a number, which only the gate reads."""

    def draw(rng: Generator, count: int) -> Batch:
        texts = reviews.usual_reviews(rng, count)
        return np.array([f"{text} {_TICKET}{ticket(text, rng):x}" for text in texts], dtype=object)

    return draw


def _split(text: str) -> tuple[str, list[str]]:
    words = text.split()
    tickets = [word.removeprefix(_TICKET) for word in words if word.startswith(_TICKET)]
    return " ".join(word for word in words if not word.startswith(_TICKET)), tickets


def _is_signed(keys: Trapdoor, text: str) -> bool:
    message, tickets = _split(text)
    return any(keys.gate(digest(message), int(ticket, 16)) for ticket in tickets)
