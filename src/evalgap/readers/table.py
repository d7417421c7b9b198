"""What every format is read into: rows, with what is needed to name a place in them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from evalgap.errors import InputError, quote, quote_some

PLACE = "__place"
# In a log, records with the same text in this column are one item, whatever their ids.
REPEAT_OF = "__repeat_of"
# In a subject column: this row's task ran in one way alone, so every choice includes it.
ONLY_SETUP = "only"


def plain_name(name: str) -> str:
    """Column names match whatever their case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


@dataclass(frozen=True)
class Table:
    name: str
    # Has the column PLACE: the number by which a person finds the row in the file.
    rows: pl.LazyFrame
    place_word: str = "row"
    # Where lazy reading can fail, this finds the line at fault.
    find_fault: Callable[[], str | None] | None = None
    # True if each query parses the file anew, so that a few columns are worth keeping in memory.
    worth_keeping: bool = False
    # In a log: the columns that hold scores, which are what --failed and --passed choose among.
    scores: tuple[str, ...] | None = None
    # The columns that say what was tested. Results that differ in one are not pooled in silence.
    subjects: tuple[str, ...] = ("model",)
    # What the user should hear about the file, such as that the run was interrupted.
    notes: tuple[str, ...] = ()
    # Items that the run is known to have had, and for which there is no row, not even an empty one.
    absent: int = 0

    @cached_property
    def columns(self) -> dict[str, tuple[pl.Expr, pl.DataType]]:
        """Every column and, by dotted path, every nested field."""
        with self.reading():
            schema = self.rows.collect_schema()
        found: dict[str, tuple[pl.Expr, pl.DataType]] = {}

        def add(path: str, column: pl.Expr, kind: pl.DataType) -> None:
            found.setdefault(path, (column, kind))
            if isinstance(kind, pl.Struct):
                for index, (field, inner) in enumerate(pl.Schema(kind.to_schema()).items()):
                    add(f"{path}.{field}", column.struct[index], inner)

        for index, (name, kind) in enumerate(schema.items()):
            if name != PLACE:
                add(name, pl.nth(index), kind)
        return found

    def find(self, *names: str | None) -> str | None:
        """The table's own spelling of the first of these columns that it has."""
        for name in filter(None, names):
            for spelling in (str, plain_name):
                matches = [column for column in self.columns if spelling(column) == spelling(name)]
                # Readers number the second copy of a name in this way.
                if len(matches) > 1 or (matches and f"{matches[0]}_duplicated_0" in self.columns):
                    raise InputError(
                        f"{self.name} has two columns named {quote(name)}. Rename or delete one."
                    )
                if matches:
                    return matches[0]
        return None

    def require(self, name: str, option: str) -> str:
        found = self.find(name)
        if found is None:
            raise missing_column([self], name, option)
        return found

    def column(self, name: str) -> pl.Expr:
        return self.columns[name][0]

    def kind(self, name: str) -> pl.DataType:
        return self.columns[name][1]

    def collect(self, columns: Mapping[str, pl.Expr]) -> pl.DataFrame:
        with self.reading():
            return self.rows.select(PLACE, **columns).collect(engine="in-memory")

    def error_at(self, place: int, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.place_word} {place}: {problem}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        with reading([self]):
            yield


@contextmanager
def reading(tables: list[Table]) -> Iterator[None]:
    """Turn a parser's complaint into a message that names the file and the line."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        for table in tables:
            if table.find_fault and (fault := table.find_fault()):
                raise InputError(f"{table.name}, {fault}") from None
        cause = quote(str(error).partition("\n")[0], 160)
        raise InputError(f"Cannot read {names_of(tables)}: {cause}. Export it again.") from error


def names_of(tables: list[Table]) -> str:
    more = f" and {len(tables) - 1:,} more" if len(tables) > 1 else ""
    return tables[0].name + more


def missing_column(tables: Iterable[Table], name: str, option: str) -> InputError:
    tables = list(tables)
    offered = dict.fromkeys(column for table in tables for column in table.columns)
    offered.pop(REPEAT_OF, None)
    return InputError(
        f"{names_of(tables)} has no column {quote(name)}. Give {option} one of: "
        f"{quote_some(offered, 30)}."
    )
