"""Match the ids on a returned sheet to the drawn ones, undoing what spreadsheets do to them."""

import re
from collections import defaultdict
from decimal import Context, Decimal

import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.design import Design, loose_checksums
from evalgap.readers.table import PLACE, Table

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
_GROUPED_DIGITS = re.compile(r"\d{1,3}([,.'\s])\d{3}(\1\d{3})*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_OR_TIME = re.compile(
    rf"\d{{1,4}}([-/.: ]\d{{1,4}}){{1,6}}( [ap]m)?|(\d+[- ]?)?{_MONTH}([- ]?\d+)?", re.IGNORECASE
)
SPREADSHEET_DIGITS = 15


def match_ids(table: Table, rows: pl.DataFrame, design: Design) -> pl.Series:
    """The drawn id that each row stands for. `rows` has the columns PLACE, id and text."""
    texts_of: dict[str, set[int]] = defaultdict(set)
    for drawn, checksum in zip(design.drawn.ids, design.drawn.loose_checksums, strict=True):
        texts_of[drawn].add(checksum)
    by_spelling: dict[str, list[str]] = defaultdict(list)
    for drawn in texts_of:
        by_spelling[_spelling(drawn)].append(drawn)
    drawn_texts = set(design.drawn.loose_checksums) - {0}

    matched, strange_texts = [], 0
    checks = loose_checksums(rows["text"])
    for place, typed, text in zip(rows[PLACE], rows["id"], checks, strict=True):
        candidates = [typed] if typed in texts_of else by_spelling.get(_spelling(typed), [])
        text = text if drawn_texts else 0
        if not candidates or (text and all(text not in texts_of[each] for each in candidates)):
            retyped = [each for each in texts_of if _may_have_become(each, typed, text, texts_of)]
            candidates = retyped or candidates
        if len(candidates) > 1:
            candidates = [each for each in candidates if text in texts_of[each]] or candidates
        if len(candidates) != 1:
            raise _unmatched(table, place, typed, candidates, design)
        if text and text not in texts_of[candidates[0]]:
            strange_texts += 1
            if text in drawn_texts:
                raise table.error_at(
                    place,
                    f"the id {quote(typed)} stands beside another row's text. If it was edited, "
                    "or one column was sorted alone, undo that.",
                )
        matched.append(candidates[0])
    if strange_texts > max(len(matched) / 2, 1):
        raise InputError(
            f"{table.name} does not have the texts that were drawn from {design.traffic.name}, so "
            "it seems to be from other traffic. Name its own design with --design. If you "
            "rewrote the texts, delete that column."
        )
    return pl.Series(matched, dtype=pl.String)


def _spelling(identifier: str) -> str:
    return identifier.strip().removeprefix("'").strip().casefold()


def _may_have_become(drawn: str, typed: str, text: int, texts_of: dict[str, set[int]]) -> bool:
    drawn_spelling, typed = _spelling(drawn), _spelling(typed)
    if text and text not in texts_of[drawn]:
        return False
    if _NUMBER.fullmatch(drawn_spelling):
        if _GROUPED_DIGITS.fullmatch(typed) and re.sub(r"\D", "", typed) == drawn_spelling:
            return True
        if _NUMBER.fullmatch(typed := typed.replace(",", ".")):
            shown = len(Decimal(typed).as_tuple().digits) if "e" in typed else SPREADSHEET_DIGITS
            digits = min(shown, SPREADSHEET_DIGITS)
            # Excel cuts digits off, and other programs round.
            forms = [Context(digits, way) for way in ("ROUND_HALF_UP", "ROUND_DOWN")]
            return any(f.plus(Decimal(drawn_spelling)) == f.plus(Decimal(typed)) for f in forms)
    # Which day a date means depends on the user's locale, so only the text can vouch for it.
    return bool(text and _DATE_OR_TIME.fullmatch(typed) and _DATE_OR_TIME.fullmatch(drawn_spelling))


def _unmatched(
    table: Table, place: int, typed: str, candidates: list[str], design: Design
) -> InputError:
    if candidates:
        return table.error_at(
            place,
            f"the id {quote(typed)} could be {quote(candidates[0])} or {quote(candidates[1])}; a "
            "spreadsheet seems to have retyped it. Put it back, with the column formatted as text.",
        )
    return table.error_at(
        place,
        f"the id {quote(typed)} was not drawn from {design.traffic.name}. If it was edited, put it "
        "back. If the sheet is from another draw, name that with --design.",
    )
