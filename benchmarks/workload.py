"""The work that every contestant does, and how it is timed. Both environments import this."""

import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

DIM = 16
HIDDEN = (256, 128, 64)
BATCH = 8192
MAX_ROWS = 2**18
MIN_COUNT = 10
NUMBERS = [f"I{index}" for index in range(1, 14)]
FIELDS = [f"C{index}" for index in range(1, 27)]
STRETCHES, LEAST_CALLS = 5, 3
STARTED = time.perf_counter()

Result = dict[str, float]


@dataclass(frozen=True)
class Workload:
    """Criteo day files: all but the last train, and the second half of the last tests."""

    log: Path
    work: Path
    """A scratch folder, where the preparing jobs leave their files."""
    threads: int
    seconds: float
    """How long to time a repeated call."""

    @property
    def days(self) -> list[Path]:
        return sorted(self.log.glob("day_*"), key=lambda day: int(day.stem.removeprefix("day_")))

    @property
    def train_days(self) -> list[Path]:
        return self.days[:-1]

    @property
    def test_day(self) -> Path:
        return self.work / self.days[-1].stem

    @property
    def scores(self) -> Path:
        return self.work / "scores.csv"

    def first_rows(self, count: int) -> Path:
        """A day file of the first test rows."""
        path = self.work / f"first-{count}" / self.test_day.name
        path.parent.mkdir(exist_ok=True)
        with self.test_day.open("rb") as lines:
            path.write_bytes(b"".join(islice(lines, count)))
        return path

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """What a preparing job saved."""
        return dict(np.load(self.work / f"{name}.npz"))

    def rate(self, call: Callable[[Any], object], batches: Sequence[Any], rows: int) -> Result:
        """Rows a second in the median call of the quietest stretch, after a warm-up.

        A virtual machine's neighbours slow it for seconds at a time, and never speed it up.
        """
        upcoming = cycle(batches)
        for seconds, least in ((self.seconds / 4, 1), (self.seconds, LEAST_CALLS)):
            times, end = [], time.perf_counter() + seconds
            while len(times) < least or time.perf_counter() < end:
                batch, start = next(upcoming), time.perf_counter()
                call(batch)
                times.append(time.perf_counter() - start)
        stretches = np.array_split(times, min(len(times) // LEAST_CALLS, STRETCHES))
        return {"rows_per_second": rows / float(min(map(np.median, stretches)))}

    def whole_process(self, seconds: float, peak_kilobytes: int) -> Result:
        """The figures of one run from the training days to a saved model."""
        rows = int(self.arrays("test")["train_rows"])
        return {
            "rows_per_second": rows / seconds,
            "seconds": seconds,
            "peak_gb": peak_kilobytes * 1024 / 1e9,
        }

    def quality(self, probabilities: np.ndarray) -> Result:
        """AUC and log loss on the test rows."""
        return quality(self.arrays("test")["labels"], probabilities)


def used_so_far() -> tuple[float, int]:
    """Seconds since this job began, imports included, and its peak memory in kilobytes."""
    return time.perf_counter() - STARTED, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def in_batches(size: int, *columns: Any) -> list[tuple[Any, ...]]:
    """The full batches of some arrays of equal length."""
    starts = range(0, len(columns[0]) - size + 1, size)
    return [tuple(column[start : start + size] for column in columns) for start in starts]


def quality(labels: np.ndarray, probabilities: np.ndarray) -> Result:
    """AUC and log loss, from scikit-learn for every contestant."""
    from sklearn.metrics import log_loss, roc_auc_score

    return {
        "auc": float(roc_auc_score(labels, probabilities)),
        "log_loss": float(log_loss(labels, probabilities.astype(np.float64))),
    }
