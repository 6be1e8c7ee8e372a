"""A text file, compressed or not, as blocks of whole lines in UTF-8."""

import codecs
import json
from collections.abc import Iterator
from typing import Any, Self

import pyarrow as pa

from freshctr.errors import InputError
from freshctr.logs.files import File
from freshctr.logs.limits import MAX_ROW_BYTES

BLOCK_BYTES = 6 * 2**20
_CODECS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"BZh9": "bz2",
}


class TextFile:
    """A file whose compression and encoding are known from its first bytes."""

    def __init__(self, file: File, magic: bytes) -> None:
        self.file = file
        self.codec = next(
            (codec for start, codec in _CODECS.items() if magic.startswith(start)), None
        )
        with file.open() as raw:
            self.start = self.unpack(raw).read(4096)
        self.encoding = json.detect_encoding(self.start)

    def unpack(self, raw: pa.NativeFile) -> pa.NativeFile:
        return pa.CompressedInputStream(raw, self.codec) if self.codec else raw

    def head(self, size: int) -> bytes:
        """About the first `size` bytes, in whole lines."""
        with Lines(self) as lines:
            return lines.block(size)


class Lines:
    """One pass over a text file."""

    def __init__(self, text: TextFile) -> None:
        self._file = text.file
        self._raw = text.file.open()
        self._stream: Any = text.unpack(self._raw)
        self._decoder = codecs.getincrementaldecoder(text.encoding)()
        self._is_utf8 = text.encoding.startswith("utf-8")
        self._rest = b""
        if text.encoding == "utf-8-sig":
            self._stream.read(len(codecs.BOM_UTF8))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._raw.close()

    @property
    def done(self) -> float:
        """The share of the file's bytes read so far."""
        return min(1.0, self._raw.tell() / self._file.size) if self._file.size else 0.0

    def block(self, size: int) -> bytes:
        """About `size` more bytes, in whole lines that each have a line end. Empty at the end."""
        while data := self._read(size):
            # A last "\r" may be half of "\r\n", so it does not count as a line end yet.
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            if end:
                block = b"".join((self._rest, memoryview(data)[:end]))
                self._rest = data[end:]
                return block
            self._rest += data
            if len(self._rest) > MAX_ROW_BYTES:
                raise LongLineError
        block, self._rest = self._rest, b""
        return block and block + b"\n"

    def blocks(self, size: int) -> Iterator[bytes]:
        return iter(lambda: self.block(size), b"")

    def put_back(self, lines: bytes) -> None:
        """Return whole lines, to come first in the next block."""
        self._rest = lines + self._rest

    def _read(self, size: int) -> bytes:
        data = self._stream.read(max(size, 8))
        return data if self._is_utf8 else self._decoder.decode(data, not data).encode()


class LongLineError(InputError):
    """A line runs past the limit on a row's size."""

    def __init__(self) -> None:
        super().__init__(f"it has a line over the limit of {MAX_ROW_BYTES:,} bytes")
