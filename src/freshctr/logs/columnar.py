"""Parquet and Arrow files."""

from collections.abc import Iterator

import pyarrow as pa

from freshctr.logs.files import File, StandardInput
from freshctr.logs.source import BATCH_ROWS, Batch, Request, numbered


def _seekable(file: File) -> pa.NativeFile:
    return pa.BufferReader(_read_all(file)) if isinstance(file, StandardInput) else file.open()


def _read_all(pipe: StandardInput) -> bytes:
    stream = pipe.open()
    pipe.kept = bytearray(b"".join(iter(lambda: stream.read(2**24), b"")))
    return bytes(pipe.kept)


class ParquetSource:
    """A Parquet file."""

    def __init__(self, file: File) -> None:
        from pyarrow import parquet

        self._file = file
        with _seekable(file) as raw:
            self.names = parquet.ParquetFile(raw).schema_arrow.names

    def batches(self, request: Request) -> Iterator[Batch]:
        from pyarrow import parquet

        with _seekable(self._file) as raw:
            reader = parquet.ParquetFile(raw, pre_buffer=False, buffer_size=2**18)
            read = 0
            for part in reader.iter_batches(BATCH_ROWS, columns=request.columns or self.names[:1]):
                rows = numbered(read + 1, len(part))
                read += len(part)
                columns = {name: part[name] for name in request.columns}
                yield Batch(columns, rows, read / max(reader.metadata.num_rows, 1))


class ArrowSource:
    """An Arrow file (Feather) or stream."""

    def __init__(self, file: File, is_stream: bool) -> None:
        self._file = file
        self._open = pa.ipc.open_stream if is_stream else pa.ipc.open_file
        with _seekable(file) as raw:
            self.names = self._open(raw).schema.names

    def batches(self, request: Request) -> Iterator[Batch]:
        with _seekable(self._file) as raw:
            read = 0
            for part, done in self._parts(raw):
                columns = {name: part[name] for name in request.columns}
                yield Batch(columns, numbered(read + 1, len(part)), done)
                read += len(part)

    def _parts(self, raw: pa.NativeFile) -> Iterator[tuple[pa.RecordBatch, float]]:
        reader = self._open(raw)
        if isinstance(reader, pa.RecordBatchStreamReader):
            return ((part, raw.tell() / raw.size()) for part in reader)
        count = reader.num_record_batches
        return ((reader.get_batch(index), (index + 1) / count) for index in range(count))
