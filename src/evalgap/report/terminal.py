"""What all terminal output shares. Text is never read as markup or as control codes."""

import unicodedata

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from evalgap.errors import printable

WIDEST = 100


def show(*blocks: RenderableType | None) -> None:
    """Print paragraphs and tables. An empty string is an empty line, and None is left out."""
    console = Console(force_jupyter=False, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, WIDEST)
    for block in blocks:
        if isinstance(block, Command):
            # A line break would spoil the paste.
            console.print(block, soft_wrap=True)
        elif block is not None:
            console.print(printable(block) if isinstance(block, str) else block)


class Command(Text):
    """A command for the user to paste."""


def command(line: str) -> Command:
    return Command(f"  {printable(line)}", style="cyan")


def headed(heading: str, sentence: str, style: str = "bold") -> Text:
    return Text.assemble((heading, style), " ", printable(sentence))


def cell(text: str, style: str = "") -> Text:
    """Users' text on one line, cut short where it does not fit."""
    one_line = unicodedata.normalize("NFC", " ".join(text[:500].split()))
    return Text(printable(one_line), style, no_wrap=True, overflow="ellipsis")


def grid(*headers: str, numbers: tuple[int, ...] = (), fill: int | None = None) -> Table:
    """A plain table. Columns in `numbers` align right, and column `fill` takes the spare width."""
    table = Table(
        box=None,
        pad_edge=False,
        header_style="bold",
        show_header=any(headers),
        expand=fill is not None,
    )
    for index, header in enumerate(headers):
        ratio = 1 if index == fill else None
        table.add_column(header, justify="right" if index in numbers else "left", ratio=ratio)
    return table
