"""Write tables that people open in a spreadsheet, and prompts that Inspect loads."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from evalgap.readers.messages import is_whole
from evalgap.readers.turns import messages, transcript

SHEET_COLUMNS = ("id", "history", "text", "reply")
DESIGN_FIELD = "evalgap_design"


def as_text(value: pl.Expr) -> pl.Expr:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    is_formula = value.str.contains(r"^\s*[=+@＝＋＠－-]|^[\t\r]")
    return pl.when(is_formula & ~value.str.contains(r"^-\d+$")).then("'" + value).otherwise(value)


def blank_sheet(rows: pl.DataFrame) -> pl.DataFrame:
    """What a labeller needs of these rows, and nothing that could sway them."""
    shown = [c for c in SHEET_COLUMNS if c == "id" or (c in rows and rows[c].count())]
    sheet = rows.select(*shown, failed=pl.lit(None, pl.Float64))
    if "history" not in sheet:
        return sheet
    return sheet.with_columns(history=pl.Series(list(map(transcript, rows["history"]))))


def write_sheet(sheet: pl.DataFrame, path: Path) -> None:
    safe = sheet.with_columns(as_text(pl.col(pl.String)).name.keep())
    content = safe.write_csv(quote_style="non_numeric")
    # Without the mark, Excel reads UTF-8 as the local code page.
    path.write_text(content, "ascii" if content.isascii() else "utf-8-sig", newline="")


def _accepted_role(message: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse a tool's result without its call, so it becomes plain text."""
    role = {"developer": "system"}.get(message["role"], message["role"])
    if role in ("system", "user", "assistant"):
        return message | {"role": role}
    return {"role": "user", "content": f"[{role}] {message['content']}"}


def replayable(rows: pl.DataFrame) -> pl.DataFrame:
    """A reply to less than the user sent says nothing of the real request."""
    said = (
        [row["text"] or "", *(str(each["content"]) for each in messages(row.get("history")))]
        for row in rows.iter_rows(named=True)
    )
    kept = [bool(texts[0]) and all(map(is_whole, texts)) for texts in said]
    return rows.filter(pl.Series(kept, dtype=pl.Boolean))


def write_prompts(rows: pl.DataFrame, design_name: str, path: Path) -> None:
    """One Inspect sample on each line. The rows left out will count as blank labels."""
    with path.open("w", encoding="utf-8") as lines:
        for row in replayable(rows).iter_rows(named=True):
            earlier = list(map(_accepted_role, messages(row.get("history"))))
            last = {"role": "user", "content": row["text"]}
            sample = {
                "id": str(row["id"]),
                "input": [*earlier, last] if earlier else row["text"],
                "metadata": {DESIGN_FIELD: design_name},
            }
            lines.write(json.dumps(sample) + "\n")
