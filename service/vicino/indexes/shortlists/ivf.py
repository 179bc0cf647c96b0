"""An inverted file of short codes, by FAISS. Only the codes need memory: a query reads few of the vectors."""

import math
from typing import Any

import numpy as np

from vicino.arrays import Bits, Floats, Ints, row_slices
from vicino.indexes.base import Allowed, BuildCost, CodedVectors, Found, Progress, Saved
from vicino.indexes.calibration import EFFORT_LADDER
from vicino.indexes.extras import single_threaded_faiss
from vicino.indexes.shortlists.base import Points, ShortlistIndex
from vicino.indexes.shortlists.inverted_lists import SharedLists, flattened
from vicino.indexes.threads import on_all_cores
from vicino.kernels.shortlists import count_probes, rescore
from vicino.settings import usable_cores
from vicino.spec import IvfSpec, Quantizer

# The coarser the codes, the more rows must be rescored to find the nearest among them.
_ROWS_PER_EFFORT: dict[Quantizer, int] = {"sq8": 1, "pq": 1, "rabitq": 2}
_EFFORT_PER_LIST = 4
_NANOSECONDS_A_BYTE: dict[Quantizer, float] = {"sq8": 0.18, "pq": 0.03, "rabitq": 0.4}
# A filter has a query probe further lists, until they hold this share of the rows that it would have seen without.
_SEEN_SHARE = 0.75
_TRAINING_ROWS_A_LIST, _FEWEST_ROWS_A_LIST, _TRAINING_VALUES = 64, 8, 1 << 25
# Each part of a product quantiser has 16 centroids to learn, from this many rows at the least and the most.
_FEWEST_TRAINING_ROWS, _PQ_ROWS_A_CENTROID = 64, 128
_ADDED_VALUES, _TABLE_VALUES = 1 << 21, 1 << 23
# Runs are indexed in turns, and a turn holds several copies of its runs in memory.
_FEWEST_RUNS_A_TURN, _FEWEST_TURNS = 4, 128
_CALIBRATION_SECONDS_A_ROW, _SECONDS_A_PRODUCT, _TRAINING_SECONDS_A_COLUMN = 5e-5, 6e-11, 1e-3


def _lists_for(spec: IvfSpec, rows: int) -> int:
    return max(1, min(spec.lists or round(math.sqrt(rows)), rows // _FEWEST_ROWS_A_LIST))


def _trained(faiss: Any, points: Points, spec: IvfSpec) -> Any:
    vectors, embedding, training = points
    lists, parts = _lists_for(spec, len(vectors)), spec.pq_parts(embedding.width)
    width = -(-embedding.width // parts) * parts if spec.quantizer == "pq" else embedding.width
    codes = {"sq8": "SQ8", "pq": f"PQ{parts}x4fs", "rabitq": "RaBitQfs"}[spec.quantizer]
    index = faiss.index_factory(width, f"IVF{lists},{codes}")
    # Otherwise FAISS prints a warning for a small sample.
    index.cp.min_points_per_centroid = 1
    if spec.quantizer == "pq":
        index.pq.cp.min_points_per_centroid, index.pq.cp.max_points_per_centroid = 1, _PQ_ROWS_A_CENTROID
    count = max(min(_TRAINING_ROWS_A_LIST * lists, _TRAINING_VALUES // width), _FEWEST_ROWS_A_LIST * lists)
    chosen = np.random.default_rng(0).permutation(training)[: max(count, 16 * _PQ_ROWS_A_CENTROID)]
    chosen = np.sort(np.resize(chosen, max(len(chosen), lists, _FEWEST_TRAINING_ROWS)))
    sample = np.empty((len(chosen), width), np.float32)
    for run in row_slices(*sample.shape):
        sample[run] = embedding.rows(vectors[chosen[run]], width)
    index.train(sample)
    return index


class IvfIndex(ShortlistIndex):
    """Effort sets both how many lists a query probes, and how many of their rows it rescores."""

    kind = "ivf"
    ARRAYS = ("quantizers", "lists", "list_sizes")

    def __init__(self, source: CodedVectors, saved: Saved) -> None:
        super().__init__(source, saved)
        self._originals = saved.at_random("vectors", self.vectors)
        with single_threaded_faiss() as faiss:
            self._index = faiss.deserialize_index(self.arrays["quantizers"])
            content, sizes = self.arrays["lists"], self.arrays["list_sizes"]
            self._lists = SharedLists(faiss, self._index, content, sizes, self.shape["code_bytes"])

    @classmethod
    def build_cost(cls, spec: IvfSpec, rows: int, width: int) -> BuildCost:
        # Each row is compared with every centroid, and with a thousand held-out rows.
        products = rows * width * (2 * _lists_for(spec, rows) + 1_000) * _SECONDS_A_PRODUCT
        others = min(rows, 100_000) * _CALIBRATION_SECONDS_A_ROW + width * _TRAINING_SECONDS_A_COLUMN
        return BuildCost(super().build_cost(spec, rows, width).seconds + products + others)

    @classmethod
    def make_structure(cls, points: Points, spec: IvfSpec, progress: Progress) -> Saved:
        vectors, embedding, _ = points

        def indexed(run: slice) -> Any:
            with single_threaded_faiss() as faiss:
                part = faiss.deserialize_index(quantizers)
                part.add_with_ids(embedding.rows(vectors[run], part.d), np.arange(run.start, run.stop))
            return part

        with single_threaded_faiss() as faiss:
            index = _trained(faiss, points, spec)
            quantizers, runs = faiss.serialize_index(index), row_slices(len(vectors), index.d, _ADDED_VALUES)
            # An index takes rows from one thread only, so each run fills a small one, and those are merged.
            at_once = min(usable_cores(), max(_FEWEST_RUNS_A_TURN, len(runs) // _FEWEST_TURNS))
            for turn in row_slices(len(runs), 1, at_once):
                progress(0.2 + 0.8 * turn.start / len(runs))
                for part in on_all_cores(indexed, runs[turn]):
                    index.merge_from(part, 0)
            content, sizes, code_bytes = flattened(faiss, index)
        shape = {"quantizer": spec.quantizer, "lists": len(sizes), "code_bytes": code_bytes}
        return Saved({"quantizers": quantizers, "lists": content, "list_sizes": sizes}, shape)

    def probes_and_rows(self, effort: float) -> tuple[int, int]:
        """How many lists to probe, and how many rows to rescore. An effort reads as many codes whatever `lists` is."""
        size, lists = len(self.vectors), self.shape["lists"]
        # The calibration draws lines between its rungs. A whole number of lists must never fall below those lines.
        rungs = np.array([*EFFORT_LADDER, max(effort, EFFORT_LADDER[-1] + 1)])
        probes = math.ceil(np.interp(effort, rungs, np.ceil(rungs / _EFFORT_PER_LIST * lists / math.sqrt(size))))
        return min(probes, lists), min(math.ceil(effort * _ROWS_PER_EFFORT[self.shape["quantizer"]]), size)

    def nanoseconds_at(self, effort: int, share: float) -> float:
        (size, width), lists, (probes, rows) = self.vectors.shape, self.shape["lists"], self.probes_and_rows(effort)
        per_code = 1 + self.shape["code_bytes"] * _NANOSECONDS_A_BYTE[self.shape["quantizer"]]
        codes = size * min(1, probes / lists / share)
        return float(50_000 + lists * width / 10 + codes * per_code + rows * (100 + width / 2))

    def _lists_to_probe(self, points: Floats, bits: Bits, fewest: int, rows: int) -> tuple[Floats, Ints]:
        """The distances to each query's nearest lists, and those lists, padded with -1."""
        lists, depth = self._lists, fewest
        while True:
            distances, nearest = self._index.quantizer.search(points, depth)
            wanted = np.maximum(lists.sizes[nearest[:, :fewest]].sum(axis=1) * _SEEN_SHARE, rows).astype(np.int64)
            probes = count_probes(nearest, lists.words, lists.row_starts, lists.sizes, bits, fewest, wanted)
            if probes.all() or depth == len(lists.sizes):
                break
            depth = min(8 * depth, len(lists.sizes))
        probes[probes == 0] = depth
        nearest[np.arange(depth) >= probes[:, None]] = -1
        return np.ascontiguousarray(distances[:, : probes.max()]), np.ascontiguousarray(nearest[:, : probes.max()])

    def _shortlists(self, faiss: Any, points: Floats, bits: Bits, probes: int, rows: int) -> Ints:
        distances, nearest = self._lists_to_probe(points, bits, probes, rows)
        shortlists, scores = np.empty((len(points), rows), np.int64), np.empty((len(points), rows), np.float32)
        # The parameters are this call's own, so that concurrent requests can differ in effort and filter.
        parameters = faiss.SearchParametersIVF()
        selector = faiss.IDSelectorBitmap(bits.view(np.uint8)) if len(bits) else None
        parameters.nprobe, parameters.sel = nearest.shape[1], selector
        # FAISS may make a table for each query and list.
        for run in row_slices(len(points), nearest.shape[1] * points.shape[1], _TABLE_VALUES):
            given, *results = (faiss.swig_ptr(each[run]) for each in (points, nearest, distances, scores, shortlists))
            self._index.search_preassigned_c(run.stop - run.start, given, rows, *results, False, parameters)
        return shortlists

    def search_at(self, queries: Floats, k: int, allowed: Allowed | None, effort: float) -> Found:
        (probes, rows), bits = self.probes_and_rows(effort), self.bits_of(allowed)
        found, distances = np.empty((len(queries), k), np.int64), np.empty((len(queries), k))
        with single_threaded_faiss() as faiss:
            for run in row_slices(len(queries), rows + self.shape["lists"]):
                points = self.embedding.queries(queries[run], self._index.d)
                shortlists = self._shortlists(faiss, points, bits, probes, max(rows, k))
                found[run], distances[run] = rescore(self.metric, self._originals, shortlists, queries[run], k)
        return found, distances
