import math

import numpy as np
import pytest

from freshctr.reports import Estimate, format_bytes, format_seconds, non_dominated
from freshctr.reports.values import in_line


@pytest.mark.parametrize("seed", range(20))
def test_the_non_dominated_set_matches_its_definition(seed):
    losses = np.random.default_rng(seed).integers(6, size=(25, 2 + seed % 2))
    expected = [
        position
        for position, loss in enumerate(losses)
        if not ((losses <= loss).all(axis=1) & (losses < loss).any(axis=1)).any()
    ]
    quality, *costs = losses.T
    found = non_dominated(-quality, *costs)
    assert sorted(found) == expected
    assert list(costs[0][found]) == sorted(costs[0][found])
    assert non_dominated(quality, *costs, higher_is_better=False) == found


def test_an_unknown_figure_neither_wins_nor_dominates():
    qualities = [None, math.nan, Estimate(0.7, (0.6, 0.8)), 0.9]
    assert non_dominated(qualities, [1, 1, 5, None]) == [2]


@pytest.mark.parametrize(
    ("cell", "form", "text"),
    [
        (Estimate(0.70123, (0.69, 0.71)), ".3f", "0.701 (0.690 to 0.710)"),
        (Estimate(0.5, (0.4, math.inf)), "", "0.5"),
        (np.int64(1_234_567), "", "1,234,567"),
        (np.float32(0.123456), "", "0.1235"),
        (math.nan, ".2f", "–"),
        (None, ".2f", "–"),
        ("007", ".2f", "007"),
        (999, format_bytes, "999 B"),
        (999_600, format_bytes, "1 MB"),
        (104 * 2**20, format_bytes, "109 MB"),
        (85.24e-6, format_seconds, "85.2 µs"),
        (0, format_seconds, "0 s"),
        (210, format_seconds, "3.5 min"),
    ],
)
def test_values_are_shown_in_their_format(cell, form, text):
    assert in_line(cell, form) == text
