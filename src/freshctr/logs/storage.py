"""The places that hold logs: local folders, S3, Google Cloud Storage, Hugging Face and the web."""

import io
import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from freshctr.errors import InputError

_URL = re.compile(r"([a-z][a-z0-9]+)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_SILENT_SECONDS = 120


@dataclass(frozen=True)
class Storage:
    """An fsspec file system, with files opened as Arrow's."""

    filesystem: Any

    def info(self, path: str) -> dict[str, Any] | None:
        """The `type` and `size` of what is at a path, if anything is."""
        try:
            return self.filesystem.info(path)
        except FileNotFoundError as error:
            # fsspec reports every failure of a web server as a missing file, with the cause inside.
            cause = error.__cause__
            if cause and not isinstance(cause, FileNotFoundError) and not _is_404(cause):
                raise OSError(str(cause)) from None
            return None

    def open(self, path: str) -> pa.NativeFile:
        """One request for the whole file, since not every web server offers ranges."""
        return pa.PythonFile(io.BufferedReader(self.filesystem.open(path, block_size=0)), "r")

    def open_seekable(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(self.filesystem.open(path, cache_type="none"), "r")


class _Buckets(Storage):
    """S3 and Google Cloud Storage, which Arrow reads without Python."""

    def open(self, path: str) -> pa.NativeFile:
        return self.filesystem.fs.open_input_file(path)

    open_seekable = open


def is_url(place: str) -> bool:
    """Whether a place is given as `scheme://...`."""
    return bool(_URL.match(place))


def public_name(text: str) -> str:
    """The text with no password or signature in its URLs, for messages and saved models."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(?i)(https?://[^\s?]*)\?[^\s']*", r"\1", text)


def storage_at(place: str) -> tuple[Storage, str]:
    """The storage that a path or URL is in, and the path there."""
    import fsspec

    url = _URL.match(place)
    if url is None:
        local = fsspec.filesystem("file")
        return Storage(local), local._strip_protocol(place)
    scheme, host, rest = url[1].lower(), url[2], url[3].rstrip("/")
    if scheme in ("s3", "gs"):
        from fsspec.implementations.arrow import ArrowFSWrapper
        from pyarrow.fs import FileSystem

        filesystem, bucket = FileSystem.from_uri(f"{scheme}://{host}")
        return _Buckets(ArrowFSWrapper(filesystem, skip_instance_cache=True)), bucket + rest
    if scheme == "hf":
        from huggingface_hub import HfFileSystem

        return Storage(HfFileSystem(skip_instance_cache=True)), host + rest
    if scheme in ("http", "https"):
        from aiohttp import ClientTimeout

        # By default aiohttp gives up on a request after five minutes, however well it is going.
        timeout = ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
        options = {"timeout": timeout, "trust_env": True}
        return Storage(fsspec.filesystem("http", client_kwargs=options)), place
    raise InputError(f"Cannot read {scheme}:// addresses; use s3://, gs://, hf:// or https://.")


def _is_404(error: BaseException) -> bool:
    return 404 in (getattr(error, "status", None), getattr(error, "status_code", None))
