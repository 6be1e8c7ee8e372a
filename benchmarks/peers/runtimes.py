"""ONNX Runtime and OpenVINO, with the table and network that freshctr trained in their graph."""

from collections.abc import Callable

import numpy as np

from benchmarks.workload import Result, Workload, in_batches


def _time(workload: Workload, score: Callable[[dict], np.ndarray], batch: int) -> Result:
    arrays = workload.arrays("encoded")
    everything = {name: arrays[name] for name in ("slots", "numbers")}
    feeds = [dict(zip(everything, x, strict=True)) for x in in_batches(batch, *everything.values())]
    return workload.rate(score, feeds, batch) | workload.quality(score(everything))


def onnx_runtime(workload: Workload, batch: int, precision: str) -> Result:
    """In fp32, or after its dynamic quantisation of the products. A quantised table is slower."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    graph = workload.work / "fp32.onnx"
    if precision == "int8":
        quantize_dynamic(graph, graph := workload.work / "int8.onnx", ["MatMul", "Gemm"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = workload.threads
    session = onnxruntime.InferenceSession(graph, options)
    return _time(workload, lambda feed: session.run(None, feed)[0], batch)


def open_vino(workload: Workload, batch: int) -> Result:
    """In the precision that it picks for the CPU."""
    import openvino

    options = {"INFERENCE_NUM_THREADS": workload.threads, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.compile_model(
        workload.work / "fp32.onnx", "CPU", options
    ).create_infer_request()
    return _time(workload, lambda feed: request.infer(feed, share_inputs=True)[0], batch)
