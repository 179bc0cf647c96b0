"""Keeping a peer's built index, and the time that it took, from one run to the next."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from loadtest.sets import VectorSet, cache_folder, fingerprint
from vicino.settings import usable_cores

# Vicino's defaults, so that every HNSW graph is of the same make.
M, EF_CONSTRUCTION = 16, 128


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
