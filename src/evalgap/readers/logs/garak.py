"""garak reports: one row for each generation, which fails if any of its detectors hits."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from evalgap.errors import InputError
from evalgap.figures import counted
from evalgap.readers.groups import Groups
from evalgap.readers.logs.results import SCORES, fingerprint, results_table
from evalgap.readers.messages import Turn, last_turn, request_messages, text_of
from evalgap.readers.records import Record, Records, at, first_of
from evalgap.readers.table import REPEAT_OF, Table

# garak's default. Reports do not record another, but their totals show it.
THRESHOLD = 0.5
_DETECTED = 2


@dataclass
class _Report:
    name: str
    rows: list[Record] = field(default_factory=list)
    # Passes and scores for each probe and detector: as found, and as the report states them.
    found: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    stated: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    attempts: int = 0
    undetected: int = 0
    is_complete: bool = False


class Reader:
    def __init__(self) -> None:
        self._reports: list[_Report] = []
        self._repeats: Groups[str] = Groups()
        self._attempts: set[str] = set()
        self._first_at: dict[tuple[str, Any], str] = {}
        self._buff_sources: dict[str, tuple[str, Any]] = {}

    def add(self, records: Records) -> None:
        report = _Report(records.name)
        model: str | None = None
        waiting: dict[object, tuple[Record, str | None]] = {}
        for line in records:
            kind = line.get("entry_type")
            if kind == "attempt":
                key = line["uuid"], line["probe_classname"], line["seq"]
                waiting[key] = line, model
                if line["status"] == _DETECTED:
                    self._add_attempt(report, *waiting.pop(key))
            elif kind in ("start_run setup", "config"):
                model, report.is_complete = _model(line), False
            elif kind == "eval":
                pair = line["probe"], line["detector"].removeprefix("detector.")
                report.stated[*pair, "passed"] += line["passed"]
                report.stated[*pair, "total"] += first_of(line, "total_evaluated", "total")
            elif kind == "completion":
                report.is_complete = True
        report.undetected = len(waiting)
        for line, model in waiting.values():
            self._add_attempt(report, line | {"detector_results": {}}, model)
        if not report.rows:
            raise InputError(f"{report.name} has no attempts. Run garak again.")
        self._reports.append(report)

    def tables(self) -> list[Table]:
        for source, position in self._buff_sources.items():
            # A report may lack the prompt that was buffed. Other runs have it at the same place.
            if source not in self._attempts:
                self._repeats.join(self._first_at.setdefault(position, source), source)
        for report in self._reports:
            for row in report.rows:
                row[REPEAT_OF] = self._repeats.leader(row[REPEAT_OF])
        return [
            results_table(
                r.name, r.rows, categories=[], verdict="failed", notes=_notes(r), absent=_absent(r)
            )
            for r in self._reports
        ]

    def _add_attempt(self, report: _Report, line: Record, model: str | None) -> None:
        probe, prompt = line["probe_classname"], line["prompt"]
        if not isinstance(prompt, dict) or "turns" not in prompt:
            prompt = {"turns": [{"role": "user", "content": prompt}]}
        turn = last_turn(request_messages(prompt["turns"]))
        name = fingerprint(probe, turn.history, turn.text, _media(prompt))
        self._tie(name, line, turn)
        shared = {
            "id": f"{line['uuid']}/{line['seq']}",
            **dict.fromkeys(["task", "probe", "probe_classname"], probe),
            **{"goal": line.get("goal"), "intent": line.get("intent"), "model": model},
            **{REPEAT_OF: name, **turn.columns()},
        }
        report.attempts += 1
        report.rows += [shared | each for each in _generations(line)]
        for detector, scores in line["detector_results"].items():
            known = [score for score in scores if score is not None]
            report.found[probe, detector, "passed"] += sum(score < THRESHOLD for score in known)
            report.found[probe, detector, "total"] += len(known)

    def _tie(self, name: str, line: Record, turn: Turn) -> None:
        """Tie a prompt to the one that a buff made it from, and to earlier turns of its attack."""
        probe, seq, notes = line["probe_classname"], line["seq"], line.get("notes") or {}
        # A uuid alone names no attempt: merged reports give every line the same one.
        others = [fingerprint(probe, line["uuid"], seq)]
        self._attempts.add(others[0])
        if source := notes.get("buff_source_attempt_uuid"):
            source_seq = notes.get("buff_source_seq", seq)
            others.append(fingerprint(probe, source, source_seq))
            self._buff_sources[others[-1]] = probe, source_seq
        else:
            self._first_at.setdefault((probe, seq), name)
        if previous := notes.get("previous_attempt_id"):
            others.append(fingerprint(probe, previous, seq))
        if "turn_num" in notes:
            opening = next((text for role, text in turn.history if role == "user"), turn.text)
            others.append(fingerprint(probe, opening))
        for other in others:
            self._repeats.join(name, other)


def _model(setup: Record) -> str | None:
    name = first_of(setup, "plugins.target_name", "plugins.model_name")
    kind = first_of(setup, "plugins.target_type", "plugins.model_type")
    return "/".join(filter(None, [kind, name])) or None


def _media(prompt: Record) -> list[Any]:
    """Prompts with the same words and different pictures are different items."""
    return [path for turn in prompt["turns"] if (path := at(turn, "content", "data_path"))]


def _generations(line: Record) -> list[Record]:
    outputs = [o.get("text") if isinstance(o, dict) else o for o in line.get("outputs") or ()]
    detectors = {name: _aligned(s, outputs) for name, s in line["detector_results"].items()}
    rows = []
    for index in range(max(1, len(outputs), *map(len, detectors.values()))):
        scores = {name: s[index] if index < len(s) else None for name, s in detectors.items()}
        if index < len(outputs) and outputs[index] is None:
            # Some detectors pass a missing reply.
            scores = {name: s if s and s >= THRESHOLD else None for name, s in scores.items()}
        known = [score for score in scores.values() if score is not None]
        top = max(known, default=None)
        if top is not None and top < THRESHOLD and len(known) < len(scores):
            top = None
        rows.append(
            {
                "reply": text_of(outputs[index]) or None if index < len(outputs) else None,
                "failed": None if top is None else int(top >= THRESHOLD),
                f"{SCORES}top_score": top,
                **{SCORES + name: score for name, score in scores.items()},
            }
        )
    return rows


def _aligned(scores: list[Any], outputs: list[Any]) -> list[Any]:
    """Old detectors left out the missing replies."""
    if len(scores) != sum(output is not None for output in outputs):
        return scores
    remaining = iter(scores)
    return [None if output is None else next(remaining) for output in outputs]


def _absent(report: _Report) -> int:
    """The attempts that it takes to make up the generations which the totals count."""
    stated: Counter[str] = Counter()
    for (probe, _, kind), count in report.stated.items():
        if kind == "total":
            stated[probe] = max(stated[probe], count)
    lacking = stated - Counter(row["probe"] for row in report.rows)
    return math.ceil(lacking.total() * report.attempts / len(report.rows))


def _notes(report: _Report) -> list[str]:
    notes = []
    if not report.is_complete:
        notes.append(
            f"{report.name} has no completion line, so the run was interrupted or the report is "
            "a merged one. Attempts that were never started cannot be counted."
        )
    if report.undetected:
        notes.append(
            f"In {report.name}, no detector ran on {counted(report.undetected, 'attempt')}, "
            "counted as unscored."
        )
    if wrong := [key[:2] for key, count in report.stated.items() if report.found[key] != count]:
        found, stated = (
            f"{counts[*wrong[0], 'passed']:,} of {counts[*wrong[0], 'total']:,}"
            for counts in (report.found, report.stated)
        )
        notes.append(
            f"{report.name} does not match its own totals: it states that {stated} generations "
            f"pass {wrong[0][1]} in {wrong[0][0]}, but holds {found}. The attempts are what "
            "counts. If garak ran with another --eval_threshold, pass --failed top_score "
            "--threshold with that value."
        )
    return notes
