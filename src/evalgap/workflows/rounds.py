"""A further round of labels on top of an earlier sheet."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.columns import Columns
from evalgap.readers.design import Design
from evalgap.readers.design_search import DesignSource, find_design
from evalgap.readers.formats import Source, read_tables
from evalgap.readers.labels import given_labels, identified, own_columns
from evalgap.readers.table import PLACE, Table, names_of
from evalgap.readers.traffic import Traffic
from evalgap.stats.interval import Floats
from evalgap.workflows.draw import Draw
from evalgap.workflows.label_evidence import check_same_traffic, columns_of_draw


@dataclass(frozen=True)
class EarlierRound:
    tables: list[Table]
    design: Design

    def columns(self, given: Columns, has_eval: bool) -> Columns:
        drawn, name = self.design.traffic, names_of(self.tables)
        if len(self.design.drawn.ids) >= drawn.rows:
            raise InputError(f"{name} has every row of {drawn.name}. Collect more, and draw anew.")
        if given.score not in (None, drawn.score):
            raise InputError(f"Later rounds keep the priorities of {name}. Leave out --score.")
        if (drawn.by or self.design.has_blind_spots) and not has_eval:
            raise InputError(f"{name} was drawn with an eval's blind spots. Give the same --eval.")
        columns = columns_of_draw(given, self.design)
        return replace(columns, score=drawn.score, blend=tuple(drawn.blend), by=tuple(drawn.by))

    def doublings_for(self, more: int) -> int:
        """Rounds come only in doublings of the first, which is what makes them safe."""
        so_far = self.design.first_round * 2**self.design.doublings
        return self.design.doublings + max(1, math.ceil(math.log2(1 + more / so_far) - 0.1))

    def check_strata(self, counts: Floats, traffic: Traffic) -> None:
        check_same_traffic(names_of(self.tables), self.design, traffic)
        if not np.array_equal(counts, [stratum.rows for stratum in self.design.strata]):
            raise InputError(
                f"{names_of(self.tables)} was drawn with other scores or blind spots. Give the "
                "same traffic and --eval as for its first round."
            )

    def carry_over(self, draw: Draw) -> Draw:
        """The new draw, with the earlier rows first and all that was written beside them."""
        ids = draw.sheet["id"].cast(pl.String)
        for repeated in ids.filter(ids.is_duplicated()):
            raise InputError(
                f"The traffic has the id {quote(repeated)} on several rows, so earlier labels "
                "could land on the wrong one. Draw anew, with distinct ids."
            )
        is_old = ids.is_in(self.design.drawn.ids)
        if is_old.sum() != len(self.design.drawn.ids):
            raise InputError(
                f"The traffic's rows are in another order than when {names_of(self.tables)} was "
                "drawn. Give the same file as for its first round."
            )
        sheet = draw.sheet
        if sheets := [
            table for table in self.tables if table.scores is None and table.find("failed")
        ]:
            labels = given_labels(sheets, self.design, Columns()).select("id", failed="low")
            added = [
                identified(t, self.design, *own_columns(t)).drop(PLACE, "text") for t in sheets
            ]
            sheet = sheet.with_columns(*_beside(sheet, labels))
            sheet = sheet.with_columns(*_beside(sheet, pl.concat(added, how="diagonal")))
        sheet = pl.concat([sheet.filter(is_old), sheet.filter(~is_old)])
        rerun, models = self.design.rerun, {*self.design.models, *draw.design.models}
        design = draw.design.model_copy(update={"models": sorted(models), "rerun": rerun})
        if rerun:
            sheet = sheet.drop("reply", strict=False)
        return Draw(sheet, design, draw.new_rows.filter(~is_old), draw.notes, self.design)


def _beside(sheet: pl.DataFrame, written: pl.DataFrame) -> pl.DataFrame:
    """The columns of `written`, row for row with the sheet."""
    ids = sheet.select(pl.col("id").cast(pl.String))
    once = written.unique("id", keep="first")
    return ids.join(once, on="id", how="left", maintain_order="left").drop("id")


def read_earlier_round(sheet: Source, design: DesignSource) -> EarlierRound:
    tables = read_tables(sheet, "the earlier sheet", Columns().header_names)
    return EarlierRound(tables, find_design(tables, design))
