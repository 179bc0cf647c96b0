"""Fitting medians, scalers, categories and PCA, with scikit-learn's conventions.

A small dataset is fitted on a query's path, and a large one must not be copied whole, so this is plain NumPy that reads
a few columns or rows at a time.
"""

from typing import Protocol

import numpy as np

from vicino.arrays import Floats, row_slices
from vicino.features.pca import principal_components
from vicino.features.term_fit import fit_terms
from vicino.features.transform import MISSING_CATEGORY, Fit, Transform
from vicino.sparse_rows import SparseRows
from vicino.spec import DatasetSettings, Scaler

_EPSILON = float(np.finfo(np.float64).eps)
_VALUES_AT_ONCE = 1 << 22


class RawRows(Protocol):
    """A matrix that can be read a rectangle at a time, as an array can."""

    def __len__(self) -> int: ...
    def __getitem__(self, rectangle: tuple[slice, slice], /) -> Floats: ...


def _center_and_scale(scaler: Scaler, columns: Floats) -> tuple[Floats, Floats]:
    """`columns` is (features, points). A constant feature gets scale 1, and becomes exactly 0."""
    low, high = columns.min(axis=1), columns.max(axis=1)
    if scaler == "standard":
        center, scale = columns.mean(axis=1), columns.std(axis=1)
        # Below this, the spread is only the rounding of the mean.
        constant = scale <= columns.shape[1] * _EPSILON * np.abs(center)
    else:
        if scaler == "minmax":
            center, scale = low, high - low
        else:
            lower, center, upper = np.percentile(columns, [25, 50, 75], axis=1)
            scale = upper - lower
        constant = scale < 10 * _EPSILON
    return np.where(low == high, low, center), np.where(constant | (low == high), 1.0, scale)


def _median(column: Floats) -> float:
    present = column[~np.isnan(column)]
    return float(np.median(present)) if len(present) else 0.0


def _fit_columns(settings: DatasetSettings, raw: RawRows) -> Fit:
    is_category = np.isin(np.arange(settings.dim or 0), settings.category_columns)
    medians: list[float] = []
    center: list[float] = []
    scale: list[float] = []
    category_codes = []
    for group in row_slices(len(is_category), len(raw), _VALUES_AT_ONCE):
        columns = raw[:, group].T.astype(np.float64, order="C")
        for codes in columns[is_category[group]]:
            category_codes.append(np.unique(np.nan_to_num(codes, nan=MISSING_CATEGORY)).tolist())
        numbers = columns[~is_category[group]]
        if settings.imputes:
            fills = np.array([_median(column) for column in numbers])
            np.copyto(numbers, fills[:, None], where=np.isnan(numbers))
            medians += fills.tolist()
        if settings.scaler != "none":
            centers, scales = _center_and_scale(settings.scaler, numbers)
            center += centers.tolist()
            scale += scales.tolist()
    return Fit(
        count=len(raw),
        medians=medians or None,
        center=center or None,
        scale=scale or None,
        category_codes=category_codes,
    )


def fit(settings: DatasetSettings, raw: RawRows, sparse: SparseRows | None = None) -> Fit | None:
    """The parameters that `settings` call for; None when they call for none, or there are no points."""
    if not settings.needs_fit or not len(raw):
        return None
    fitted = _fit_columns(settings, raw)
    if settings.fits_terms and sparse is not None:
        fitted.terms = fit_terms(settings, sparse)
    if settings.pca:
        before = Transform(settings, fitted)
        found = principal_components(lambda rows: before.expand(raw[rows, :]), (len(raw), before.width), settings.pca)
        fitted.pca_mean, fitted.pca_components = found.mean.tolist(), found.axes.tolist()
    return fitted
