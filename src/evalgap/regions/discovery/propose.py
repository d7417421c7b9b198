"""Propose regions that hold many traffic rows and hardly any eval items.

Nothing here needs to be valid: `confirm` tests the proposals on other rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from evalgap.regions.discovery.kernels import Contrast, Ridge, largest, similarities
from evalgap.regions.discovery.lexical import Mask
from evalgap.regions.discovery.rules import Rule, Views
from evalgap.stats.interval import Floats

ROUNDS = 10
# The search expects a spot to be at least this much more common in traffic. Its borders would
# otherwise take in ordinary rows. Large regions are still found at about a third of the ratio.
BLIND_RATIO = 8
# Evidence is in nats. Each candidate needs one more than the last, as its test is stricter.
LEAST_EVIDENCE = 3.0
# Features this near the best one are as good as it.
RIVAL_EVIDENCE = 3.0
MOST_RIVALS = 30
SHARPENING_STEPS = 3
NEIGHBOURS = 60
# A feature's rows, and those sharpened from it, the contrast and a neighbourhood. The freer a
# search is to fit noise, the more nats it pays.
HANDICAPS = (0, 1, 2, 1)
AMPLE_EVIDENCE = 10.0
MOST_UNRELATED_LIKENESS = 0.75


def propose(
    views: Views, eval_size: int, *, use_vectors: bool, advance: Callable[[float], None]
) -> list[Rule]:
    """Rules in order of precedence. The eval's rows come first in `views`.

    Without `use_vectors`, embeddings still find the regions, but the rules read words alone.
    """
    search = _Search(views, eval_size)
    kept = views if use_vectors else views.without_vectors()
    student = search.ridge if kept.vectors.shape == views.vectors.shape else None
    rules: list[Rule] = []
    while len(rules) < ROUNDS:
        column, with_feature = search.best_feature()
        starts = (with_feature, search.contrasting(), search.best_neighbourhood())
        options = [with_feature, *map(search.sharpen, starts)]
        merits = np.subtract([search.evidence(rows) for rows in options], HANDICAPS)
        best, by_feature = int(merits.argmax()), int(merits[:2].argmax())
        if search.stands_apart(options[by_feature], options[best]):
            best = by_feature
        if search.evidence(options[best]) < LEAST_EVIDENCE + len(rules):
            break
        student = student or Ridge(kept, similarities(kept))
        rules.append(replace(student.rule(options[best]), feature=None if best else column))
        search.free &= ~options[best]
        advance(1)
    return rules


class _Search:
    def __init__(self, views: Views, eval_size: int) -> None:
        kernel = similarities(views)
        self.ridge = Ridge(views, kernel)
        self.free = np.ones(len(kernel), bool)
        self._contrast = Contrast(kernel, eval_size)
        self._neighbours = largest(kernel, NEIGHBOURS)
        self._has = views.words.sign().T.tocsr()
        self._in_traffic = np.arange(len(kernel)) >= eval_size
        self._log_ratio = partial(
            log_ratio, all_traffic=len(kernel) - eval_size, all_items=eval_size
        )

    def best_feature(self) -> tuple[int | None, Mask]:
        if not self._has.shape[0]:
            return None, np.zeros_like(self.free)
        sides = (self._in_traffic, ~self._in_traffic)
        evidence = self._log_ratio(*(self._has @ (side & self.free) for side in sides))
        columns = np.argsort(-evidence, kind="stable")[:MOST_RIVALS]
        columns = columns[evidence[columns] >= evidence.max() - RIVAL_EVIDENCE]
        # A marker's words, pairs and pieces agree on its rows. Any one may take in more by luck.
        rows = self._has[columns].toarray() * self.free
        same = (rows[:, None] == rows).all(axis=2).sum(axis=1)
        best = int((same * (rows @ rows[0] >= rows[0].sum() / 2)).argmax())
        return int(columns[best]), rows[best] > 0

    def best_neighbourhood(self) -> Mask:
        free, traffic = self.free[self._neighbours], self._in_traffic[self._neighbours]
        evidence = self._log_ratio(*((free & side).cumsum(axis=1) for side in (traffic, ~traffic)))
        centre, last = np.unravel_index(evidence.argmax(), evidence.shape)
        return np.isin(np.arange(len(free)), self._neighbours[centre, : last + 1]) & self.free

    def stands_apart(self, part: Mask, whole: Mask) -> bool:
        """Whether a part and the rest of the whole are two unrelated spots."""
        rest = whole & ~part
        if min(self.evidence(part), self.evidence(rest)) < AMPLE_EVIDENCE:
            return False
        likeness = self._contrast.likeness(part.astype(np.float32))
        return bool(np.median(likeness[rest]) < MOST_UNRELATED_LIKENESS)

    def evidence(self, members: Mask) -> float:
        traffic = (members & self._in_traffic).sum()
        return float(self._log_ratio(traffic, members.sum() - traffic))

    def contrasting(self) -> Mask:
        """The rows above a cut in the contrast, averaged over all cuts by their likelihood."""
        scores = self._contrast.scores(self.free)
        order = np.argsort(-scores, kind="stable")
        order = order[self.free[order]]
        if not len(order):
            return self.free
        traffic = self._in_traffic[order]
        evidence = self._log_ratio(traffic.cumsum(), (~traffic).cumsum())
        cut = np.average(scores[order], weights=np.exp(evidence - evidence.max()))
        return np.asarray(self.free & (scores >= cut))

    def sharpen(self, members: Mask) -> Mask:
        """Let the members' own likeness set the border, where the few eval rows cannot."""
        for _ in range(SHARPENING_STEPS):
            members = members & self._in_traffic
            if not members.any():
                break
            scores = self.ridge.scores(members)
            members = self.free & (scores > (scores[members].mean() + scores[~members].mean()) / 2)
        return members


def log_ratio(
    traffic_rows: ArrayLike, eval_rows: ArrayLike, all_traffic: float, all_items: float
) -> Floats:
    """The log likelihood ratio of a blind spot with these counts to no difference at all."""
    traffic, items = np.asarray(traffic_rows, float), np.asarray(eval_rows, float)
    blind = all_items / (all_items + BLIND_RATIO * all_traffic)
    inside = _log_likelihood(traffic, items, most=blind)
    outside = _log_likelihood(all_traffic - traffic, all_items - items)
    ratio = inside + outside - _log_likelihood(np.asarray(all_traffic), np.asarray(all_items))
    return np.where(traffic * all_items > items * all_traffic, ratio, np.minimum(ratio, 0))


def _log_likelihood(traffic: Floats, items: Floats, most: float = 1) -> Floats:
    """Of these counts, at the likeliest chance up to `most` that a row is the eval's."""
    chance = np.minimum(items / np.maximum(traffic + items, 1), most)
    return np.asarray(xlogy(items, chance) + xlogy(traffic, 1 - chance))
