"""Read an audit's inputs, and check that they belong together."""

from dataclasses import dataclass, replace

from evalgap.errors import InputError
from evalgap.readers.columns import Columns
from evalgap.readers.design import Design
from evalgap.readers.design_search import DesignSource, find_design, own_designs
from evalgap.readers.evaluation import Evaluation, read_evaluation
from evalgap.readers.formats import Source, read_tables
from evalgap.readers.labels import Labels, read_drawn_labels, read_random_labels
from evalgap.readers.table import Table
from evalgap.readers.traffic import Traffic, read_traffic
from evalgap.regions.find import find_regions
from evalgap.regions.partition import Partition
from evalgap.workflows.label_evidence import check_same_traffic, columns_of_draw


@dataclass(frozen=True)
class Settings:
    """An audit's options, other than its inputs and their columns."""

    max_risk: float | None
    confidence: float
    design: DesignSource
    random_sample: bool
    same_model: bool
    no_examples: bool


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
    partition: Partition | None

    @property
    def design(self) -> Design | None:
        return self.labels.design if self.labels else None


def gather_evidence(sources: dict[str, Source], columns: Columns, settings: Settings) -> Evidence:
    design, random_sample = settings.design, settings.random_sample
    sources = {role: source for role, source in sources.items() if source is not None}
    for option, given, role in (
        ("--by", columns.by, "traffic"),
        ("--score", columns.score, "traffic"),
        ("--traffic-where", columns.traffic_where, "traffic"),
        ("--design", design, "labels"),
        ("--random-sample", random_sample, "labels"),
    ):
        if given and role not in sources:
            raise InputError(f"{option} has nothing to work on. Add --{role} FILE.")
    if design and random_sample:
        raise InputError("Rows were drawn either by a --design or as a --random-sample. Give one.")
    tables = {
        role: read_tables(source, f"the {role}", columns.header_names)
        for role, source in sources.items()
    }
    columns.check_named([table for listed in tables.values() for table in listed])

    labels = None
    if "labels" in tables:
        labels = _read_labels(tables["labels"], columns, design, random_sample)
    drawn_by = labels.design if labels else None
    if drawn_by:
        columns = columns_of_draw(columns, drawn_by)
    evaluation = read_evaluation(tables["eval"], columns)

    traffic = partition = None
    if "traffic" in tables:
        traffic = read_traffic(tables["traffic"], columns)
        if labels and drawn_by:
            as_drawn = traffic
            score = drawn_by.drawn.checked == "score" and drawn_by.traffic.score
            if score and all(table.find(score) for table in tables["traffic"]):
                as_drawn = read_traffic(tables["traffic"], replace(columns, score=score))
            check_same_traffic(labels.name, drawn_by, as_drawn)
        partition = find_regions(evaluation, traffic, settings.confidence)
        if partition and settings.no_examples:
            partition = partition.without_text()
    return Evidence(sources, tables, columns, settings, evaluation, traffic, labels, partition)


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
