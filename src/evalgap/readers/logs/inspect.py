"""Inspect AI logs: one row for each sample and epoch."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from evalgap.errors import InputError, quote
from evalgap.figures import counted
from evalgap.readers.logs.inspect_setups import setups
from evalgap.readers.logs.results import SCORES, check_missing, fingerprint, results_table
from evalgap.readers.messages import Turn, last_turn, request_messages, said_by_assistant, text_of
from evalgap.readers.records import Record, Records, at
from evalgap.readers.rows import flattened
from evalgap.readers.table import Table

GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_ATTACHMENT = re.compile(r"attachment://(\w+)")


@dataclass
class _Run:
    name: str
    header: Record
    rows: dict[tuple[Any, ...], Record]
    # The bare key of each part of a dictionary score.
    keys: dict[str, str]

    def keep(self, row: Record) -> None:
        """A second result for one sample and epoch is a repeat, and replaces nothing."""
        key = row["id"], row["epoch"]
        self.rows[(*key, len(self.rows)) if key in self.rows else key] = row


class Reader:
    def __init__(self) -> None:
        self._tries: dict[object, list[_Run]] = defaultdict(list)

    def add(self, records: Records) -> None:
        for log in records:
            samples = log.get("samples") or ()
            spec = log["eval"]
            header = {name: log.get(name) for name in ("eval", "plan", "status", "results")}
            run = _Run(records.name, header, {}, {})
            for sample in samples:
                row = _row(sample, run.keys)
                run.keep(row)
            if not run.rows and log.get("status") == "success":
                raise InputError(
                    f"{run.name} holds no samples. Run the eval again without --no-log-samples."
                )
            # A retry keeps the task's id, and copies the samples that were done.
            task = spec.get("task_id") or len(self._tries), spec["task"], spec["model"]
            self._tries[task].append(run)

    def tables(self) -> list[Table]:
        runs = [_latest(tries) for tries in self._tries.values()]
        arguments = defaultdict(set)
        for spec in (run.header["eval"] for run in runs):
            arguments[spec["task"]].add(fingerprint(spec.get("task_args")))
        return [
            _table(run, setup, len(arguments[run.header["eval"]["task"]]) > 1)
            for run, setup in zip(runs, setups([run.header for run in runs]), strict=True)
        ]


def _latest(tries: list[_Run]) -> _Run:
    """The last try, with whatever earlier ones scored and it did not."""
    *earlier, last = sorted(tries, key=lambda run: str(run.header["eval"].get("created")))
    for run in reversed(earlier):
        last.keys |= run.keys
        for key, row in run.rows.items():
            kept = last.rows.get(key)
            if kept is None or not _scores(kept):
                last.rows[key] = row
            elif _scores(row) and _scores(row) != _scores(kept):
                # Run or scored anew, so neither result may hide the other.
                last.keep(row)
    return last


def _scores(row: Record) -> Record:
    return {name: v for name, v in row.items() if name.startswith(SCORES) and v is not None}


def _table(run: _Run, setup: dict[str, str], arguments_differ: bool) -> Table:
    spec, status = run.header["eval"], run.header["status"]
    missing = _missing(run)
    notes = []
    if status != "success":
        notes.append(f"{run.name} is of a run that did not finish: its status is {quote(status)}.")
    if missing:
        notes.append(
            f"{run.name} lacks {counted(len(missing), 'planned sample')}, counted as unscored."
        )
    if arguments_differ:
        notes.append(
            f"The task {quote(spec['task'])} was run with different arguments. Its samples with "
            "the same id count as repeats of one item."
        )
    rows = sorted([*run.rows.values(), *missing], key=lambda r: (len(r["id"]), r["id"], r["epoch"]))
    shared = {"task": spec["task"], "model": spec["model"], **setup}
    shared |= flattened(spec.get("task_args") or {}, "task_args.")
    for row in rows:
        row.update(shared)
    if not any(map(_scores, rows)):
        # Scorers that never ran are still named, so that their items can be counted as unscored.
        planned = [scorer["name"] for scorer in spec.get("scorers") or () if status != "success"]
        for row in rows[:1]:
            row.update({SCORES + name: None for name in planned})
    return results_table(
        run.name,
        rows,
        categories=["metadata."],
        short_names=run.keys,
        subjects=("model", *setup),
        notes=notes,
    )


def _missing(run: _Run) -> list[Record]:
    spec = run.header["eval"]
    epochs = range(1, (at(spec, "config", "epochs") or 1) + 1)
    known = {row["id"]: row for row in run.rows.values()}
    planned = [str(each) for each in at(spec, "dataset", "sample_ids") or ()]
    ids = list(dict.fromkeys([*planned, *known]))
    stated = (at(run.header, "results", "total_samples") or 0) // len(epochs)
    if not planned and not stated:
        stated = _planned_count(spec)
    check_missing(max(stated, len(ids)) * len(epochs) - len(run.rows), run.name)
    ids += [f"missing {number}" for number in range(1, stated - len(ids) + 1)]
    return [
        {name: v for name, v in known.get(each, {}).items() if not name.startswith(SCORES)}
        | {"id": each, "epoch": epoch, "reply": None}
        for each in ids
        for epoch in epochs
        if (each, epoch) not in run.rows
    ]


def _planned_count(spec: Record) -> int:
    """Old logs do not list their ids."""
    size: int = at(spec, "dataset", "samples") or 0
    if chosen := at(spec, "config", "sample_id"):
        return len(chosen) if isinstance(chosen, list) else 1
    limit = at(spec, "config", "limit")
    return len(range(size)[slice(*limit) if isinstance(limit, list) else slice(limit)])


def _row(sample: Record, keys: dict[str, str]) -> Record:
    given = sample["input"]
    turn = Turn([], given, []) if isinstance(given, str) else last_turn(request_messages(given))
    row = {"id": str(sample["id"]), "epoch": int(sample.get("epoch", 1)), **turn.columns()}
    row["reply"] = _reply(sample)
    if attachments := sample.get("attachments"):
        turn = turn._replace(history=[(r, _attached(t, attachments)) for r, t in turn.history])
        row |= turn.columns()
        row |= {name: _attached(row[name], attachments) for name in ("text", "reply") if row[name]}
    is_void = sample.get("error") or sample.get("invalidation")
    for scorer, score in (sample.get("scores") or {}).items():
        value = score.get("value")
        is_known = not (is_void or judge_broke(score.get("reason"), score.get("explanation")))
        if isinstance(value, dict):
            for key, part in value.items():
                keys[f"{scorer}.{key}"] = key
                row[f"{SCORES}{scorer}.{key}"] = _graded(part) if is_known else None
        elif value is not None:
            row[SCORES + scorer] = _graded(value) if is_known else None
    return row | flattened(sample.get("metadata") or {}, "metadata.")


def judge_broke(reason: str | None, explanation: str | None) -> bool:
    """Before 0.3.245, a verdict that could not be parsed was scored as incorrect."""
    is_unparsed = (explanation or "").startswith("Grade not found in model output")
    return is_unparsed or reason in ("grader_failed", "scoring_failed")


def _graded(value: Any) -> Any:
    return GRADES.get(value, value) if isinstance(value, str) else value


def _reply(sample: Record) -> str | None:
    """All that the assistant said and did after the input."""
    messages = sample.get("messages") or []
    added = [message for message in messages if message.get("source") != "input"]
    said = said_by_assistant(request_messages(added))
    if len(added) == len(messages) and not isinstance(sample["input"], str):
        # Old logs do not mark the input's messages.
        given = said_by_assistant(request_messages(sample["input"]))
        said = said[len(given) :] if said[: len(given)] == given else said
    if (last := _output(sample.get("output"))) and last not in said:
        said.append(last)
    return "\n\n".join(said) or last


def _output(output: Record | None) -> str | None:
    if choices := at(output, "choices"):
        messages = request_messages([{"role": "assistant", **choices[0]["message"]}])
        return "\n".join(text for _, text in messages)
    return text_of(at(output, "completion")) or None


def _attached(text: str, attachments: Record) -> str:
    return _ATTACHMENT.sub(lambda found: str(attachments.get(found[1], found[0])), text)
