"""Checks on saved arrays. Kernels test no bounds, so nothing reaches one unchecked."""

from collections.abc import Mapping

import numpy as np

from freshctr.errors import ModelError


def require(condition: object, fault: str) -> None:
    """Raise `ModelError`, naming `fault`, unless `condition` holds."""
    if not condition:
        raise ModelError(f"The model is unsound: {fault}. Copy it again, or retrain it.")


def tensor(
    tensors: Mapping[str, np.ndarray], name: str, dtype: type, *shape: int | None
) -> np.ndarray:
    """The finite, contiguous array `name`, of that type and shape. `None` allows any size."""
    require(name in tensors, f"it has no tensor {name!r}")
    array = tensors[name]
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    expected = f"{np.dtype(dtype)} {list(shape)}".replace("None", "any")
    found = f"{array.dtype} {list(array.shape)}"
    require(fits and array.dtype == dtype, f"its tensor {name!r} is {found}, not {expected}")
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name!r} is not finite")
    return np.ascontiguousarray(array)
