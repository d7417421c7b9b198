"""A draw of traffic rows to label: its sheet, its design, and the interval that its labels give."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from evalgap.errors import InputError, quote
from evalgap.figures import counted
from evalgap.files import atomic
from evalgap.readers.columns import Columns
from evalgap.readers.design import SUFFIX, Design, design_path
from evalgap.readers.formats import Source, read_tables
from evalgap.readers.labels import read_drawn_labels
from evalgap.readers.sheet import replayable, write_prompts, write_sheet
from evalgap.stats.interval import tail_level
from evalgap.workflows.arguments import Rate, confidence_level
from evalgap.workflows.bound import Bound
from evalgap.workflows.display import Displayed
from evalgap.workflows.label_evidence import labels_bound

PROMPTS_SUFFIX = ".jsonl"
_SAME_KIND_AGAIN = {
    True: "The earlier round's prompts were run again, so the new ones must be too. End the name "
    f"with {PROMPTS_SUFFIX}.",
    False: "The earlier round is of the traffic's own replies, and cannot be mixed with another "
    "model's. End the name with .csv, or draw afresh without --extend.",
}


@dataclass(frozen=True)
class Draw(Displayed):
    # Columns: id, then history, text and reply where the traffic has them, then failed.
    sheet: pl.DataFrame
    design: Design = field(repr=False)
    # The traffic rows that no earlier round drew.
    new_rows: pl.DataFrame = field(repr=False)
    notes: tuple[str, ...] = ()
    # The design of the round before.
    extends: Design | None = field(default=None, repr=False)

    def estimate(self, filled_sheet: Source, confidence: Rate = 0.95) -> Bound:
        """The deployment's failure rate, from the sheet with its `failed` column filled in."""
        tables = read_tables(filled_sheet, "the sheet", Columns().header_names)
        labels = read_drawn_labels(tables, self.design, Columns())
        return labels_bound(labels, tail_level(confidence_level(confidence)))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the sheet (.csv) or the prompts for another model (.jsonl), and the design."""
        path = Path(path)
        check_is_new(path)
        design = self.design
        if self.extends and holds_prompts(path) != design.rerun:
            raise InputError(_SAME_KIND_AGAIN[design.rerun])
        with atomic(path, overwrite=False) as scratch:
            if holds_prompts(path):
                self._check_can_be_rerun()
                write_prompts(self.new_rows, design_path(path).name, scratch)
                models = list(self.extends.models) if self.extends else []
                design = design.model_copy(update={"models": models, "rerun": True})
            else:
                write_sheet(self.sheet, scratch)
            # The design lands first: a sheet without one could be labelled in vain.
            with atomic(design_path(path), overwrite=False) as design_scratch:
                design_scratch.write_text(design.model_dump_json(), encoding="utf-8")

    def notes_for(self, path: Path) -> list[str]:
        """With what applies only to prompts."""
        if not holds_prompts(path):
            return list(self.notes)
        notes = list(self.notes)
        if lost := self.new_rows.height - replayable(self.new_rows).height:
            notes.append(
                f"Left out: {counted(lost, 'drawn row')} with an image or a file, or with missing, "
                "shortened or redacted text. Each counts as a failure in the upper limit."
            )
        if self.extends:
            notes.append("These are only the new prompts. Give --labels once for each round.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": "evalgap.sample/1",
            "rows": self.sheet.height,
            "new_rows": self.new_rows.height,
            "traffic_rows": self.design.traffic.rows,
            "unit": self.design.traffic.unit,
            "doublings": self.design.doublings,
            "notes": list(self.notes),
        }

    def _check_can_be_rerun(self) -> None:
        traffic, rows = self.design.traffic, self.new_rows
        if traffic.unit == "conversation":
            raise InputError(
                "A whole conversation cannot be replayed on another model, whose replies would "
                "change it. Leave out --unit conversation, or write a .csv sheet."
            )
        if "text" not in rows:
            raise InputError(f"{traffic.name} has no prompts. Name their column with --text.")
        for repeated in rows["id"].filter(rows["id"].is_duplicated()):
            raise InputError(
                f"{traffic.name} has the id {quote(repeated)} on several rows, and Inspect needs "
                "each once. Give --id a column of distinct ids."
            )


def holds_prompts(path: Path) -> bool:
    return path.suffix.lower() == PROMPTS_SUFFIX


def check_is_new(path: Path) -> None:
    if path.suffix.lower() not in (".csv", PROMPTS_SUFFIX):
        raise InputError(
            f"Cannot write {path}. End the name with .csv for a sheet to label, or with "
            f"{PROMPTS_SUFFIX} for prompts to run on another model."
        )
    for taken in filter(os.path.lexists, (path, design_path(path))):
        raise InputError(
            f"{taken} already exists, and labels may depend on it. It is left as it is: choose "
            "another name."
        )


def check_is_no_sheet(output: Path) -> None:
    is_drawn = output.suffix.lower() != ".html" and design_path(output).exists()
    if output.exists() and (is_drawn or output.name.endswith(SUFFIX)):
        raise InputError(f"{output} belongs to a draw, and would be lost. Choose another name.")
