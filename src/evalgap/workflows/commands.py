"""Commands for the user to paste, with the files and options of the run that suggests them."""

import os
import shlex
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import TypeAlias

from evalgap.figures import exact_percent
from evalgap.readers.columns import Columns, Where
from evalgap.readers.design import design_path
from evalgap.readers.formats import Source, as_list, is_path
from evalgap.workflows.evidence import Evidence

Options: TypeAlias = dict[str, Iterable[object]]


def sample_command(
    evidence: Evidence, rows: int, output: str, max_risk: float | None, *, extend: bool = False
) -> str:
    columns, design, sources = evidence.columns, evidence.design, evidence.sources
    options: Options = {"-n": [rows], "-o": [_unused(output)], **_limit(max_risk)}
    if extend and design:
        options["--extend"] = _paths(sources, "labels")
        options["--design"] = filter(is_path, [evidence.settings.design])
        needs_eval = design.has_blind_spots or bool(design.traffic.by)
    else:
        # Rows that a fix was tuned on, or that were seen before, cannot serve again.
        options["--seed"] = [design.seed + 1] if design else []
        options |= {"--score": [evidence.score_column], "--by": columns.by}
        has_spots = evidence.partition and evidence.partition.blind.any()
        needs_eval = bool(has_spots or columns.by) or "score" in evidence.evaluation.records
    if needs_eval:
        options |= {"--eval": _paths(sources, "eval"), **_eval_options(columns)}
    where = evidence.traffic.columns.traffic_where if evidence.traffic else {}
    options |= {**_shared_options(columns), "--traffic-where": _conditions(where)}
    return _line(["sample", *_paths(sources, "traffic")], options)


def audit_command(sources: Mapping[str, Source], columns: Columns, max_risk: float | None) -> str:
    options: Options = {"--labels": _paths(sources, "labels"), **_limit(max_risk)}
    if sources.get("eval"):
        options |= {"--traffic": _paths(sources, "traffic"), "--by": columns.by}
        options |= _eval_options(columns) | _shared_options(columns)
    return _line(["audit", *_paths(sources, "eval")], options)


def column_options(columns: Columns) -> Options:
    return {
        "--by": columns.by,
        "--score": [columns.score],
        **_eval_options(columns),
        **_shared_options(columns),
        "--traffic-where": _conditions(columns.traffic_where),
    }


def _limit(max_risk: float | None) -> Options:
    return {"--max-risk": [exact_percent(max_risk)] if max_risk else []}


def _eval_options(columns: Columns) -> Options:
    return {
        "--failed": columns.failed,
        "--passed": columns.passed,
        "--threshold": [columns.threshold],
        "--cluster": [columns.cluster],
        "--embedding": [columns.embedding],
        "--embedder": [columns.embedder],
        "--where": _conditions(columns.where),
    }


def _shared_options(columns: Columns) -> Options:
    return {
        "--id": [columns.id],
        "--text": [columns.text],
        "--conversation": [columns.conversation],
        "--scheduler": [columns.scheduler],
        "--unit": [] if columns.unit == "turn" else [columns.unit],
    }


def _conditions(where: Where) -> list[str]:
    return [f"{name}={value}" for name, values in where.items() for value in values]


def _paths(sources: Mapping[str, Source], role: str) -> list[str]:
    """The files as the user named them, or a placeholder such as TRAFFIC."""
    given = as_list(sources.get(role))
    return [os.fspath(source) if is_path(source) else role.upper() for source in given]


def _line(start: list[str], options: Options) -> str:
    pairs = [(name, v) for name, values in options.items() for v in values if v is not None]
    return shlex.join(["evalgap", *start, *(str(word) for pair in pairs for word in pair)])


def _unused(name: str) -> str:
    first = Path(name)
    names = (first.with_stem(f"{first.stem}-{n}") if n > 1 else first for n in count(1))
    return str(next(path for path in names if not (path.exists() or design_path(path).exists())))
