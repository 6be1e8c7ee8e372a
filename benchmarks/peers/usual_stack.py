"""`/rank` as it is usually built: FastAPI, hashing in Python, and ONNX Runtime in INT8.

It has freshctr's id map, table and network, and it too hashes the context only once.
"""

import json
import os
from pathlib import Path

import mmh3
import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

WORK = Path(os.environ["WORK"])
PLAN = json.loads((WORK / "plan.json").read_text())
FIELDS = [
    (name, field["seed"], dict(field["rows"]), field["missing"])
    for name, field in PLAN["fields"].items()
]
_, MEANS, SCALES, *_ = np.array(list(PLAN["numbers"].values()), np.float32).T

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(WORK / "int8.onnx", options)
app = FastAPI()

Row = dict[str, str | float | None]


class Ranking(BaseModel):
    """A request."""

    context: Row
    candidates: list[Row]


class Scores(BaseModel):
    """A reply."""

    probabilities: list[float]


@app.post("/rank")
async def rank(request: Ranking) -> Scores:
    """Score each candidate in the context."""

    def rows(name: str) -> list[Row]:
        return [request.context] if name in request.context else request.candidates

    slots = np.empty((len(request.candidates), len(FIELDS)), np.int32)
    for index, (name, seed, owned, missing) in enumerate(FIELDS):
        slots[:, index] = [
            owned.get(mmh3.hash(row[name], seed, False), missing + 1) if row[name] else missing
            for row in rows(name)
        ]
    numbers = np.empty((len(slots), len(MEANS)), np.float32)
    for index, name in enumerate(PLAN["numbers"]):
        numbers[:, index] = [row[name] or 0 for row in rows(name)]
    numbers = (np.log1p(np.maximum(numbers, 0)) - MEANS) * SCALES
    (scores,) = session.run(None, {"slots": slots, "numbers": numbers})
    return Scores(probabilities=scores.tolist())
