"""Applying fitted parameters: impute, scale, one-hot encode, weight, project."""

import numpy as np
from pydantic import BaseModel

from vicino import limits
from vicino.arrays import Floats, row_slices
from vicino.kernels.distances import project
from vicino.spec import DatasetSettings

MISSING_CATEGORY = -1.0


class Fit(BaseModel):
    """What was learnt from `count` points. `medians`, `center` and `scale` cover the number features, in order."""

    count: int
    medians: list[float] | None = None
    center: list[float] | None = None
    scale: list[float] | None = None
    category_codes: list[list[float]] = []
    pca_mean: list[float] | None = None
    pca_components: list[list[float]] | None = None


def _array(values: list[float] | list[list[float]] | None) -> Floats | None:
    return None if values is None else np.array(values, np.float64)


class Transform:
    """Raw rows to searched vectors, with the numbers first and then each category's columns."""

    def __init__(self, settings: DatasetSettings, fit: Fit | None) -> None:
        fit = fit or Fit(count=0)
        categories = settings.category_columns if fit.category_codes else []
        self._dtype = np.dtype(settings.dtype or "float64")
        self._numbers = np.delete(np.arange(settings.dim or 0), categories)
        self._categories = [(at, np.array(codes)) for at, codes in zip(categories, fit.category_codes, strict=True)]
        self._medians, self._center, self._scale = _array(fit.medians), _array(fit.center), _array(fit.scale)
        self._pca_mean, self._components = _array(fit.pca_mean), _array(fit.pca_components)
        sources = np.concatenate([self._numbers, *(np.full(len(codes), at) for at, codes in self._categories)])
        weights = settings.feature_weights
        self._weights = np.sqrt(weights)[sources] if weights and settings.dim else None
        # The feature that each column comes from, before PCA.
        self.sources = sources
        self.width = len(sources) if self._components is None else len(self._components)
        self.nanoseconds = len(sources) * (5 if self._components is None else 5 + self.width / 8)
        steps = (self._medians, self._center, self._weights, self._components)
        self.is_identity = not self._categories and all(step is None for step in steps)

    def __call__(self, raw: Floats) -> Floats:
        """(n, dim) to (n, width) in the dataset's dtype; `raw` itself when there is nothing to do."""
        if self.is_identity:
            return raw
        vectors = np.empty((len(raw), self.width), self._dtype)
        for rows in row_slices(len(raw), len(self.sources)):
            values = self.expand(raw[rows])
            if self._components is not None and self._pca_mean is not None:
                values = _bounded(project(values - self._pca_mean, self._components))
            vectors[rows] = values
        return vectors

    def expand(self, raw: Floats) -> Floats:
        """Every step before PCA, in float64."""
        values = (raw[:, self._numbers] if self._categories else raw).astype(np.float64, order="C")
        if self._medians is not None:
            np.copyto(values, self._medians, where=np.isnan(values))
        with np.errstate(over="ignore"):
            if self._center is not None and self._scale is not None:
                values -= self._center
                values /= self._scale
            if self._categories:
                filled = np.nan_to_num(raw, nan=MISSING_CATEGORY)
                values = np.hstack([values, *(filled[:, at, None] == codes for at, codes in self._categories)])
            if self._weights is not None:
                values = _bounded(values) * self._weights
        return _bounded(np.ascontiguousarray(values))


def _bounded(values: Floats) -> Floats:
    # Dividing by a tiny scale can overflow, and an infinite coordinate would make distances NaN.
    return np.maximum(np.minimum(values, limits.MAX_MAGNITUDE, out=values), -limits.MAX_MAGNITUDE, out=values)
