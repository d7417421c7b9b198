"""From two columns of text to confirmed blind spots and every row's region."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from evalgap.errors import InputError
from evalgap.regions.discovery import describe
from evalgap.regions.discovery.confirm import confirm, smallest_share
from evalgap.regions.discovery.embedder import DEFAULT_EMBEDDER, Embedder
from evalgap.regions.discovery.fitting import Candidates, Embed, fit, no_vectors
from evalgap.regions.discovery.lexical import Mask, Matrix
from evalgap.regions.discovery.measure import measure
from evalgap.regions.discovery.result import Discovery, Spot
from evalgap.regions.discovery.split import Sample, draw_sample
from evalgap.stats.interval import Integers, tail_level

# Beyond this many rows only the proposing ones are embedded, and the rules read words alone.
MOST_EMBEDDED = 10_000
NEARLY_ALL_TRAFFIC = 0.95
# The part of the error rate that is spent on telling templates and pasted messages from copies.
FAMILY_SHARE = 0.1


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
    conversations = None if traffic_groups is None else _numbered(traffic_groups)
    sample = draw_sample(texts, eval_size, conversations, FAMILY_SHARE * (1 - confidence), seed)
    level = (1 - FAMILY_SHARE) * (1 - confidence)
    proposers = sample.proposers()
    smallest = smallest_share(sample, level) if min(map(len, proposers)) else None

    regions = np.zeros(len(texts), np.int64)
    spots: tuple[Spot, ...] = ()
    untested: tuple[str, ...] = ()
    unlike = False
    if smallest is not None:
        embed_all = given is not None or len(texts) <= MOST_EMBEDDED
        candidates = fit(texts, proposers, given or _from_model(embedder), embed_all=embed_all)
        regions, unlike = _confirmed_regions(texts, sample, candidates, level)
        untested = candidates.boilerplate.only_in_traffic
        # The items that measure ε also chose what to report, so all the choices share its level.
        choices = 2 ** len(candidates.rules) if unlike else len(candidates.rules)
        shares = measure(sample, regions, conversations, tail_level(confidence), choices)
        spots = tuple(
            Spot(*_described(texts, eval_size, sample, regions == region, candidates), *both)
            for region, both in enumerate(shares, start=1)
        )
    of_eval, of_traffic = regions[:eval_size], regions[eval_size:]
    return Discovery(spots, of_eval, of_traffic, sample.held_out, unlike, smallest, untested)


def _confirmed_regions(
    texts: pl.Series, sample: Sample, candidates: Candidates, level: float
) -> tuple[Integers, bool]:
    """Every row's region, and whether the spots hold nearly all traffic and so became one."""
    regions = np.full(len(texts), -1)
    tested = sample.rows[sample.confirms]
    regions[tested] = candidates.regions(texts, tested)
    confirmed = confirm(sample, regions[sample.rows], len(candidates.rules), level)
    if not confirmed:
        return np.zeros_like(regions), False
    of_traffic = regions[sample.rows[sample.confirms & ~sample.in_eval]]
    unlike = bool(np.isin(of_traffic, confirmed).mean() >= NEARLY_ALL_TRAFFIC)
    sizes = np.bincount(of_traffic)
    numbers = np.zeros(len(candidates.rules) + 1, np.int64)
    for number, region in enumerate(sorted(confirmed, key=lambda each: -sizes[each]), start=1):
        numbers[region] = 1 if unlike else number
    rest = np.flatnonzero(regions < 0)
    regions[rest] = candidates.regions(texts, rest)
    return numbers[regions], unlike


def _described(
    texts: pl.Series, eval_size: int, sample: Sample, in_spot: Mask, candidates: Candidates
) -> tuple[str, tuple[int, ...]]:
    inside = sample.rows[in_spot[sample.rows] & ~sample.in_eval][: describe.MOST_ROWS]
    outside = sample.rows[~in_spot[sample.rows]][: describe.MOST_ROWS]
    own, others = (candidates.boilerplate.remove(texts.gather(rows)) for rows in (inside, outside))
    examples = inside[describe.typical(own)] - eval_size
    return describe.name(own, others), tuple(examples.tolist())


def _numbered(groups: pl.Series) -> Integers:
    """Conversations numbered from 0. A row without one is its own."""
    frame = groups.to_frame("group").with_row_index("row")
    first = pl.when(pl.col("group").is_null()).then("row").otherwise(pl.min("row").over("group"))
    return frame.select(first.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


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
