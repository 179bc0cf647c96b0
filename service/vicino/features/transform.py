"""Applying fitted parameters: impute, scale, one-hot encode, weight, reduce, and add the projections.

Places go through none of these steps, and become vectors from the centre of the Earth.
"""

import numpy as np
from pydantic import BaseModel, Field

from vicino import limits
from vicino.arrays import Floats, row_slices
from vicino.features.places import chord_shares
from vicino.features.projections import Projector
from vicino.features.term_fit import TermFit
from vicino.features.times import CYCLE_SECONDS, cycle_columns
from vicino.kernels.distances import in_geometry, project, unit_vectors
from vicino.metrics import METRICS
from vicino.spec import DatasetSettings

MISSING_CATEGORY = -1.0
_SPHERE_WIDTH, _SPHERE_NANOSECONDS = 3, 80


class Fit(BaseModel):
    """What was learnt from `count` points. `medians`, `center` and `scale` cover the number features, in order."""

    count: int
    medians: list[float] | None = None
    center: list[float] | None = None
    scale: list[float] | None = None
    category_codes: list[list[float]] = []
    pca_mean: list[float] | None = None
    pca_components: list[list[float]] | None = None
    # Not written while unset, so that the spaces of earlier releases keep their keys.
    terms: TermFit | None = Field(None, exclude_if=lambda terms: terms is None)


def _array(values: list[float] | list[list[float]] | None) -> Floats | None:
    return None if values is None else np.array(values, np.float64)


class Transform:
    """Raw rows to searched vectors, in the order: numbers, each category's columns, cycles, projections."""

    def __init__(self, settings: DatasetSettings, fit: Fit | None) -> None:
        fit = fit or Fit(count=0)
        categories = settings.category_columns if fit.category_codes else []
        self._metric = METRICS[settings.metric]
        self._dtype = np.dtype(settings.dtype or "float64")
        self._numbers = np.delete(np.arange(settings.dim or 0), categories)
        self._categories = [(at, np.array(codes)) for at, codes in zip(categories, fit.category_codes, strict=True)]
        self._medians, self._center, self._scale = _array(fit.medians), _array(fit.center), _array(fit.scale)
        self._pca_mean, self._components = _array(fit.pca_mean), _array(fit.pca_components)
        self._times = np.array(settings.datetime_columns, np.int64)
        if len(self._times) and self._scale is None:
            # In seconds, a trend would drown every other feature.
            self._scale = np.where(np.isin(self._numbers, self._times), CYCLE_SECONDS["year"], 1.0)
            self._center = np.zeros(len(self._numbers))
        one_hots = (np.full(len(codes), at) for at, codes in self._categories)
        sources = np.concatenate([self._numbers, *one_hots, self._times.repeat(2 * len(CYCLE_SECONDS))])
        weights = settings.feature_weights
        self._weights = np.sqrt(weights)[sources] if weights and settings.dim else None
        # The feature that each column comes from, before PCA.
        self.sources = sources
        self.width = settings.svd or (len(sources) if self._components is None else len(self._components))
        self.nanoseconds = len(sources) * (5 if self._components is None else 5 + self.width / 8)
        self._projector = Projector(settings) if settings.projections else None
        self._values_a_row, self._projected_width = len(sources), settings.projected_width
        if self._projector:
            self.width += self._projector.width
            self.nanoseconds += self._projector.hat_count * (10 + self._projector.width / 8)
            self._values_a_row += self._projector.hat_count
        if self._metric.on_sphere:
            self.width, self.nanoseconds = _SPHERE_WIDTH, _SPHERE_NANOSECONDS
        self.shares_nanoseconds = 4 * self.nanoseconds + 10 * (settings.dim or 0) * (1 + self._projected_width)
        steps = (self._medians, self._center, self._weights, self._components, self._projector)
        changes_width = self._categories or self._metric.on_sphere or settings.svd
        self.is_identity = not changes_width and all(step is None for step in steps)

    def __call__(self, raw: Floats) -> Floats:
        """(n, dim) to (n, width) in the dataset's dtype; `raw` itself when there is nothing to do."""
        if self.is_identity:
            return raw
        if self._metric.on_sphere:
            return unit_vectors(self.expand(raw)).astype(self._dtype, copy=False)
        vectors = np.empty((len(raw), self.width), self._dtype)
        for rows in row_slices(len(raw), self._values_a_row):
            values = self.expand(raw[rows])
            if self._components is not None and self._pca_mean is not None:
                values = _bounded(project(values - self._pca_mean, self._components))
            vectors[rows] = np.hstack([values, _bounded(self._projector(raw[rows]))]) if self._projector else values
        return vectors

    def shares(self, first: Floats, second: Floats) -> Floats:
        """(pairs, dim): each feature's part of the squared Euclidean distance between raw rows, before any PCA.

        Under a discrete metric it is the count of the feature's columns that differ.
        """
        if self._metric.on_sphere:
            return chord_shares(first, second)
        parts = np.zeros(first.shape)
        for rows in row_slices(len(first), self._values_a_row + first.shape[1] * self._projected_width):
            np.add.at(parts[rows].T, self.sources, self._gaps(self.expand(first[rows]), self.expand(second[rows])).T)
            if self._projector:
                parts[rows] += self._projector.shares(first[rows], second[rows])
        return parts

    def _gaps(self, first: Floats, second: Floats) -> Floats:
        if self._metric.is_discrete:
            return np.not_equal(in_geometry(self._metric, first), in_geometry(self._metric, second)).astype(np.float64)
        return np.square(first - second)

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
            if len(self._times):
                values = np.hstack([values, cycle_columns(raw[:, self._times])])
            if self._weights is not None:
                values = _bounded(values) * self._weights
        return _bounded(np.ascontiguousarray(values))


def _bounded(values: Floats) -> Floats:
    # Dividing by a tiny scale can overflow, and an infinite coordinate would make distances NaN.
    return np.maximum(np.minimum(values, limits.MAX_MAGNITUDE, out=values), -limits.MAX_MAGNITUDE, out=values)
