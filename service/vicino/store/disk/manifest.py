"""A dataset's cache folder: which segments serve it, and which build was asked for."""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import xxhash
from pydantic import BaseModel, ValidationError

from vicino.features.space import Space
from vicino.store.disk.folder import file_errors, replace_file

_UNREADABLE = "an index's file cannot be read just now"
_ModelT = TypeVar("_ModelT", bound=BaseModel)
Signature = tuple[int, int, int] | None


class SegmentInfo(BaseModel):
    """Holds every point before seq `next_seq`, and after the segment before it, that was live at version `read_at`.

    It may begin with points that the segment before it has too, when that one was built at the same time.
    """

    file: str
    next_seq: int
    planned_at: int
    read_at: int


class Manifest(BaseModel):
    space: Space
    recipe: str
    segments: list[SegmentInfo]

    @property
    def read_at(self) -> int:
        """The version that a snapshot must have reached to use these segments."""
        return max(segment.read_at for segment in self.segments)

    @property
    def first_seqs(self) -> list[int]:
        """Where each segment takes over from the one before it, and then where the tail does."""
        return [0, *(segment.next_seq for segment in self.segments)]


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
        with file_errors(_UNREADABLE):
            return signature(self._manifest), signature(self._request)

    def read(self, kind: type[_ModelT]) -> _ModelT | None:
        """None when the file is missing or damaged, since everything here can be made again. Other failures raise."""
        with file_errors(_UNREADABLE), suppress(FileNotFoundError, ValidationError):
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

    def new_segment_path(self) -> Path:
        return self.path / f"segment-{secrets.token_hex(8)}.seg"

    def remove_unlisted_segments(self, being_built: Iterable[Path] = ()) -> None:
        """A process that has one mapped goes on reading it."""
        manifest = self.read(Manifest)
        listed = [Path(segment.file) for segment in manifest.segments] if manifest else []
        # By stem, since a file has another suffix until it is whole.
        kept = {path.stem for path in (*listed, *being_built)}
        for path in self.path.glob("segment-*"):
            if path.stem not in kept:
                path.unlink(missing_ok=True)

    def bytes_used(self) -> int:
        return sum(found[1] for path in self.path.glob("*") if (found := signature(path)))


def _checksum(document: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(document).encode()
