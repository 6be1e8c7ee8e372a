"""Rows that wait on disk between passes, in runs of one hour each."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from freshctr.errors import TrainingError
from freshctr.features.keys import KeyLayout
from freshctr.recency import DAY, HOUR
from freshctr.training.rows import OUTCOMES, RUN

_RUN_ROWS = 4096
_HELD_ROWS, _HELD_KEYS = 2**17, 2**23
_MOST_TICKS = 4096


class DiskStore:
    """A file with no name, which is gone however the process ends.

    Rows are sorted a fixed number at a time, so the runs do not depend on how the log was read.
    """

    def __init__(self, layout: KeyLayout, folder: Path | None = None) -> None:
        self.layout, self.size = layout, 0
        self._folder = folder or Path(tempfile.gettempdir())
        with self._disk():
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._lock = threading.Lock()
        self._lines = layout.size + len(OUTCOMES)
        room = min(_HELD_ROWS, _HELD_KEYS // self._lines)
        self._held, self._times = np.empty((self._lines, room), np.uint32), np.empty(room, np.int64)
        self._count = 0
        self._runs = [np.empty(0, RUN)]

    def add(self, keys: np.ndarray, outcomes: np.ndarray, times: np.ndarray) -> None:
        """Append rows. `outcomes` are float32 [3, rows]: label, weight and views."""
        start = 0
        while start < len(times):
            count = min(len(times) - start, len(self._times) - self._count)
            source, target = slice(start, start + count), slice(self._count, self._count + count)
            self._held[: len(keys), target] = keys[:, source]
            self._held[len(keys) : -1, target] = outcomes[:, source].view(np.uint32)
            self._times[target] = times[source]
            start, self._count = source.stop, target.stop
            if self._count == len(self._times):
                self._write_held()

    def finish(self) -> np.ndarray:
        """The runs, in the order written and without their periods."""
        self._write_held()
        self._held = self._held[:, :0].copy()
        with self._disk():
            self._file.flush()
        return np.concatenate(self._runs)

    def read(self, first: int, size: int) -> np.ndarray:
        run = np.empty((self._lines, size), np.uint32)
        with self._lock:
            self._file.seek(first * self._lines * run.itemsize)
            self._file.readinto(run.data)
        return run

    def _write_held(self) -> None:
        held, times = self._held[:, : self._count], self._times[: self._count]
        ticks = times - times % HOUR
        if (ticks[:-1] > ticks[1:]).any():
            if len(np.unique(ticks)) > _MOST_TICKS:  # Or the list of runs would grow as the rows.
                ticks = times - times % DAY
            order = np.argsort(ticks, kind="stable")
            held, times, ticks = held[:, order], times[order], ticks[order]
        held[-1] = times - ticks
        runs = []
        for tick, start, count in zip(*np.unique(ticks, True, False, True), strict=True):
            for at in range(start, start + count, _RUN_ROWS):
                size = min(_RUN_ROWS, start + count - at)
                with self._disk():
                    self._file.write(np.ascontiguousarray(held[:, at : at + size]).data)
                runs.append((self.size, size, 0, size, tick, 0))
                self.size += size
        self._runs.append(np.array(runs, RUN))
        self._count = 0

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TrainingError(
                f"Cannot keep the encoded rows in {self._folder}: {error.strerror}. "
                "Name a folder with room with --cache-dir."
            ) from None
