"""The space that a dataset is searched in: a metric over transformed vectors."""

from functools import cached_property

import numpy as np
import xxhash
from pydantic import BaseModel

from vicino import limits
from vicino.arrays import Floats
from vicino.features.term_fit import TermFit, weights_of
from vicino.features.transform import Fit, Transform
from vicino.metrics import Metric, metric_named
from vicino.sparse_rows import SparseRows
from vicino.spec import DatasetSettings, Ranking

_SHAPING_SETTINGS = {
    "dim",
    "dtype",
    "metric",
    "p",
    "feature_weights",
    "features",
    "projections",
    "sparse",
    "text",
    "svd",
}


class Space(BaseModel):
    settings: DatasetSettings
    fit: Fit | None

    @cached_property
    def key(self) -> str:
        """Equal for spaces that give the same vectors and distances, so that one's segments serve the other."""
        shape = self.model_dump_json(include={"settings": _SHAPING_SETTINGS, "fit": True}, exclude={"fit": {"count"}})
        return xxhash.xxh3_128_hexdigest(shape.encode())

    @cached_property
    def transform(self) -> Transform:
        return Transform(self.settings, self.fit)

    @cached_property
    def metric(self) -> Metric:
        return metric_named(self.settings.metric, self.settings.p)

    @cached_property
    def ranking(self) -> Ranking:
        """Of the sparse part, which the dataset must have."""
        assert self.settings.ranking
        return self.settings.ranking

    @property
    def term_fit(self) -> TermFit | None:
        return self.fit.terms if self.fit else None

    def term_weights(self, rows: SparseRows) -> Floats:
        return weights_of(rows, self.settings, self.term_fit)

    def vectors(self, raw: Floats, sparse: SparseRows | None) -> Floats:
        """What the dense index searches: the transformed dense part, or under `svd` the reduced sparse part."""
        if not self.settings.svd or sparse is None:
            return self.transform(raw)
        fit, dtype = self.term_fit, self.settings.dtype
        if fit is None:
            return np.zeros((len(sparse), self.settings.svd), dtype)
        reduced = fit.reduced(sparse, self.term_weights(sparse))
        return reduced.clip(-limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE).astype(dtype)
