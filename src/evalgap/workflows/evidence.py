"""Read an audit's inputs, and check that they belong together."""

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from evalgap.errors import InputError, quote
from evalgap.readers.columns import Columns, pick_rows, shared_subjects
from evalgap.readers.design import Design
from evalgap.readers.design_search import (
    DesignSource,
    find_design,
    own_designs,
    uneven_designs_nearby,
)
from evalgap.readers.evaluation import Evaluation, read_evaluation, refuse_mixtures
from evalgap.readers.formats import Source, read_tables
from evalgap.readers.labels import Labels, label_columns, read_drawn_labels
from evalgap.readers.random_labels import read_random_labels
from evalgap.readers.table import Table
from evalgap.readers.traffic import Traffic, read_traffic
from evalgap.regions.find import find_regions
from evalgap.regions.partition import Partition
from evalgap.workflows.label_evidence import check_same_traffic, columns_of_draw, in_conversations

if TYPE_CHECKING:
    from evalgap.probes.file import Probe


ProbeSource: TypeAlias = "Probe | str | os.PathLike[str] | None"
_NEEDS = {
    "--by": ["--traffic"],
    "--score": ["--traffic"],
    "--probe": ["--traffic"],
    "--traffic-where": ["--traffic"],
    "--design": ["--labels"],
    "--random-sample": ["--labels"],
    "--calibration": ["--score"],
    "--flag-threshold": ["--score"],
    "--proxy-distance": ["--traffic", "--labels"],
}
_EXCLUSIVE = (("--design", "--random-sample"), ("--score", "--probe"))


@dataclass(frozen=True)
class Settings:
    """An audit's options, other than its inputs and their columns."""

    max_risk: float | None
    confidence: float
    design: DesignSource
    random_sample: bool
    same_model: bool
    no_examples: bool
    flag_threshold: float | None
    proxy_distance: float | None
    probe: ProbeSource


@dataclass(frozen=True)
class Evidence:
    # By role, as the user gave them and as they were read.
    sources: dict[str, Source]
    tables: dict[str, list[Table]]
    columns: Columns
    settings: Settings
    evaluation: Evaluation
    traffic: Traffic | None
    labels: Labels | None
    calibration: Evaluation | None
    probe: "Probe | None"
    partition: Partition | None

    @property
    def score_column(self) -> str | None:
        """The traffic's score, unless only this audit has worked it out."""
        was_computed = self.probe and not all(
            table.find("probe_id") for table in self.tables["traffic"]
        )
        return None if was_computed else self.columns.score

    @property
    def design(self) -> Design | None:
        return self.labels.design if self.labels else None


def gather_evidence(sources: dict[str, Source], columns: Columns, settings: Settings) -> Evidence:
    sources = {role: source for role, source in sources.items() if source is not None}
    _check_options(set(sources), columns, settings)
    tables = {
        role: read_tables(source, f"the {role}", columns.header_names)
        for role, source in sources.items()
    }
    columns.check_named([table for listed in tables.values() for table in listed])

    labels = traffic = calibration = probe = partition = None
    if "labels" in tables:
        labels = _read_labels(tables["labels"], columns, settings)
    if labels and labels.design:
        columns = columns_of_draw(columns, labels.design)
    if settings.probe:
        from evalgap.probes.file import SCORE
        from evalgap.workflows.probe_inputs import opened, with_probe_scores

        probe, columns = opened(settings.probe), replace(columns, score=SCORE)
        for role in ("eval", "traffic"):
            tables[role] = [with_probe_scores(table, probe, columns) for table in tables[role]]
    labelled = [*tables.get("labels", ()), *tables.get("calibration", ())]
    evaluation = read_evaluation(tables["eval"], _for_the_eval(columns, tables), others=labelled)
    if "calibration" in tables:
        calibration = _read_calibration(tables["calibration"], columns)
    if "traffic" in tables:
        traffic = read_traffic(tables["traffic"], columns)
        if labels and labels.design:
            check_same_traffic(labels.name, labels.design, _as_drawn(traffic, labels.design))
        if labels:
            labels = in_conversations(labels, traffic)
        partition = find_regions(evaluation, traffic, settings.confidence)
    if partition and settings.no_examples:
        partition = partition.without_text()
    read = evaluation, traffic, labels, calibration, probe, partition
    return Evidence(sources, tables, columns, settings, *read)


def _check_options(roles: set[str], columns: Columns, settings: Settings) -> None:
    given = {f"--{role}" for role in roles} | {
        f"--{name.replace('_', '-')}"
        for name, value in (vars(columns) | vars(settings)).items()
        if value or isinstance(value, float)
    }
    for option, needs in _NEEDS.items():
        if option in given and given.isdisjoint(needs):
            raise InputError(f"{option} has nothing to work on. Add {' or '.join(needs)}.")
    for one, other in _EXCLUSIVE:
        if {one, other} <= given:
            raise InputError(f"Give {one} or {other}, not both.")


def _as_drawn(traffic: Traffic, design: Design) -> Traffic:
    """With the score that it was drawn by, where that is all there is to know it by."""
    score = design.traffic.score if design.drawn.checked == "score" else None
    if score and all(table.find(score) for table in traffic.tables):
        return read_traffic(traffic.tables, replace(traffic.columns, score=score))
    return traffic


def _read_calibration(tables: list[Table], columns: Columns) -> Evaluation:
    for table in tables:
        table.require(columns.score or "", "--score")
    for design in uneven_designs_nearby(tables):
        raise InputError(
            f"{tables[0].name} was drawn by {design}, which favours some rows, and would misjudge "
            "the scorer. Give it as --labels instead."
        )
    first = tables[0]
    own, failed = label_columns(first, columns), first.find("failed")
    for name in (*columns.failed, *columns.passed):
        if failed and first.find(name) not in (None, failed, first.find(columns.score)):
            raise InputError(
                f"{first.name} has both 'failed' and {quote(name)}, and either could be the "
                "judge's own word. Keep only the true label."
            )
    has_tags = all(table.find(name) for table in tables for name in columns.by)
    own = replace(
        own,
        by=columns.by if has_tags else (),
        where=shared_subjects(tables, columns.where),
        cluster=first.find(columns.cluster),
    )
    return read_evaluation(tables, own, pool=True)


def _read_labels(tables: list[Table], columns: Columns, settings: Settings) -> Labels:
    chosen = shared_subjects(tables, columns.where)
    tables = pick_rows(tables, chosen, "--where")
    refuse_mixtures(tables, replace(columns, where=chosen, by=()))
    if not settings.random_sample:
        return read_drawn_labels(tables, find_design(tables, settings.design), columns)
    for own in own_designs(tables) or uneven_designs_nearby(tables):
        raise InputError(
            f"{tables[0].name} was drawn by {own}, which may favour some rows. Leave out "
            "--random-sample."
        )
    return read_random_labels(pick_rows(tables, columns.traffic_where, "--traffic-where"), columns)


def _for_the_eval(columns: Columns, tables: dict[str, list[Table]]) -> Columns:
    """Without a choice of model that only the labels have a column for."""
    of_labels = shared_subjects(tables["labels"], columns.where) if "labels" in tables else {}
    lacking = {name for name in of_labels if not any(table.find(name) for table in tables["eval"])}
    return replace(columns, where={n: v for n, v in columns.where.items() if n not in lacking})
