"""Find the column that says what failed, and read it as losses in [0, 1]."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from evalgap.errors import InputError, quote, quote_some
from evalgap.readers import cells
from evalgap.readers.columns import USUAL_OUTCOMES, Columns
from evalgap.readers.table import PLACE, Table

_VERDICT_WORDS = {"fail": 1.0, "failed": 1.0, "failure": 1.0, "pass": 0.0, "passed": 0.0}


@dataclass(frozen=True)
class Outcome:
    column: str
    one_is_failure: bool
    threshold: float | None = None


def choose_outcomes(
    tables: list[Table], columns: Columns, others: Sequence[Table] = ()
) -> list[Outcome]:
    """Each table's outcome. Its direction is never guessed.

    Several names may be given, for files with different scorers. A table that has none of them
    may still have a column whose usual name fixes the direction. A name may also be meant for
    one of the `others`, such as a log of labels.
    """
    if columns.threshold is not None and not (columns.failed or columns.passed):
        raise InputError(
            "--threshold turns the score that --failed or --passed names into 0 or 1. Name one, or "
            "leave it out. In an audit, the one for --score is --flag-threshold."
        )
    for name in (*columns.failed, *columns.passed):
        if not any(table.find(name) for table in (*tables, *others)):
            raise _open_choice(tables[0], f"has no {quote(name)}", _offered(tables[0]))
    return [_choose(table, columns) for table in tables]


def _choose(table: Table, columns: Columns) -> Outcome:
    directions = [(name, True) for name in columns.failed] + [(n, False) for n in columns.passed]
    usual = [(name, name != "passed") for name in USUAL_OUTCOMES]
    usual = [pair for pair in usual if table.find(pair[0]) in _offered(table)]
    for candidates, threshold in ((directions, columns.threshold), (usual, None)):
        found = [
            Outcome(column, one_is_failure, threshold)
            for name, one_is_failure in candidates
            if (column := table.find(name))
        ]
        if len(found) > 1:
            raise _open_choice(table, "has more than one outcome", [each.column for each in found])
        if found:
            return found[0]
    problem = "does not say which way its scores point"
    if table.scores is None:
        problem = "has no column named 'failed', 'loss' or 'passed'"
    raise _open_choice(table, problem, _offered(table))


def _offered(table: Table) -> list[str]:
    return list(table.columns if table.scores is None else table.scores)


def _open_choice(table: Table, problem: str, choices: list[str]) -> InputError:
    if not choices:
        return InputError(f"{table.name} has no scores. Score the run, then try again.")
    return InputError(
        f"{table.name} {problem}. It offers {quote_some(choices, 30)}. Name one: --failed NAME if "
        "1 or true is a failure, or --passed NAME if it is a pass."
    )


def read_losses(table: Table, outcome: Outcome, *, errors_void_failures: bool = True) -> pl.Series:
    """One loss for each row; null where it is unscored, or a plain table's `error` is filled."""
    wanted = {"value": table.column(outcome.column)}
    if table.kind(outcome.column).is_nested():
        wanted["value"] = cells.text(table, outcome.column)
    error = table.find("error") if table.scores is None else None
    if error and error != outcome.column:
        wanted["error"] = cells.text(table, error)
        if table.kind(error).is_nested():
            wanted["error"] = table.column(error).is_not_null()
    rows = table.collect(wanted)
    losses = _as_losses(rows["value"], rows[PLACE], table, outcome)
    if "error" in rows:
        is_blank = cells.words(rows["error"]).is_in(cells.NO_VALUE).fill_null(True)
        is_void = ~is_blank & cells.numbers(rows["error"]).ne_missing(0)
        losses = losses.set(is_void & (losses.ne_missing(1) | errors_void_failures), None)
    return losses.alias("loss")


def _as_losses(values: pl.Series, places: pl.Series, table: Table, outcome: Outcome) -> pl.Series:
    def refuse(wrong: pl.Series, fix: str) -> None:
        if wrong.any():
            first = wrong.arg_true()[0]
            problem = f"{quote(outcome.column)} is {quote(values[first])}. {fix}"
            raise table.error_at(places[first], problem)

    scores = cells.numbers(values)
    if outcome.threshold is not None:
        if not (values.dtype.is_numeric() or 0 < outcome.threshold <= 1):
            is_word = scores.is_not_null() & ~cells.words(values).str.contains(r"\d")
            refuse(is_word, "--threshold is for numbers. Leave it out, or write a number.")
        scores = (scores >= outcome.threshold).cast(pl.Float64)
    refuse(
        ~scores.is_between(0, 1),
        "A loss lies between 0 and 1. Mend the value or, for a score on another scale, pass "
        "--threshold.",
    )
    losses = scores if outcome.one_is_failure else 1 - scores
    if scores.null_count() > values.null_count():
        typed = cells.words(values)
        if len(table.columns) == 1:
            refuse(
                values.cast(pl.String) == outcome.column,
                "That may be the header again. Delete the row, or write outcomes as 1 and 0.",
            )
        verdicts = typed.replace_strict(_VERDICT_WORDS, default=None, return_dtype=pl.Float64)
        losses = losses.fill_null(verdicts)
        refuse(
            losses.is_null() & ~typed.is_in(cells.NO_VALUE),
            "Write a number from 0 to 1, yes or no, or true or false, or leave it empty.",
        )
    return losses
