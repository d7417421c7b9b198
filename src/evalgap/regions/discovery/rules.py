"""Regions as linear rules, which are cheap to apply to any number of rows."""

from dataclasses import dataclass

import numpy as np

from evalgap.regions.discovery.lexical import Matrix, Sparse
from evalgap.stats.interval import Integers

# The region of rows that nearly meet a rule.
BORDER = -1
BORDER_SHARE_OF_THRESHOLD = 0.5


@dataclass(frozen=True)
class Views:
    """Some texts' TF-IDF weights, and their centred unit embeddings, which may have no columns."""

    words: Sparse
    vectors: Matrix

    def without_vectors(self) -> "Views":
        return Views(self.words, self.vectors[:, :0])


@dataclass(frozen=True)
class Rule:
    word_weights: Matrix
    vector_weights: Matrix
    threshold: float
    # A lower threshold. Most of the rows that the rule wrongly leaves out lie between the two.
    border: float
    # If given, the region is the texts with this feature, and the scores only draw its border.
    feature: int | None = None

    @classmethod
    def fitted(cls, words: Matrix, vectors: Matrix, intercept: float, threshold: float) -> "Rule":
        """From a regression whose target was 1 inside the region and 0 outside."""
        border = BORDER_SHARE_OF_THRESHOLD * threshold
        return cls(words, vectors, float(threshold - intercept), float(border - intercept))


def first_match(rules: list[Rule], views: Views) -> Integers:
    """For each text, the number from 1 of the first rule that it meets, or BORDER, or 0."""
    regions = np.zeros(len(views.vectors), np.int64)
    for number, rule in enumerate(rules, start=1):
        # Unlike a matrix product, einsum rounds a row alike wherever it stands.
        scores = views.words @ rule.word_weights
        scores += np.einsum("ij,j->i", views.vectors, rule.vector_weights)
        regions[(regions == 0) & (scores > rule.border)] = BORDER
        inside = scores > rule.threshold
        if rule.feature is not None:
            inside = views.words[:, [rule.feature]].toarray()[:, 0] > 0
        regions[(regions <= 0) & inside] = number
    return regions


def unit_length(vectors: Matrix) -> Matrix:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1), dtype=np.float32)
