"""The data folder: where each file lives, and how the processes that share it lock one another out.

No user's text is part of any path. A dataset's files lie under its random uid.
"""

import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from vicino.errors import StartupError, StoreUnavailableError
from vicino.store.disk.signals import Signals

DATABASE_NAME, CACHES_NAME = "store.db", "cache"


@contextmanager
def file_errors(what: str) -> Iterator[None]:
    """For failures that say nothing of a file's content, such as a lack of descriptors or of memory."""
    try:
        yield
    except OSError as error:
        raise StoreUnavailableError(f"{what}: {error}") from error


class FileLock:
    """Excludes other holders, in this process or another, and is freed when its holder dies."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self, wait: bool = True) -> bool:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        return True

    def share(self, when_alone: Callable[[], None]) -> None:
        """Hold the lock together with others. The first to come runs `when_alone` before the rest get in."""
        if self.acquire(wait=False):
            when_alone()
        self._descriptor = self._descriptor or os.open(self._path, os.O_RDWR)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.release()


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, durable: bool = True) -> None:
    """Readers see the old content or the new, never a part."""
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        sync_folder(path.parent)


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.database = self.root / DATABASE_NAME
        self.runtime = self.root / "run"
        self.caches = self.root / CACHES_NAME
        try:
            created = [folder for folder in (self.root, *self.root.parents) if not folder.exists()]
            self.runtime.mkdir(parents=True, exist_ok=True)
            # A new folder's name is not on disk until its parent is synced, and the store would be lost with it.
            for folder in created:
                sync_folder(folder.parent)
            self.caches.mkdir(exist_ok=True)
            self.signals = Signals(self.runtime / "signals")
        except OSError as error:
            raise StartupError(f"cannot use {root} as the data folder: {error.strerror}") from error

    def lock(self, name: str) -> FileLock:
        return FileLock(self.runtime / f"{name}.lock")

    def cache(self, store_uid: str, dataset_uid: str) -> Path:
        # A copy of a store gets a new uid, and so never meets segments built from another history.
        return self.caches / f"{store_uid}-{dataset_uid}"

    def remove_cache(self, cache: Path) -> None:
        shutil.rmtree(cache, ignore_errors=True)
