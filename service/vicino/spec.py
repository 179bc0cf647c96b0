"""A dataset's settings, and the value types that requests share."""

from collections import Counter
from typing import Annotated, Any, ClassVar, Literal, Self, cast, get_args

import orjson
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator

from vicino import limits
from vicino.errors import InvalidError, quoted
from vicino.metrics import METRICS, MetricName

STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
FLOAT64_UP_TO_DIM = 64


def expecting(wanted: str) -> GetPydanticSchema:
    """One error for a union. By default each member makes its own, with its own copy of however large a value came."""
    error = {"custom_error_type": "expected_type", "custom_error_message": f"Input should be {wanted}"}
    return GetPydanticSchema(lambda source, handler: cast(Any, {**handler(source), **error}))


Name = Annotated[
    str, Field(pattern=NAME_PATTERN, description="1 to 64 letters, digits, `_`, `.` or `-`, from a letter or digit on")
]
Integer = Annotated[int, Field(ge=limits.MIN_INTEGER, le=limits.MAX_INTEGER)]
Number = Annotated[float, Field(ge=-limits.MAX_MAGNITUDE, le=limits.MAX_MAGNITUDE)]
Text = Annotated[str, Field(min_length=1, max_length=limits.MAX_TEXT)]
PointId = Integer | Text
ShortText = Annotated[str, Field(max_length=limits.MAX_TEXT)]
Label = Annotated[
    bool | Integer | ShortText,
    expecting(f"a boolean, a 64-bit integer or a string of at most {limits.MAX_TEXT} characters"),
]
K = Annotated[int, Field(ge=1, le=limits.MAX_K)]
Ef = Annotated[int, Field(ge=1, le=limits.MAX_EF)]
Recall = Annotated[float, Field(gt=0, le=1)]
Dim = Annotated[int, Field(ge=1, le=limits.MAX_DIM)]
Exponent = Annotated[float, Field(ge=1, le=1_000)]
FeatureWeights = Annotated[
    list[Annotated[float, Field(ge=0, le=1e30)]], Field(max_length=limits.MAX_DIM, fail_fast=True)
]

Metric = MetricName
Scaler = Literal["none", "standard", "minmax", "robust"]
Weights = Literal["uniform", "distance"]
Refit = Literal["auto", "manual"]
Missing = Literal["reject", "median"]
Strategy = Literal["brute", "kd_tree", "ball_tree", "hnsw"]


class Model(BaseModel):
    """Refuses unknown fields, and converts nothing: `"1"` and `true` are not numbers."""

    model_config = ConfigDict(**STRICT)


class _IndexSettings(Model):
    """What the rest of the code may ask of any kind's settings."""

    needs_distance: ClassVar[bool] = False
    """Whether the kind cannot search by a metric that is not a distance."""

    def default_target(self) -> tuple[int | None, float | None]:
        """The effort or else the recall of a request that names neither. A kind without these fields is exact."""
        return getattr(self, "ef_search", None), getattr(self, "target_recall", None)

    def bytes_per_point(self, width: int) -> int:
        """About what the kind's own structure takes, beside vectors of this width."""
        return 0


class AutoSpec(_IndexSettings):
    kind: Literal["auto"]
    target_recall: Recall = 0.98

    def bytes_per_point(self, width: int) -> int:
        return HnswSpec(kind="hnsw").bytes_per_point(width)


class BruteSpec(_IndexSettings):
    kind: Literal["brute"]


class TreeSpec(_IndexSettings):
    needs_distance: ClassVar[bool] = True

    kind: Literal["kd_tree", "ball_tree"]
    leaf_size: int = Field(30, ge=1, le=10_000)

    def bytes_per_point(self, width: int) -> int:
        # There are up to two nodes for each `leaf_size` points, with two corners or a centre each.
        node_bytes = 32 + 8 * width * (2 if self.kind == "kd_tree" else 1)
        return 8 + 2 * node_bytes // self.leaf_size


class HnswSpec(_IndexSettings):
    kind: Literal["hnsw"]
    m: int = Field(16, ge=2, le=128)
    ef_construction: int = Field(128, ge=1, le=4_096)
    ef_search: Ef | None = Field(None, description="64 unless `target_recall` is given")
    target_recall: Recall | None = None

    @model_validator(mode="after")
    def _one_effort(self) -> Self:
        if self.ef_search is not None and self.target_recall is not None:
            raise ValueError("give ef_search or target_recall, not both")
        if self.ef_search is None and self.target_recall is None:
            self.ef_search = 64
        return self

    def bytes_per_point(self, width: int) -> int:
        return 8 + 8 * self.m


IndexSpec = Annotated[AutoSpec | BruteSpec | TreeSpec | HnswSpec, Field(discriminator="kind")]
INDEX_SPECS: dict[str, type[IndexSpec]] = {
    kind: spec for spec in get_args(get_args(IndexSpec)[0]) for kind in get_args(spec.model_fields["kind"].annotation)
}
"""The class of settings for each `kind`."""


def index_from_scikit_learn(algorithm: str, leaf_size: int) -> dict[str, Any]:
    """An estimator's `algorithm` as a dataset's `index`. Its `auto` is exact, which a dataset's is not."""
    kind = "brute" if algorithm == "auto" else algorithm
    has_leaves = kind in INDEX_SPECS and "leaf_size" in INDEX_SPECS[kind].model_fields
    return {"kind": kind, "leaf_size": leaf_size} if has_leaves else {"kind": kind}


def recipe_of(index: IndexSpec) -> str:
    """The settings that shape an index's files. The others act at query time and need no build."""
    return index.model_dump_json(exclude={"ef_search", "target_recall"})


class Feature(Model):
    name: Text
    type: Literal["number", "category"] = "number"


class Defaults(Model):
    k: K = 5
    weights: Weights = "uniform"


class DatasetSettings(Model):
    dim: Dim | None = Field(None, description="Taken from `features` or the first write when not given")
    dtype: Literal["float32", "float64"] | None = Field(
        None, description="By default float64 with named features or up to 64 dimensions, else float32"
    )
    metric: Metric = "euclidean"
    p: Exponent | None = Field(None, description="The exponent of `minkowski`")
    scaler: Scaler = "none"
    refit: Refit = "auto"
    feature_weights: FeatureWeights | None = None
    pca: Dim | None = None
    features: Annotated[list[Feature], Field(min_length=1, max_length=limits.MAX_DIM, fail_fast=True)] | None = None
    missing: Missing = "reject"
    index: IndexSpec = AutoSpec(kind="auto")
    defaults: Defaults = Defaults()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self._settle_shape()
        self._check_metric()
        return self

    def _settle_shape(self) -> None:
        if self.features:
            name, uses = Counter(feature.name for feature in self.features).most_common(1)[0]
            if uses > 1:
                raise InvalidError(f"features: the name {quoted(name)} is used {uses} times")
            if self.dim not in (None, len(self.features)):
                raise InvalidError(f"dim: got {self.dim}, but there are {len(self.features)} features")
            self.dim = len(self.features)
        if self.dim is None:
            return
        if self.dtype is None:
            self.dtype = "float64" if self.features or self.dim <= FLOAT64_UP_TO_DIM else "float32"
        if self.feature_weights is not None and len(self.feature_weights) != self.dim:
            raise InvalidError(f"feature_weights: got {len(self.feature_weights)} weights for {self.dim} features")
        if self.pca and self.pca > self.dim and not self.category_columns:
            raise InvalidError(f"pca: got {self.pca} components, but there are only {self.dim} features")
        if self.pca and self.dim > limits.MAX_PCA_INPUT:
            raise InvalidError(f"pca: takes up to {limits.MAX_PCA_INPUT} features, and there are {self.dim}")

    def _check_metric(self) -> None:
        metric = METRICS[self.metric]
        if metric.takes_exponent and self.p is None:
            raise InvalidError(f"p: the {self.metric} metric needs an exponent of at least 1")
        if not metric.takes_exponent and self.p is not None:
            raise InvalidError(f"p: only the minkowski metric takes an exponent, and the metric is {self.metric}")
        if not metric.is_distance and self.index.needs_distance:
            able = ", ".join(kind for kind, spec in INDEX_SPECS.items() if not spec.needs_distance)
            raise InvalidError(f"index: {self.index.kind} cannot search by {self.metric}; use one of {able}")
        if not metric.is_distance and self.defaults.weights == "distance":
            raise InvalidError(f"defaults.weights: {self.metric} is not a distance, so it cannot weight; use uniform")

    @property
    def category_columns(self) -> list[int]:
        return [column for column, feature in enumerate(self.features or ()) if feature.type == "category"]

    @property
    def imputes(self) -> bool:
        return self.features is not None and self.missing == "median"

    @property
    def needs_fit(self) -> bool:
        return self.scaler != "none" or self.pca is not None or self.imputes or bool(self.category_columns)

    @property
    def raw_dtype(self) -> str:
        """The type of the stored vectors. A category's code needs all the digits of a float64."""
        return "float64" if self.dtype is None or self.category_columns else self.dtype

    def changed(self, **changes: Any) -> "DatasetSettings":
        """These settings with some replaced by plain JSON values, and checked again as a whole."""
        if changes.get("metric") in METRICS and not METRICS[changes["metric"]].takes_exponent:
            changes.setdefault("p", None)
        return DatasetSettings.model_validate_json(orjson.dumps(self.model_dump() | changes))
