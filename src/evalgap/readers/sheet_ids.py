"""Match the ids on a returned sheet to the drawn ones, undoing what spreadsheets do to them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.design import Design, loose_checksums
from evalgap.readers.table import PLACE, Table

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_GROUPED_DIGITS = re.compile(r"\d{1,3}([,.'\s])\d{3}(\1\d{3})*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_OR_TIME = re.compile(
    rf"\d{{1,4}}([-/.:t+ ]\d{{1,9}}){{1,8}}( [ap]m|z)?|(\d+[- ]?)?{_MONTH}([- ]?\d+)?"
)
SPREADSHEET_DIGITS = 15


def match_ids(table: Table, rows: pl.DataFrame, design: Design) -> pl.Series:
    """The drawn id that each row stands for. `rows` has the columns PLACE, id and text."""
    drawn, ids = _DrawnIds(design), rows["id"].to_list()
    texts = loose_checksums(rows["text"].to_list()) if drawn.texts else [0] * len(ids)
    strange_texts = 0
    for position, (typed, text) in enumerate(zip(ids, texts, strict=True)):
        if (typed, text) in drawn.rows or (not text and typed in drawn.ids):
            continue
        candidates = drawn.behind(typed, text)
        if len(candidates) != 1:
            raise table.error_at(rows[PLACE][position], _unmatched(typed, candidates, design))
        ids[position] = candidates[0]
        if text and (candidates[0], text) not in drawn.rows:
            strange_texts += 1
            if text in drawn.texts:
                raise table.error_at(
                    rows[PLACE][position],
                    f"the id {quote(typed)} stands beside another row's text. If it was edited, "
                    "or one column was sorted alone, undo that.",
                )
    if strange_texts > max(len(ids) / 2, 1):
        raise InputError(
            f"{table.name} does not have the texts that were drawn from {design.traffic.name}, so "
            "it seems to be from other traffic. Name its own design with --design. If you "
            "rewrote the texts, delete that column."
        )
    return pl.Series(ids, dtype=pl.String)


class _DrawnIds:
    def __init__(self, design: Design) -> None:
        self.rows = set(zip(design.drawn.ids, design.drawn.loose_checksums, strict=True))
        self.ids = set(design.drawn.ids)
        self.texts = set(design.drawn.loose_checksums) - {0}
        self._indexes: dict[Hashable, dict[Hashable, set[str]]] = {}

    def behind(self, typed: str, text: int) -> list[str]:
        """The drawn ids that may have become `typed`, narrowed down by the text beside it."""
        spelling = _spelling(typed)
        alike = {typed} & self.ids or self._with("spelling", str, spelling)
        retyped = alike | self._as_number(spelling)
        # Which day a date means depends on the user's locale, so only the text can vouch for it.
        dates = self._with("date", _is_date, True) if _is_date(spelling) else set()
        vouched = [each for each in retyped | dates if text and (each, text) in self.rows]
        return sorted(vouched or alike or retyped)

    def _as_number(self, typed: str) -> set[str]:
        found: set[str] = set()
        if _GROUPED_DIGITS.fullmatch(typed):
            found |= self._with("spelling", str, re.sub(r"\D", "", typed))
        if _NUMBER.fullmatch(typed := typed.replace(",", ".")):
            shown = len(Decimal(typed).as_tuple().digits) if "e" in typed else SPREADSHEET_DIGITS
            # Excel cuts digits off, and other programs round.
            for way in (ROUND_DOWN, ROUND_HALF_UP):
                kept = _to_digits(digits := min(shown, SPREADSHEET_DIGITS), way)
                # What is left may be stored as the nearest float, which can lie just below it.
                for value in (kept(typed), _to_digits(digits, ROUND_HALF_UP)(typed)):
                    found |= self._with((shown, way), kept, value)
        return found

    def _with(self, name: Hashable, form: Callable[[str], Hashable], value: Hashable) -> set[str]:
        """The ids whose `form` is `value`. Each form is worked out once."""
        if name not in self._indexes:
            self._indexes[name] = defaultdict(set)
            for each in self.ids:
                self._indexes[name][form(_spelling(each))].add(each)
        return self._indexes[name].get(value, set())


def _spelling(identifier: str) -> str:
    return identifier.strip().removeprefix("'").strip().casefold()


def _is_date(spelling: str) -> bool:
    return bool(_DATE_OR_TIME.fullmatch(spelling))


def _to_digits(digits: int, rounding: str) -> Callable[[str], Decimal | None]:
    context = Context(digits, rounding)
    return lambda number: context.plus(Decimal(number)) if _NUMBER.fullmatch(number) else None


def _unmatched(typed: str, candidates: list[str], design: Design) -> str:
    if candidates:
        return (
            f"the id {quote(typed)} could be {quote(candidates[0])} or {quote(candidates[1])}; a "
            "spreadsheet seems to have retyped it. Put it back, with the column formatted as text."
        )
    return (
        f"the id {quote(typed)} was not drawn from {design.traffic.name}. If it was edited, put it "
        "back. If the sheet is from another draw, name that with --design."
    )
