"""Tables of numbers with a label on each row, for the sections that classify."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from sklearn.datasets import load_digits

from vicino.arrays import Array


class Labelled(NamedTuple):
    name: str
    vectors: Array
    labels: Array

    @classmethod
    def digits(cls) -> Self:
        return cls("digits", *load_digits(return_X_y=True))

    @classmethod
    def read(cls, path: Path, label_column: int) -> Self:
        """A CSV file with one header line."""
        cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
        return cls(path.stem, np.delete(cells, label_column, axis=1).astype(np.float64), cells[:, label_column])

    def rows(self, rows: slice) -> Self:
        return self._replace(vectors=self.vectors[rows], labels=self.labels[rows])
