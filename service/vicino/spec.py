"""A dataset's settings, and the value types that requests share."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self, cast, get_args

import orjson
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator

from vicino import limits
from vicino.errors import InvalidError, quoted, unknown_name
from vicino.metrics import METRICS, MetricName

STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
FLOAT64_UP_TO_DIM = 64
_DEFAULT_EF_CONSTRUCTION = 128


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
_Weight = Annotated[float, Field(ge=0, le=1e30)]
FeatureWeights = Annotated[list[_Weight], Field(max_length=limits.MAX_DIM, fail_fast=True)]
NamedWeights = Annotated[
    dict[str, _Weight],
    Field(max_length=limits.MAX_DIM, fail_fast=True, description="By feature name; the others keep their weights"),
]

Metric = MetricName
Scaler = Literal["none", "standard", "minmax", "robust"]
Weights = Literal["uniform", "distance", "gaussian"]
Cycle = Literal["day", "week", "year"]
Refit = Literal["auto", "manual"]
Builder = Literal["hnswlib", "partitions"]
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
    ef_construction: int = Field(_DEFAULT_EF_CONSTRUCTION, ge=1, le=4_096, description="For the builder `hnswlib`")
    # The default is not written out, so that recipes and replies stay as releases without this setting know them.
    builder: Literal["auto", Builder] = Field(
        "auto", description="What links the graph", exclude_if=lambda builder: builder == "auto"
    )
    ef_search: Ef | None = Field(None, description="64 unless `target_recall` is given")
    target_recall: Recall | None = None

    @model_validator(mode="after")
    def _one_effort(self) -> Self:
        if self.ef_search is not None and self.target_recall is not None:
            raise ValueError("give ef_search or target_recall, not both")
        if self.ef_search is None and self.target_recall is None:
            self.ef_search = 64
        return self

    def builder_for(self, extension: bool) -> Builder:
        """The builder that goes first. Only hnswlib can add rows to a graph."""
        if self.builder != "auto":
            return self.builder
        # Stored settings spell out the default, so only another value shows that the user chose one.
        return "hnswlib" if extension or self.ef_construction != _DEFAULT_EF_CONSTRUCTION else "partitions"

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


def _optional(description: str) -> Any:
    """A field that is not written while unset, so that stored settings and released clients never meet it."""
    return Field(None, description=description, exclude_if=lambda value: value is None)


def category_text(value: Label) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class Feature(Model):
    name: Text
    type: Literal["number", "category", "datetime", "ordinal"] = "number"
    order: Annotated[list[Label], Field(min_length=2, max_length=limits.MAX_ONE_HOT_WIDTH, fail_fast=True)] | None = (
        _optional("The values of an `ordinal`, from the lowest to the highest")
    )

    @model_validator(mode="after")
    def _order_suits_type(self) -> Self:
        if (self.order is None) == (self.type == "ordinal"):
            raise ValueError("an ordinal needs its order, and no other type takes one")
        if self.order and len(set(map(category_text, self.order))) < len(self.order):
            raise ValueError("order holds a value twice")
        return self


_CURVE_LENGTH = Field(min_length=1, max_length=limits.MAX_CURVE_VALUES, fail_fast=True)
_PROJECTED_WIDTH = Field(min_length=1, max_length=limits.MAX_PROJECTED_WIDTH, fail_fast=True)
_CurveValue = Annotated[bool | Integer | Number | ShortText, expecting("a number or a category")]


class Curve(Model):
    """Gives each value of one feature a position. It is straight between two numbers, and level beyond its ends."""

    feature: Annotated[Text | Annotated[int, Field(ge=0, le=limits.MAX_DIM)], expecting("a feature's name or position")]
    cycle: Cycle | None = _optional("Makes a datetime's `values` the part of this cycle that has passed, from 0 to 1")
    values: Annotated[list[_CurveValue | None], _CURVE_LENGTH] = Field(
        description="Rising numbers, or categories. A last null stands for a missing value. What is not listed adds 0"
    )
    positions: Annotated[list[Annotated[list[Number], _PROJECTED_WIDTH]], _CURVE_LENGTH] = Field(
        description="For each value, what it adds to each of the projection's columns"
    )

    def check(self, feature_type: str, width: int, where: str) -> None:
        if len(self.positions) != len(self.values) or any(len(position) != width for position in self.positions):
            raise InvalidError(f"{where}.positions: expected {len(self.values)} lists of {width} numbers")
        if self.cycle and feature_type != "datetime":
            raise InvalidError(f"{where}.cycle: only a datetime has cycles, and this feature is a {feature_type}")
        listed: list[Any] = self.values[:-1] if self.values[-1] is None else self.values
        kinds = set(map(type, listed))
        if feature_type == "category":
            if not kinds <= {str, int, bool} or len(set(map(category_text, listed))) < len(listed):
                raise InvalidError(f"{where}.values: expected distinct categories, and null only as the last")
        elif not kinds <= {int, float} or any(float(low) >= float(high) for low, high in pairwise(listed)):
            raise InvalidError(f"{where}.values: expected rising numbers, and null only as the last")


class Projection(Model):
    """Further columns of the searched vectors: the sum of the positions that its curves give a point."""

    name: ShortText = ""
    curves: Annotated[list[Curve], _CURVE_LENGTH]

    @property
    def width(self) -> int:
        return len(self.curves[0].positions[0])


Projections = Annotated[list[Projection], _PROJECTED_WIDTH]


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
    projections: Projections | None = _optional("Further columns to search by, which `tune` learns")
    tuned: bool | None = _optional("Whether `tune` learnt these settings; `coverage` then keeps to points it held out")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if isinstance(named := cast(object, self.feature_weights), dict):
            self.feature_weights = self.listed_weights(named, None)
        self._settle_shape()
        self._check_projections()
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
        if not metric.is_distance and self.index.needs_distance:
            able = ", ".join(kind for kind, spec in INDEX_SPECS.items() if not spec.needs_distance)
            raise InvalidError(f"index: {self.index.kind} cannot search by {self.metric}; use one of {able}")
        if not metric.is_distance and self.defaults.weights != "uniform":
            raise InvalidError(f"defaults.weights: {self.metric} is not a distance, so it cannot weight; use uniform")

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
        plurals = {"category": "categories", "datetime": "datetimes", "ordinal": "ordinals"}
        present = {feature.type for feature in self.features or ()}
        return " and ".join(plural for kind, plural in plurals.items() if kind in present)

    @property
    def projected_width(self) -> int:
        return sum(projection.width for projection in self.projections or ())

    @property
    def imputes(self) -> bool:
        return self.features is not None and self.missing == "median"

    @property
    def needs_fit(self) -> bool:
        return self.scaler != "none" or self.pca is not None or self.imputes or bool(self.category_columns)

    @property
    def raw_dtype(self) -> str:
        """The type of the stored vectors. A category's code and a time need all the digits of a float64."""
        return "float64" if self.dtype is None or self.named_kinds else self.dtype

    def changed(self, **changes: Any) -> "DatasetSettings":
        """These settings with some replaced by plain JSON values, and checked again as a whole."""
        if changes.get("metric") in METRICS and not METRICS[changes["metric"]].takes_exponent:
            changes.setdefault("p", None)
        return DatasetSettings.model_validate_json(orjson.dumps(self.model_dump() | changes))
