"""A document as a Word file, set in named styles so that its reader can restyle it."""

import io
import re
from datetime import UTC, datetime
from typing import IO, Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Length, Mm, Pt, RGBColor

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
from freshctr.reports.drawing import picture
from freshctr.reports.theme import LIGHT, TONES
from freshctr.reports.values import printable

PAGE_WIDTH, PAGE_HEIGHT, MARGIN = Mm(210), Mm(297), Mm(20)
TEXT_WIDTH = Length(PAGE_WIDTH - 2 * MARGIN)
TALLEST_PICTURE = Mm(225)
FIGURES_IN_A_ROW = 3
LETTERS_IN_A_LINE = 105
LONGEST_UNBROKEN_TABLE = 20
_AMOUNT = re.compile(r"[\d.,]+ \w+")
STYLES = {
    # name: size, colour, bold, space before, space after
    "Normal": (10.5, "ink", False, 0, 6),
    "Title": (24, "ink", True, 0, 2),
    "Subtitle": (11, "muted", False, 0, 10),
    "Heading 1": (15, "ink", True, 20, 4),
    "Caption": (10.5, "ink", True, 10, 4),
    "Answer": (11, "ink", False, 0, 0),
    "Note": (9, "muted", False, 4, 6),
    "Key Figure": (17, "ink", True, 0, 0),
    "Cell": (9, "ink", False, 2, 2),
    "Small Print": (8, "muted", False, 0, 2),
}


def write_word(document: Document, stream: IO[bytes]) -> None:
    """Write an A4 `.docx` file."""
    word = _blank()
    word.core_properties.title = printable(document.title)[:255]
    _text(word, document.title, "Title")
    _text(word, document.subtitle, "Subtitle")
    for section in document.sections():
        _text(word, section.title, "Heading 1")
        for block in section.blocks:
            _block(word, block)
    word.save(stream)


def _blank() -> Any:
    word: Any = docx.Document()
    properties = word.core_properties
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    page = word.sections[0]
    page.page_width, page.page_height = PAGE_WIDTH, PAGE_HEIGHT
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
    for name, (size, colour, bold, before, after) in STYLES.items():
        if name not in word.styles:
            word.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Normal"]
        style = word.styles[name]
        for inherited in style.element.xpath("w:rPr | w:pPr/w:pBdr"):
            inherited.getparent().remove(inherited)
        style.font.name, style.font.size, style.font.bold = "Calibri", Pt(size), bold
        style.font.color.rgb = RGBColor.from_string(_hex(colour))
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
    word.styles["Caption"].paragraph_format.keep_with_next = True
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    footer._p.append(_xml("fldSimple", footer.add_run("1")._r, instr="PAGE"))
    return word


def _block(word: Any, block: Block) -> None:
    match block:
        case Answer():
            _answer(word, block)
        case KeyFigures():
            _key_figures(word, block)
        case Paragraph(text):
            _text(word, text, "Normal")
        case Note(text):
            _text(word, text, "Note")
        case Table() | Chart():
            _text(word, block.title, "Caption")
            if isinstance(block, Table):
                _table(word, block)
            else:
                _chart(word, block)
            # Even when empty, this keeps Word from joining one table to the next.
            word.add_paragraph(printable(block.caption), "Note")


def _answer(word: Any, answer: Answer) -> None:
    cell = word.add_table(1, 1).cell(0, 0)
    _decorate(cell, "left", TONES[answer.tone], eighths=24, fill="panel")
    _fill(cell, [(text, "Answer") for text in (answer.text, *answer.details)])
    for paragraph in cell.paragraphs:
        paragraph.paragraph_format.space_after = Pt(6)
    cell.paragraphs[0].paragraph_format.space_before = Pt(6)
    cell.paragraphs[0].runs[0].bold = True
    word.add_paragraph(style="Small Print")


def _key_figures(word: Any, block: KeyFigures) -> None:
    count = len(block.figures)
    if not count:
        return
    columns = count if count <= FIGURES_IN_A_ROW + 1 else FIGURES_IN_A_ROW
    grid = word.add_table(-(-count // columns), columns)
    for index, figure in enumerate(block.figures):
        value, small_print = figure.shown()
        lines = [(figure.label, "Cell"), (value, "Key Figure"), (small_print, "Small Print")]
        _fill(grid.cell(*divmod(index, columns)), lines)
    word.add_paragraph(style="Small Print")


def _table(word: Any, table: Table) -> None:
    rows = [[(column.name, "") for column in table.columns], *table.shown()]
    grid = word.add_table(0, len(table.columns))
    grid.autofit = False
    for column, width in zip(grid.columns, _widths(rows), strict=True):
        column.width = width
    numeric = table.numeric()
    for number, texts in enumerate(rows, start=-1):
        row, is_heading, stressed = grid.add_row(), number < 0, number in table.highlight
        flags = ["cantSplit", "tblHeader"] if is_heading else ["cantSplit"]
        row._tr.get_or_add_trPr().extend(map(_xml, flags))
        joined = is_heading or (
            len(rows) <= LONGEST_UNBROKEN_TABLE and number + 1 < len(table.rows)
        )
        for cell, (value, interval), is_number in zip(row.cells, texts, numeric, strict=True):
            _decorate(
                cell, "bottom", "muted" if is_heading else "rule", fill="panel" if stressed else ""
            )
            _fill(cell, [(value, "Cell"), *([(interval, "Small Print")] if interval else [])])
            cell.paragraphs[0].runs[0].bold = is_heading or stressed or None
            for paragraph in cell.paragraphs:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if is_number else None
                paragraph.paragraph_format.keep_with_next = joined or None


def _widths(rows: list[list[tuple[str, str]]]) -> list[Length]:
    """The width of the page, shared by letters. Where they are too many, phrases wrap first."""
    unbroken, unwrapped = [], []
    for column in zip(*rows, strict=True):
        words = [1.15 * len(word) for value, _ in column for word in value.split()]
        amounts = [1.15 * len(value) for value, _ in column[1:] if _AMOUNT.fullmatch(value)]
        least = max([0, *words, *amounts, *(0.8 * len(interval) for _, interval in column)])
        most = max([least, *(len(value) for value, _ in column[1:])])
        unbroken.append(min(least, 24) + 3)
        unwrapped.append(min(most, 24) + 3)
    spare, wanted = LETTERS_IN_A_LINE - sum(unbroken), sum(unwrapped) - sum(unbroken)
    share = min(max(spare, 0) / (wanted or 1), 1)
    needs = [low + share * (high - low) for low, high in zip(unbroken, unwrapped, strict=True)]
    return [Length(int(TEXT_WIDTH * need / sum(needs))) for need in needs]


def _chart(word: Any, chart: Chart) -> None:
    shape = word.add_picture(io.BytesIO(picture(chart, "png").data), TEXT_WIDTH)
    if shape.height > TALLEST_PICTURE:
        shape.width, shape.height = shape.width * TALLEST_PICTURE // shape.height, TALLEST_PICTURE
    shape._inline.attrib.update({"distL": "0", "distR": "0"})  # or LibreOffice indents it
    shape._inline.docPr.set("descr", printable(chart.title))
    word.paragraphs[-1].paragraph_format.keep_with_next = bool(chart.caption)


def _text(word: Any, text: str, style: str) -> None:
    if text:
        word.add_paragraph(printable(text), style)


def _fill(cell: Any, lines: list[tuple[str, str]]) -> None:
    for number, (text, style) in enumerate(lines):
        paragraph = cell.add_paragraph() if number else cell.paragraphs[0]
        paragraph._p.style = style.replace(" ", "")  # by id: finding a style by name is slow
        paragraph.add_run(printable(text))


def _decorate(cell: Any, side: str, colour: str, *, eighths: int = 4, fill: str = "") -> None:
    """Give a cell a border and a fill, for which python-docx has no calls."""
    properties = cell._tc.get_or_add_tcPr()
    properties.append(_xml("tcBorders", _xml(side, val="single", sz=eighths, color=_hex(colour))))
    if fill:
        properties.append(_xml("shd", val="clear", fill=_hex(fill)))


def _xml(tag: str, *children: Any, **attributes: object) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{key}"): str(attributes[key]) for key in attributes})
    element.extend(children)
    return element


def _hex(colour: str) -> str:
    return LIGHT[colour].removeprefix("#").upper()
