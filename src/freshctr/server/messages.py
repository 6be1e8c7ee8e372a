"""Requests and replies as the APIs see them: whole, and within the limits."""

import asyncio
import json
import zlib
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple

import orjson
from granian.rsgi import RSGIReadError

from freshctr.errors import InputError

BODY_SECONDS = 30
TOO_DEEP = "The JSON is nested too deeply."
JSON = [("content-type", "application/json")]
_DISCARD_SECONDS = 5
_ANY_WRAPPER = zlib.MAX_WBITS | 32


class RefusedError(InputError):
    """A request that gets a status other than 400."""

    def __init__(self, status: HTTPStatus, message: str, **headers: str) -> None:
        super().__init__(message)
        self.status = status.value
        self.headers = [(name.replace("_", "-"), value) for name, value in headers.items()]


class Request(NamedTuple):
    """A request whose body has been read and decompressed."""

    headers: Any
    body: bytes


class Reply(NamedTuple):
    """In the order that Granian takes them."""

    status: int
    headers: list[tuple[str, str]]
    body: bytes


def json_reply(document: Any) -> Reply:
    """A float32 array is written with the fewest digits that read back exactly."""
    return Reply(200, JSON, orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))


def error_reply(status: int, message: str, headers: list[tuple[str, str]] | None = None) -> Reply:
    """The form that the Open Inference Protocol's clients expect."""
    return Reply(status, JSON + (headers or []), json.dumps({"error": message}).encode())


def json_object(text: bytes) -> dict[str, Any]:
    """The object that a body holds."""
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError:
        try:
            document = json.loads(text)  # Python's clients write a missing number as NaN.
        except RecursionError:
            raise InputError(TOO_DEEP) from None
        except ValueError as error:
            raise InputError(f"The body is not JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InputError("The body must be a JSON object.")
    return document


def check_rows(count: int, limit: int) -> None:
    """Refuse a request of more than `limit` rows."""
    if count > limit:
        raise _too_large(f"The request has {count:,} rows, over the limit of {limit:,}", "rows")


async def read_body(headers: Any, protocol: Any, limit: int) -> bytes:
    """The body, decompressed. No more than `limit` bytes of either form are ever held."""
    length = headers.get("content-length", "")
    is_sized = length.isdecimal() and "transfer-encoding" not in headers
    if is_sized and int(length) > limit:
        raise _body_too_large(limit)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            body: bytes = await (protocol.read() if is_sized else _read_pieces(protocol, limit))
    except TimeoutError:
        message = f"The body did not arrive within {BODY_SECONDS} seconds."
        raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, message) from None
    except RSGIReadError:
        raise InputError("The body is cut short.") from None
    encoding = headers.get("content-encoding")
    return _decompressed(body, encoding.lower(), limit) if encoding else body


async def discard_body(protocol: Any) -> None:
    """Let a client finish sending. Many read no reply until they have, and would see a reset."""
    with suppress(TimeoutError, RuntimeError):  # Granian's errors, as for a body already read.
        async with asyncio.timeout(_DISCARD_SECONDS):
            async for _ in protocol.reader():
                pass


async def _read_pieces(protocol: Any, limit: int) -> bytes:
    body = bytearray()
    pieces = aiter(protocol.reader())
    async for piece in pieces:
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
    return _too_large(f"The body is over the limit of {limit:,} bytes{when}", "body")


def _too_large(fault: str, flag: str) -> RefusedError:
    message = f"{fault}. Send fewer rows at once, or raise the server's --max-{flag}."
    return RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
