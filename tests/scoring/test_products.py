import numba
import numpy as np
import pytest

from freshctr.artifact.quantised import WEIGHT_LIMIT
from freshctr.scoring.products import (
    TILE_OUTPUTS,
    TILE_ROWS,
    tile_multiplier,
    tiled,
    usable_instructions,
)


@pytest.mark.parametrize("instructions", usable_instructions())
def test_every_instruction_set_gives_exact_sums(instructions):
    multiply_tile = tile_multiplier(instructions)
    multiply = numba.njit(lambda c, w, sums: multiply_tile(c, w, c.shape[1], sums))
    rng = np.random.default_rng(0)
    for inputs in 0, 4, 432:
        codes = rng.integers(0, 256, (TILE_ROWS, inputs), np.uint8)
        weights = rng.integers(-WEIGHT_LIMIT, WEIGHT_LIMIT + 1, (TILE_OUTPUTS, inputs), np.int8)
        codes[0], weights[0], weights[-1] = 255, WEIGHT_LIMIT, -WEIGHT_LIMIT  # Nearest to overflow.
        sums = np.full((TILE_ROWS, TILE_OUTPUTS), -1, np.int32)
        multiply(codes, tiled(weights, inputs), sums)
        np.testing.assert_array_equal(sums, codes.astype(int) @ weights.T.astype(int))


def test_naming_another_cpu_rules_out_vnni(monkeypatch):
    usable = usable_instructions()
    monkeypatch.setattr(numba.config, "CPU_NAME", "haswell")
    monkeypatch.setattr(numba.config, "CPU_FEATURES", None)
    assert usable_instructions() == [name for name in usable if name != "avx512vnni"]
