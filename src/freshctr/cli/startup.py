"""A quick start for a process that only scores."""

import atexit
import gc
import sys
from importlib.abc import MetaPathFinder
from typing import Any

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


class _AsIfSlim(MetaPathFinder):
    """Where they are installed, PyArrow imports pandas and Numba imports SciPy, and use neither."""

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> None:
        if fullname in ("pandas", "scipy"):
            raise ModuleNotFoundError(f"Scoring does not use {fullname}", name=fullname)


def start_quickly(command: str) -> None:
    """Fit the process to a command. Only for a process of our own, as this is not undone."""
    atexit.register(gc.freeze)  # The last collection would free only what the exit does.
    if command == "predict":
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)  # Imports make many lasting objects.
        sys.meta_path.insert(0, _AsIfSlim())
