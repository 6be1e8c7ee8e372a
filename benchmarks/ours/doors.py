"""Each job through each interface, on one of the `shapes`. Every function gives its seconds."""

import json
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import pyarrow as pa

import freshctr
from benchmarks.ours.commands import FRESHCTR, run_command
from benchmarks.servers import listening
from benchmarks.shapes import files
from benchmarks.workload import Result, Workload

CALL_ROWS = 1_000
ROLES = {"label": "click", "time": "shown"}
_COMMANDS = {
    "inspect": "inspect {log} --label click --time shown",
    "train": "train {log} --label click --time shown --no-search --out {model}",
    "search": "train {log} --label click --time shown --out {out}",
    "update": "update {model} {next} --out {out}",
    "evaluate": "evaluate {model} {log}",
    "predict": "predict {model} {log} --out {out}.csv",
    "backtest": "backtest {log} --label click --time shown --folds 2 --scheme linear",
    "shrink": "shrink {model} {log} --no-search --out {out}",
    "export": "export {model} --out {out}.onnx",
}


def _model(workload: Workload, shape: str) -> Path:
    return files(workload, shape)[0].with_name("model")


def _table(workload: Workload, shape: str) -> pa.Table:
    return pa.ipc.open_file(files(workload, shape)[2]).read_all()


def _as(form: str, table: pa.Table) -> Any:
    if form == "Polars":
        import polars

        return polars.from_arrow(table)
    return table.to_pandas() if form == "pandas" else table


def _median(workload: Workload, call: Callable[[Any], object], inputs: list[Any]) -> Result:
    return {"seconds": 1 / workload.rate(call, inputs, 1)["rows_per_second"]}


def _once(call: Callable[[Any], object], rows: Any) -> Result:
    """After a small call, which does the imports."""
    call(rows[:CALL_ROWS])
    start = time.perf_counter()
    call(rows)
    return {"seconds": time.perf_counter() - start}


def command(workload: Workload, shape: str, name: str) -> Result:
    """A whole process."""
    log, next_day, _ = files(workload, shape)
    paths = {"log": log, "next": next_day, "model": _model(workload, shape)}
    words = [word.format(**paths, out=log.with_name(name)) for word in _COMMANDS[name].split()]
    return {"seconds": run_command(*words)[0]}


def train(workload: Workload, shape: str, form: str) -> Result:
    """`freshctr.train` on a table in memory."""
    rows = _as(form, _table(workload, shape))
    return _once(lambda rows: freshctr.train(rows, **ROLES, search=False), rows)


def predict(workload: Workload, shape: str, form: str) -> Result:
    """`Model.predict` on the whole log, as a table in memory."""
    model = freshctr.load(_model(workload, shape))
    return _median(workload, model.predict, [_as(form, _table(workload, shape))])


def classifier(workload: Workload, shape: str, method: str) -> Result:
    """`CTRClassifier` on a data frame."""
    frame, estimator = _table(workload, shape).to_pandas(), freshctr.sklearn.CTRClassifier(time=0)
    clicks = frame.pop("click")
    if method == "fit":
        return _once(lambda rows: estimator.fit(rows, clicks[: len(rows)]), frame)
    estimator.fit(frame[:CALL_ROWS], clicks[:CALL_ROWS])
    estimator.model_ = freshctr.load(_model(workload, shape))
    return _median(workload, estimator.predict_proba, [frame])


def _calls(workload: Workload, shape: str, verb: str) -> list[dict[str, Any]]:
    """The arguments of some live calls. In `rank`, every other column is the context's."""
    table = _table(workload, shape).drop_columns("click")[: 10 * CALL_ROWS]
    table = table.set_column(0, "shown", table["shown"].cast(pa.string()))
    parts = [table[start : start + CALL_ROWS] for start in range(0, len(table), CALL_ROWS)]
    if verb == "predict":
        return [{"rows": part.to_pylist()} for part in parts]
    shared = table.column_names[::2]
    return [
        {
            "context": part.select(shared)[:1].to_pylist()[0],
            "candidates": part.drop_columns(shared).to_pylist(),
        }
        for part in parts
    ]


def dicts(workload: Workload, shape: str, verb: str) -> Result:
    """`Model.predict` or `Model.rank` on a list of dicts."""
    method = getattr(freshctr.load(_model(workload, shape)), verb)
    return _median(workload, lambda call: method(**call), _calls(workload, shape, verb))


def http(workload: Workload, shape: str, verb: str) -> Result:
    """The same calls as JSON, to one worker."""
    bodies = [json.dumps(call).encode() for call in _calls(workload, shape, verb)]
    with listening(FRESHCTR, "serve", _model(workload, shape), "--workers", 1) as server:
        connection = HTTPConnection("127.0.0.1", server.port)

        def post(body: bytes) -> None:
            connection.request("POST", f"/{verb}", body, {"Content-Type": "application/json"})
            reply = connection.getresponse().read()
            assert reply.startswith(b'{"probabilities"'), reply

        return _median(workload, post, bodies)
