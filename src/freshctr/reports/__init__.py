"""Describe a result once, as a `Document`; then print it, or save it as HTML, DOCX or files."""

from freshctr.reports.charts import (
    Axis,
    Bars,
    Frontier,
    Histogram,
    Lines,
    Point,
    Reliability,
    non_dominated,
)
from freshctr.reports.document import (
    Answer,
    Block,
    Column,
    Document,
    KeyFigure,
    KeyFigures,
    Note,
    Paragraph,
    Section,
    Table,
)
from freshctr.reports.terminal import print_document
from freshctr.reports.values import Estimate, format_bytes, format_seconds

__all__ = [
    "Answer",
    "Axis",
    "Bars",
    "Block",
    "Column",
    "Document",
    "Estimate",
    "Frontier",
    "Histogram",
    "KeyFigure",
    "KeyFigures",
    "Lines",
    "Note",
    "Paragraph",
    "Point",
    "Reliability",
    "Section",
    "Table",
    "format_bytes",
    "format_seconds",
    "non_dominated",
    "print_document",
]
