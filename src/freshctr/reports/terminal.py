"""A document's text and tables in the terminal. Charts are left out."""

from collections.abc import Iterator

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from freshctr.reports.charts import Chart
from freshctr.reports.document import (
    Answer,
    Block,
    Document,
    KeyFigures,
    Note,
    Paragraph,
    Table,
)
from freshctr.reports.values import printable

TONES = {"neutral": "bold", "good": "bold green", "bad": "bold red"}
WIDEST_WORD = 32


def print_document(document: Document, console: Console | None = None) -> None:
    """Print to standard output, or to `console`."""
    console = console or Console()
    for number, group in enumerate(_groups(document)):
        if number:
            console.line()
        for item in group:
            # In a pipe, a sentence stays on one line so that it can be searched for.
            unwrapped = isinstance(item, Text) and not console.is_terminal
            console.print(item, crop=False, soft_wrap=unwrapped)


def _groups(document: Document) -> Iterator[list[RenderableType]]:
    """Runs of lines, to be set apart by blank ones."""
    if heading := _lines((document.title, "bold"), (document.subtitle, "dim")):
        yield heading
    for section in document.sections():
        groups = [_block(block) for block in section.blocks if not isinstance(block, Chart)]
        if section.title and groups:
            groups[0].insert(0, _text(section.title, "bold underline"))
        yield from groups


def _block(block: Block) -> list[RenderableType]:
    match block:
        case Answer(text, details, tone):
            return _lines((text, TONES[tone]), *((detail, "") for detail in details))
        case KeyFigures():
            return [_key_figures(block)]
        case Table():
            return [*_lines((block.title, "bold")), _table(block), *_lines((block.caption, "dim"))]
        case Note(text):
            return _lines((f"Note: {text}", "yellow"))
    assert isinstance(block, Paragraph)
    return _lines((block.text, ""))


def _key_figures(block: KeyFigures) -> rich.table.Table:
    grid = rich.table.Table.grid(
        *(rich.table.Column(overflow="fold") for _ in range(3)), padding=(0, 2)
    )
    for figure in block.figures:
        value, small_print = figure.shown()
        grid.add_row(_text(figure.label), Text(value, "bold"), Text(small_print, "dim"))
    return grid


def _table(table: Table) -> rich.table.Table:
    rows = [
        [
            Text.assemble(value, (f" ({interval})" if interval else "", "dim"))
            for value, interval in row
        ]
        for row in table.shown()
    ]
    drawn = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for index, (column, numeric) in enumerate(zip(table.columns, table.numeric(), strict=True)):
        heading = _text(column.name)
        # A table too wide for the window overflows it, rather than cut a number in two.
        words = " ".join(cell.plain for cell in [heading, *(row[index] for row in rows)]).split()
        drawn.add_column(
            heading,
            justify="right" if numeric else "left",
            overflow="fold",
            min_width=min(max(map(cell_len, words), default=0), WIDEST_WORD),
        )
    for number, row in enumerate(rows):
        drawn.add_row(*row, style="bold cyan" if number in table.highlight else None)
    return drawn


def _lines(*lines: tuple[str, str]) -> list[RenderableType]:
    return [_text(text, style) for text, style in lines if text]


def _text(text: str, style: str = "") -> Text:
    """Rich reads no markup or emoji codes in a `Text`, as it would in a string."""
    return Text(printable(text), style)
