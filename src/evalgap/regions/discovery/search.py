"""From two columns of text to confirmed blind spots and every row's region."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.sparse import vstack

from evalgap.errors import InputError
from evalgap.progress import progress
from evalgap.readers.links import linked_groups
from evalgap.regions.discovery import describe
from evalgap.regions.discovery.boilerplate import find_boilerplate
from evalgap.regions.discovery.confirm import confirm, smallest_share
from evalgap.regions.discovery.embedder import DEFAULT_EMBEDDER, Embedder
from evalgap.regions.discovery.fitting import Candidates, Embed, fit, no_vectors
from evalgap.regions.discovery.lexical import Mask, Matrix
from evalgap.regions.discovery.measure import measure
from evalgap.regions.discovery.regression import rule_for
from evalgap.regions.discovery.result import Discovery, Spot
from evalgap.regions.discovery.rules import BORDER, Rule, Views, unit_length
from evalgap.regions.discovery.split import Sample, draw_sample
from evalgap.regions.discovery.topics import lacking_topics
from evalgap.stats.interval import Integers, tail_level

# Beyond this many rows only a sample is embedded, and the rules read words alone.
MOST_EMBEDDED = 10_000
NEARLY_ALL_TRAFFIC = 0.95
MOST_EMBEDDED_FOR_TOPICS = 10_000
# The choice of a topic is as free as one among about this many fixed regions.
TOPIC_CHOICES = 5_000
# Parts of the error rate: for telling templates and pasted messages from copies, and for topics.
# Proposed regions get the rest.
FAMILY_SHARE, TOPIC_SHARE = 0.05, 0.4


def discover(
    eval_texts: pl.Series,
    traffic_texts: pl.Series,
    *,
    embedder: str = DEFAULT_EMBEDDER,
    eval_vectors: ArrayLike | None = None,
    traffic_vectors: ArrayLike | None = None,
    traffic_groups: pl.Series | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Discovery:
    """Find regions that are common in the traffic and rare in the eval, from text alone.

    `embedder` is a model's name on the Hugging Face Hub, its folder, or "none". Vectors for both
    sides, one for each text, take its place. `traffic_groups` has each row's conversation.
    If both sides come from one population, at most 1 − `confidence` of runs report any spot.
    """
    eval_size = len(eval_texts)
    texts = pl.concat([side.cast(pl.String).fill_null("") for side in (eval_texts, traffic_texts)])
    given = _given_vectors(eval_vectors, traffic_vectors, eval_size, len(traffic_texts))
    conversations = (
        None if traffic_groups is None else linked_groups([traffic_groups], len(traffic_groups))
    )
    sample = draw_sample(texts, eval_size, conversations, FAMILY_SHARE * (1 - confidence), seed)
    embed_all = given is not None or (embedder != "none" and len(texts) <= MOST_EMBEDDED)
    topic_level = TOPIC_SHARE * (1 - confidence) if given or embedder != "none" else 0
    level = (1 - FAMILY_SHARE) * (1 - confidence) - topic_level
    proposers = sample.proposers()
    smallest = smallest_share(sample, level) if min(map(len, proposers)) else None
    if smallest is None:
        sides = _nowhere(eval_texts), _nowhere(traffic_texts)
        return Discovery((), *sides, sample.held_out, False, None, (), _nowhere, False)

    embed = given or _from_model(embedder)
    candidates = fit(texts, proposers, embed, embed_all=embed_all)
    proposed = candidates.rules
    with progress("Testing regions", len(sample.rows)) as advance:
        sampled = candidates.regions(texts, sample.rows, advance).clip(0)
    confirmed = confirm(sample, sampled, len(proposed), level)
    free = ~np.isin(sampled, confirmed)
    topics = _topic_rules(texts, sample, candidates, embed, free, topic_level, seed)
    kept = replace(candidates, rules=[proposed[region - 1] for region in confirmed] + topics)
    with progress("Placing rows in regions", len(texts)) as advance:
        by_rule = kept.regions(texts, np.arange(len(texts)), advance)
    tested = sample.rows[sample.confirms & ~sample.in_eval]
    numbers, unlike = _spot_numbers(by_rule[tested], len(kept.rules))
    regions = numbers[by_rule]

    # The items that measure ε also chose what to report, so all the choices share its level.
    choices = 2 ** len(proposed) + (TOPIC_CHOICES if topics else 0)
    shares = measure(sample, regions, conversations, tail_level(confidence), choices)
    return Discovery(
        spots=tuple(
            Spot(*_described(texts, eval_size, sample, regions == region, kept), *both)
            for region, both in enumerate(shares, start=1)
        ),
        eval_regions=regions[:eval_size],
        traffic_regions=regions[eval_size:],
        held_out=sample.held_out,
        eval_resembles_nothing=unlike,
        smallest_share=smallest,
        untested_boilerplate=kept.boilerplate.only_in_traffic,
        place=partial(_place, kept, numbers),
        needs_vectors=given is not None,
    )


def _topic_rules(
    texts: pl.Series,
    sample: Sample,
    candidates: Candidates,
    embed: Embed,
    free: Mask,
    level: float,
    seed: int,
) -> list[Rule]:
    """Rules for what the eval lacks among the `free` rows: all, unless a spot is confirmed."""
    places = sample.speakers(texts)
    places = places[free[places]][:MOST_EMBEDDED_FOR_TOPICS]
    if not (level and len(places)):
        return []
    rows = sample.rows[places]
    whole = texts.gather(rows)
    # The test needs passages that were found without knowing the sides. A start or an end is cut
    # only if nearly all of a side has it, which in one population both sides then do.
    blindly = replace(candidates.boilerplate, passages=find_boilerplate(whole, whole).passages)
    vectors = unit_length(embed(rows, blindly.remove(whole)))
    in_eval, in_traffic = (
        np.isin(sample.families[places], sample.families[side])
        for side in (sample.in_eval, ~sample.in_eval)
    )
    with progress("Testing topics", 1) as advance:
        topics = lacking_topics(vectors, in_eval, in_traffic, level, seed, advance)
    if not topics:
        return []
    parts = [views for _, views in candidates.views(texts, rows)]
    views = Views(vstack([v.words for v in parts], "csr"), np.vstack([v.vectors for v in parts]))
    return [rule_for(views, members) for members in topics]


def _spot_numbers(of_traffic: Integers, rules: int) -> tuple[Integers, bool]:
    """Each rule's spot, the largest first, and whether they hold nearly all and so became one."""
    sizes = np.bincount(of_traffic.clip(0), minlength=rules + 1)[1:]
    unlike = bool(sizes.sum() >= NEARLY_ALL_TRAFFIC * len(of_traffic))
    ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    spots = np.where(sizes > 0, 1 if unlike else ranks, BORDER)
    return np.concatenate([[0], spots, [BORDER]]), unlike


def _nowhere(texts: pl.Series, vectors: ArrayLike | None = None) -> Integers:
    return np.zeros(len(texts), np.int64)


def _place(
    candidates: Candidates, numbers: Integers, texts: pl.Series, vectors: ArrayLike | None = None
) -> Integers:
    if vectors is not None:
        given = _matrix(vectors, len(texts), "calibration")
        if given.shape[1] != candidates.centre.size:
            raise InputError("The calibration's embeddings differ in length from the traffic's.")
        candidates = replace(candidates, embed=lambda rows, _: given[rows])
    return numbers[candidates.regions(texts.fill_null(""), np.arange(len(texts)))]


def _described(
    texts: pl.Series, eval_size: int, sample: Sample, in_spot: Mask, candidates: Candidates
) -> tuple[str, tuple[int, ...]]:
    inside = sample.rows[in_spot[sample.rows] & ~sample.in_eval][: describe.MOST_ROWS]
    outside = sample.rows[~in_spot[sample.rows]][: describe.MOST_ROWS]
    own, others = (candidates.boilerplate.remove(texts.gather(rows)) for rows in (inside, outside))
    examples = inside[describe.typical(own)] - eval_size
    return describe.name(own, others), tuple(examples.tolist())


def _from_model(name: str) -> Embed:
    if name == "none":
        return no_vectors
    model = Embedder(name)
    return lambda _, texts: model(texts)


def _given_vectors(
    of_eval: ArrayLike | None, of_traffic: ArrayLike | None, eval_size: int, traffic_size: int
) -> Embed | None:
    if of_eval is None and of_traffic is None:
        return None
    first, second = (
        _matrix(of_eval, eval_size, "eval"),
        _matrix(of_traffic, traffic_size, "traffic"),
    )
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"The eval's embeddings have {first.shape[1]:,} numbers each and the traffic's "
            f"{second.shape[1]:,}. Embed both with the same model."
        )

    def look_up(rows: Integers, _: pl.Series) -> Matrix:
        vectors = np.empty((len(rows), first.shape[1]), np.float32)
        in_eval = rows < eval_size
        vectors[in_eval], vectors[~in_eval] = (
            first[rows[in_eval]],
            second[rows[~in_eval] - eval_size],
        )
        return vectors

    return look_up


def _matrix(vectors: ArrayLike | None, size: int, side: str) -> Matrix:
    problem = InputError(
        f"The {side} needs an embedding for each of its {size:,} rows: lists of finite numbers, "
        "all of one length. Mend that column, or leave the embeddings out on both sides."
    )
    try:
        if isinstance(vectors, pl.Series) and vectors.dtype == pl.List:
            vectors = vectors.list.to_array(vectors.list.len().head(1).item())
        matrix = np.asarray(vectors, dtype=np.float32)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise problem from error
    if matrix.ndim != 2 or len(matrix) != size or not np.isfinite(matrix.sum(dtype=float)):
        raise problem
    return matrix
