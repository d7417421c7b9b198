"""The options that say which columns and rows to use, as the library takes them."""

from typing import TypedDict, Unpack

from evalgap.readers.columns import Columns, Unit
from evalgap.workflows.arguments import Conditions, Names, conditions, finite, listed, names


class ColumnOptions(TypedDict, total=False):
    """Each means what the command's option of the same name does."""

    id: str | None
    text: str | None
    conversation: str | None
    cluster: str | None
    embedding: str | None
    embedder: str | None
    failed: Names
    passed: Names
    threshold: float | None
    scheduler: str | None
    unit: Unit | None
    where: Conditions
    traffic_where: Conditions


def choose_columns(
    by: Names = None, score: str | None = None, **options: Unpack[ColumnOptions]
) -> Columns:
    if unknown := options.keys() - ColumnOptions.__annotations__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return Columns(
        id=options.get("id"),
        text=options.get("text"),
        conversation=options.get("conversation"),
        cluster=options.get("cluster"),
        by=listed(by),
        score=score,
        embedding=options.get("embedding"),
        embedder=options.get("embedder"),
        failed=names(options.get("failed")),
        passed=names(options.get("passed")),
        threshold=finite(options.get("threshold"), "--threshold"),
        scheduler=options.get("scheduler"),
        unit=options.get("unit") or "turn",
        where=conditions(options.get("where"), "--where"),
        traffic_where=conditions(options.get("traffic_where"), "--traffic-where"),
    )
