"""How a dataset's build is going, as the builder tells the other workers.

The record has a fixed size and is overwritten where it lies, so that a full disk can still be reported.
"""

import os
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from vicino.store.manifest import Cache

_FILE, _BYTES, _ERROR_CHARACTERS = "progress", 4_096, 500


class BuildState(BaseModel):
    key: str = ""
    progress: float = 0.0
    error: str | None = None


def show(cache: Cache, key: str = "", progress: float = 0.0, error: str | None = None) -> None:
    state = BuildState(key=key, progress=progress, error=error and error[:_ERROR_CHARACTERS])
    with suppress(OSError):
        cache.path.mkdir(exist_ok=True)
        with os.fdopen(os.open(cache.path / _FILE, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(state.model_dump_json().encode().ljust(_BYTES))


def shown(cache: Cache, key: str) -> BuildState:
    """A blank state unless the record is of the work that `key` names."""
    with suppress(OSError, ValidationError):
        state = BuildState.model_validate_json((cache.path / _FILE).read_bytes())
        if state.key == key:
            return state
    return BuildState()
