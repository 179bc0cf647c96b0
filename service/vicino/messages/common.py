"""Fields that several requests share."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, with_config
from typing_extensions import TypedDict

from vicino import limits
from vicino.errors import InvalidError
from vicino.spec import STRICT, Model, PointId, ShortText, expecting

Vector = Annotated[
    Annotated[list[float], Field(max_length=limits.MAX_DIM, fail_fast=True)] | str,
    Field(
        union_mode="left_to_right",
        description="A list of numbers, or base64 of little-endian float32 (float64 after the prefix `f64:`)",
    ),
]
_FeatureValue = Annotated[
    bool | int | float | ShortText,
    expecting(f"a finite number, a boolean, null or a string of at most {limits.MAX_TEXT} characters"),
]
NamedValues = Annotated[
    dict[str, _FeatureValue | None],
    Field(max_length=limits.MAX_DIM, fail_fast=True, description="Values by feature name"),
]
Filter = Annotated[
    dict[str, Any],
    Field(description='Conditions on metadata, `$id`, `$label` and `$target`, such as `{"year": {"$gte": 1990}}`'),
]
Ids = Annotated[list[PointId], Field(max_length=limits.MAX_IDS, fail_fast=True)]
Version = Annotated[int, Field(ge=0, le=limits.MAX_INTEGER)]
Wait = Annotated[float, Field(ge=0, le=limits.MAX_WAIT_SECONDS)]


Document = Annotated[str, Field(max_length=limits.MAX_DOCUMENT)]
Time = Annotated[str, Field(max_length=64, description="RFC 3339, such as `2030-01-31T12:00:00Z`")]
_TERMS = Field(max_length=limits.MAX_TERMS, fail_fast=True)


@with_config(STRICT)
class SparseVector(TypedDict):
    """The values that are not 0, each with its index, in any order."""

    indices: Annotated[list[Annotated[int, Field(ge=0, le=limits.MAX_TERM)]], _TERMS]
    values: Annotated[list[float], _TERMS]


class Read(Model):
    min_version: Version | None = Field(None, description="Wait up to 5 seconds for this server to reach the version")


def exactly_one(request: BaseModel, *fields: str) -> None:
    given = [field for field in fields if getattr(request, field) is not None]
    if len(given) != 1:
        raise InvalidError(f"give exactly one of {', '.join(fields)}; got {' and '.join(given) or 'none'}")


class Problem(BaseModel):
    """An error, as RFC 9457 describes."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    request_id: str = Field(description="As in the X-Request-ID header and the server's log")
