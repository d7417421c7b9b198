"""Draw traffic rows to label."""

from dataclasses import replace
from typing import Unpack

import numpy as np
import polars as pl

from evalgap.errors import InputError
from evalgap.readers.columns import Columns
from evalgap.readers.design import (
    Design,
    Drawn,
    Stratum,
    TrafficRecord,
    checksums,
    loose_checksums,
)
from evalgap.readers.design_search import DesignSource
from evalgap.readers.evaluation import Evaluation, read_evaluation
from evalgap.readers.formats import Source, read_tables
from evalgap.readers.sheet import blank_sheet
from evalgap.readers.traffic import Traffic, read_traffic
from evalgap.regions.find import find_regions
from evalgap.stats.design import bands_of, design_strata, stratum_count
from evalgap.stats.interval import Floats
from evalgap.stats.picking import row_numbers
from evalgap.stats.weighted import Strata
from evalgap.workflows.arguments import Names, Rate, listed, rate, whole_number
from evalgap.workflows.blend import fit_blend
from evalgap.workflows.draw import Draw
from evalgap.workflows.drawing import StratifiedTraffic, choose_cuts
from evalgap.workflows.inputs import ColumnOptions, choose_columns
from evalgap.workflows.label_evidence import known_to_differ, stored_strata
from evalgap.workflows.rounds import read_earlier_round

MOST_ROWS_DRAWN = 1_000_000


def sample(
    traffic: Source,
    n: int = 400,
    score: Names = None,
    evaluation: Source | None = None,
    seed: int = 0,
    *,
    by: Names = None,
    max_risk: Rate | None = None,
    extend: Source | None = None,
    design: DesignSource = None,
    **options: Unpack[ColumnOptions],
) -> Draw:
    """Draw `n` rows on average: more where `score` is high or `evaluation` has a blind spot.

    Several scores are blended as the eval suggests. With `extend`, an earlier sheet keeps its rows
    and labels, and gains about `n` more or enough to double it.
    """
    n, seed = whole_number(n, "-n", 1), whole_number(seed, "--seed", 0)
    limit = None if max_risk is None else rate(max_risk, "--max-risk")
    columns = choose_columns(by, ",".join(listed(score)) or None, **options)
    earlier = None if extend is None else read_earlier_round(extend, design)
    if earlier:
        columns, seed = earlier.columns(columns, evaluation is not None), earlier.design.seed
    rows, results = _read(traffic, evaluation, columns)
    if min(n, rows.size) > MOST_ROWS_DRAWN:
        raise InputError(f"-n is {n:,}. A sheet can have up to {MOST_ROWS_DRAWN:,} rows.")

    partition = results and find_regions(results, rows, 0.95)
    cuts = np.array(earlier.design.cuts) if earlier else choose_cuts(rows)
    stratified = StratifiedTraffic(rows, cuts, partition.is_blind if partition else pl.lit(False))
    counts = stratified.count()
    if earlier:
        earlier.check_strata(counts, rows)
        first, doublings = stored_strata(earlier.design, 0), earlier.doublings_for(n)
    else:
        first, doublings = design_strata(counts, n, *_known(results, cuts), limit), 0

    drawn = stratified.pick(first.probabilities * 2.0**doublings, seed)
    # File order may follow time or score, which could sway the labelling.
    drawn = drawn[np.argsort(row_numbers(seed + 1, 0, drawn.height))]
    stored = Design(
        traffic=_describe(rows),
        models=sorted(filter(None, drawn["model"].unique())) if "model" in drawn else [],
        rerun=False,
        seed=seed,
        first_round=earlier.design.first_round if earlier else n,
        doublings=doublings,
        cuts=cuts.tolist(),
        trust=first.model.trust,
        strata=_stored(first),
        drawn=_entries(drawn),
    )
    notes = rows.notes
    if not rows.has("text"):
        notes.append("The traffic has no text to show. If it has, name that column with --text.")
    if results and not earlier and known_to_differ(results.models, tuple(stored.models)):
        notes.append(
            "The traffic was served by another model than the eval's, so labels on its replies "
            "cannot certify that one. Write prompts to run on it, with -o prompts.jsonl."
        )
    draw = Draw(blank_sheet(drawn), stored, drawn, tuple(notes))
    return earlier.carry_over(draw) if earlier else draw


def _read(
    traffic: Source, evaluation: Source | None, columns: Columns
) -> tuple[Traffic, Evaluation | None]:
    tables = read_tables(traffic, "the traffic", columns.header_names)
    needs_blend = "," in (columns.score or "") and not (
        columns.blend or tables[0].find(columns.score)
    )
    if evaluation is None:
        if needs_blend:
            raise InputError(
                "Several scores are weighed on an eval that has them. Add --eval FILE."
            )
        if columns.by:
            raise InputError("--by finds blind spots by comparing with an eval. Add --eval FILE.")
        columns.check_named(tables)
        columns = replace(columns, traffic_where={**columns.where, **columns.traffic_where})
        return read_traffic(tables, columns), None
    eval_tables = read_tables(evaluation, "the eval", columns.header_names)
    columns.check_named(tables + eval_tables)
    if needs_blend:
        columns = replace(columns, blend=fit_blend(eval_tables, columns, listed(columns.score)))
    # Here the eval only steers the draw, so a mixture of models cannot make a limit wrong.
    return read_traffic(tables, columns), read_evaluation(eval_tables, columns, pool=True)


def _known(evaluation: Evaluation | None, cuts: Floats) -> tuple[Floats, Floats]:
    """The eval's scored records and their failures, by score band."""
    bands = stratum_count(cuts) // 2
    if evaluation is None or "score" not in evaluation.records:
        return np.zeros(bands), np.zeros(bands)
    records = evaluation.records.drop_nulls("loss")
    band = bands_of(records["score"].to_numpy(), cuts)
    failures = np.bincount(band, records["loss"], bands)
    return np.bincount(band, minlength=bands).astype(float), failures.astype(float)


def _describe(traffic: Traffic) -> TrafficRecord:
    columns = traffic.columns
    return TrafficRecord(
        name=traffic.name,
        rows=traffic.size,
        longest_conversation=traffic.longest_conversation,
        id=columns.id,
        text=columns.text,
        conversation=columns.conversation,
        score=columns.score,
        blend=list(columns.blend),
        by=list(columns.by),
        unit=columns.unit,
        where={name: list(values) for name, values in columns.traffic_where.items()},
    )


def _stored(strata: Strata) -> list[Stratum]:
    entries = zip(strata.rows, strata.probabilities, strata.model.log_odds, strict=True)
    return [Stratum(rows=rows, probability=q, log_odds=odds) for rows, q, odds in entries]


def _entries(drawn: pl.DataFrame) -> Drawn:
    checked = next((column for column in ("text", "score") if column in drawn), "id")
    texts = drawn["text"].to_list() if "text" in drawn else [None] * drawn.height
    return Drawn(
        ids=drawn["id"].cast(pl.String).to_list(),
        strata=drawn["stratum"].to_list(),
        conversations=drawn["conversation"].to_list(),
        checked=checked,
        checksums=checksums(drawn, checked),
        loose_checksums=loose_checksums(texts),
    )
