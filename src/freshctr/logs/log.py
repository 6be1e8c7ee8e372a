"""A log: files or a table, read as chunks."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from freshctr.config import LogSettings
from freshctr.errors import InputError
from freshctr.logs.arrays import BadValuesError
from freshctr.logs.chunk import Chunk
from freshctr.logs.clock import column_reading
from freshctr.logs.convert import Converter
from freshctr.logs.files import File, find_files
from freshctr.logs.infer import infer_schema
from freshctr.logs.names import find_name
from freshctr.logs.part import Part
from freshctr.logs.sample import malformed, take_sample
from freshctr.logs.schema import Schema
from freshctr.logs.source import Batch, Request
from freshctr.logs.time_formats import best_readings


def open_log(data: Any, *, skip_bad_rows: bool = False) -> "Log":
    """Open a log.

    Args:
        data: A path, folder or glob, "-" for standard input, or a sequence of those; or a pandas,
            Polars or Arrow table, a dict of columns or a list of dicts.
        skip_bad_rows: Count the rows that cannot be read and go on, rather than stop.
    """
    places = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(places, list | tuple) and all(isinstance(p, str | os.PathLike) for p in places):
        if not places:
            raise InputError("The log is empty: no files or rows were given.")
        return Log(find_files(places), None, skip_bad_rows)
    return Log([], data, skip_bad_rows)


class Log:
    """Rows that can be streamed any number of times."""

    def __init__(self, files: list[File], table: Any, skip_bad_rows: bool) -> None:
        self.files = files
        """In reading order, each with a `name`, `path` and `size`. A table has none."""
        self.progress = 0.0
        """The share of the log's bytes that the current pass has read."""
        self.skipped_rows = 0
        """Rows that the current pass has left out."""
        self._skip_bad_rows = skip_bad_rows
        self._parts = {
            is_criteo: [Part(file, is_criteo=is_criteo) for file in files]
            for is_criteo in (False, True)
        }
        if not files:
            self._parts = dict.fromkeys((False, True), [Part(None, table)])  # noqa: RUF024

    def infer_schema(self, settings: LogSettings) -> Schema:
        """The role of each column, from the settings and a sample of the first rows."""
        return infer_schema(self._parts[settings.format == "criteo"], settings, self._skip_bad_rows)

    def chunks(
        self,
        schema: Schema,
        *,
        labelled: bool = True,
        timed: bool = True,
        extra: Sequence[str] = (),
    ) -> Iterator[Chunk]:
        """The rows in order.

        Args:
            schema: The columns to read, and what they mean.
            labelled: Also read the label, weight and impressions.
            timed: Also read the time, if the schema has a clock.
            extra: Columns to pass on as they are.
        """
        parts = self._parts[schema.format == "criteo"]
        if not any(part.source for part in parts):
            raise InputError(f"{parts[0].name} is empty.")
        self.progress, self.skipped_rows = 0.0, 0
        reading = _Pass(self, parts, schema, self._skip_bad_rows)
        total, before = sum(part.size for part in parts) or 1, 0
        for part in parts:
            if part.source:
                for chunk, done in reading.chunks(part, labelled, timed, extra):
                    self.progress = (before + done * part.size) / total
                    yield chunk
            before += part.size
        reading.finish()
        self.progress = 1.0


class _Pass:
    """One reading of a log, and what it has met so far."""

    def __init__(self, log: Log, parts: list[Part], schema: Schema, skip_bad_rows: bool) -> None:
        self._log, self._parts, self._schema = log, parts, schema
        self._skip_bad_rows = skip_bad_rows
        self._first_fault: InputError | None = None
        self._has_rows = False
        self._non_click: float | None = None
        self._time_format_checked = bool(schema.time_format) or schema.clock != "calendar"

    def chunks(
        self, part: Part, labelled: bool, timed: bool, extra: Sequence[str]
    ) -> Iterator[tuple[Chunk, float]]:
        schema = self._schema
        converter = Converter(part, schema, labelled, timed, extra)
        # Where a row would have a label or a time, one without any value is only a gap.
        anchored = any(name and find_name(name, part.names) for name in (schema.label, schema.time))
        bad_row = partial(self._bad_row, part)
        request = Request(converter.columns, converter.numbers, bad_row, not anchored)
        for batch in part.batches(request):
            if chunk := self._convert(part, batch, converter):
                self._has_rows = True
                yield chunk, batch.done

    def finish(self) -> None:
        if self._first_fault and not self._has_rows:
            raise InputError(f"No row can be read. {self._first_fault}")

    def _convert(self, part: Part, batch: Batch, converter: Converter) -> Chunk | None:
        while len(batch):
            try:
                return self._with_binary_labels(converter.chunk(batch))
            except BadValuesError as error:
                if error.column == self._schema.time and self._learn_time_format():
                    converter.schema = self._schema
                    continue
                fault = part.fault(int(batch.rows[error.first]), str(error), error.column)
                self._skip(fault, int(error.bad.sum()))
                batch = batch.select(~error.bad)
        return None

    def _learn_time_format(self) -> bool:
        """Whether these times, unlike those that gave the schema, turn out to need a format."""
        name = self._schema.time
        if self._time_format_checked or not name:
            return False
        self._time_format_checked = True
        values = take_sample(self._parts, [name], skip_bad_rows=True).columns[name]
        if not best_readings(values.plain) - {"clear", "days"}:
            return False
        self._schema = self._schema.replace(time_format=column_reading(self._parts, name, values))
        return True

    def _with_binary_labels(self, chunk: Chunk) -> Chunk:
        """Non-clicks as 0. A log may write them as 0 or as -1, but both would be three classes."""
        label = chunk.label
        if label is None or self._schema.impressions or label.min() == 1:
            return chunk
        if self._non_click is None:
            self._non_click = float(label[(label < 1).argmax()])
        if (other := (label < 1) & (label != self._non_click)).any():
            error = BadValuesError("the labels hold both 0 and -1; write non-clicks one way", other)
            error.column = self._schema.label or ""
            raise error
        return replace(chunk, label=np.maximum(label, 0))

    def _bad_row(self, part: Part, row: int, reason: str) -> None:
        self._skip(malformed(part, row, reason), 1)

    def _skip(self, fault: InputError, rows: int) -> None:
        if not self._skip_bad_rows:
            raise fault from None
        self._first_fault = self._first_fault or fault
        self._log.skipped_rows += rows
