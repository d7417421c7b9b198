"""`probe score`: a table in, the same table with the probe's score and flag out."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evalgap.cluster import map_on_cluster
from evalgap.errors import InputError
from evalgap.files import atomic
from evalgap.probes.extra import open_model
from evalgap.probes.file import FLAG, PROBE_ID, SCORE, Probe, load_probe
from evalgap.probes.journal import Entry, Job, Journal, open_journal
from evalgap.probes.labelled import require_text, text_of
from evalgap.probes.own import Own, own_activations
from evalgap.probes.writer import write_table
from evalgap.progress import progress
from evalgap.readers.columns import Columns
from evalgap.readers.formats import Source, read_tables
from evalgap.readers.table import PLACE, Table, names_of, reading
from evalgap.stats.interval import Floats
from evalgap.workflows.display import Displayed
from evalgap.workflows.probe_output import check_output, truncation_note

# The most work that a kill can lose.
ROWS_BETWEEN_SAVES = 512
# On a cluster, so many parts of that size are scored side by side.
PARTS_BETWEEN_SAVES = 256


@dataclass(frozen=True)
class ProbeScores(Displayed):
    probe: Probe
    # The input's rows and columns, then probe_score, probe_flag and probe_id.
    table: pl.LazyFrame
    scores: Floats
    truncated: int
    # Distinct texts that an earlier, unfinished run had scored, and that this run scored.
    resumed: int
    computed: int
    notes: tuple[str, ...]
    output: Path | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": "evalgap.probe-score/1",
            "output": self.output and str(self.output),
            "probe_id": self.probe.id,
            "rows": len(self.scores),
            "flagged": int(np.sum(self.scores > self.probe.threshold)),
            "unscored": int(np.isnan(self.scores).sum()),
            "truncated": self.truncated,
            "resumed": self.resumed,
            "computed": self.computed,
            "notes": list(self.notes),
        }


def score_probe(
    source: Source,
    probe: Probe | str | Path,
    *,
    output: str | Path | None = None,
    text: str | None = None,
    model: str | Path | None = None,
    activations: Own | None = None,
    restart: bool = False,
    trust_remote_code: bool = False,
    scheduler: str | None = None,
) -> ProbeScores:
    """Score each row. With `output`, a run that was killed goes on where it stopped.

    `model` says where the probe's model is now, if not where it was when the probe was fitted.
    With `scheduler`, the workers of that Dask cluster run the model.
    """
    columns = Columns(text=text)
    tables = read_tables(source, "the table", columns.header_names)
    path = check_output(
        output, [*(table.name for table in tables), probe, activations], _earlier_scores
    )
    fitted = probe if isinstance(probe, Probe) else load_probe(probe)
    if (activations is None) == (fitted.reading is None):
        raise InputError(
            "The probe was fitted on your own activations. Pass this table's with --activations."
            if activations is None
            else f"The probe was calibrated on its own runs of {fitted.model}, so its accuracy on "
            "other activations is unknown. Leave out --activations, or fit a probe on yours."
        )
    with reading(tables):
        rows = pl.concat([table.rows.drop(PLACE) for table in tables], how="diagonal_relaxed")
        rows = rows.drop(SCORE, FLAG, PROBE_ID, strict=False)
    if path:
        write_table(rows.head(1), io.BytesIO(), path)
    notes = [note for table in tables for note in table.notes]
    size, digest = _survey(tables)
    with ExitStack() as stack:
        advance = stack.enter_context(progress("Scoring", size))
        if activations is not None:
            scores = _score_own(fitted, activations, tables, advance)
            truncated = resumed = computed = 0
        else:
            columns.check_named(tables)
            texts = [require_text(table, columns) for table in tables]
            job = Job(probe=fitted.id, input=f"{digest} {texts}")
            saved = path and path.with_name(f"{path.name}.resume")
            if saved and restart:
                saved.unlink(missing_ok=True)
            journal = stack.enter_context(open_journal(saved, job))
            loading = fitted, str(model or fitted.model), trust_remote_code
            compute = partial(_on_cluster, scheduler, loading) if scheduler else _scorer(*loading)
            between_saves = ROWS_BETWEEN_SAVES * (PARTS_BETWEEN_SAVES if scheduler else 1)
            scores, truncated = _score_texts(
                tables, texts, journal, compute, between_saves, advance
            )
            resumed, computed = journal.resumed, journal.computed
        table = _with_scores(rows, scores, fitted)
        with ExitStack() as writing:
            if path:
                write_table(table, writing.enter_context(atomic(path)), path)
            if _survey(tables) != (size, digest):
                raise InputError(f"{names_of(tables)} changed while it was scored. Score a copy.")
    notes += truncation_note(truncated, fitted)
    return ProbeScores(fitted, table, scores, truncated, resumed, computed, tuple(notes), path)


def _earlier_scores(path: Path) -> str:
    return read_tables(path, "the output", [PROBE_ID])[0].require(PROBE_ID, "--output")


def _survey(tables: list[Table]) -> tuple[int, str]:
    """The number of rows and a hash of them all. This also finds bad rows before the long work."""
    size, digest = 0, hashlib.sha256()
    for table in tables:
        for batch in _batches(table, pl.struct(pl.exclude(PLACE)).hash(), 2**16):
            size += len(batch)
            digest.update(batch.to_numpy().tobytes())
    if not size:
        raise InputError(f"{names_of(tables)} has no rows. Check the step that wrote it.")
    return size, digest.hexdigest()


def _batches(table: Table, column: pl.Expr, size: int) -> Iterator[pl.Series]:
    with table.reading():
        for batch in table.rows.select(column).collect_batches(chunk_size=size):
            yield batch.to_series()


def _scorer(probe: Probe, name: str, trust_remote_code: bool) -> Callable[..., list[Entry]]:
    assert probe.reading
    extractor = open_model(name, probe.reading.precision, trust_remote_code)
    if extractor.fingerprint != probe.fingerprint:
        raise InputError(
            f"The weights or tokenizer of {name} differ from those that the probe was fitted on "
            f"({probe.model}). Give that model with --model, or fit a probe on this one."
        )

    def compute(texts: list[str], advance: Callable[[float], None]) -> list[Entry]:
        found = extractor.activations(texts, [probe.layer], probe.reading, advance)
        scores = [s if np.isfinite(s) else None for s in probe.score(found.values[:, 0]).tolist()]
        return list(zip(scores, found.truncated.tolist(), strict=True))

    return compute


_workers_scorer = lru_cache(maxsize=1)(_scorer)


def _score_part(loading: tuple[Probe, str, bool], texts: list[str]) -> list[Entry]:
    return _workers_scorer(*loading)(texts, lambda _: None)


def _on_cluster(
    scheduler: str,
    loading: tuple[Probe, str, bool],
    texts: list[str],
    advance: Callable[[float], None],
) -> list[Entry]:
    parts = [texts[at : at + ROWS_BETWEEN_SAVES] for at in range(0, len(texts), ROWS_BETWEEN_SAVES)]
    entries: list[Entry] = []
    for scored in map_on_cluster(scheduler, partial(_score_part, loading), parts):
        entries += scored
        advance(len(scored))
    return entries


def _score_texts(
    tables: list[Table],
    texts: list[str],
    journal: Journal,
    compute: Callable[..., list[Entry]],
    between_saves: int,
    advance: Callable[[float], None],
) -> tuple[Floats, int]:
    entries = []
    for table, text in zip(tables, texts, strict=True):
        for batch in _batches(table, text_of(table, text), between_saves):
            before = journal.computed
            found = journal.scores(batch.to_list(), lambda new: compute(new, advance))
            advance(len(batch) - (journal.computed - before))
            entries.append(np.array(found, dtype=np.float64))
    scores, cut = np.concatenate(entries).T
    return scores, int(cut.sum())


def _score_own(
    probe: Probe, activations: Own, tables: list[Table], advance: Callable[[float], None]
) -> Floats:
    scores, shape = [], (probe.layers, len(probe.weights))
    for values in own_activations(activations, tables):
        if values.shape[1:] != shape:
            raise InputError(
                f"The probe was fitted on activations with (layers, width) = {shape}, "
                f"and these have {values.shape[1:]}. Extract them in the same way."
            )
        with np.errstate(invalid="ignore"):
            scores.append(probe.score(values[:, probe.layer]))
        advance(len(values))
    return np.nan_to_num(np.concatenate(scores), nan=np.nan, posinf=np.nan, neginf=np.nan)


def _with_scores(rows: pl.LazyFrame, scores: Floats, probe: Probe) -> pl.LazyFrame:
    known = pl.Series(scores, nan_to_null=True)
    score = pl.col(PLACE).map_batches(known.gather, pl.Float64, is_elementwise=True)
    flag = (pl.col(SCORE) > probe.threshold).cast(pl.Int8)
    return (
        rows.with_row_index(PLACE)
        .with_columns(score.alias(SCORE))
        .with_columns(flag.alias(FLAG), pl.lit(probe.id).alias(PROBE_ID))
        .drop(PLACE)
    )
