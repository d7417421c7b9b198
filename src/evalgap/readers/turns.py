"""Turns and the conversations that they belong to."""

import json
from typing import Any

import polars as pl

_SPEAKERS = {"text": "user", "reply": "assistant"}
# The user's side of a conversation, by which an eval's and the traffic's are compared.
ALL_ASKED = pl.col("text").unique(maintain_order=True).str.join("\n")


def _in_turn_order(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Sorted by time where times are numbers or ISO dates, and otherwise as in the file."""
    if "time" not in rows.collect_schema():
        return rows
    time = pl.col("time")
    iso = pl.when(time.str.contains(r"^\d{4}-\d\d-\d\d")).then(time)
    return rows.sort(time.cast(pl.Float64, strict=False), iso, "row")


def with_history(wanted: pl.DataFrame, turns: pl.DataFrame) -> pl.DataFrame:
    """Add each wanted row's earlier messages as JSON, from all the turns of its conversation."""
    said: dict[str, list[dict[str, str]]] = {}
    histories = dict.fromkeys(wanted["row"])
    for turn in _in_turn_order(turns.lazy()).collect().iter_rows(named=True):
        earlier = said.setdefault(turn["conversation"], [])
        if earlier and turn["row"] in histories:
            histories[turn["row"]] = json.dumps(earlier)
        earlier += [{"role": r, "content": turn[c]} for c, r in _SPEAKERS.items() if turn.get(c)]
    return wanted.with_columns(history=pl.Series(list(histories.values()), dtype=pl.String))


def messages(history: str | None) -> list[dict[str, Any]]:
    """A history cell as messages. One that is plain prose counts as a single message."""
    try:
        parsed = json.loads(history or "[]")
        return [{"role": each["role"], "content": each["content"] or ""} for each in parsed]
    except (ValueError, TypeError, KeyError):
        return [{"role": "user", "content": history}]


def asked_before(history: str) -> str:
    """The user's side alone, since replies and system prompts may vary between repeats."""
    return "".join(f"{each['content']}\n" for each in messages(history) if each["role"] == "user")


def transcript(history: str | None) -> str | None:
    lines = [f"{str(each['role']).title()}: {each['content']}" for each in messages(history)]
    return "\n".join(lines) or None


def whole_conversations(rows: pl.LazyFrame) -> pl.LazyFrame:
    """One row for each conversation: its transcript, its highest score, its first region."""
    known = rows.collect_schema()
    lines = [f"{role.title()}: " + pl.col(c) for c, role in _SPEAKERS.items() if c in known]
    summaries = {
        "history": pl.col("history").first(),
        "embedding": pl.col("embedding").first(),
        "score": pl.col("score").max(),
        "region": pl.col("region").first(),
        "model": pl.col("model").drop_nulls().last(),
    }
    if lines:
        summaries["text"] = pl.concat_str(lines, separator="\n", ignore_nulls=True).str.join("\n")
    asked = {"asked": ALL_ASKED} if "text" in known else {}
    return (
        _in_turn_order(rows)
        .with_columns(id=pl.coalesce("conversation", pl.format("turn {}", "id")))
        .group_by("id", maintain_order=True)
        .agg(
            **{column: summary for column, summary in summaries.items() if column in known},
            **asked,
        )
    )
