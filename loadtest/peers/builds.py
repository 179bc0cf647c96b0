"""Keeping a peer's built index, and the time that it took, from one run to the next."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from loadtest.sets import VectorSet, cache_folder, fingerprint
from vicino.settings import usable_cores


class Make(NamedTuple):
    """How an HNSW graph is built."""

    m: int
    ef_construction: int

    @property
    def tag(self) -> str:
        return f"m{self.m}-efc{self.ef_construction}"


LIKE_OURS = Make(16, 128)
"""Vicino's defaults, at which build times are compared."""

FOR_SEARCH = (Make(16, 300), Make(32, 300))
"""Slower to build and quicker to search. A peer's queries are timed on the one that suits it better."""

RESCORED_PER_NEIGHBOR = 1.5
"""A peer that walks on codes rescores this many candidates on floats, for each neighbour asked for."""


class Built(NamedTuple):
    path: Path
    seconds: float


def built_once(recipe: str, vectors: VectorSet, build: Callable[[Path], float]) -> Built:
    """`build` writes the index under the path and returns its seconds. `recipe` names the peer and its version."""
    name = f"{recipe}-{vectors.name}-{len(vectors.points)}-{usable_cores()}cores-{fingerprint(vectors.points)}"
    folder = cache_folder("peers") / name
    index, seconds = folder / "index", folder / "seconds"
    if not seconds.exists():
        print(f"Building {recipe} on {vectors.name}, once", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        seconds.write_text(str(build(index)))
    return Built(index, float(seconds.read_text()))
