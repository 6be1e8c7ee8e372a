"""At 2% clicks and `--negative-rate 0.1`: mean prediction over the true rate, by every way out.

The log is synthetic, so the true rate is the mean of its planted probabilities.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa

import freshctr
from benchmarks.ours.commands import FRESHCTR
from benchmarks.servers import listening
from freshctr.logs.synthetic import ad_log

RATE, DAYS, TEST_ROWS, CALL_ROWS = 0.1, 7, 50_000, 1000
SETTINGS = {"search": False, "threads": 1}


def served(folder: Path, rows: pa.Table) -> np.ndarray:
    """The scores of `freshctr serve`."""
    dicts = rows.set_column(0, "time", rows["time"].cast("string")).to_pylist()
    with listening(FRESHCTR, "serve", folder, "--workers", 1) as server:
        calls = (dicts[start : start + CALL_ROWS] for start in range(0, len(dicts), CALL_ROWS))
        return np.concatenate(
            [server.post("/predict", {"rows": c})["probabilities"] for c in calls]
        )


def exported(model: Any, path: Path, rows: pa.Table) -> np.ndarray:
    """The scores of the export, in ONNX Runtime."""
    session = onnxruntime.InferenceSession(freshctr.export_onnx(model, path).path)
    kinds = {"tensor(string)": "string", "tensor(float)": "float32", "tensor(int64)": "int64"}
    inputs = {i.name: rows[i.name].cast(kinds[i.type]).to_numpy() for i in session.get_inputs()}
    return session.run(["probability"], inputs)[0]


def ratios(day_rows: int, seed: int, upstream: bool, work: Path) -> dict[str, float]:
    """With the non-clicks dropped in training, or from the log before it."""

    def days(first: int, count: int) -> pa.Table:
        log = ad_log(count, day_rows, first_day=first, click_rate=0.02, seed=seed)
        is_kept = np.random.default_rng([seed, first]).random(len(log)) < RATE
        return log.filter(is_kept | (log["click"].to_numpy() > 0)) if upstream else log

    def ratio(scores: np.ndarray, test: pa.Table) -> float:
        return float(scores.mean() / test["probability"].to_numpy().mean())

    test, later = (
        ad_log(1, TEST_ROWS, first_day=day, click_rate=0.02, seed=seed, truth=True)
        for day in (DAYS, DAYS + 1)
    )
    log, rate = days(0, DAYS), {"sampled_rate" if upstream else "negative_rate": RATE}
    model = freshctr.train(log, out=work / "model", **SETTINGS, **rate)
    student = freshctr.shrink(model, log, max_memory="64KB", **SETTINGS)
    updated = freshctr.update(model, days(DAYS, 1), threads=1)
    return {
        "Python": ratio(model.predict(test), test),
        "Server": ratio(served(work / "model", test), test),
        "Export": ratio(exported(model, work / "model.onnx", test), test),
        "Student": ratio(student.predict(test), test),
        "Updated": ratio(updated.predict(later), later),
    }


def main() -> None:
    """Print a line for each kind of sampling and each seed."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="in a day")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for flag in ("--negative-rate", "--sampled-rate"):
            for seed in range(arguments.seeds):
                found = ratios(arguments.rows, seed, flag == "--sampled-rate", Path(work))
                cells = (f"{name} {value:.3f}" for name, value in found.items())
                print(f"{flag} {RATE}, seed {seed}:", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
