"""Points and queries, as vectors or by feature name, to raw rows and back.

A raw row has one value a feature, and NaN where that is missing. A category is held as a hash of its text, so a row can
be encoded without asking the store, and means the same in every process. A time is held as seconds, and an ordinal as
its place in the order, from 0.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xxhash

from vicino import limits
from vicino.arrays import Floats
from vicino.errors import InvalidError, quoted, unknown_name
from vicino.features.parse import Place, WrittenVector, stack
from vicino.features.places import check_coordinates
from vicino.features.times import EXPECTED_TIME, seconds_of, time_text
from vicino.spec import DatasetSettings, Feature, category_text

Category = str | int | bool
NamedValues = Mapping[str, float | Category | None]
Inputs = Sequence[WrittenVector | NamedValues] | Floats
Categories = dict[str, list[Category]]
"""The values of each category feature, which turn a hash back into text. Dead ones linger until room is needed."""


def category_code(value: Category) -> float:
    """52 bits, which a float64 holds exactly. `7` and `"7"` agree, since a table cannot tell them apart."""
    return float(xxhash.xxh3_64_intdigest(category_text(value).encode()) >> 12)


def number_for(feature: Feature, value: object) -> float | None:
    """A datetime's or an ordinal's value as a raw row holds it; None when the feature has no such value."""
    if feature.order is None:
        return seconds_of(value)
    texts = list(map(category_text, feature.order))
    return texts.index(text) if isinstance(value, str | int) and (text := category_text(value)) in texts else None


def expected_of(feature: Feature) -> str:
    """What `number_for` takes, for an error's message."""
    return EXPECTED_TIME if feature.order is None else f"one of {quoted(feature.order)}"


def _encode_value(feature: Feature, value: object, settings: DatasetSettings, where: str) -> float:
    if value is None:
        if settings.missing == "median":
            return math.nan
        raise InvalidError(f"{where}: {quoted(feature.name)} has no value; give one, or set missing to median")
    if feature.type == "category":
        if isinstance(value, str) or (isinstance(value, int) and limits.MIN_INTEGER <= value <= limits.MAX_INTEGER):
            return category_code(value)
        expected = "a category: a string, a 64-bit integer or a boolean"
    elif feature.type != "number":
        if (number := number_for(feature, value)) is not None:
            return number
        expected = expected_of(feature)
    elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= limits.MAX_MAGNITUDE:
        return float(np.float32(value) if settings.dtype == "float32" else value)
    else:
        expected = "a finite number between -3.4e38 and 3.4e38"
    raise InvalidError(f"{where}: got {quoted(value)} for {quoted(feature.name)}; expected {expected}")


def _encode_named(values: NamedValues, settings: DatasetSettings, where: str) -> list[float]:
    if settings.features is None:
        raise InvalidError(f"{where}: this dataset has no named features; give a vector")
    names = [feature.name for feature in settings.features]
    if unknown := values.keys() - names:
        raise InvalidError(f"{where}: {unknown_name(min(unknown), names, 'feature')}")
    return [_encode_value(feature, values.get(feature.name), settings, where) for feature in settings.features]


def encode(inputs: Inputs, settings: DatasetSettings, place: Place) -> Floats:
    """Raw rows, (inputs, dim), rounded to the dataset's dtype when it has one yet."""
    if settings.dim == 0 and len(inputs):
        raise InvalidError(f"{place(0)}: this dataset's points have no dense part; give {settings.sparse_field}")
    listed = [item for item, value in enumerate(inputs) if not isinstance(value, dict)]
    if listed and settings.features and (kinds := settings.named_kinds):
        raise InvalidError(f"{place(listed[0])}: this dataset has {kinds}; give features by name, not a vector")
    vectors: Any = inputs
    if len(listed) == len(inputs):
        matrix = stack(vectors, settings.dim, place)
    else:
        matrix = np.empty((len(inputs), settings.dim or 0))
        for item, value in enumerate(inputs):
            if isinstance(value, dict):
                matrix[item] = _encode_named(value, settings, place(item))
        matrix[listed] = stack([vectors[item] for item in listed], settings.dim, lambda at: place(listed[at]))
    check_coordinates(matrix, settings, place)
    return matrix if settings.dtype is None else matrix.astype(settings.raw_dtype, copy=False)


def categories_in(inputs: Sequence[WrittenVector | NamedValues], settings: DatasetSettings) -> Categories:
    """The category values of inputs that `encode` accepted."""
    names = [feature.name for feature in settings.features or () if feature.type == "category"]
    named: Any = inputs
    return {name: [values[name] for values in named if values.get(name) is not None] for name in names}


def one_hot_width(categories: Categories) -> int:
    return sum(map(len, categories.values()))


def united_categories(known: Categories, more: Categories) -> Categories:
    merged = dict(known)
    for name, values in more.items():
        by_code: dict[float, Category] = {}
        for _, value in dict.fromkeys((type(value), value) for value in [*known.get(name, ()), *values]):
            by_code.setdefault(category_code(value), value)
        merged[name] = list(by_code.values())
    return merged


def merge_categories(known: Categories, more: Categories) -> Categories:
    """As `united_categories`, within the limit."""
    merged = united_categories(known, more)
    if (width := one_hot_width(merged)) > limits.MAX_ONE_HOT_WIDTH:
        widest = max(merged, key=lambda name: len(merged[name]))
        raise InvalidError(
            f"the categories would make {width} one-hot columns, and the limit is {limits.MAX_ONE_HOT_WIDTH}; "
            f"{quoted(widest)} has {len(merged[widest])} values, so keep it as metadata instead, or as the text"
        )
    return merged


def _as_written(feature: Feature, value: float) -> Any:
    if feature.type == "number":
        return value
    return feature.order[int(value)] if feature.order else time_text(value)


def decode_named(raw: Floats, features: list[Feature], categories: Categories) -> list[dict[str, Any]]:
    """Raw rows as objects by feature name, with None where a value is missing."""
    columns: list[list[Any]] = []
    for feature, values in zip(features, raw.T.tolist(), strict=True):
        if feature.type == "category":
            by_code = {category_code(value): value for value in categories.get(feature.name, ())}
            columns.append([by_code.get(code) for code in values])
        else:
            columns.append([None if math.isnan(value) else _as_written(feature, value) for value in values])
    names = [feature.name for feature in features]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
