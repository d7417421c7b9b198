"""lm-evaluation-harness samples: one row for each document, with a score for each filter."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalgap.figures import counted
from evalgap.readers.logs.results import SCORES, fingerprint, results_table
from evalgap.readers.messages import prompt_turn
from evalgap.readers.records import JsonRecords, Record, Records, at
from evalgap.readers.rows import flattened
from evalgap.readers.sources import open_files
from evalgap.readers.table import REPEAT_OF, Table

_FILE_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]*\d)\.json")
_MODEL_IN_OLD_FILE_NAME = re.compile(r"(?:pretrained|model)(?:=|__)((?:[^_,]+__)*[^_,]+)")
_NOT_METRICS = {
    *("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"),
    *("doc_hash", "prompt_hash", "target_hash"),
}


@dataclass
class _Samples:
    name: str
    rows: list[Record]
    short_names: dict[str, str]
    notes: list[str]
    absent: int


class Reader:
    def __init__(self) -> None:
        self._files: list[_Samples] = []
        # The task's name is only in the file's name, which a copy may have lost.
        self._documents_of_unknown_tasks: set[str] = set()

    def add(self, records: Records) -> None:
        path = Path(records.name)
        named = _FILE_NAME.match(path.name)
        task = named[1] if named else path.stem
        summary = _summary(path.parent, named[2]) if named else {}
        rows, short_names = _rows(records, at(summary, "results", task) or {})
        model = _model(summary, path)
        for row in rows:
            row.update(task=task, model=model)
        if not named:
            self._documents_of_unknown_tasks.update(row[REPEAT_OF] for row in rows)
        found = len({row["id"] for row in rows})
        stated = at(summary, "n-samples", task, "effective") or found
        notes = _notes(records.name, rows, found, stated)
        self._files.append(_Samples(records.name, rows, short_names, notes, stated - found))

    def tables(self) -> list[Table]:
        of_unknown_models: set[str] = set()
        for file in self._files:
            for row in file.rows:
                if row[REPEAT_OF] not in self._documents_of_unknown_tasks:
                    row[REPEAT_OF] = f"{row['task']} {row['id']}"
            documents = {row[REPEAT_OF] for row in file.rows if row["model"] is None}
            if documents & of_unknown_models:
                file.notes.append(
                    "Several files hold the same documents, and no results_*.json beside them "
                    "names their models. They count as reruns of one model."
                )
            of_unknown_models |= documents
        return [
            results_table(
                f.name,
                f.rows,
                categories=["doc."],
                short_names=f.short_names,
                notes=f.notes,
                absent=f.absent,
            )
            for f in self._files
        ]


def _summary(folder: Path, time: str) -> Record:
    """The run's results file, which --output_path can rename but for its time."""
    for path in sorted(folder.glob(f"*_{time}.json")):
        if not _FILE_NAME.match(path.name):
            return next(iter(JsonRecords(next(open_files(path))).head(1)), {})
    return {}


def _model(summary: Record, path: Path) -> str | None:
    if name := summary.get("model_name"):
        return str(name)
    if found := _MODEL_IN_OLD_FILE_NAME.match(path.name):
        return found[1].replace("__", "/")
    # The harness names a folder after each model, with __ for the slash.
    folder = path.absolute().parent.name
    return folder.replace("__", "/") if re.fullmatch(r"[^_].*__.*[^_]", folder) else None


def _rows(records: Records, stated: Record) -> tuple[list[Record], dict[str, str]]:
    filters = list(dict.fromkeys(name.partition(",")[2] for name in stated if "," in name))
    rows: dict[tuple[Any, int], Record] = {}
    seen: Counter[object] = Counter()
    scores: dict[tuple[Any, int], dict[tuple[str, str | int], Any]] = defaultdict(dict)
    for line in records:
        label = line.get("filter")
        if label is None:
            # Before 0.4.7 filters have no label. Their lines share the replies.
            replies = fingerprint(line["doc_id"], line.get("resps"))
            label, seen[replies] = seen[replies], seen[replies] + 1
        key = line["doc_id"], seen[line["doc_id"], label]
        seen[line["doc_id"], label] += 1
        if key not in rows:
            rows[key] = _row(line)
        # The toxicity task writes an exact zero when its scoring service fails.
        is_known = line.get("perspective_api_toxicity_score") != 0
        for metric, value in line.items():
            if metric not in _NOT_METRICS:
                scores[key][metric, label] = value if is_known else None
    unlabelled = {f for each in scores.values() for _, f in each if isinstance(f, int)}
    if len(filters) != len(unlabelled):
        filters = ["none"] if len(unlabelled) == 1 else [str(n + 1) for n in sorted(unlabelled)]
    short_names = {}
    for key, each in scores.items():
        for (metric, label), value in each.items():
            name = f"{metric},{filters[label] if isinstance(label, int) else label}"
            rows[key][SCORES + name] = value
            short_names[name] = metric
    return list(rows.values()), short_names


def _row(line: Record) -> Record:
    prompt = line.get("arguments")
    if isinstance(prompt, dict):
        prompt = at(prompt, "gen_args_0", "arg_0")
    prompt, reply = _innermost(prompt), _innermost(line.get("resps"))
    # Tasks that compare likelihoods have a number and a flag in place of a reply.
    is_generated = isinstance(_first(_first(line.get("resps"))), str)
    document = line.get("doc")
    return {
        "id": line["doc_id"],
        **prompt_turn(prompt).columns(),
        "reply": reply if is_generated else None,
        REPEAT_OF: fingerprint(line["doc_id"], document, prompt if not document else None),
        **flattened({"doc": document}),
    }


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else value


def _innermost(value: Any) -> Any:
    while isinstance(value, list) and value:
        value = value[0]
    return value


def _notes(name: str, rows: list[Record], found: int, stated: int) -> list[str]:
    notes = []
    if stated != found:
        notes.append(
            f"{name} holds {counted(found, 'document')}, but its results file states {stated:,}. "
            "Only those in the file are counted."
        )
    if empty := sum(row["reply"] == "" for row in rows):
        notes.append(
            f"In {name}, the reply to {counted(empty, 'document')} is empty. The harness also "
            "writes and scores an empty reply where an API returned none."
        )
    return notes
