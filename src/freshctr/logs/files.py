"""Finds a log's files and opens them. Nothing else touches a file system."""

import glob
import io
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import fs

from freshctr.errors import InputError
from freshctr.logs.names import natural_key
from freshctr.logs.paths import path_time

# In a folder, a log's files have one of these endings, or none, as in `day_0` and `part-00000`.
_LOG_NAME = re.compile(
    r"(?!readme|licen[cs]e)"
    r"([^.]+|.+\.(csv|tsv|tab|txt|log|dat|jsonl?|ndjson|parquet|parq|pq|arrows?|feather|ipc|\d+))"
    r"(\.(gz|zstd?|bz2|lz4))?",
    re.IGNORECASE,
)
_MARKERS = ("_", ".", "~$")
_REPLAY_BYTES = 64 * 2**20


@dataclass(frozen=True)
class LogFile:
    """One file of a log."""

    name: str
    """What messages call it."""
    path: str
    size: int
    filesystem: fs.FileSystem = field(compare=False)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)


class StandardInput:
    """A pipe as a `LogFile`. It keeps its first bytes, so that its start can be read again."""

    name = "standard input"
    path = ""
    size = 0

    def __init__(self) -> None:
        self.kept = bytearray()
        self.taken = 0

    def open(self) -> pa.NativeFile:
        if self.taken > len(self.kept):
            raise InputError("This job reads the log more than once; save it to a file first.")
        return pa.PythonFile(io.BufferedReader(_Replay(self)), "r")


class _Replay(io.RawIOBase):
    def __init__(self, pipe: StandardInput) -> None:
        self._pipe = pipe
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        pipe = self._pipe
        data = bytes(pipe.kept[self._position : self._position + len(buffer)])
        if not data:
            data = sys.stdin.buffer.read(len(buffer))
            pipe.taken += len(data)
            if pipe.taken <= _REPLAY_BYTES:
                pipe.kept += data
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


File = LogFile | StandardInput


def find_files(places: Sequence[str | os.PathLike[str]]) -> list[File]:
    """The files that paths, folders and globs name: by time if each path has one, else as given."""
    files = [file for place in places for file in _files_at(os.fspath(place))]
    times: dict[File, Any] = {file: path_time(file.path) for file in files}
    kinds = {type(time) for time in times.values()}
    return (
        sorted(files, key=times.__getitem__)
        if len(kinds - {type(None)}) == len(kinds) == 1
        else files
    )


def _files_at(place: str) -> list[File]:
    if place == "-":
        return [StandardInput()]
    filesystem = fs.LocalFileSystem()
    name = str(Path(place).expanduser())
    try:
        if place and (found := _listing(filesystem, name)) is not None:
            files = found
        elif re.search(r"[*?[]", place):
            matches = glob.glob(name, recursive=True)  # noqa: PTH207
            kept = [match for match in matches if not _is_marker(Path(match).name)]
            listed = (file for match in kept for file in _listing(filesystem, match) or ())
            files = list(dict.fromkeys(listed))
        else:
            raise InputError(f"There is no file or folder {place!r}.")
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {place}: {error}") from None
    if not files:
        raise InputError(f"There are no log files in {place!r}.")
    return sorted(files, key=lambda file: natural_key(file.name))


def _listing(filesystem: fs.FileSystem, name: str) -> list[LogFile] | None:
    """The file with this name, or the log files under this folder. None if there is neither."""
    root = Path(name).absolute().as_posix()
    info = filesystem.get_file_info(root)
    if info.type == fs.FileType.NotFound:
        return None
    if info.type == fs.FileType.File:
        return [LogFile(name, root, info.size, filesystem)]
    if info.type != fs.FileType.Directory:
        raise InputError(f"{name} is not a regular file; pass - to read a pipe on standard input.")
    files = []
    for entry in filesystem.get_file_info(fs.FileSelector(root, recursive=True)):
        inner = PurePosixPath(entry.path).relative_to(root)
        wanted = _LOG_NAME.fullmatch(inner.name) and not any(map(_is_marker, inner.parts))
        if entry.is_file and wanted:
            files.append(LogFile(str(Path(name, inner)), entry.path, entry.size, filesystem))
    return files


def _is_marker(name: str) -> bool:
    return name.startswith(_MARKERS) and "=" not in name
