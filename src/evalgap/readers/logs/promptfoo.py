"""promptfoo output: one row for each test, prompt and provider."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evalgap.errors import InputError
from evalgap.figures import counted
from evalgap.readers.logs.results import SCORES, check_missing, fingerprint, results_table
from evalgap.readers.messages import prompt_turn
from evalgap.readers.records import Record, Records, at, first_of
from evalgap.readers.rows import as_text, flattened
from evalgap.readers.table import REPEAT_OF, Table

_ERROR = 2
_LONGEST_LABEL = 58
# How a judge's own failure reads in versions that do not flag it.
_BROKEN_JUDGE = re.compile(r"API (call )?error|Could not extract JSON|.* produced malformed resp")
_RUNTIME_VARS = ("sessionId", "sessionIds", "_conversation")
_TEST_FIELDS = ("id", "text", "history", REPEAT_OF, "description")
_COLUMN_FIELDS = ("provider", "model", "prompt", "prompt.label", "promptIdx")
_CATEGORIES = ["metadata.", "vars."]


class Reader:
    def __init__(self) -> None:
        self._tables: list[Table] = []

    def add(self, records: Records) -> None:
        rows, unasserted, stated = [], 0, 0
        planned, is_interrupted = 0, False
        for record in records:
            body = record["results"] if isinstance(record.get("results"), dict) else record
            if isinstance(tests := at(record, "config", "tests"), list):
                planned = len(tests) * (at(record, "runtimeOptions", "repeat") or 1)
                # Filters also leave tests out, but a run that ends records how long it took.
                is_interrupted = "runtimeOptions" in record and "durationMs" not in body["stats"]
            stated += sum(at(body, "stats", n) or 0 for n in ("successes", "failures", "errors"))
            for result in body.get("results", [record]):
                rows.append(_row(result))
                unasserted += bool(rows[-1]["passed"]) and not any(_checks(result))
        if not rows:
            raise InputError(f"{records.name} has no results. Run promptfoo again.")
        _tell_columns_apart(rows)
        not_run = planned - len({row["id"] for row in rows}) if rows[0]["id"] is not None else 0
        missing = _missing(rows, not_run if is_interrupted else 0, records.name)
        notes = _notes(records.name, len(rows), stated, len(missing), unasserted)
        if not_run > 0 and not is_interrupted:
            notes.append(
                f"{records.name} has no results for {not_run:,} of the {planned:,} tests in its "
                "configuration. Only those that ran are counted."
            )
        rows += missing
        # Tests are numbered anew in each run, so only their content ties runs together.
        task = f"promptfoo {len(self._tables) + 1}"
        for number, row in enumerate(rows):
            row.update(task=task, id=number if row["id"] is None else row["id"])
        table = results_table(
            records.name,
            rows,
            categories=_CATEGORIES,
            verdict="passed",
            subjects=("provider", "prompt"),
            notes=notes,
            # A test has one result for each prompt and provider.
            absent=math.ceil((stated - len(rows)) / len({row["promptIdx"] for row in rows})),
        )
        unrecorded = [n for n in ("model", "promptIdx") if all(row[n] is None for row in rows)]
        self._tables.append(replace(table, rows=table.rows.drop(unrecorded)))

    def tables(self) -> list[Table]:
        return self._tables


def _row(result: Record) -> Record:
    test = result.get("testCase") or {}
    metadata = test.get("metadata") or {}
    variables = test.get("vars") or result.get("vars") or {}
    variables = {n: v for n, v in variables.items() if n not in _RUNTIME_VARS and n[:2] != "__"}
    sent = at(result, "metadata", "redteamFinalPrompt") or at(result, "prompt", "raw")
    if not sent or sent == "[prompt stripped]":
        sent = "\n".join(filter(None, map(as_text, variables.values()))) or None
    provider = result.get("provider") or {}
    provider = provider if isinstance(provider, dict) else {"id": provider}
    label = first_of(result["prompt"], "label", "display") or result.get("promptId")
    passed = _passed(result, "pluginId" in metadata)
    scores = {"score": result.get("score"), **(result.get("namedScores") or {})}
    return {
        "id": result.get("testIdx"),
        **prompt_turn(sent).columns(),
        "reply": at(result, "response", "output"),
        "model": provider.get("id"),
        "provider": first_of(provider, "label", "id") or "unnamed",
        "prompt": label and _short(label),
        "prompt.label": label,
        "promptIdx": result.get("promptIdx"),
        "description": test.get("description"),
        "is_restricted": bool(test.get("providers") or test.get("prompts")),
        "passed": passed,
        "success": passed,
        REPEAT_OF: _item(variables, metadata, sent, test),
        **{SCORES + name: None if passed is None else value for name, value in scores.items()},
        **flattened({"metadata": metadata, "vars": variables}),
    }


def _item(variables: Record, metadata: Record, sent: Any, test: Record) -> str:
    """The same input is one item, however often it is run and whatever is asserted of it."""
    if "pluginId" in metadata and len(variables) == 1:
        # A red-team strategy rewrites a plugin's prompt.
        return fingerprint(metadata.get("originalText") or next(iter(variables.values())))
    return fingerprint(variables) if variables else fingerprint(sent, None if sent else test)


def _passed(result: Record, is_red_team: bool) -> bool | None:
    grading = result.get("gradingResult")
    if result.get("failureReason") == _ERROR or at(result, "response", "error"):
        return None
    if not grading and result.get("error") and not result.get("failureReason"):
        # The oldest layout has no grading, and puts a failed assertion in `error` too.
        return None
    if is_red_team and at(result, "response", "output") is None:
        return None
    if any(map(_is_broken, [grading or {}, *_checks(result)])):
        return None
    if not isinstance(result["success"], bool):
        raise TypeError("success is neither true nor false")
    return result["success"]


def _checks(result: Record) -> Iterator[Record]:
    waiting = [result.get("gradingResult") or {}]
    while waiting:
        check = waiting.pop()
        waiting += filter(None, check.get("componentResults") or ())
        if check.get("assertion") or at(check, "metadata", "graderError"):
            yield check


def _is_broken(check: Record) -> bool:
    return bool(
        at(check, "metadata", "graderError") or _BROKEN_JUDGE.match(check.get("reason", ""))
    )


def _short(label: str) -> str:
    """A prompt without a label has its whole template for one, which nobody could type."""
    if len(label) <= _LONGEST_LABEL and label.isprintable():
        return label
    words = " ".join(re.findall(r"\w+", label[:200]))
    return f"{words[:40].strip()} {fingerprint(label)[:6]}"


def _tell_columns_apart(rows: list[Record]) -> None:
    """One provider may be listed twice, with different settings and no labels."""
    columns = defaultdict(set)
    for row in rows:
        columns[row["provider"], str(row["prompt"]).lower()].add(row["promptIdx"])
    for row in rows:
        if len(columns[row["provider"], str(row["prompt"]).lower()]) > 1:
            row["provider"] = f"{row['provider']} #{row['promptIdx']}"


def _missing(rows: list[Record], not_run: int, file: str) -> list[Record]:
    """Rows for tests that did not run, or ran for only some of the prompts and providers."""
    tests = {row["id"]: row for row in rows if not row.pop("is_restricted")}
    columns = {row["promptIdx"]: row for row in rows}
    if None in tests or None in columns:
        return []
    check_missing((len(tests) + not_run) * len(columns) - len(rows), file)
    tests |= {f"missing {n}": {"id": f"missing {n}"} for n in range(1, not_run + 1)}
    done = {(row["id"], row["promptIdx"]) for row in rows}
    return [
        {n: v for n, v in test.items() if n in _TEST_FIELDS or n.startswith(tuple(_CATEGORIES))}
        | {name: column[name] for name in _COLUMN_FIELDS}
        for test in tests.values()
        for column in columns.values()
        if (test["id"], column["promptIdx"]) not in done
    ]


def _notes(name: str, found: int, stated: int, missing: int, unasserted: int) -> list[str]:
    notes = []
    if stated and stated != found:
        notes.append(f"{name} holds {counted(found, 'result')}, but its totals state {stated:,}.")
    if missing:
        notes.append(
            f"{name} lacks {counted(missing, 'result')}, as an interrupted run does, counted as "
            "unscored."
        )
    if unasserted:
        notes.append(
            f"In {name}, {counted(unasserted, 'result')} passed with no assertion to check, which "
            "says nothing about failures."
        )
    return notes
