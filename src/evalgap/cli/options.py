"""The options that several commands share, and how a command ends."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

_COLUMNS = "Columns and rows"


def _column(flag: str, meaning: str, metavar: str = "COLUMN") -> Any:
    return Option(flag, metavar=metavar, help=meaning, rich_help_panel=_COLUMNS, show_default=False)


def rate_option(meaning: str) -> Any:
    return Option(metavar="RATE", help=meaning)


def file_option(meaning: str) -> Any:
    return Option(metavar="FILE", help=meaning)


DesignFile = Annotated[Path | None, file_option("The sheet's design, if it is not beside it.")]
MaxRisk = Annotated[str | None, rate_option("The highest acceptable failure rate, as 0.01 or 1%.")]
Confidence = Annotated[str, rate_option("How sure the interval is.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, Option(help="The same inputs and seed give the same result.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the passes over traffic on this Dask cluster.")
]
By = Annotated[list[str] | None, _column("--by", "Tells regions apart. May be repeated.")]
Score = Annotated[str | None, _column("--score", "A judge's score; higher is likelier to fail.")]
Scores = Annotated[list[str] | None, _column("--score", "A judge's score, or several to blend.")]
Failed = Annotated[
    list[str] | None, _column("--failed", "The score in which 1 is a failure.", "NAME")
]
Passed = Annotated[list[str] | None, _column("--passed", "The score in which 1 is a pass.", "NAME")]
Threshold = Annotated[
    float | None, _column("--threshold", "That score counts as 1 from here up.", "NUMBER")
]
Id = Annotated[str | None, _column("--id", "Identifies a row. Default: id, or its number.")]
Text = Annotated[str | None, _column("--text", "The prompt. Default: text.")]
Cluster = Annotated[str | None, _column("--cluster", "Eval rows equal in this are one item.")]
Conversation = Annotated[
    str | None, _column("--conversation", "Ties turns together. Default: conversation_id.")
]
Embedder = Annotated[
    str | None, _column("--embedder", "Compares texts: a model's name or folder, or none.", "MODEL")
]
Embedding = Annotated[str | None, _column("--embedding", "Your own vector for each text.")]
Unit = Annotated[str | None, _column("--unit", "Count by turn (default) or conversation.", "UNIT")]
Where = Annotated[list[str] | None, _column("--where", "Use only these eval rows.", "COLUMN=VALUE")]
TrafficWhere = Annotated[
    list[str] | None, _column("--traffic-where", "Use only these traffic rows.", "COLUMN=VALUE")
]


def column_options(context: Context) -> Any:
    """The command's choices of columns and rows, as the library takes them."""
    from evalgap.workflows.inputs import ColumnOptions

    return {name: context.params.get(name) for name in ColumnOptions.__annotations__}


class Verdict(Exception):
    """Ends a command with the status of its verdict. Nothing else may end with status 1."""

    def __init__(self, status: int) -> None:
        self.status = status


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False), flush=True)
