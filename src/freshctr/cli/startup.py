"""A quick start for a process of our own."""

import atexit
import gc
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
_UNUSED = ("pandas", "scipy")
"""PyArrow and Numba import these where they are installed."""


class _AsIfAbsent(MetaPathFinder, Loader):
    """Fails the import of what is unused, but not a search for it, which torch makes."""

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in _UNUSED else None

    def exec_module(self, module: Any) -> NoReturn:
        raise ModuleNotFoundError(f"freshctr does not use {module.__name__}", name=module.__name__)


def start_quickly(command: str) -> None:
    """Fit the process to a command. This is not undone, so no library call may do it."""
    atexit.register(gc.freeze)  # The last collection would free only what the exit does.
    if command != "serve":  # Where a long collection would hold up a request.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)  # Imports make many lasting objects.
    if command != "study":  # Whose intervals need SciPy.
        sys.meta_path.insert(0, _AsIfAbsent())
