"""Reading one field out of attribute records, by its path."""

import math
from collections.abc import Iterator
from typing import Any

import orjson

from vicino.lazy import lazy
from vicino.store.records import Attributes

ABSENT = object()
ID, LABEL, TARGET = "$id", "$label", "$target"


def _values_at(value: Any, path: str) -> Iterator[Any]:
    """What a dotted path leads to, through lists too. A key that holds dots is matched as it stands."""
    if isinstance(value, list):
        for element in value:
            yield from _values_at(element, path)
    elif isinstance(value, dict):
        if path in value:
            yield value[path]
        dot = path.find(".")
        while dot >= 0:
            if path[:dot] in value:
                yield from _values_at(value[path[:dot]], path[dot + 1 :])
            dot = path.find(".", dot + 1)


def scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for element in value:
            yield from scalars(element)
    elif not isinstance(value, dict):
        yield value


class Records:
    """Some records, whose metadata is parsed once however many fields are read."""

    def __init__(self, attributes: Attributes) -> None:
        self._attributes = attributes

    @lazy
    def documents(self) -> list[dict[str, Any]]:
        texts = [text or b"{}" for text in self._attributes.metadata.tolist()]
        documents: list[dict[str, Any]] = orjson.loads(b"[" + b",".join(texts) + b"]")
        return documents

    def field(self, path: str) -> list[Any]:
        """Each record's value, or ABSENT."""
        if path == LABEL:
            return [ABSENT if label is None else label for label in self._attributes.labels.tolist()]
        if path == TARGET:
            return [ABSENT if math.isnan(target) else target for target in self._attributes.targets.tolist()]
        if "." not in path:
            return [document.get(path, ABSENT) for document in self.documents]
        found = (list(_values_at(document, path)) for document in self.documents)
        return [values[0] if len(values) == 1 else values or ABSENT for values in found]
