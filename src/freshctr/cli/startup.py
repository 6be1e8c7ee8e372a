"""A quick start for a process of our own."""

import atexit
import gc
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


class _AsIfAbsent(MetaPathFinder, Loader):
    """Fails the import of some packages, but not a search for them, which torch makes."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in self._names else None

    def exec_module(self, module: Any) -> NoReturn:
        raise ModuleNotFoundError(f"freshctr does not use {module.__name__}", name=module.__name__)


def start_quickly(command: str) -> None:
    """Fit the process to a command. This is not undone, so no library call may do it."""
    atexit.register(gc.freeze)  # The last collection would free only what the exit does.
    if command != "serve":  # Where a long collection would hold up a request.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)  # Imports make many lasting objects.
    if command != "study":  # PyArrow imports pandas and Numba imports SciPy, and use neither.
        sys.meta_path.insert(0, _AsIfAbsent("pandas", "scipy"))
