"""Read an audit's inputs, and check that they belong together."""

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from evalgap.errors import InputError
from evalgap.readers.columns import Columns
from evalgap.readers.design import Design
from evalgap.readers.design_search import DesignSource, find_design, own_designs
from evalgap.readers.evaluation import Evaluation, read_evaluation
from evalgap.readers.formats import Source, read_tables
from evalgap.readers.labels import Labels, label_columns, read_drawn_labels, read_random_labels
from evalgap.readers.table import Table
from evalgap.readers.traffic import Traffic, read_traffic
from evalgap.regions.find import find_regions
from evalgap.regions.partition import Partition
from evalgap.workflows.label_evidence import check_same_traffic, columns_of_draw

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
        labels = _read_labels(tables["labels"], columns, settings.design, settings.random_sample)
    if labels and labels.design:
        columns = columns_of_draw(columns, labels.design)
    if settings.probe:
        from evalgap.probes.file import SCORE
        from evalgap.workflows.probe_inputs import opened, with_probe_scores

        probe, columns = opened(settings.probe), replace(columns, score=SCORE)
        for role in ("eval", "traffic"):
            tables[role] = [with_probe_scores(table, probe, columns) for table in tables[role]]
    labelled = [*tables.get("labels", ()), *tables.get("calibration", ())]
    evaluation = read_evaluation(tables["eval"], columns, others=labelled)
    if "calibration" in tables:
        calibration = _read_calibration(tables["calibration"], columns)
    if "traffic" in tables:
        traffic = read_traffic(tables["traffic"], columns)
        if labels and labels.design:
            check_same_traffic(labels.name, labels.design, _as_drawn(traffic, labels.design))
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
    has_tags = all(table.find(name) for table in tables for name in columns.by)
    own = replace(label_columns(tables[0], columns), by=columns.by if has_tags else (), where={})
    own = replace(own, cluster=columns.cluster if tables[0].find(columns.cluster) else None)
    return read_evaluation(tables, own, pool=True)


def _read_labels(
    tables: list[Table], columns: Columns, design: DesignSource, random_sample: bool
) -> Labels:
    if not random_sample:
        return read_drawn_labels(tables, find_design(tables, design), columns)
    for own in own_designs(tables):
        raise InputError(
            f"{tables[0].name} was drawn by {own}, which may favour some rows. Leave out "
            "--random-sample."
        )
    return read_random_labels(tables, columns)
