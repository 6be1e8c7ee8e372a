"""Finds a log's files and opens them."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import pyarrow as pa

from freshctr.errors import InputError
from freshctr.logs.names import natural_key
from freshctr.logs.pipe import StandardInput
from freshctr.logs.storage import Storage, is_url, public_name, storage_at

# In a folder, a log's files have one of these endings, or none, as in `day_0` and `part-00000`.
# Those of data that cannot be read are listed too, so that it is refused and not passed over.
_LOG_NAME = re.compile(
    r"([^.]+|.+\.(csv|tsv|tab|txt|log|dat|jsonl?|ndjson|parquet|parq|pq|arrows?|feather|ipc|\d[^.]*"
    r"|gz|zstd?|bz2|lz4|xz|snappy|deflate|zip|xlsx?|orc|avro))",
    re.IGNORECASE,
)
_MARKER = re.compile(r"([_.]|~\$)[^=]*|(readme|licen[cs]e)(\..*)?", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class LogFile:
    """One file of a log."""

    name: str
    """What messages call it."""
    path: str
    size: int
    remote: Storage | None = field(default=None, compare=False)

    def open(self) -> pa.NativeFile:
        """For reading from start to end."""
        return self.remote.open(self.path) if self.remote else self.open_seekable()

    def open_seekable(self) -> pa.NativeFile:
        """For reading in any order."""
        if self.remote:
            return self.remote.open_seekable(self.path)
        return pa.OSFile(os.fsencode(self.path))


File = LogFile | StandardInput


def find_files(places: Sequence[str | os.PathLike[str]]) -> list[File]:
    """The files that paths, folders, globs and URLs name: in the order given, then by name."""
    return [file for place in places for file in _files_at(os.fspath(place))]


def _files_at(place: str) -> Sequence[File]:
    if place == "-":
        return [StandardInput()]
    shown = public_name(place)
    try:
        if not is_url(place) and (path := Path(place).expanduser()).is_file():
            return [LogFile(place, path.absolute().as_posix(), path.stat().st_size)]
        files = _listing(*storage_at(place), shown) if place else None
    except InputError:
        raise
    except Exception as error:  # each kind of storage has errors of its own
        raise InputError(f"Cannot read {shown}: {public_name(str(error))}") from None
    if files is None:
        raise InputError(f"There is no file or folder {shown!r}.")
    if not files:
        raise InputError(f"There are no log files in {shown!r}.")
    return sorted(files, key=lambda file: natural_key(file.name))


def _listing(storage: Storage, path: str, shown: str) -> list[LogFile] | None:
    """The file at a path, or the log files under it or matching it. None if there is nothing."""
    remote = storage if is_url(shown) else None
    info = storage.info(path)
    if info and info["type"] == "file":
        return [LogFile(shown, path, info["size"] or 0, remote)]
    if info and info["type"] != "directory":
        raise InputError(f"{shown} is not a regular file; pass - to read a pipe on standard input.")
    if info:
        root, sizes = path, _under(storage, path)
    elif _WILDCARD.search(shown):
        root, shown = (_WILDCARD.split(text)[0].rpartition("/")[0] for text in (path, shown))
        sizes = {}
        for match, found in storage.filesystem.glob(path, detail=True).items():
            sizes |= {match: found["size"]} if found["type"] == "file" else _under(storage, match)
    else:
        return None
    inner = {file: file.removeprefix(root).strip("/") for file in sizes}
    return [
        LogFile(f"{shown.rstrip('/')}/{name}" if shown else name, file, sizes[file], remote)
        for file, name in inner.items()
        if not any(map(_MARKER.fullmatch, name.split("/")))
    ]


def _under(storage: Storage, folder: str) -> dict[str, int]:
    """The size of each file under a folder that is named like a log's."""
    sizes = {}
    for path, info in storage.filesystem.find(folder, detail=True).items():
        if info["type"] == "file" and _LOG_NAME.fullmatch(PurePosixPath(path).name):
            sizes[path] = info["size"]
    return sizes
