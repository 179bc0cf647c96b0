"""The value types that settings and requests share."""

from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema

from vicino import limits
from vicino.metrics import MetricName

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
Missing = Literal["reject", "median"]


class Model(BaseModel):
    """Refuses unknown fields, and converts nothing: `"1"` and `true` are not numbers."""

    model_config = ConfigDict(**STRICT)


def optional(description: str) -> Any:
    """A field that is not written while unset, so that stored settings and released clients never meet it."""
    return Field(None, description=description, exclude_if=lambda value: value is None)
