"""A dataset's settings as a whole."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, cast

import orjson
from pydantic import Field, model_validator

from vicino import limits
from vicino.errors import InvalidError, quoted, unknown_name
from vicino.metrics import METRICS
from vicino.spec.features import Feature, Projections
from vicino.spec.indexes import (
    INDEX_SPECS,
    AutoSpec,
    BruteSpec,
    IndexSpec,
)
from vicino.spec.sparse import Ranking, SparseSettings, TextSettings
from vicino.spec.values import (
    FLOAT64_UP_TO_DIM,
    Dim,
    Exponent,
    FeatureWeights,
    K,
    Metric,
    Missing,
    Model,
    Refit,
    Scaler,
    Weights,
    optional,
)

_USUAL_TERMS = 50
Svd = Annotated[int, Field(ge=1, le=limits.MAX_SVD)]
Shards = Annotated[int, Field(ge=1, le=limits.MAX_SHARDS)]
Ttl = Annotated[float, Field(gt=0, le=limits.MAX_TTL_SECONDS)]


def is_distance(name: Metric | Ranking | None) -> bool:
    """False for a metric or a score whose values may be negative, which therefore cannot weight a vote."""
    return name in METRICS and METRICS[name].is_distance


class Defaults(Model):
    k: K = 5
    weights: Weights = "uniform"


class DatasetSettings(Model):
    dim: Annotated[int, Field(ge=0, le=limits.MAX_DIM)] | None = Field(
        None, description="Taken from `features` or the first write when not given; 0 if points have only a sparse part"
    )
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
    projections: Projections | None = optional("Further columns to search by, which `tune` learns")
    tuned: bool | None = optional("Whether `tune` learnt these settings; `coverage` then keeps to points it held out")
    sparse: SparseSettings | None = optional("Points have a sparse vector")
    text: TextSettings | None = optional("Points have a text")
    svd: Svd | None = optional("The sparse part is searched as this many dense components")
    shards: Shards | None = optional("The points are spread over a Ray cluster in this many parts")
    ttl_seconds: Ttl | None = optional("A point that is written without `expires_at` expires after this long")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self._settle_sparse_part()
        if isinstance(named := cast(object, self.feature_weights), dict):
            self.feature_weights = self.listed_weights(named, None)
        self._settle_shape()
        self._check_projections()
        self._check_metric()
        self._check_unscaled()
        return self

    def _settle_sparse_part(self) -> None:
        if self.sparse and self.text:
            raise InvalidError("give sparse or text, not both; a point has one sparse part")
        if not self.sparse_field and (self.svd or self.dim == 0):
            raise InvalidError(f"{'svd' if self.svd else 'dim: got 0, which'} needs the setting sparse or text")
        if self.svd:
            self._settle_svd()
        if self.dim != 0:
            return
        is_passed_over = self.searches_terms and self.metric not in ("euclidean", self.ranking)
        if is_passed_over or (self.svd and not METRICS[self.metric].takes_scaling):
            raise InvalidError(
                f"metric: {self.metric} is for a dense part, and the points have only {self.sparse_field}; "
                f"set {self.sparse_field}.metric instead"
            )
        for name in ("scaler", "pca", "feature_weights", "projections"):
            if getattr(self, name) not in (None, "none"):
                raise InvalidError(f"{name}: needs a dense part, and the points have only {self.sparse_field}")
        if self.searches_terms and not isinstance(self.index, AutoSpec | BruteSpec):
            raise InvalidError(
                f"index: {self.index.kind} needs dense vectors, and the points have only {self.sparse_field}, "
                "which an inverted index searches; leave index out, or set svd"
            )
        if self.searches_terms:
            self.index = BruteSpec(kind="brute")

    def _settle_svd(self) -> None:
        if self.dim or self.features:
            raise InvalidError("svd: makes the dense part itself, so the points cannot have vectors or features too")
        if self.ranking in ("bm25", "jaccard"):
            raise InvalidError(f"svd: its components cannot be searched by {self.ranking}; use cosine")
        self.dim = 0
        if "metric" not in self.model_fields_set:
            self.metric = cast(Metric, self.ranking)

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
            self.dtype = "float64" if self.features or (self.svd or self.dim) <= FLOAT64_UP_TO_DIM else "float32"
        if self.feature_weights is not None and len(self.feature_weights) != self.dim:
            raise InvalidError(f"feature_weights: got {len(self.feature_weights)} weights for {self.dim} features")
        if self.pca and self.pca > self.dim and not self.category_columns:
            raise InvalidError(f"pca: got {self.pca} components, but there are only {self.dim} features")
        if self.pca and self.dim > limits.MAX_PCA_INPUT:
            raise InvalidError(f"pca: takes up to {limits.MAX_PCA_INPUT} features, and there are {self.dim}")

    def _check_projections(self) -> None:
        values = 0
        for at, projection in enumerate(self.projections or ()):
            for item, curve in enumerate(projection.curves):
                where = f"projections[{at}].curves[{item}]"
                if (values := values + len(curve.values)) > limits.MAX_CURVE_VALUES:
                    raise InvalidError(f"{where}: the curves may have {limits.MAX_CURVE_VALUES} values in all")
                curve.check(self.type_of(self.column_of(curve.feature, f"{where}.feature")), projection.width, where)
        if self.projected_width > limits.MAX_PROJECTED_WIDTH:
            raise InvalidError(
                f"projections: make {self.projected_width} columns; the limit is {limits.MAX_PROJECTED_WIDTH}"
            )

    def _check_metric(self) -> None:
        metric = METRICS[self.metric]
        if metric.takes_exponent and self.p is None:
            raise InvalidError(f"p: the {self.metric} metric needs an exponent of at least 1")
        if not metric.takes_exponent and self.p is not None:
            raise InvalidError(f"p: only the minkowski metric takes an exponent, and the metric is {self.metric}")
        if not self.index.serves(metric):
            able = ", ".join(kind for kind, spec in INDEX_SPECS.items() if spec.serves(metric))
            raise InvalidError(f"index: {self.index.kind} cannot search by {self.metric}; use one of {able}")
        name = self.ranking if self.only_terms else self.metric
        if not is_distance(name) and self.defaults.weights != "uniform":
            raise InvalidError(f"defaults.weights: {name} is not a distance, so it cannot weight; use uniform")

    @property
    def sparse_field(self) -> Literal["sparse", "text"] | None:
        """The field in which points give their sparse part, if they have one."""
        return "text" if self.text else "sparse" if self.sparse else None

    @property
    def ranking(self) -> Ranking | None:
        part = self.text or self.sparse
        return part.ranking if part else None

    @property
    def searches_terms(self) -> bool:
        """Whether an inverted index searches the sparse part."""
        return self.sparse_field is not None and self.svd is None

    @property
    def only_terms(self) -> bool:
        """Whether nothing but an inverted index searches the points."""
        return self.dim == 0 and self.svd is None

    @property
    def values_a_point(self) -> int:
        """About how many values a point has as it is written. A sparse part counts as a short text does."""
        return (self.dim or 0) + _USUAL_TERMS * bool(self.sparse_field)

    @property
    def weighs_by_tfidf(self) -> bool:
        return self.text is not None and self.text.weighting == "tfidf"

    @property
    def fits_terms(self) -> bool:
        return self.weighs_by_tfidf or self.svd is not None

    def _check_unscaled(self) -> None:
        """Some metrics read values as they were written, and a step that moves those would spoil every distance."""
        metric = METRICS[self.metric]
        if metric.takes_scaling:
            return
        for name, unset in {"scaler": "none", "pca": None, "projections": None}.items():
            if getattr(self, name) != unset:
                raise InvalidError(f"{name}: {self.metric} needs the values as written; set it to {unset or 'null'}")
        if not set(self.all_weights) <= ({1} if metric.on_sphere else {0, 1}):
            raise InvalidError(f"feature_weights: {self.metric} takes {'none' if metric.on_sphere else 'only 0 and 1'}")
        if metric.on_sphere and (self.dim not in (None, 2) or self.named_kinds):
            got = self.named_kinds or f"{self.dim} dimensions"
            raise InvalidError(f"metric: {self.metric} takes two numbers, a latitude and a longitude; got {got}")
        if metric.on_sphere and self.imputes:
            raise InvalidError(f"missing: {self.metric} cannot fill in a coordinate; set it to reject")

    def name_of(self, column: int) -> str | int:
        return self.features[column].name if self.features else column

    def type_of(self, column: int) -> str:
        return self.features[column].type if self.features else "number"

    def column_of(self, feature: str | int, where: str) -> int:
        """The position of a feature that is given by its name or its position."""
        if isinstance(feature, int):
            if feature >= (self.dim or 0):
                raise InvalidError(f"{where}: got position {feature}; expected one below {self.dim or 0}")
            return feature
        if not self.features:
            raise InvalidError(f"{where}: got {quoted(feature)}, but the features have no names; give a position")
        names = [each.name for each in self.features]
        if feature not in names:
            raise InvalidError(f"{where}: {unknown_name(feature, names, 'feature')}")
        return names.index(feature)

    def listed_weights(self, named: Mapping[str, float], others: list[float] | None) -> list[float]:
        """Weights by name as a list, in which the features that are not named have `others`, or 1."""
        names = [feature.name for feature in self.features or ()]
        if not names:
            raise InvalidError("feature_weights: the features have no names; give a list")
        if unknown := named.keys() - names:
            raise InvalidError(f"feature_weights: {unknown_name(min(unknown), names, 'feature')}")
        return [named.get(name, others[column] if others else 1.0) for column, name in enumerate(names)]

    @property
    def all_weights(self) -> list[float]:
        """A new list, with 1 for every feature while there are no `feature_weights`."""
        return list(self.feature_weights or [1.0] * (self.dim or 0))

    @property
    def category_columns(self) -> list[int]:
        return [column for column, feature in enumerate(self.features or ()) if feature.type == "category"]

    @property
    def datetime_columns(self) -> list[int]:
        return [column for column, feature in enumerate(self.features or ()) if feature.type == "datetime"]

    @property
    def named_kinds(self) -> str:
        """The kinds of feature that no vector can hold, in words; empty when all are numbers."""
        if not self.features:
            return ""
        plurals = {"category": "categories", "datetime": "datetimes", "ordinal": "ordinals"}
        present = {feature.type for feature in self.features}
        return " and ".join(plural for kind, plural in plurals.items() if kind in present)

    @property
    def projected_width(self) -> int:
        return sum(projection.width for projection in self.projections or ())

    @property
    def imputes(self) -> bool:
        return self.features is not None and self.missing == "median"

    @property
    def needs_fit(self) -> bool:
        fits_columns = self.scaler != "none" or self.pca is not None or self.imputes or bool(self.category_columns)
        return fits_columns or self.fits_terms

    @property
    def raw_dtype(self) -> str:
        """The type of the stored vectors. A category's code and a time need all the digits of a float64."""
        return "float64" if self.dtype is None or self.named_kinds else self.dtype

    def changed(self, **changes: Any) -> "DatasetSettings":
        """These settings with some replaced by plain JSON values, and checked again as a whole."""
        if changes.get("metric") in METRICS and not METRICS[changes["metric"]].takes_exponent:
            changes.setdefault("p", None)
        return DatasetSettings.model_validate_json(orjson.dumps(self.model_dump() | changes))
