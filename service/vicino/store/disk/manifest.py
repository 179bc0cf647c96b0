"""A dataset's cache folder: which segments serve it, and which build was asked for."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import xxhash
from pydantic import BaseModel, ValidationError

from vicino.features.space import Space
from vicino.store.disk.folder import file_errors, replace_file

_ModelT = TypeVar("_ModelT", bound=BaseModel)
Signature = tuple[int, int, int] | None


class SegmentInfo(BaseModel):
    """Holds every point before seq `next_seq`, and after the segment before it, that was live at version `read_at`."""

    file: str
    next_seq: int
    planned_at: int
    read_at: int


class Manifest(BaseModel):
    space: Space
    recipe: str
    segments: list[SegmentInfo]


class RequestedBuild(BaseModel):
    """Index every point as of `version` in one segment. A new `token` gives a failed build another try."""

    version: int = -1
    token: str = ""


def signature(path: Path | str) -> Signature:
    """Changes when the file is replaced, cut or written to."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Cache:
    _FILES: dict[type[BaseModel], str] = {Manifest: "manifest", RequestedBuild: "wish"}  # noqa: RUF012

    def __init__(self, path: Path) -> None:
        self.path = path
        # As strings, since each announced build has every dataset's files looked at, and joining paths is slow.
        self._manifest, self._request = (str(path / name) for name in self._FILES.values())

    def signatures(self) -> tuple[Signature, Signature]:
        return signature(self._manifest), signature(self._request)

    def read(self, kind: type[_ModelT]) -> _ModelT | None:
        """None when the file is missing or damaged, since everything here can be made again. Other failures raise."""
        with file_errors("an index's file cannot be read just now"), suppress(FileNotFoundError, ValidationError):
            checksum, _, document = (self.path / self._FILES[kind]).read_bytes().partition(b"\n")
            if checksum == _checksum(document):
                return kind.model_validate_json(document)
        return None

    def write(self, record: Manifest | RequestedBuild) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        document = record.model_dump_json().encode()
        content = _checksum(document) + b"\n" + document
        replace_file(self.path / self._FILES[type(record)], content, durable=isinstance(record, Manifest))

    def remove(self, kind: type[BaseModel]) -> None:
        (self.path / self._FILES[kind]).unlink(missing_ok=True)

    def remove_segments_except(self, kept: list[SegmentInfo]) -> None:
        """A process that has one mapped goes on reading it."""
        for path in self.path.glob("segment-*"):
            if path.name not in {segment.file for segment in kept}:
                path.unlink(missing_ok=True)

    def bytes_used(self) -> int:
        return sum(found[1] for path in self.path.glob("*") if (found := signature(path)))


def _checksum(document: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(document).encode()
