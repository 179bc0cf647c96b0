"""Every combination's predictions for one split, by the transforms and kernels that answer real queries."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from vicino.arrays import Array, Ints, row_slices
from vicino.evaluation.grid import Grid
from vicino.evaluation.splits import Split, Trial
from vicino.features.fit import fit
from vicino.features.transform import Transform
from vicino.indexes.base import CodedVectors
from vicino.indexes.device.choice import device_for
from vicino.indexes.flat import FlatIndex
from vicino.indexes.registry import coded
from vicino.indexes.runner import scan_on_device
from vicino.metrics import metric_named
from vicino.search.executor import without_own
from vicino.search.votes import Voters, even_bounds
from vicino.settings import usable_cores
from vicino.steps import Checkpoint, finish

# A run of queries is small enough to stop soon after the caller leaves, and to keep its votes in the cache.
_COMPARED_VALUES_A_RUN, _VOTES_A_RUN, _QUERIES_A_RUN = 1 << 30, 1 << 18, 512
_SLOWDOWN_WITHOUT_CODES = 200
_CODED_FROM_QUERIES = 64


def _runs(index: FlatIndex, queries: int, votes_each: int) -> list[slice]:
    if device_for(index, min(queries, _QUERIES_A_RUN), votes_each + 1, len(index.vectors)):
        return row_slices(queries, 1, _QUERIES_A_RUN)
    compared = index.vectors.size * (1 if index.metric.codes_rank else _SLOWDOWN_WITHOUT_CODES)
    length = min(_COMPARED_VALUES_A_RUN // compared, _VOTES_A_RUN // votes_each, _QUERIES_A_RUN)
    return row_slices(queries, 1, max(8, length - length % 8))


class Predictor:
    def __init__(self, trial: Trial, grid: Grid, with_probabilities: bool, checkpoint: Checkpoint) -> None:
        """`with_probabilities` gives each prediction a last axis, with every class's probability."""
        self._with_probabilities = with_probabilities
        self._trial, self._grid, self._checkpoint = trial, grid, checkpoint

    def _run(self, index: FlatIndex, transform: Transform, answers: Array, held: Ints) -> Array:
        """(weightings x values of k, queries)."""
        self._checkpoint()
        trial, ks, leaves_out = self._trial, self._grid.ks, self._trial.cv == "loo"
        queries = np.ascontiguousarray(transform(trial.raw(held)), np.float64)
        if device := device_for(index, len(queries), k := ks[-1] + leaves_out, len(index.vectors)):
            rows, distances = finish(scan_on_device(device, index, queries, k, None, threads=1), self._checkpoint)
        else:
            rows, distances = index.scan(queries, k, None)
        if leaves_out:
            rows, distances = without_own(rows, distances, held, ks[-1])
        nearest, bounds, depths = answers[rows].ravel(), even_bounds(*rows.shape), np.array(ks)
        predicted: list[Array] = []
        for weighting in self._grid.weightings:
            voters = Voters.weighted(distances.ravel(), bounds, weighting)
            if self._with_probabilities:
                predicted.append(np.array([voters.probabilities(nearest, len(trial.classes), k) for k in ks]))
            elif trial.classes:
                predicted.append(voters.vote(nearest.astype(np.int64), len(trial.classes), depths).winners)
            else:
                predicted.append(voters.means(nearest, depths)[0])
        return np.vstack(predicted) if self._with_probabilities else np.vstack(predicted).astype(answers.dtype)

    def _spaces(self, split: Split) -> Iterator[tuple[FlatIndex, Transform]]:
        raw = self._trial.raw(split.train)
        for scaler in self._grid.scalers:
            self._checkpoint()
            spaces = [
                self._grid.settings_for(self._trial.snapshot.settings, scaler, name) for name in self._grid.metrics
            ]
            fitted = fit(spaces[0], raw)
            for settings in spaces:
                transform = Transform(settings, fitted)
                vectors = np.ascontiguousarray(transform(raw))
                source = coded if len(split.held) >= _CODED_FROM_QUERIES else CodedVectors
                yield FlatIndex(source(vectors, metric_named(settings.metric, settings.p))), transform

    def predict(self, split: Split) -> Array:
        """(combinations, held-out points). Nothing is fitted on a point outside `split.train`."""
        answers, blocks = self._trial.truth[split.train], []
        votes_each = self._grid.ks[-1]
        with ThreadPoolExecutor(usable_cores(), "evaluate") as cores:
            for index, transform in self._spaces(split):
                runs = (split.held[run] for run in _runs(index, len(split.held), votes_each))
                blocks.append(np.hstack(list(cores.map(partial(self._run, index, transform, answers), runs))))
        return np.vstack(blocks)

    def trivial(self, split: Split) -> Array:
        """What a predictor that ignores the features would say of each held-out point."""
        answers, leaves_out = self._trial.truth[split.train], self._trial.cv == "loo"
        if self._with_probabilities:
            shares = np.bincount(answers, minlength=len(self._trial.classes)) / len(answers)
            return np.tile(shares, (len(split.held), 1))
        if self._trial.classes:
            # Leaving one out of evenly sized classes would make the commonest label the wrong one every time.
            return np.full(len(split.held), np.bincount(answers).argmax(), answers.dtype)
        if leaves_out:
            return np.asarray((answers.sum() - answers) / (len(answers) - 1))
        return np.full(len(split.held), answers.mean())
