"""Time an exported graph beside the scorer, on the same raw rows and one thread each."""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import freshctr
from freshctr.logs import open_log

BATCHES = (1, 100, 4096)


def best_seconds(call: Callable[[], object]) -> float:
    """The time of one call, in the best of five runs."""
    timer = timeit.Timer(call)
    calls, _ = timer.autorange()
    return min(timer.repeat(5, calls)) / calls


def main() -> None:
    """Print the largest difference on the log's first rows, and a line for each batch size."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.exported", description=__doc__)
    parser.add_argument("model", help="a saved model without list columns, in UTC")
    parser.add_argument("log")
    arguments = parser.parse_args()
    model = freshctr.load(arguments.model, threads=1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        exported = freshctr.export_onnx(model, Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(exported.path, options)
    chunk = next(iter(open_log(arguments.log).chunks(model.input_schema)))
    columns = {name: array.to_numpy(zero_copy_only=False) for name, array in chunk.columns.items()}
    types = {"string": object, "float32": np.float32, "int64": np.int64}
    feed = {i.name: columns.get(i.name, chunk.time).astype(types[i.type]) for i in exported.inputs}
    difference = np.abs(session.run(None, feed)[0] / model.score_chunk(chunk) - 1).max()
    print(f"{exported.bytes:,} bytes; on {chunk.size:,} rows, differs by at most {difference:.1e}")
    print("\n| Rows | Graph, µs | `predict`, µs |\n|--:|--:|--:|")
    for size in BATCHES:
        rows = {name: values[:size] for name, values in feed.items()}
        graph = best_seconds(partial(session.run, None, rows))
        scorer = best_seconds(partial(model.predict, rows))
        print(f"| {size:,} | {graph * 1e6:,.0f} | {scorer * 1e6:,.0f} |")


if __name__ == "__main__":
    main()
