"""Ids and lists as the tidy text that is hashed. `logs.ids` is what the graph follows."""

import numpy as np

from freshctr.export.graph import CONTRIB, DOUBLE, FLOAT, INT64, Graph
from freshctr.logs import Column

_SPACE = r" \t-\r"
_WIDENED = r"-?(?:0|[1-9][0-9]*)\.0"
_ROUNDED = r"-?[0-9](?:[.,][0-9]+)?[eE]\+[0-9][0-9]"


def tidy(graph: Graph, text: str) -> str:
    """Text of any shape, without spaces around it and with `123.0` as `123`."""

    def mend() -> str:
        # Both splitters give no column at all unless some text has a piece.
        flat = graph.join([graph.add("Reshape", text, [-1]), _texts(graph, "x")])
        pieces = graph.add(
            "Tokenizer",
            flat,
            domain=CONTRIB,
            tokenexp=f"(?s)[^{_SPACE}](.*[^{_SPACE}])?",
            mark=0,
            mincharnum=1,
            pad_value="",
        )
        trimmed = graph.add("Gather", pieces, 0, axis=1)
        whole = graph.add("Gather", _split(graph, trimmed, ".", maxsplit=1), 0, axis=1)
        is_widened = matches(graph, trimmed, _WIDENED)
        size = graph.cast(graph.add("Where", is_widened, whole, _texts(graph, "0")), DOUBLE)
        is_large = graph.add("GreaterOrEqual", graph.add("Abs", size), np.float64(2**53))
        mended = graph.refuse(
            graph.add("Or", is_large, matches(graph, trimmed, _ROUNDED)),
            graph.add("Where", is_widened, whole, trimmed),
            "An id is a float too large to be exact; pass all its digits",
        )
        return graph.add("Reshape", graph.add("Slice", mended, [0], [-1]), graph.add("Shape", text))

    untidy = f"(?s)[{_SPACE}].*|.*[{_SPACE}]|{_WIDENED}|{_ROUNDED}"
    return graph.repair(matches(graph, text, untidy), text, mend)


def list_items(graph: Graph, column: Column) -> str:
    """[slots, B]: each list's first items that are not blank, and then blanks."""
    items = column.name
    if column.delimiter:
        text = tidy(graph, items)
        reason = f"Column {column.name!r} has a printed list; join ids by {column.delimiter!r}"
        text = graph.refuse(matches(graph, text, r"(?s)\[.*\]"), text, reason)
        items = _split(graph, text, column.delimiter)
    room = graph.join([graph.add("Shape", items, end=1), graph.constant([column.slots])])
    items = graph.join([tidy(graph, items), graph.add("Expand", _texts(graph, ""), room)], axis=1)
    blanks = graph.cast(is_blank(graph, items), FLOAT)
    _, places = graph.add_several(2, "TopK", blanks, [column.slots], largest=0)  # Ties keep order.
    return graph.add("Transpose", graph.add("GatherElements", items, places, axis=1))


def digits(graph: Graph, text: str, id_format: str) -> str:
    """The int64 that each id writes in hex or decimal digits, and 0 for a blank."""
    lead, pattern = ("0x0", "[0-9a-fA-F]*") if id_format == "hex" else ("0", "[0-9]*")
    reason = f"An id is not a {id_format} number below 2^32"
    text = graph.refuse(graph.add("Not", matches(graph, text, pattern)), text, reason)
    # ONNX Runtime reads a float as C's strtod does, which is its only way to read hex.
    numbers = graph.cast(graph.add("StringConcat", _texts(graph, lead), text), DOUBLE)
    is_large = graph.add("GreaterOrEqual", numbers, np.float64(2**32))
    return graph.cast(graph.refuse(is_large, numbers, reason), INT64)


def is_blank(graph: Graph, text: str) -> str:
    """Which texts are missing values."""
    return graph.add("Equal", text, graph.constant(""))


def matches(graph: Graph, text: str, pattern: str) -> str:
    """Which texts match the whole of an RE2 pattern."""
    return graph.add("RegexFullMatch", text, pattern=pattern)


def _texts(graph: Graph, *texts: str) -> str:
    return graph.constant(np.array(texts, object))


def _split(graph: Graph, text: str, delimiter: str, **limit: int) -> str:
    return graph.add_several(2, "StringSplit", text, delimiter=delimiter, **limit)[0]
