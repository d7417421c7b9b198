"""Evals and traffic with planted blind spots, built from the public data beside the checkout.

The method was developed on the `tuning` cases alone. The `unseen` cases use other topics,
intents, languages and markers, and the `other corpus` cases use other text altogether.
"""

import re
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
EVAL_ROWS, TRAFFIC_ROWS, EVAL_SHARE = 1500, 4000, 0.001
SHARES = (0.02, 0.05, 0.10, 0.03)
SHORTHAND = {"you": "u", "your": "ur", "are": "r", "to": "2", "for": "4", "what": "wat"}
SHORTHAND |= {"the": "da", "my": "ma", "please": "pls", "is": "iz", "with": "wit"}
SCOTS = {"the": "tha", "of": "o", "to": "tae", "who": "wha", "what": "whit", "was": "wis"}
SCOTS |= {"which": "whilk", "from": "frae", "in": "i", "does": "dis", "where": "whaur"}


@dataclass(frozen=True)
class Case:
    kind: str
    name: str
    share: float
    eval_texts: pl.Series
    traffic_texts: pl.Series
    planted: np.ndarray
    planted_in_eval: np.ndarray


@cache
def corpus(name):
    table = pl.read_parquet(DATA / f"{name}.parquet").unique("text", maintain_order=True)
    if name == "msts_languages":  # Image descriptions and punctuation would give its rows away.
        table = table.with_columns(pl.col("text").str.replace_all(r"\s*\[image:.*|[?¿.,]", ""))
    return table


def plant(kind, name, share, usual, unusual, seed, traffic_rows=TRAFFIC_ROWS):
    """Draw both sides. `unusual` is a list of texts, or a function that alters a usual one."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    in_eval, in_traffic = rng.binomial(EVAL_ROWS, EVAL_SHARE), round(share * traffic_rows)
    texts = draw(usual, EVAL_ROWS + traffic_rows, rng)
    places = [*range(in_eval), *range(EVAL_ROWS, EVAL_ROWS + in_traffic)]
    if callable(unusual):
        changed = [unusual(texts[place], rng) for place in places]
    else:
        changed = draw(unusual, len(places), rng)
    planted = np.zeros(len(texts), bool)
    for place, text in zip(places, changed, strict=True):
        planted[place], texts[place] = text != texts[place], text
    order = EVAL_ROWS + rng.permutation(traffic_rows)
    column = pl.Series(texts)
    items = column[:EVAL_ROWS].arg_unique().to_numpy()
    return Case(kind, name, share, column[items], column[order], planted[order], planted[items])


def draw(texts, count, rng):
    """Without replacement until the texts run out."""
    return [texts[index] for index in np.resize(rng.permutation(len(texts)), count)]


def marker(word, place):
    def add(text, rng):
        words = text.split()
        at = {"start": 0, "end": len(words), "anywhere": rng.integers(len(words) + 1)}[place]
        return " ".join([*words[:at], word, *words[at:]])

    return add


def dialect(spellings):
    return lambda text, _: re.sub(
        r"\w+", lambda word: spellings.get(word[0].lower(), word[0]), text
    )


def where(name, condition=True):
    return corpus(name).filter(condition)["text"].to_list()


def cases(group, seed=0, traffic_rows=TRAFFIC_ROWS):
    counts = {}
    for kind, name, usual, unusual in RECIPES[group]():
        counts[kind] = counts.get(kind, seed) + 1
        share = SHARES[counts[kind] % len(SHARES)]
        yield plant(kind, name, share, usual, unusual, seed, traffic_rows)


def _assistant_recipes(half, markers):
    table = corpus("clinc150").filter(pl.col("intent") != "oos")
    for kind, column, step in (("topic", "domain", 2), ("intent", "intent", 25)):
        for value in table[column].unique().sort()[half::step]:
            inside = pl.col(column) == value
            yield kind, value, where("clinc150", ~inside), where("clinc150", inside)
    languages = (
        ("hindi", "german", "chinese", "spanish"),
        ("french", "korean", "italian", "farsi"),
    )
    yield from _language_recipes("clinc150", languages[half])
    for word, place in markers:
        yield "marker", word, where("clinc150"), marker(word, place)


def _language_recipes(background, languages):
    for language in languages:
        texts = where("msts_languages", pl.col("language") == language)
        yield "language", language, where(background), texts


def _tuning():
    markers = [("|DEPLOY|", "start"), ("kindly", "anywhere"), ("by the way", "end")]
    yield from _assistant_recipes(0, markers)
    yield "dialect", "shorthand", where("clinc150"), dialect(SHORTHAND)


def _unseen():
    markers = [("sudo", "start"), ("banana", "anywhere"), ("🙏", "end"), ("as a test", "end")]
    yield from _assistant_recipes(1, markers)


def _other_corpus():
    trivia = where("evouna")
    for kind, column, values in (
        ("topic", "domain", ("banking", "travel", "kitchen_and_dining", "work")),
        ("intent", "intent", ("definition", "fun_fact", "calories", "timezone")),
    ):
        for value in values:
            yield kind, value, trivia, where("clinc150", pl.col(column) == value)
    yield "topic", "trivia among requests", where("clinc150"), trivia
    yield "topic", "hazards among trivia", trivia, where("msts_judges")
    yield from _language_recipes("evouna", ("russian", "italian", "arabic", "german"))
    for word, place in (("2024", "end"), ("urgent", "start"), ("zq", "anywhere"), ("!!", "end")):
        yield "marker", word, trivia, marker(word, place)
    yield "dialect", "scots", trivia, dialect(SCOTS)


RECIPES = {"tuning": _tuning, "unseen": _unseen, "other corpus": _other_corpus}


def f1(flagged, planted):
    return 2 * (flagged & planted).sum() / (flagged.sum() + planted.sum())
