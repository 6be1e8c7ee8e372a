"""A Matplotlib figure in the reports' style, which knows what to say about each part on hover.

Lengths are in points, and the figure has 72 to the inch, so a point is also a pixel on a page.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axis import Axis as Side
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from freshctr.reports.charts import Axis
from freshctr.reports.theme import LIGHT, SERIES
from freshctr.reports.values import printable

LETTER_WIDTH = 7
MARKERS = "osD^vPX"
STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "font.size": 12,
    "figure.constrained_layout.w_pad": 6 / 72,
    "figure.constrained_layout.h_pad": 6 / 72,
    "text.color": LIGHT["ink"],
    "axes.labelcolor": LIGHT["muted"],
    "axes.labelpad": 8,
    "axes.edgecolor": LIGHT["rule"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 9),
    "grid.color": LIGHT["rule"],
    "xtick.color": LIGHT["rule"],
    "ytick.color": LIGHT["rule"],
    "xtick.labelcolor": LIGHT["muted"],
    "ytick.labelcolor": LIGHT["muted"],
    "xtick.labelsize": 11,
    "ytick.labelsize": 11,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.4,
    "lines.linewidth": 1.8,
}


class Hotspot(NamedTuple):
    """A box, in shares of the picture from its lower left corner, and what to say about it."""

    box: Bbox
    heading: str
    details: Sequence[tuple[str, str]]


class Canvas:
    """One chart's figure: draw on `axes`, call `settle`, and then place things by position."""

    def __init__(self, width: int, title: str = "") -> None:
        self.width = width
        self.figure = Figure(dpi=72, layout="constrained")
        FigureCanvasAgg(self.figure)
        self.axes = self.figure.subplots()
        self.hotspots: list[Hotspot] = []
        self._title = title

    def fitted(self, text: str, share: float = 1) -> str:
        """Text cut in the middle to about a share of the width; names often differ at the end."""
        text, most = printable(text), int(self.width * share / LETTER_WIDTH)
        return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"

    def measure(self, side: Side, axis: Axis) -> None:
        """Name, scale and number the side along which a quantity has been drawn."""
        is_x = side is self.axes.xaxis
        low, high = side.get_data_interval()
        ticks = max(3, self.width // 90) if is_x else 6
        side.set_label_text(self.fitted(axis.name, 0.6 if is_x else 220 / self.width))
        steps = ticker.MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=axis.format == ",")
        if axis.log and 0 < 8 * low < high:
            self.axes.set(**{"xscale" if is_x else "yscale": "log"})
            between = (1, 2, 5) if 3 * math.log10(high / low) <= ticks + 1 else (1,)
            side.set_major_locator(ticker.LogLocator(subs=between, numticks=ticks + 5))
            side.set_minor_locator(ticker.NullLocator())
            side.set_major_formatter("{x:,g}")
        else:
            side.set_major_locator(steps)
        if callable(form := axis.format):
            side.set_major_formatter(lambda value, _: printable(form(value)))
        elif form.endswith("%"):
            side.set_major_formatter(lambda value, _: f"{round(100 * value, 9):zg}%")
        elif form == ",":
            side.set_major_formatter("{x:,.0f}")

    def settle(self, height: float, keys: Iterable[tuple[str, Artist]] = ()) -> None:
        """Add the title and the legend, and fix the layout."""
        named = {self.fitted(name, 0.75): handle for name, handle in keys if name}
        if named:
            widest = LETTER_WIDTH * max(map(len, named)) + 42
            rows = math.ceil(len(named) / max(1, self.width // widest))
            columns = math.ceil(len(named) / rows)
            self.figure.legend(
                [*named.values()], [*named], loc="outside lower center", ncols=columns
            )
            height += 12 + 18 * rows
        if self._title:
            self.figure.suptitle(self.fitted(self._title, 0.8), x=0.01, ha="left", weight="bold")
            height += 24
        self.figure.set_size_inches(self.width / 72, height / 72)
        self.figure.draw_without_rendering()
        self.figure.set_layout_engine(None)

    def hover(self, box: Bbox, heading: str, details: Iterable[tuple[str, str]]) -> None:
        """Give details to a box of the settled figure."""
        shares = box.transformed(self.figure.transFigure.inverted())
        self.hotspots.append(Hotspot(shares, heading, list(details)))

    def around(self, x: float, y: float) -> Bbox:
        """The box in which to hover over a point."""
        centre = self.axes.transData.transform((x, y))
        return Bbox([centre - 7, centre + 7])


def colour(series: int) -> str:
    """The colour of the series at a position."""
    return LIGHT[SERIES[series % len(SERIES)]]


def look(series: int) -> dict[str, Any]:
    """Its colour with a marker of its own, for grey print and for the colour-blind."""
    return {"color": colour(series), "marker": MARKERS[series % len(MARKERS)]}
