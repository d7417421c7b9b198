"""Text that many rows share, such as a system prompt. It is removed so that the rest shows."""

import re
from collections import Counter
from dataclasses import dataclass
from os.path import commonprefix

import polars as pl

from evalgap.regions.discovery.lexical import clip

TEXTS_READ = 300
LEAST_TEXTS = 8
NEARLY_ALL = 0.9
# A passage that traffic has much more often than the eval may be the blind spot itself. It stays,
# unless so much of the traffic has it that nothing else could be seen.
MOST_RATIO = 3
MOST_TRAFFIC_SHARE = 0.75
MOST_SEARCHES = 400
LONGEST_SEARCHED = 6_000
# Marks where a passage was, so that no later one grows across the gap.
_CUT = "\uffff"
_ANCHOR = re.compile(r"\b(?=(\w.{31}))", re.DOTALL)
_MERE_LAYOUT = re.compile(r"\s*([.?!]?|(user|human|q|question):)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Boilerplate:
    passages: tuple[str, ...]
    # Shorter ones that open or close nearly all of one side's texts, such as "User: ".
    prefixes: tuple[str, ...]
    suffixes: tuple[str, ...]
    # Those of all three that most of the traffic has, and the eval seldom.
    only_in_traffic: tuple[str, ...]

    def remove(self, texts: pl.Series) -> pl.Series:
        texts = _without(texts, self.passages)
        for prefix in self.prefixes:
            texts = texts.str.strip_prefix(prefix)
        for suffix in self.suffixes:
            texts = texts.str.strip_suffix(suffix)
        return texts.str.strip_chars()


def find_boilerplate(eval_texts: pl.Series, traffic_texts: pl.Series) -> Boilerplate:
    sides = [side.unique(maintain_order=True)[:TEXTS_READ] for side in (eval_texts, traffic_texts)]
    passages = _passages(sides)
    rest = [[text for text in _without(side, passages) if text] for side in sides]
    prefixes = [_shared_start(side) for side in rest]
    suffixes = [_shared_end(side) for side in rest]
    only_in_traffic = [
        part.strip()
        for part in dict.fromkeys([*passages, prefixes[1], suffixes[1]])
        if not _MERE_LAYOUT.fullmatch(part)
        and _share(sides[1], part) >= max(MOST_TRAFFIC_SHARE, MOST_RATIO * _share(sides[0], part))
    ]
    return Boilerplate(
        passages, _longest_first(prefixes), _longest_first(suffixes), tuple(only_in_traffic)
    )


def _passages(sides: list[pl.Series]) -> tuple[str, ...]:
    """Grow each common run of characters for as long as nearly all its texts agree."""
    in_eval, in_traffic = map(_anchors, sides)
    texts = [*sides[0], *sides[1]]
    passages: list[str] = []
    searches = 0
    for anchor, count in (in_eval + in_traffic).most_common():
        if count < LEAST_TEXTS or searches == MOST_SEARCHES:
            break
        eval_share, share = in_eval[anchor] / len(sides[0]), in_traffic[anchor] / len(sides[1])
        if MOST_RATIO * eval_share < share < MOST_TRAFFIC_SHARE:
            continue
        if any(anchor in passage for passage in passages):
            continue
        searches += 1
        parts = [text.partition(anchor) for text in texts if anchor in text]
        if len(parts) >= LEAST_TEXTS:
            before = _shared_end([part[0].rpartition(_CUT)[2] for part in parts])
            after = _shared_start([part[2].partition(_CUT)[0] for part in parts])
            passages.append((before + anchor + after).strip())
            texts = [text.replace(passages[-1], _CUT) for text in texts]
    return tuple(passages)


def _anchors(texts: pl.Series) -> Counter[str]:
    found = (_ANCHOR.findall(text) for text in clip(texts, LONGEST_SEARCHED))
    return Counter(anchor for anchors in found for anchor in dict.fromkeys(anchors))


def _shared_start(texts: list[str]) -> str:
    """The longest start, in whole words, of nearly all the texts."""
    if len(texts) < LEAST_TEXTS:
        return ""
    ordered = sorted(text + " " for text in texts)
    span = int(NEARLY_ALL * len(texts))
    start = max(map(commonprefix, zip(ordered, ordered[span:], strict=False)), key=len)
    return re.sub(r"(?<![a-zA-Z0-9])[a-zA-Z0-9]+\Z", "", start)


def _shared_end(texts: list[str]) -> str:
    return _shared_start([text[::-1] for text in texts])[::-1]


def _without(texts: pl.Series, passages: tuple[str, ...]) -> pl.Series:
    if passages:
        texts = texts.str.replace_many(list(_longest_first(list(passages))), [" "], leftmost=True)
    return texts.str.strip_chars()


def _longest_first(parts: list[str]) -> tuple[str, ...]:
    return tuple(sorted(dict.fromkeys(filter(None, parts)), key=len, reverse=True))


def _share(texts: pl.Series, part: str) -> float:
    return float(texts.str.contains(part, literal=True).sum()) / len(texts)
