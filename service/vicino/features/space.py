"""The space that a dataset is searched in: a metric over transformed vectors."""

from functools import cached_property

import xxhash
from pydantic import BaseModel

from vicino.features.transform import Fit, Transform
from vicino.metrics import Metric, metric_named
from vicino.spec import DatasetSettings

_SHAPING_SETTINGS = {"dim", "dtype", "metric", "p", "feature_weights", "features", "projections"}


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
