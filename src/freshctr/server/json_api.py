"""`/predict` and `/rank`: plain JSON."""

from typing import Any

import numpy as np

from freshctr.errors import InputError
from freshctr.scoring.model import Model
from freshctr.server.messages import Reply, Request, check_rows, json_object, json_reply


def predict(model: Model, request: Request, max_rows: int) -> tuple[np.ndarray, Reply]:
    """Answers `{"rows": [{...}]}`."""
    document = json_object(request.body)
    return _answer(model, model.predict(_rows(document, "rows", max_rows)))


def rank(model: Model, request: Request, max_rows: int) -> tuple[np.ndarray, Reply]:
    """Answers `{"context": {...}, "candidates": [{...}]}`."""
    document = json_object(request.body)
    candidates = _rows(document, "candidates", max_rows)
    if not isinstance(context := document.get("context"), dict):
        raise InputError('The body must have "context": an object of the columns that are shared.')
    return _answer(model, model.rank(context, candidates))


def example_row(model: Model) -> dict[str, Any]:
    """Made-up values that the model accepts."""
    values = {"id": "123", "number": 1, "list": ["123"]}
    return {column.name: values[column.kind] for column in model.input_schema.columns}


def example_ranking(model: Model) -> dict[str, Any]:
    """The body of a call to `/rank`, with the last column in the candidates."""
    *shared, own = example_row(model).items()
    return {"context": dict(shared), "candidates": [dict([own])]}


def _rows(document: dict[str, Any], key: str, limit: int) -> list[Any]:
    rows = document.get(key)
    if not isinstance(rows, list):
        raise InputError(f'The body must have "{key}": a list of objects, one for each row.')
    check_rows(len(rows), limit)
    return rows


def _answer(model: Model, scores: np.ndarray) -> tuple[np.ndarray, Reply]:
    return scores, json_reply({"probabilities": scores, "model_version": model.version})
