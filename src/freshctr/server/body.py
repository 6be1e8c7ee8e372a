"""A request's body, of which no more than the limit is ever held, compressed or not."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from granian.rsgi import RSGIProtocolError, RSGIReadError

from freshctr.errors import InputError
from freshctr.server.messages import RefusedError, too_large

BODY_SECONDS = 30
_DISCARD_SECONDS = 5
_ANY_WRAPPER = zlib.MAX_WBITS | 32


class Body:
    """To be read, or else discarded."""

    def __init__(self, headers: Any, protocol: Any) -> None:
        self._headers, self._protocol = headers, protocol
        self._pieces: AsyncIterator[bytes] | None = None

    async def read(self, limit: int) -> bytes:
        """The whole body, decompressed."""
        length = self._headers.get("content-length", "")
        is_sized = length.isdecimal() and "transfer-encoding" not in self._headers
        if is_sized and int(length) > limit:
            raise _body_too_large(limit)
        try:
            async with asyncio.timeout(BODY_SECONDS):
                body: bytes = await (self._protocol.read() if is_sized else self._gather(limit))
        except TimeoutError:
            message = f"The body did not arrive within {BODY_SECONDS} seconds."
            raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, message) from None
        except RSGIReadError:
            raise InputError("The body is cut short.") from None
        encoding = self._headers.get("content-encoding")
        return _decompressed(body, encoding.lower(), limit) if encoding else body

    async def discard(self) -> None:
        """Let a client finish sending. Many read nothing until then, and would see a reset."""
        if self._pieces is None and "expect" in self._headers:
            return
        with suppress(TimeoutError, RSGIProtocolError, RSGIReadError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                async for _ in self._pieces or self._protocol.reader():
                    pass

    async def _gather(self, limit: int) -> bytes:
        body = bytearray()
        self._pieces = aiter(self._protocol.reader())
        async for piece in self._pieces:
            body += piece
            if len(body) > limit:
                raise _body_too_large(limit)
        return bytes(body)


def _decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        message = f"Content-Encoding must be gzip or deflate, not {encoding[:40]!r}."
        raise RefusedError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)
    stream = zlib.decompressobj(_ANY_WRAPPER)
    try:
        plain = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise InputError(f"The body is not valid {encoding}: {error}.") from None
    if len(plain) > limit:
        raise _body_too_large(limit, " once decompressed")
    if not stream.eof or stream.unused_data:
        raise InputError(f"The body is not one whole {encoding} stream.")
    return plain


def _body_too_large(limit: int, when: str = "") -> RefusedError:
    return too_large(f"The body is over the limit of {limit:,} bytes{when}", "--max-body")
