"""Delimited text and Excel workbooks."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import polars as pl

from evalgap.errors import InputError, quote, quote_some
from evalgap.readers import cells
from evalgap.readers.sources import MIB, MOST_HAND_SAVED_BYTES, File
from evalgap.readers.table import PLACE, Table, plain_name

DELIMITERS = ",;\t|"
MOST_TITLE_ROWS = 30
MOST_BYTES_WITH_A_TITLE = 256 * MIB
_VALUE = re.compile(r"\s*(-?\d+(\.\d+)?|true|false|yes|no|pass(ed)?|fail(ed)?)?\s*", re.IGNORECASE)
_SUMMARY = re.compile(r"\s*(grand )?(totals?|sum|average|mean):?\s*", re.IGNORECASE)
_BYTE_ORDER_MARK = "\ufeff"


def read_delimited(file: File, header_names: Sequence[str]) -> Table:
    if not file.is_small and (table := _scan_large(file, header_names)):
        return table
    top = list(islice(io.StringIO(file.text, newline=None), MOST_TITLE_ROWS))
    rough_cells = _rough_cells(top)
    start = _header_position(rough_cells, header_names) or 0
    _check_titles(file.name, rough_cells, start)
    lines = islice(io.StringIO(file.text, newline=None), start, None)
    header, *body = _rows(file.name, lines, delimiter_of(top[start]), start)
    return _table(file.name, header, body, start + 2)


def read_workbook(file: File, header_names: Sequence[str]) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(file.content)
        grids = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        cause = quote(str(error).partition("\n")[0], 120)
        raise InputError(f"Cannot read {file.name}: {cause}. Save it again.") from None
    tabs = {name: grid.fill_null("").rows() for name, grid in grids.items() if grid.height}
    starts = {name: _header_position(rows, header_names) for name, rows in tabs.items()}
    fitting = [name for name, start in starts.items() if start is not None] or list(tabs)
    if len(fitting) != 1:
        raise InputError(
            f"{file.name} has {len(fitting)} tabs that could be the table"
            f"{': ' + quote_some(fitting) if fitting else ''}. Save the right one as a file alone."
        )
    rows, start = tabs[fitting[0]], starts[fitting[0]] or 0
    _check_titles(file.name, rows, start)
    return _table(file.name, rows[start], rows[start + 1 :], start + 2)


def _rough_cells(lines: Iterable[str]) -> list[list[str]]:
    return [re.split(f"[{DELIMITERS}]", line.replace('"', "")) for line in lines]


def _header_position(rows: Sequence[Sequence[str]], header_names: Sequence[str]) -> int | None:
    """The first row that has a known name, and no fewer filled cells than the titles above it."""
    known = set(map(plain_name, header_names))
    widest = 0
    for position, row in enumerate(rows[:MOST_TITLE_ROWS]):
        names = [plain_name(cell) for cell in row if cell.strip()]
        matches = len(known.intersection(names))
        if matches > 1 or (matches and len(names) > widest):
            return position
        widest = max(widest, len(names))
    return None


def _check_titles(name: str, rows: Sequence[Sequence[str]], start: int) -> None:
    """Results that were sorted to above their header must not be dropped as its title."""

    def width(row: Sequence[str]) -> int:
        return sum(bool(cell.strip()) for cell in row)

    for number, row in enumerate(rows[:start], 1):
        if (
            width(row) >= width(rows[start])
            and cells.numbers(pl.Series(row)).is_between(0, 1).any()
        ):
            raise InputError(
                f"{name}, row {number}: this looks like data, but the header is below it, in row "
                f"{start + 1}. Move the header to the top."
            )


def delimiter_of(header_line: str) -> str:
    try:
        return csv.Sniffer().sniff(header_line[:4096].rstrip("\n"), DELIMITERS).delimiter
    except csv.Error:
        # A table of one column, whose cells may hold any of the delimiters.
        return "\x1f"


def _rows(name: str, lines: Iterable[str], delimiter: str, above: int) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_HAND_SAVED_BYTES))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line, width, suspect, uses_quotes = above + 1, None, None, False
    try:
        for row in reader:
            width = len(row) if width is None else width
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{name}, line {line}: {len(row)} cells under a header of {width}. Put quotes "
                    f"around text that has a {quote(delimiter)} in it, or name the extra column."
                )
            last = above + reader.line_num
            if last > line and _swallows_rows(row, delimiter):
                suspect = suspect or (line, last)
            else:
                uses_quotes = uses_quotes or last > line or delimiter in "".join(row)
            yield row
            line = last + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {line}: a quoted cell is not closed properly. Close it, and double "
            "any quote mark inside it. If the file was cut short, copy it again."
        ) from None
    if suspect and not uses_quotes:
        raise InputError(
            f"{name}, line {suspect[0]}: a quote mark here makes one cell of all up to line "
            f"{suspect[1]}, though those lines look like rows. Save the file with quotes around "
            "such text and its own quote marks doubled, or as JSON Lines."
        )


def _swallows_rows(row: list[str], delimiter: str) -> bool:
    """Whether, without its quotes, each line would be a row with values in the same places."""
    text = delimiter.join(row)
    if text.count(delimiter) != (len(row) - 1) * (text.count("\n") + 1):
        return False
    lines = (line.split(delimiter) for line in text.split("\n"))
    shapes = {tuple(bool(_VALUE.fullmatch(cell)) for cell in line) for line in lines}
    return len(shapes) == 1 and len(row) > 1 and any(shapes.pop())


def _table(name: str, header: Sequence[str], body: Sequence[Sequence[str]], first: int) -> Table:
    _check_last_row(name, body, first)
    columns: dict[str, pl.Series] = {}
    for position, title in enumerate(header):
        title = title.strip() or f"column {position + 1}"
        while title in columns:
            title += "_duplicated_0"
        values = [row[position] or None if position < len(row) else None for row in body]
        columns[title] = pl.Series(values, dtype=pl.String)
    if not columns:
        raise InputError(f"{name} has no header in its first row. Add one that names the columns.")
    return Table(name, _data_rows(pl.LazyFrame(columns), header, first).collect().lazy())


def _check_last_row(name: str, body: Sequence[Sequence[str]], first: int) -> None:
    at = next((at for at in reversed(range(len(body))) if any(body[at])), 0)
    if not at:
        return
    column, label = next(each for each in enumerate(body[at]) if each[1])
    if not _SUMMARY.fullmatch(label) or len(body[at]) < 2:
        return
    above = {row[column] for row in body[:at] if column < len(row)}
    if label not in above and (not all(body[at]) or all(map(_VALUE.fullmatch, above))):
        raise InputError(
            f"{name}, row {first + at}: this looks like a summary of the rows above. Delete it, or "
            "move it up if it is data."
        )


def _data_rows(rows: pl.LazyFrame, header: Sequence[str], first: int) -> pl.LazyFrame:
    """Without empty rows, and the headers that appending to a file or joining files repeats."""
    numbered, names = rows.with_row_index(PLACE, first), rows.collect_schema().names()
    if len(names) == 1:
        # Here an empty row is a missing value, which must not vanish.
        return numbered
    is_header = pl.all_horizontal(
        pl.nth(at).fill_null("").is_in([title, _BYTE_ORDER_MARK + title])
        for at, title in enumerate(header, 1)
    )
    return numbered.filter(pl.any_horizontal(pl.exclude(PLACE).str.contains(r"\S")), ~is_header)


def _scan_large(file: File, header_names: Sequence[str]) -> Table | None:
    """None if its start shows that a person saved it, as with a sheet of long replies."""
    top = file.read(MIB).decode(errors="replace")[:-1].split("\n", MOST_TITLE_ROWS)
    if "\0" in top[0] or _header_position(_rough_cells(top[:-1]), header_names):
        if file.size <= MOST_BYTES_WITH_A_TITLE:
            return None
        raise InputError(
            f"{file.name}, which is over {MOST_BYTES_WITH_A_TITLE // MIB} MiB, must be saved as "
            "UTF-8, with the header on its first line."
        )
    delimiter = delimiter_of(top[0])
    stray_quote = re.compile(f'[^"{re.escape(delimiter)}]"[^"{re.escape(delimiter)}\r\n]')
    too_large = f"which is over {MOST_HAND_SAVED_BYTES // MIB} MiB"

    def find_fault() -> str | None:
        with io.TextIOWrapper(file.open(), encoding="utf-8") as lines:
            try:
                for _ in _rows(file.name, lines, delimiter, 0):
                    pass
            except UnicodeDecodeError:
                return f"{too_large}, must be saved as UTF-8."
            lines.seek(0)
            for number, line in enumerate(lines, 1):
                if stray_quote.search(line):
                    return f"{too_large}, has a lone quote mark in line {number}. Quote that cell."
        return None

    rows = pl.scan_csv(file.content, separator=delimiter, infer_schema=False, glob=False)
    with Table(file.name, rows, find_fault=find_fault).reading():
        rows = _data_rows(rows, rows.collect_schema().names(), 2)
    return Table(file.name, rows, find_fault=find_fault, worth_keeping=file.size < 512 * MIB)
