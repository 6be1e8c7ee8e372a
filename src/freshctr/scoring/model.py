"""A model that scores raw rows."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from freshctr.artifact.model import Artifact
from freshctr.errors import InputError, ModelError
from freshctr.features.cells import NO_TIME, RowReader, chunk_cells
from freshctr.features.keys import Cells
from freshctr.kernels.threads import in_parts, thread_count
from freshctr.logs import Chunk, table_chunk, time_value, wall_clock_now
from freshctr.logs.tables import table_columns
from freshctr.scoring.backends import Runtime, open_backend

_SCALARS = frozenset([str, int, float, bool, type(None)])
_FEW_ROWS = 32
_ROWS_FOR_A_THREAD = 512
_PIECE = 2048
"""Rows encoded at once: few enough that their keys stay in the cache."""
_MOST_CELLS = 2**21


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> "Model":
    """Open a saved model. `threads` limits the cores that one large call may use."""
    return Model(Artifact.read(path), threads=threads, source=Path(path).absolute())


class Model:
    """Click probabilities for raw rows. Any number of threads may call one model."""

    def __init__(
        self,
        artifact: Artifact,
        *,
        threads: int | None = None,
        runtime: Runtime = "auto",
        source: Path | None = None,
    ) -> None:
        self.artifact, self.manifest, self.encoder = artifact, artifact.manifest, artifact.encoder
        self.input_schema = self.manifest.log
        self.uses_time = any(field.kind == "calendar" for field in self.encoder.fields)
        self.threads = thread_count(threads)
        self.backend = open_backend(artifact, runtime)
        self._source = source
        self._layout = self.encoder.layout
        has_lists = any(column.kind == "list" for column in self.input_schema.columns)
        self._row_reader = None if has_lists else RowReader(self._layout)

    @property
    def version(self) -> str | None:
        """A digest of the folder that the model was loaded from."""
        return self.artifact.version

    def predict(self, rows: Any) -> np.ndarray:
        """A float32 probability for each row.

        Args:
            rows: A pandas, Polars or Arrow table, a dict of columns or a list of dicts. Columns
                are matched by name. A row without the time column is scored as of now.
        """
        if isinstance(rows, dict) and _SCALARS.issuperset(map(type, rows.values())):
            rows = [rows]
        if isinstance(rows, list) and 0 < len(rows) <= _FEW_ROWS and self._row_reader:
            with suppress(LookupError, TypeError, InputError):  # The general way names the fault.
                return self.score_cells(self._row_reader.cells(rows, self._times(rows)), len(rows))
        return self.score_chunk(table_chunk(rows, self.input_schema, timed=self.uses_time))

    def rank(self, context: Mapping[str, Any], candidates: Any) -> np.ndarray:
        """The probability of each candidate, as `predict` gives it with `context` in every row."""
        if isinstance(candidates, Sequence):
            return self.predict([{**context, **candidate} for candidate in candidates])
        shared = {name: [value] for name, value in context.items()}
        return self.predict({**shared, **table_columns(candidates)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a folder, which may be absent, empty or another model."""
        artifact = self.artifact
        if self._source and artifact.state is None:  # Loading left the training state on disk.
            with suppress(ModelError):
                whole = Artifact.read(self._source, training=True)
                artifact = whole if whole.version == self.version else artifact
        artifact.write(path)

    def score_chunk(self, chunk: Chunk) -> np.ndarray:
        """The probabilities of rows that were read with `input_schema`."""
        step = max(_MOST_CELLS // max(self._layout.size, 1), _PIECE)
        if chunk.size <= step:
            return self.score_cells(chunk_cells(chunk, self._layout), chunk.size)
        parts = [_slice(chunk, start, step) for start in range(0, chunk.size, step)]
        return np.concatenate([self.score_chunk(part) for part in parts])

    def score_cells(self, cells: Cells, size: int) -> np.ndarray:
        """The probabilities of `size` rows in plain buffers."""
        out = np.empty(size, np.float32)

        def score(start: int, stop: int) -> None:
            for first in range(start, stop, _PIECE):
                last = min(first + _PIECE, stop)
                encoded = self.encoder.encode(self._layout.keys(cells, first, last))
                self.backend.score(encoded, out[first:last])

        in_parts(score, size, min(self.threads, size // _ROWS_FOR_A_THREAD))
        return out

    def _times(self, rows: list[Mapping[str, Any]]) -> np.ndarray:
        schema = self.input_schema
        if not self.uses_time:
            return NO_TIME
        if schema.time is None:
            return np.array([wall_clock_now(schema)])
        return np.array([time_value(row[schema.time], schema) for row in rows])


def _slice(chunk: Chunk, start: int, size: int) -> Chunk:
    def part(values: Any) -> Any:
        return values if values is None or len(values) == 1 else values[start : start + size]

    columns = {name: part(array) for name, array in chunk.columns.items()}
    size = min(size, chunk.size - start)
    return replace(chunk, size=size, columns=columns, time=part(chunk.time))
