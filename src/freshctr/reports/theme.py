"""The colours that charts, pages and Word files share."""

from typing import NamedTuple


class Colour(NamedTuple):
    """A colour on a light ground, and its stand-in on a dark one."""

    light: str
    dark: str


COLOURS = {
    "paper": Colour("#ffffff", "#14171c"),
    "panel": Colour("#f3f5f8", "#1e232b"),
    "rule": Colour("#e0e4ea", "#2e3540"),
    "muted": Colour("#5f6875", "#9da7b5"),
    "ink": Colour("#1b2129", "#e6e9ee"),
    "blue": Colour("#1f6fc5", "#62a8f5"),
    "orange": Colour("#d9730d", "#f5a34e"),
    "green": Colour("#12855f", "#45c79b"),
    "purple": Colour("#8a56c2", "#bd97ec"),
    "red": Colour("#c9353f", "#f4787f"),
    "teal": Colour("#1ba3bd", "#7fdcec"),
    "brown": Colour("#85602f", "#c9ab7c"),
    "pink": Colour("#d45fa8", "#f2a3d4"),
}
LIGHT = {name: colour.light for name, colour in COLOURS.items()}
SERIES = ("blue", "orange", "green", "purple", "red", "teal", "brown", "pink")
TONES = {"neutral": "blue", "good": "green", "bad": "red"}
