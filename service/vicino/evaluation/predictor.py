"""Every combination's predictions for one split, by the transforms and kernels that answer real queries."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from vicino.arrays import Array, Ints, row_slices
from vicino.evaluation.grid import Grid
from vicino.evaluation.splits import Split, Trial
from vicino.evaluation.trained import Trained, Training
from vicino.search.votes import Voters, even_bounds
from vicino.settings import usable_cores
from vicino.steps import Checkpoint


class Predictor:
    def __init__(self, trial: Trial, grid: Grid, with_probabilities: bool, checkpoint: Checkpoint) -> None:
        """`with_probabilities` gives each prediction a last axis, with every class's probability."""
        self._with_probabilities = with_probabilities
        self._trial, self._grid, self._checkpoint = trial, grid, checkpoint

    def _run(self, trained: Trained, answers: Array, held: Ints) -> Array:
        """(weightings x values of k, queries)."""
        self._checkpoint()
        trial, ks = self._trial, self._grid.ks
        rows, distances = trained.nearest(held)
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

    def predict(self, split: Split) -> Array:
        """(combinations, held-out points). Nothing is fitted on a point outside `split.train`."""
        answers, grid, blocks = self._trial.truth[split.train], self._grid, []
        training = Training(self._trial, split, grid.ks[-1], self._checkpoint)
        with ThreadPoolExecutor(usable_cores(), "evaluate") as cores:
            for scaler in grid.scalers:
                self._checkpoint()
                spaces = [grid.settings_for(self._trial.snapshot.settings, scaler, name) for name in grid.metrics]
                for trained in training.in_spaces(spaces):
                    runs = (split.held[run] for run in row_slices(len(split.held), 1, trained.run_length))
                    blocks.append(np.hstack(list(cores.map(partial(self._run, trained, answers), runs))))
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
