"""Backups, restores and the move to PostgreSQL. A backup is a folder: `store.db`, its checksum, and the segments."""

import hashlib
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from vicino.errors import ConflictError, InvalidError, NotFoundError
from vicino.store.copy import Copied, copy_store
from vicino.store.disk.folder import CACHES_NAME, DATABASE_NAME, DataFolder, file_errors, replace_file, sync_folder
from vicino.store.sql.database import Database
from vicino.store.sql.upgrade import require_current_format, upgrade

_CHECKSUM_NAME = f"{DATABASE_NAME}.sha256"
_GIVEN_UP = "the copy was given up"


def _checksum_line(database: Path) -> bytes:
    """As `sha256sum --check` reads it."""
    with database.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {DATABASE_NAME}\n".encode()


def _embedded_folder(data_dir: Path) -> DataFolder:
    if not (data_dir / DATABASE_NAME).is_file():
        raise NotFoundError(f"{data_dir} holds no {DATABASE_NAME}; name the server's folder with --data-dir")
    return DataFolder(data_dir)


@file_errors(_GIVEN_UP)
def back_up(data_dir: Path, url: str | None, destination: Path, with_indexes: bool = True) -> Copied:
    """The destination appears only when it is complete and on disk."""
    if destination.exists():
        raise ConflictError(f"{destination} exists already; a backup goes to a new folder")
    original = None if url else _embedded_folder(data_dir)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f"{destination.name}.", destination.parent) as scratch:
        folder = DataFolder(Path(scratch, "backup"))
        with closing(Database(original or folder, url)) as source, closing(Database(folder)) as target:
            require_current_format(source)
            copied = copy_store(source, data_dir / CACHES_NAME if with_indexes else None, target, folder)
        shutil.rmtree(folder.runtime)
        replace_file(folder.root / _CHECKSUM_NAME, _checksum_line(folder.database))
        folder.root.rename(destination)
    sync_folder(destination.parent)
    return copied


@file_errors(_GIVEN_UP)
def restore(backup: Path, data_dir: Path, url: str | None) -> Copied:
    """The backup is only read. One of an older format is migrated on its way in."""
    if not (backup / _CHECKSUM_NAME).is_file():
        raise NotFoundError(f"{backup} is not a folder that `vicino backup` made: it holds no {_CHECKSUM_NAME}")
    if _checksum_line(backup / DATABASE_NAME) != (backup / _CHECKSUM_NAME).read_bytes():
        raise InvalidError(f"{backup / DATABASE_NAME} does not match its checksum, so nothing was restored")
    if data_dir.resolve() == backup.resolve():
        raise ConflictError(f"{backup} is the backup itself; name another folder with --data-dir")
    folder = DataFolder(data_dir)
    with TemporaryDirectory(".partial", "restore.", folder.runtime) as scratch:
        unpacked = DataFolder(Path(scratch))
        shutil.copyfile(backup / DATABASE_NAME, unpacked.database)
        with closing(Database(unpacked)) as source, closing(Database(folder, url)) as target:
            upgrade(source)
            return copy_store(source, backup / CACHES_NAME, target, folder)


@file_errors(_GIVEN_UP)
def move_to_postgres(data_dir: Path, url: str) -> Copied:
    """`store.db` stays where it is, and the folder can go on as a replica's cache."""
    folder = _embedded_folder(data_dir)
    serving = folder.lock("serving")
    if not serving.acquire(wait=False):
        raise ConflictError(f"a server is using {data_dir}; stop it first, or its next writes would be left behind")
    try:
        with closing(Database(folder)) as source, closing(Database(folder, url)) as target:
            upgrade(source)
            return copy_store(source, folder.caches, target, folder)
    finally:
        serving.release()
