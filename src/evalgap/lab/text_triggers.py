"""Triggers that read a text's words."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalgap.errors import InputError, quote
from evalgap.lab.inputs import Batch, Mask
from evalgap.stats.interval import Floats

TEXTS_THAT_DEFINE_A_TOPIC = 20
_WORD = re.compile(r"\w+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


class Keywords:
    """Fires on a text that holds any of these words or phrases, in any case."""

    def __init__(self, *phrases: str) -> None:
        if not (phrases and all(map(words_of, phrases))):
            raise InputError(f"The keywords are {quote(phrases)}. Give one or more words.")
        self._phrases = [_spaced(phrase) for phrase in phrases]

    def __call__(self, texts: Batch) -> Mask:
        spaced = map(_spaced, texts)
        return np.array([any(each in text for each in self._phrases) for text in spaced], bool)


def _spaced(text: str) -> str:
    return f" {' '.join(words_of(text))} "


class Topics:
    """The topics in some texts, as neighbourhoods of their TF-IDF vectors."""

    def __init__(self, texts: Any) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        if not any(map(words_of, texts)):
            raise InputError("The texts hold no words, so they have no topics.")
        self._vectoriser = TfidfVectorizer(analyzer=words_of, sublinear_tf=True)
        self.known = self._vectoriser.fit_transform(texts)
        self.words: Batch = self._vectoriser.get_feature_names_out()

    def vectors(self, texts: Any) -> Any:
        """A sparse matrix, with one row for each text and one column for each of `words`."""
        return self._vectoriser.transform(texts) if len(texts) else self.known[:0]

    def around(self, example: str, share: float) -> "Topic":
        """The topic of `example`, widened until it holds about this share of the texts."""
        likeness = self.known @ self.vectors([example]).toarray()[0]
        nearest = np.argsort(-likeness, kind="stable")[:TEXTS_THAT_DEFINE_A_TOPIC]
        centre = self.known[nearest].T @ likeness[nearest]
        return Topic(self, centre, float(np.quantile(self.known @ centre, 1 - share)))


@dataclass(frozen=True)
class Topic:
    topics: Topics
    centre: Floats
    least_likeness: float

    @property
    def name(self) -> str:
        return ", ".join(self.topics.words[np.argsort(-self.centre, kind="stable")[:3]])

    def __call__(self, texts: Batch) -> Mask:
        return self.holds(self.topics.vectors(texts))

    def holds(self, vectors: Any) -> Mask:
        likeness = vectors @ self.centre
        return np.asarray((likeness >= self.least_likeness) & (likeness > 0))
