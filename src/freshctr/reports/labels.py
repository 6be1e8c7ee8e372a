"""Where to put the labels of a scatter plot so that they cover no point and no other label.

A box is (left, bottom, right, top). All lengths are in the same unit as the font size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MARKER_RADIUS = 6
GAPS = (8, 20, 34, 52, 76)
ANGLES = np.radians([90, 180, 0, 270, 135, 315, 45, 225, *np.arange(22.5, 360, 45)])
"""In order of preference."""
LINE_COST = 70
"""How much further from its point a label goes to stay clear of a line."""
NEIGHBOUR_COST = 20
"""And to stay away from other points, to which it might seem to belong."""


class Placement(NamedTuple):
    """A label's box, and the end of a line from its point where that could be in doubt."""

    box: np.ndarray
    leader: np.ndarray | None


def place_labels(
    points: np.ndarray, sizes: np.ndarray, frame: Sequence[float], lines: Sequence[np.ndarray] = ()
) -> list[Placement | None]:
    """The nearest free place for each label in turn, or None for one that has no room.

    Args:
        points: (n, 2) positions, those whose labels matter most first.
        sizes: (n, 2) widths and heights of the labels.
        frame: The box to stay inside.
        lines: (2, 2) segments that a label had better not cover.
    """
    markers = _squares(points, MARKER_RADIUS)
    drawn = np.vstack([np.empty((0, 4)), *(_dots(*line) for line in lines)])
    labels = leaders = np.empty((0, 4))
    placements: list[Placement | None] = []
    for point, size in zip(points, sizes, strict=True):
        boxes, ends, gaps = _candidates(point, size)
        inside = (boxes[:, :2] >= frame[:2]).all(1) & (boxes[:, 2:] <= frame[2:]).all(1)
        free = np.flatnonzero(inside & ~_touch(boxes, np.vstack([markers, labels, leaders])))
        others = points[np.abs(points - point).max(1) > MARKER_RADIUS]
        crowded = _touch(boxes[free], _squares(others, 2 * MARKER_RADIUS))
        costs = gaps[free] + LINE_COST * _touch(boxes[free], drawn) + NEIGHBOUR_COST * crowded
        ranked = free[np.argsort(costs, kind="stable")]
        blocks = np.vstack([labels, _squares(others, MARKER_RADIUS - 1)])
        best = next((at for at in ranked if not _touch(_dots(point, ends[at]), blocks).any()), None)
        if best is None:
            placements.append(None)
            continue
        box, end = boxes[best], ends[best]
        near = np.linalg.norm(points - points.clip(box[:2], box[2:]), axis=1) < GAPS[1] - 2
        in_doubt = gaps[best] > GAPS[0] or near.sum() > 1
        placements.append(Placement(box, end if in_doubt else None))
        labels, leaders = np.vstack([labels, box]), np.vstack([leaders, _dots(point, end)])
    return placements


def _candidates(point: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes in rings around a point, the spot on each that is nearest to it, and how near."""
    gaps, angles = np.repeat(GAPS, len(ANGLES)), np.tile(ANGLES, len(GAPS))
    directions = np.c_[np.cos(angles), np.sin(angles)]
    ends = point + gaps[:, None] * directions / np.abs(directions).max(1, keepdims=True)
    sides = directions.round()
    corners = ends + (sides - 1) * size / 2
    return np.hstack([corners, corners + size]), ends, gaps


def _squares(centres: np.ndarray, radius: float) -> np.ndarray:
    return np.hstack([centres - radius, centres + radius])


def _dots(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A segment as a row of boxes without size, closer together than a label is high."""
    along = np.linspace(start, end, 2 + int(np.linalg.norm(end - start) / 4))
    return np.hstack([along, along])


def _touch(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each box overlaps any of the others."""
    one, other = boxes[:, None], others[None]
    overlaps = (one[..., :2] < other[..., 2:]) & (other[..., :2] < one[..., 2:])
    return np.asarray(np.any(np.all(overlaps, axis=2), axis=1))
