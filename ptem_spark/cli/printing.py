"""Headings, lines and tables for a person. Text from the input stays text: no markup, no escapes."""

from collections.abc import Iterable

from rich import box
from rich.console import Console, Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ptem_spark.common.run_warnings import RunWarning
from ptem_spark.results.literal import printable

PIPED_WIDTH = 120


def number(value: float | None, pattern: str) -> str:
    return "-" if value is None else format(value, pattern)


def _cell(content: object) -> Text | Group:
    if not isinstance(content, list):
        return Text(printable(content))
    # An indented line stays so where it wraps.
    return Group(
        *(
            Padding.indent(Text(printable(line).strip()), 2 * line.startswith(" "))
            for line in content
        )
    )


class Terminal:
    def __init__(self) -> None:
        self.console = Console(highlight=False)
        if not self.console.is_terminal:
            self.console.width = PIPED_WIDTH

    def heading(self, title: str) -> None:
        self.console.print()
        self.console.print(Text(printable(title)), style="bold")

    def line(self, text: str = "") -> None:
        self.console.print(Text(printable(text)), soft_wrap=not self.console.is_terminal)

    def warnings(self, warnings: Iterable[RunWarning]) -> None:
        for warning in warnings:
            self.line(f"Warning: {warning['text']}")

    def table(self, headers: list[str], rows: Iterable[Iterable[object]]) -> None:
        """A cell that is a list has a line for each item."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for header in headers:
            table.add_column(header, overflow="fold")
        for row in rows:
            table.add_row(*map(_cell, row))
        self.console.print(table)
