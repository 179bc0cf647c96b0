"""The training points of one split, made ready for exact search in each space of a grid."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from vicino.arrays import Ints
from vicino.evaluation.splits import Split, Trial
from vicino.features.fit import fit
from vicino.features.space import Space
from vicino.features.transform import Transform
from vicino.indexes.base import EXACT, CodedVectors, Found
from vicino.indexes.device.choice import device_for
from vicino.indexes.flat import FlatIndex
from vicino.indexes.registry import coded
from vicino.indexes.runner import scan_on_device
from vicino.kernels.bits import NO_BITS, with_bits
from vicino.metrics import metric_named
from vicino.search.executor import nearest, without_own
from vicino.search.query_vectors import QueryVectors
from vicino.snapshot.corpus import Corpus
from vicino.snapshot.fit_policy import fit_of_rows
from vicino.snapshot.selection import Selection
from vicino.spec import DatasetSettings
from vicino.steps import Checkpoint, finish

# A run of queries is small enough to stop soon after the caller leaves, and to keep its votes in the cache.
_COMPARED_VALUES_A_RUN, _VOTES_A_RUN, _QUERIES_A_RUN = 1 << 30, 1 << 18, 512
_SLOWDOWN_WITHOUT_CODES = 200
_CODED_FROM_QUERIES = 64


class Trained(NamedTuple):
    """`nearest` takes up to `run_length` held-out points, and gives positions among the training points."""

    nearest: Callable[[Ints], Found]
    run_length: int


class Training:
    """Each search finds k neighbours. Under leave-one-out, a point is none of its own."""

    def __init__(self, trial: Trial, split: Split, k: int, checkpoint: Checkpoint) -> None:
        self._trial, self._split, self._k, self._checkpoint = trial, split, k, checkpoint
        self._leaves_out = trial.cv == "loo"

    def in_spaces(self, spaces: list[DatasetSettings]) -> Iterator[Trained]:
        """The settings differ only in their metric, and so share one fit."""
        return self._with_sparse_part(spaces) if spaces[0].sparse_field else self._dense(spaces)

    def _dense(self, spaces: list[DatasetSettings]) -> Iterator[Trained]:
        raw, held = self._trial.raw(self._split.train), len(self._split.held)
        fitted = fit(spaces[0], raw)
        for settings in spaces:
            transform, source = Transform(settings, fitted), coded if held >= _CODED_FROM_QUERIES else CodedVectors
            index = FlatIndex(source(np.ascontiguousarray(transform(raw)), metric_named(settings.metric, settings.p)))
            yield Trained(partial(self._scan, index, transform), self._run_length(index))

    def _run_length(self, index: FlatIndex) -> int:
        if device_for(index, min(len(self._split.held), _QUERIES_A_RUN), self._k + 1, len(index.vectors)):
            return _QUERIES_A_RUN
        compared = index.vectors.size * (1 if index.metric.codes_rank else _SLOWDOWN_WITHOUT_CODES)
        length = min(_COMPARED_VALUES_A_RUN // compared, _VOTES_A_RUN // self._k, _QUERIES_A_RUN)
        return max(8, length - length % 8)

    def _scan(self, index: FlatIndex, transform: Transform, held: Ints) -> Found:
        queries, k = np.ascontiguousarray(transform(self._trial.raw(held)), np.float64), self._k + self._leaves_out
        if device := device_for(index, len(queries), k, len(index.vectors)):
            found = finish(scan_on_device(device, index, queries, k, None, threads=1), self._checkpoint)
        else:
            found = index.scan(queries, k, None)
        return without_own(*found, held, self._k) if self._leaves_out else found

    def _with_sparse_part(self, spaces: list[DatasetSettings]) -> Iterator[Trained]:
        """The training points become a dataset of their own, so that BM25's statistics are theirs alone too."""
        table, segment_set = self._trial.snapshot.table, self._trial.snapshot.segment_set
        rows = self._trial.rows[self._split.train]
        fitted, bits = fit_of_rows(spaces[0], segment_set, rows), with_bits(NO_BITS, table.size, rows, True)
        for settings in spaces:
            trained = segment_set.transformed(table, rows, Space(settings=settings, fit=fitted))
            selection = Selection(trained, bits, narrowed=False)
            search = partial(self._search, selection, Corpus(selection), rows)
            yield Trained(search, max(1, min(_VOTES_A_RUN // self._k, _QUERIES_A_RUN)))

    def _search(self, selection: Selection, corpus: Corpus, rows: Ints, held: Ints) -> Found:
        trial = self._trial
        queries = QueryVectors.among(corpus, trial.raw(held), trial.sparse(held)).searched()
        own_rows = trial.rows[held] if self._leaves_out else None
        hits = finish(nearest(selection, queries, self._k, EXACT, own_rows), self._checkpoint)
        return rows.searchsorted(hits.rows), hits.distances
