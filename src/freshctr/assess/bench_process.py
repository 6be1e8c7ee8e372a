"""What a model costs a process that does nothing else."""

import gc
import subprocess
import sys
import time
from pathlib import Path

from freshctr.artifact.memory import memory
from freshctr.artifact.model import Artifact
from freshctr.assess.bench_rows import made_up_rows
from freshctr.config import Record
from freshctr.errors import ModelError
from freshctr.scoring.backends import Runtime
from freshctr.scoring.model import Model

_STATUS = Path("/proc/self/status")
_COPIED_BYTES, _MOST_COPIES = 2**25, 64


class Footprint(Record):
    """Measured in a fresh process. Memory is in bytes, and known on Linux only."""

    load_seconds: float
    """Reading the folder, checking it and opening the back end, with freshctr imported."""
    first_call_seconds: float
    """The first row, which also loads the compiled kernels."""
    peak_resident_bytes: int | None
    """The whole process, Python and the libraries included, after scoring the largest batch."""
    resident_growth_bytes: int | None
    """What each further copy of the model adds to the process."""


def footprint(folder: Path, runtime: Runtime, threads: int, batch_size: int) -> Footprint:
    """Load a saved model and score a batch, in a process of its own."""
    arguments = [str(folder.absolute()), runtime, str(threads), str(batch_size)]
    command = [sys.executable, "-P", "-m", __name__, *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        last_words = finished.stderr.strip().rpartition("\n")[2] or f"status {finished.returncode}"
        raise ModelError(f"A fresh process could not score with {folder}: {last_words}")
    return Footprint.model_validate_json(finished.stdout)


def _measure(folder: str, runtime: Runtime, threads: int, batch_size: int) -> Footprint:
    def load() -> Model:
        return Model(Artifact.read(folder), threads=threads, runtime=runtime)

    started = time.perf_counter()
    model = load()
    load_seconds = time.perf_counter() - started
    started = time.perf_counter()
    one_row = made_up_rows(model, 1).raw
    model.predict(one_row)
    first_call_seconds = time.perf_counter() - started
    model.predict(made_up_rows(model, batch_size).raw)
    peak = _resident("VmHWM")

    # A small model would hide in memory that the process has freed, so the first copies fill that.
    count = min(_COPIED_BYTES // memory(model.artifact) + 1, _MOST_COPIES)
    copies = [load() for _ in range(count * (count > 1))]
    before = _resident("VmRSS")
    copies += [load() for _ in range(count)]
    after = _resident("VmRSS")
    return Footprint(
        load_seconds=load_seconds,
        first_call_seconds=first_call_seconds,
        peak_resident_bytes=peak,
        resident_growth_bytes=(after - before) // count if before and after else None,
    )


def _resident(name: str) -> int | None:
    """A figure of the kernel's. `getrusage` would count the parent's memory in the peak."""
    gc.collect()
    lines = _STATUS.read_text().splitlines() if _STATUS.exists() else []
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith(name)), None)


if __name__ == "__main__":
    path, name, *counts = sys.argv[1:]
    sys.stdout.write(_measure(path, name, *map(int, counts)).model_dump_json())  # type: ignore[arg-type]
