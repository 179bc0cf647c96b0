"""Words of shared memory, by which a request can tell in nanoseconds whether another worker has changed anything."""

import mmap
import secrets
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

# Names that share a slot only make each other's queries catch up when they need not.
_SLOTS = 4_096


def shared_memory(path: Path, size: int) -> mmap.mmap:
    """A file mapped for writing. It is filled out first, since a store into a hole of a full disk is a crash."""
    with path.open("a+b") as file:
        file.write(bytes(max(0, size - file.tell())))
        file.flush()
        return mmap.mmap(file.fileno(), size)


def _slot(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace")) % _SLOTS


class Builds(NamedTuple):
    """The signals of builds at one moment: the word for all datasets, and each slot's."""

    token: int
    by_slot: memoryview


NO_BUILDS = Builds(-1, memoryview(bytes(8 * _SLOTS)).cast("q"))


class Signals:
    """`words[0]` counts this folder's commits. `words[1]` changes whenever a manifest or a build request does.

    Each name of a dataset or an alias has a slot too, with the last value of each word that concerned it. A slot is
    written before its word, so that whoever sees the new word finds the slot set.
    """

    def __init__(self, path: Path) -> None:
        self.words = memoryview(shared_memory(path, 8 * (2 + 2 * _SLOTS))).cast("q")
        self._writes, self._builds = self.words[2 : 2 + _SLOTS], self.words[2 + _SLOTS :]

    @property
    def writes(self) -> int:
        return self.words[0]

    def last_write_to(self, name: str) -> int:
        return self._writes[_slot(name)]

    def announce_write(self, names: Iterable[str]) -> None:
        """Only under the folder's write lock."""
        count = self.words[0] + 1
        for name in names:
            self._writes[_slot(name)] = count
        self.words[0] = count

    @property
    def builds(self) -> Builds:
        return Builds(self.words[1], memoryview(self._builds.tobytes()).cast("q"))

    def has_build_of(self, name: str, since: Builds) -> bool:
        slot = _slot(name)
        return self._builds[slot] != since.by_slot[slot]

    def announce_build(self, name: str | None = None) -> None:
        """With a name, that dataset's queries wait until their worker has the change. A flush needs no such wait."""
        token = secrets.randbits(62)
        if name:
            self._builds[_slot(name)] = token
        self.words[1] = token
