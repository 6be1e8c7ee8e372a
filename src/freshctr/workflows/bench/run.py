"""What `bench` runs and reports. It needs torch only for a GPU."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from freshctr.artifact.model import Artifact
from freshctr.assess.bench.benchmark import Benchmark, bench
from freshctr.errors import InputError
from freshctr.logs import Log
from freshctr.reports import (
    Block,
    Column,
    Document,
    KeyFigure,
    KeyFigures,
    Note,
    Table,
    format_bytes,
    format_seconds,
)
from freshctr.scoring.backends import Runtime
from freshctr.scoring.model import Model


def checked_runtime(name: Any) -> Runtime:
    """A runtime that a user named."""
    if name not in get_args(Runtime):
        raise InputError(f"There is no runtime {name!r}: choose {', '.join(get_args(Runtime))}.")
    return name


@contextmanager
def deployed(artifact: Artifact, runtime: Runtime) -> Iterator[Path | None]:
    """The model's export for the runtime `onnx`, and otherwise nothing."""
    if runtime != "onnx":
        yield None
        return
    from freshctr.export.write import export_onnx

    with tempfile.TemporaryDirectory(prefix="freshctr-") as folder:
        yield export_onnx(Model(artifact, threads=1), Path(folder, "model.onnx")).path


def run_bench(
    folder: Path, log: Log | None, runtime: Runtime, device: str = "cpu", **options: Any
) -> Benchmark:
    """Measure a saved model as it would be deployed; see `bench` for the options."""
    if device not in ("cpu", "cuda"):
        raise InputError(f"There is no device {device!r}: choose cpu or cuda.")
    if device == "cuda":
        from freshctr.training.machine import choose_device
        from freshctr.workflows.bench.device import with_device

        name, model = choose_device(device), Artifact.read(folder, training=True)
        result = run_bench(folder, log, runtime, **options)
        return with_device(result, model, log, name, options["seconds"], options["calls"])
    artifact = Artifact.read(folder)
    if runtime == "fused" and isinstance(artifact.network, bytes):
        raise InputError(f"{folder} has an fp32 network, and the fused kernel runs only INT8 ones.")
    with deployed(artifact, runtime) as graph:
        del artifact
        return bench(folder, log, runtime=runtime, graph=graph, **options)


def bench_document(result: Benchmark, folder: Path) -> Document:
    """The sizes, and a line for each timing."""
    size, process = result.size, result.footprint
    figures = [
        KeyFigure("Table", size.table_bytes, format_bytes),
        KeyFigure("Files", size.file_bytes, format_bytes, "without training/"),
        KeyFigure("Memory", size.memory_bytes, format_bytes, "the files, and the index"),
        KeyFigure("Parameters", size.parameters, ","),
    ]
    if process:
        first_call = f"then {format_seconds(process.first_call_seconds)} for the first call"
        figures += [
            KeyFigure("Resident", process.resident_growth_bytes, format_bytes, "for each copy"),
            KeyFigure("Peak", process.peak_resident_bytes, format_bytes, "of a fresh process"),
            KeyFigure("Load", process.load_seconds, format_seconds, first_call),
        ]
    if result.device and result.device.peak_bytes:
        figures.append(KeyFigure("GPU", result.device.peak_bytes, format_bytes, result.device.name))
    columns = [
        Column("From"),
        Column("Batch", ","),
        *(Column(name, format_seconds) for name in ("p50", "p95", "p99")),
        Column("Rows/s", ",.0f"),
        Column("Calls", ","),
    ]
    sources = {"raw": "raw values", "encoded": "encoded ids", "device": "encoded ids, GPU"}
    rows: list[list[Any]] = [
        [sources[t.source], t.batch_size, t.p50, t.p95, t.p99, t.rows_per_second, len(t.samples)]
        for t in result.timings
    ]
    caption = f"Runtime {result.runtime}; threads {result.threads}; {result.rows:,} rows in turn."
    blocks: list[Block] = [KeyFigures(figures), Table("Latency", columns, rows, caption=caption)]
    if not result.real_rows:
        blocks.append(Note("The rows are made up. Give a LOG to time the model on real ones."))
    return Document("Serving costs", blocks, str(folder))
