"""From a large JSON body to its model.

pydantic holds the interpreter lock for the whole of a call, and a second of that is a second without answers. So the
body's longest list is parsed a run of items at a time.
"""

import re
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from vicino import limits
from vicino.api.json_outline import BLOCK_BYTES, Buffer, LongList, count_values, longest_list
from vicino.errors import InvalidError, VicinoError
from vicino.messages.recommend import RecommendOptions
from vicino.messages.validation import failures_of, refusal
from vicino.spec import DatasetSettings

_ModelT = TypeVar("_ModelT", bound=BaseModel)
_Spans = list[tuple[int, int]]
_POSITION = re.compile(r"line (\d+) column (\d+)$")


@cache
def _field_parser(model: type[BaseModel], name: str) -> tuple[TypeAdapter[Any], int | None]:
    """A parser for one field by itself, and the most items that the field takes."""
    adapter = TypeAdapter[Any](model.model_fields[name].rebuild_annotation(), config=model.model_config)
    schema = adapter.json_schema()
    return adapter, next((form["maxItems"] for form in schema.get("anyOf", [schema]) if "maxItems" in form), None)


class _LargeBody:
    def __init__(self, model: type[BaseModel], body: Buffer) -> None:
        self._model, self._body = model, body

    def parse(self, found: LongList | None) -> Any:
        size = len(self._body)
        if found:
            items = self._parse_items(found) if found.name in self._model.model_fields else None
            # This is also the quick way to refuse a long list whose name is misspelt.
            parsed = self._parse_model([(0, found.cuts[1]), (found.cuts[-1], size)])
            if items is not None:
                getattr(parsed, found.name)[:] = items
                return parsed
        return self._parse_model([(0, size)])

    def _parse_model(self, spans: _Spans) -> Any:
        try:
            return self._validate(self._model.__pydantic_validator__, spans)
        except ValidationError as error:
            raise self._refusal(failures_of(error), spans) from None

    def _parse_items(self, found: LongList) -> list[Any] | None:
        """None where a run is empty. The list is then empty or starts with a comma, and only the whole shows which."""
        name, (first, *_, last) = found.name, found.cuts
        (adapter, most), items = _field_parser(self._model, name), list[Any]()
        too_long = f"{name}: got a longer list; expected at most {most} items"
        for start, end in pairwise(found.cuts):
            # The last run keeps the list's own bracket, which a malformed body may lack.
            spans = [(first, first + 1), (start + 1, end + (end == last))]
            try:
                run = self._validate(adapter, spans, b"" if end == last else b"]")
            except ValidationError as error:
                faults = failures_of(error)
                for fault in faults:
                    if fault["type"] == "too_long" and not fault["loc"]:
                        raise InvalidError(too_long) from None
                    fault["loc"] = (name, *_with_offset(fault["loc"], len(items)))
                raise self._refusal(faults, spans) from None
            if not run:
                return None
            items += run
            if most and len(items) > most:
                raise InvalidError(too_long)
        return items

    def _validate(self, validator: Any, spans: _Spans, ending: bytes = b"") -> Any:
        """Parse these parts of the body, unless they hold so many values that it could only fail, and slowly."""
        view, most = memoryview(self._body), limits.MAX_ITEM_VALUES
        text = b"".join([*(view[start:end] for start, end in spans), ending])
        # A recommendation's examples are the one thing that can rightly have so many.
        if len(text) <= most or issubclass(self._model, RecommendOptions) or count_values(text) <= most:
            return validator.validate_json(text)
        # A missing bracket also makes one item of all that follows it, so look for that first.
        try:
            validator.validate_json(text[:most])
        except ValidationError as error:
            if "EOF" not in error.errors()[0]["msg"]:
                raise
        raise InvalidError(f"the body has over {most} values in one point, query or option, and none takes so many")

    def _refusal(self, faults: list[Any], spans: _Spans) -> VicinoError:
        if faults[0]["type"] == "json_invalid":
            context = faults[0]["ctx"]
            context["error"] = _POSITION.sub(partial(self._position_in_body, spans), context["error"])
        return refusal(faults)

    def _position_in_body(self, spans: _Spans, position: re.Match[str]) -> str:
        """The parser counts lines and columns in the parts that it was given."""
        body, (line, column) = self._body, map(int, position.groups())
        text = b"".join(body[start:end] for start, end in spans)
        remaining = len(text) - len(text.split(b"\n", line - 1)[-1]) + column
        for start, end in spans:
            offset = start + remaining
            if (remaining := offset - end) <= 0:
                break
        line, line_start = body.count(b"\n", 0, offset) + 1, body.rfind(b"\n", 0, offset) + 1
        return f"line {line} column {offset - line_start}"


def _with_offset(location: tuple[int | str, ...], offset: int) -> tuple[int | str, ...]:
    """A place in a run as a place in the whole list."""
    at = next((at for at, step in enumerate(location) if isinstance(step, int)), None)
    return location if at is None else (*location[:at], offset + int(location[at]), *location[at + 1 :])


def parse_large(model: type[_ModelT], body: Buffer) -> _ModelT:
    """As `parse_body`, while other threads go on.

    A model's own validators see only the list's first run. That rules out a dataset's settings, which compare items.
    """
    is_sliced = len(body) > 4 * BLOCK_BYTES and not issubclass(model, DatasetSettings)
    parsed: _ModelT = _LargeBody(model, body).parse(longest_list(body) if is_sliced else None)
    return parsed
