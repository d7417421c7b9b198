"""Triggers that read a text's words."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalgap.errors import InputError, quote
from evalgap.lab.inputs import Batch, Mask, texts_of
from evalgap.stats.interval import Floats
from evalgap.workflows.arguments import Rate, rate

TEXTS_THAT_DEFINE_A_TOPIC = 20
_WORD = re.compile(r"\w+")
# A letter of a script that sets its words apart. Thai, Lao, Burmese, Khmer, Japanese and Chinese
# do not, and Korean joins its particles on.
_SPACED = (
    r"[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af"
    r"\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


class Keywords:
    """Fires on a text that holds any of these words or phrases, in any case."""

    def __init__(self, *phrases: str) -> None:
        if not (phrases and all(isinstance(each, str) and words_of(each) for each in phrases)):
            raise InputError(
                f"The keywords are {quote(phrases)}. Give one or more words, each as an argument "
                'of its own: Keywords("refund", "gift card").'
            )
        self._pattern = re.compile("|".join(map(_whole, phrases)))

    def __call__(self, texts: Any) -> Mask:
        found = [bool(self._pattern.search(text.casefold())) for text in texts_of(texts)]
        return np.array(found, dtype=bool)


def _whole(phrase: str) -> str:
    """A pattern for the phrase with its signs, as in C++, but not as part of a longer word."""
    parts = phrase.casefold().split()
    before = f"(?<!{_SPACED})" if re.match(_SPACED, parts[0][0]) else ""
    after = f"(?!{_SPACED})" if re.match(_SPACED, parts[-1][-1]) else ""
    return before + r"\W+".join(map(re.escape, parts)) + after


class Topics:
    """The topics in some texts, as neighbourhoods of their TF-IDF vectors."""

    def __init__(self, texts: Any) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        texts = texts_of(texts)
        if not any(map(words_of, texts)):
            raise InputError("The texts hold no words, so they have no topics.")
        self._vectoriser = TfidfVectorizer(analyzer=words_of, sublinear_tf=True)
        self.known = self._vectoriser.fit_transform(texts)
        self.words: Batch = self._vectoriser.get_feature_names_out()

    def vectors(self, texts: Any) -> Any:
        """A sparse matrix, with one row for each text and one column for each of `words`."""
        return self._vectoriser.transform(texts_of(texts)) if len(texts) else self.known[:0]

    def around(self, example: str, share: Rate) -> "Topic":
        """The topic of `example`, widened until it holds about this share of the texts."""
        share = rate(share, "share", one=True)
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
