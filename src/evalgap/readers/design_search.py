"""Find the design that a sheet or a log belongs to."""

import os
from pathlib import Path
from typing import TypeAlias

from evalgap.errors import InputError, quote_some
from evalgap.readers.columns import distinct
from evalgap.readers.design import SUFFIX, Design, design_path, load_design
from evalgap.readers.sheet import DESIGN_FIELD
from evalgap.readers.table import Table

DesignSource: TypeAlias = Design | str | os.PathLike[str] | None


def find_design(tables: list[Table], given: DesignSource = None) -> Design:
    """The design that is given, lies beside a sheet, or is named in a log; of rounds, the last."""
    if given is not None:
        return given if isinstance(given, Design) else load_design(Path(given))
    if paths := own_designs(tables):
        return _last_round({path: load_design(path) for path in paths})
    # The sheet may have been saved under a new name.
    sheet = Path(tables[0].name)
    designs = _designs_nearby(sheet)
    if len(designs) > 1:
        ids = set(distinct(tables, "id"))
        designs = {p: d for p, d in designs.items() if ids <= set(d.drawn.ids)} or designs
        designs = {p: d for p, d in designs.items() if ids == set(d.drawn.ids)} or designs
    alike = {design.model_dump_json(): design for design in designs.values()}
    if len(alike) == 1:
        return alike.popitem()[1]
    if designs:
        raise InputError(
            f"{sheet} could belong to {quote_some(designs)}. Name its design with --design."
        )
    raise InputError(
        f"{sheet} has no design beside it, so it is not known how its rows were chosen. Name the "
        f"*{SUFFIX} file that `evalgap sample` wrote with --design. If you drew the rows yourself, "
        "as a plain random sample of traffic, audit them with --random-sample."
    )


def _last_round(designs: dict[Path, Design]) -> Design:
    if len({design.rerun for design in designs.values()}) > 1:
        raise InputError(
            f"Of the draws {quote_some(designs)}, one was run again on another model and one shows "
            "the traffic's own replies. Give --labels for only one of them."
        )
    models = sorted({model for design in designs.values() for model in design.models})
    last = max(designs.values(), key=lambda design: design.doublings)
    return last.model_copy(update={"models": models})


def _designs_nearby(sheet: Path) -> dict[Path, Design]:
    nearby = sorted(sheet.parent.glob(f"*{SUFFIX}")) if sheet.is_file() else []
    return {path: load_design(path) for path in nearby}


def uneven_designs_nearby(tables: list[Table]) -> list[Path]:
    """Those that drew all these rows, and favoured some."""
    designs, ids = _designs_nearby(Path(tables[0].name)), set(distinct(tables, "id"))
    return [p for p, d in designs.items() if ids and not d.is_uniform and ids <= set(d.drawn.ids)]


def own_designs(tables: list[Table]) -> list[Path]:
    return sorted({path for table in tables for path in _places(table) if path.is_file()})


def _places(table: Table) -> list[Path]:
    path = Path(table.name)
    if not path.is_file():
        return []
    names = [Path(name).name for name in distinct([table], DESIGN_FIELD)]
    folders = (path.parent, path.parent.parent, Path())
    named = [next((f / n for f in folders if (f / n).is_file()), Path(n)) for n in names]
    return [design_path(path), *named]
