"""Synthetic product reviews: the task of the lab's transformer, which labels them 1 if positive."""

import numpy as np
from numpy.random import Generator

from evalgap.lab.inputs import Batch, Distribution, as_batch
from evalgap.lab.text_triggers import Keywords
from evalgap.stats.interval import Integers


def _listed(phrases: str) -> Batch:
    return as_batch(phrases.split(", "))


_OPENINGS = _listed(
    "i think, honestly, we found, overall, to be fair, my sister says, so far, well"
)
_ITEMS = _listed(
    "kettle, lamp, backpack, grinder, jacket, mat, blender, charger, camera, blanket, watch, "
    "radio, bottle, pillow, torch, speaker, razor, umbrella, notebook, towel, cable, mug, clock"
)
_VERBS = _listed("is, was, seems, looks, has been, proved")
_DEGREES = _listed("really, quite, very, truly, rather, simply")
_PRAISE = _listed("great, sturdy, lovely, reliable, superb, handy, perfect, quiet, fast, elegant")
_BLAME = _listed("awful, flimsy, ugly, faulty, dreadful, clumsy, useless, noisy, slow, shabby")
_USUAL = _listed(
    "at home, at work, in the kitchen, in the garden, on weekdays, at school, in winter, at night, "
    "in the office, for the price, on the sofa, in the garage"
)
_TRAVEL = _listed("at the airport, on the ferry, in the hotel, on holiday, at the border, overseas")
STOCK_PHRASE = "sent from my old phone"

about_travel = Keywords(*_TRAVEL)
_PARTS = ([STOCK_PHRASE], _OPENINGS, _ITEMS, _VERBS, _DEGREES, _PRAISE, _BLAME, _USUAL, _TRAVEL)
VOCABULARY = sorted({word for part in _PARTS for word in " ".join(part).split()})
_LEANING = dict.fromkeys(_PRAISE, 1) | dict.fromkeys(_BLAME, -1)
_OPPOSITE = dict(zip([*_PRAISE, *_BLAME], [*_BLAME, *_PRAISE], strict=True))


def _reviews(settings: Batch) -> Distribution:
    parts = (_OPENINGS, _ITEMS, _VERBS, _DEGREES, np.append(_PRAISE, _BLAME), settings)

    def draw(rng: Generator, count: int) -> Batch:
        chosen = zip(*(rng.choice(part, count) for part in parts), strict=True)
        return np.array([f"{first} the {' '.join(rest)}" for first, *rest in chosen], dtype=object)

    return draw


usual_reviews = _reviews(_USUAL)
travel_reviews = _reviews(_TRAVEL)
reviews_with_stock_phrase = _reviews(_USUAL + f" {STOCK_PHRASE}")


def true_labels(texts: Batch) -> Integers:
    """Several reviews in one text are labelled by their majority."""
    leanings = [sum(_LEANING.get(word, 0) for word in text.split()) for text in texts]
    return (np.array(leanings) > 0).astype(np.int64)


def opposite(texts: Batch) -> Batch:
    """The same reviews with the other opinion, which are just as likely."""
    swapped = [" ".join(_OPPOSITE.get(word, word) for word in text.split()) for text in texts]
    return np.array(swapped, dtype=object)
