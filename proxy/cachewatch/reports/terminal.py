"""Lines and tables for a terminal. All text passes through `plain`, so none of it is markup or an escape."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from cachewatch.text import printable

PIPE_WIDTH = 120
"""Unless COLUMNS says otherwise."""
ROOMY_WIDTH = 100
"""Below this, a heading of several words is stacked, so that it takes no room from the names."""


@contextmanager
def printing(stderr: bool = False) -> Iterator[Console]:
    """A console whose text is written when the block ends."""
    console = Console(stderr=stderr)
    if not (console.is_terminal or "COLUMNS" in os.environ):
        console.width = PIPE_WIDTH
    with console.capture() as capture:
        yield console
    # Tables pad their lines, which shows once a log viewer wraps them.
    lines = "\n".join(map(str.rstrip, capture.get().splitlines()))
    click.echo(lines.encode(console.encoding, "backslashreplace").decode(console.encoding), err=stderr)


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def heading(console: Console, title: str, aside: str = "") -> None:
    console.print()
    console.print(Text.assemble(plain(title, "bold"), plain(aside and f"  {aside}", "dim")))


def line(console: Console, text: str, style: str = "") -> None:
    console.print(Padding(plain(text, style), (0, 0, 0, 2), expand=False))


def table(
    console: Console, columns: Sequence[str], rows: Sequence[Sequence[str]], names: int = 1, limit: int | None = None
) -> None:
    """The first `names` columns hold words and the rest numbers."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", collapse_padding=True)
    for index, column in enumerate(columns):
        stacked = index >= names and console.width < ROOMY_WIDTH
        widest = max(map(len, [*column.split(), *(cells[index] for cells in rows[:limit])]), default=0)
        grid.add_column(
            plain(column),
            justify="left" if index < names else "right",
            # Folded, never cut: a number that lost its last digits would still look like a number.
            overflow="fold",
            max_width=widest if stacked else None,
        )
    for cells in rows[:limit]:
        grid.add_row(*map(plain, cells))
    console.print(Padding(grid, (0, 0, 0, 2), expand=False))
    if limit is not None and len(rows) > limit:
        line(console, f"and {len(rows) - limit:,} more in --format json", "dim")
