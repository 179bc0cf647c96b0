"""The three real sets, made once and cached, with their true neighbours. All are searched by Euclidean distance."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import xxhash
from numpy.typing import ArrayLike

from loadtest.recipes import RECIPES
from vicino.arrays import Array, Bools, Floats

NAMES = tuple(RECIPES)
# Peers rank in float32, so a distance this close to the k-th is a tie.
_TIE = 1e-6


def cache_folder(*parts: str) -> Path:
    folder = Path(os.environ.get("VICINO_BENCH_DATA") or platformdirs.user_cache_path("vicino-bench"), *parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A name to write under, so that an interrupted run leaves no half of `path` in the cache."""
    draft = path.with_name(f"draft-{os.getpid()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def fingerprint(*arrays: Array) -> str:
    digest = xxhash.xxh3_64()
    for array in arrays:
        digest.update(f"{array.shape}{array.dtype}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class VectorSet:
    """Float32 points, and queries held out of them."""

    name: str
    points: Floats
    queries: Floats

    def distances(self, rows: Array) -> Floats:
        """In float64, from query i to each point of `rows[i]`."""
        pairs = zip(self.queries.astype(np.float64), rows, strict=False)
        return np.array([np.linalg.norm(self.points[own] - query, axis=1) for query, own in pairs])

    def kth_distances(self, k: int, allowed: Bools | None = None) -> Floats:
        """From each query to its true k-th neighbour among the allowed points, by scikit-learn's exact search."""
        rows = np.arange(len(self.points)) if allowed is None else np.flatnonzero(allowed)
        path = cache_folder("truth") / f"{self.name}-{k}-{fingerprint(self.points, self.queries, rows)}.npy"
        if not path.exists():
            from sklearn.neighbors import NearestNeighbors

            exact = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(self.points[rows])
            with written_whole(path) as draft:
                np.save(draft, self.distances(rows[exact.kneighbors(self.queries, return_distance=False)]).max(axis=1))
        return np.asarray(np.load(path))

    def truth(self, k: int = 10, allowed: Bools | None = None) -> "Truth":
        return Truth(self, k, self.kth_distances(k, allowed), allowed)


@dataclass(frozen=True, eq=False)
class Truth:
    vectors: VectorSet
    k: int
    kth_distances: Floats
    allowed: Bools | None

    def recall(self, found: ArrayLike) -> float:
        """Tie-fair recall of (queries, k) rows, found for the first queries and padded with -1.

        A row counts, once, when it is allowed and no farther than the true k-th neighbour.
        """
        rows = np.sort(np.asarray(found).astype(np.int64)[:, : self.k], axis=1)
        hits = self.vectors.distances(rows) <= self.kth_distances[: len(rows), None] * (1 + _TIE)
        hits &= (rows >= 0) & (np.diff(rows, axis=1, prepend=-1) > 0)
        if self.allowed is not None:
            hits &= self.allowed[rows]
        return float(hits.sum() / (len(rows) * self.k))


def load(name: str, size: int | None = None, queries: int | None = None) -> VectorSet:
    """The first `size` points and `queries` queries of `fashion`, `minilm` or `sift`; by default, all."""
    path = cache_folder() / f"{name}.npz"
    if not path.exists():
        print(f"Making {path}, once; this takes up to a few minutes")
        points, held_out = RECIPES[name]()
        with written_whole(path) as draft:
            np.savez(draft, X=points, Q=held_out)
    with np.load(path) as saved:
        return VectorSet(name, saved["X"][:size].astype(np.float32), saved["Q"][:queries].astype(np.float32))
