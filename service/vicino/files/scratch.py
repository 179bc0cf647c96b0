"""Working files under the data folder. They have no name, so the system frees them even after a crash."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from vicino.errors import DiskFullError


@contextmanager
def scratch_file(folder: Path, size: int = 0) -> Iterator[IO[bytes]]:
    """An empty file, refused at once if `size` bytes will not fit."""
    if size > (free := shutil.disk_usage(folder).free):
        raise DiskFullError(f"the file has {size} bytes, and the data folder's disk has {free} free")
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            yield file
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFullError("the data folder's disk is full, so nothing was changed; free some space") from error


def path_of(file: IO[bytes]) -> str:
    """A path by which a library can read the file from its start."""
    file.flush()
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return f"/dev/fd/{file.fileno()}"
