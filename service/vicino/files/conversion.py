"""Chunks of a file as blocks of points, checked as strictly as points that come one by one."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from vicino import limits
from vicino.arrays import Array, Floats, objects
from vicino.errors import InvalidError, quoted
from vicino.features.named import Categories, category_code, expected_of, merge_categories, number_for
from vicino.features.places import check_coordinates
from vicino.features.terms import encode_sparse
from vicino.features.times import EXPECTED_TIME, seconds_of
from vicino.files.roles import Roles
from vicino.files.source import Chunk, Column, Source
from vicino.snapshot.ids import first_repeat, keys_of
from vicino.sparse_rows import SparseRows
from vicino.spec import DatasetSettings, Feature, Label, PointId
from vicino.store.records import Attributes, Block
from vicino.writes import validate

_LABEL = "a label: an integer, a boolean or short text; a number to predict goes in the option target"
_ID = "an id: a 64-bit integer or short text, in every row"


def _is_name(value: object) -> bool:
    return value is None or isinstance(value, int) or (isinstance(value, str) and len(value) <= limits.MAX_TEXT)


def _as_name(value: Any) -> Any:
    """A data frame makes floats of integers that have holes. An integer beyond 64 bits is text, as it is in CSV."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return str(value) if type(value) is int and not limits.MIN_INTEGER <= value <= limits.MAX_INTEGER else value


def _names(chunk: Chunk, column: Column, expected: str, as_text: bool = False, verbatim: bool = False) -> list[Any]:
    """Labels, ids or categories."""
    typed = column.type in ("integer", "boolean") and not as_text
    values = chunk.values(column) if typed else chunk.spellings(column, verbatim)
    if set(map(type, values)) != {int} or min(values) < limits.MIN_INTEGER or max(values) > limits.MAX_INTEGER:
        values = list(map(_as_name, values))
        _require(chunk, column, values, _is_name, expected)
    return values


def _require(chunk: Chunk, column: Column, values: list[Any], holds: Callable[[Any], bool], expected: str) -> None:
    if not all(map(holds, values)):
        item = next(item for item, value in enumerate(values) if not holds(value))
        raise chunk.refusal(item, column, values[item], expected)


def _numbers(chunk: Chunk, column: Column) -> Floats:
    numbers = chunk.numbers(column)
    if (beyond := np.abs(numbers) > limits.MAX_MAGNITUDE).any():
        item = int(beyond.argmax())
        raise chunk.refusal(item, column, float(numbers[item]), "a finite number between -3.4e38 and 3.4e38")
    return numbers


def _times_or_ordinals(chunk: Chunk, column: Column, feature: Feature, is_query: bool) -> Floats:
    expected = expected_of(feature)
    if feature.type == "datetime" and not is_query:
        expected += "; to take the column as text, name it in categories or metadata of a new dataset"
    values = _names(chunk, column, expected)
    numbers = {value: np.nan if value is None else number_for(feature, value) for value in dict.fromkeys(values)}
    _require(chunk, column, values, lambda value: numbers[value] is not None, expected)
    return np.array([numbers[value] for value in values], np.float64)


class RawRows:
    """A file's features or vectors as raw rows under a dataset's settings, whether to be stored or to be queried."""

    def __init__(self, roles: Roles, settings: DatasetSettings, known: Categories) -> None:
        """`known` has the dataset's category values, and `categories` gathers the file's."""
        self._roles, self._settings = roles, settings
        self._known_texts = {name: {v for v in values if isinstance(v, str)} for name, values in known.items()}
        self.categories: Categories = {}

    def _category_codes(self, chunk: Chunk, column: Column, name: str) -> Floats:
        values = _names(chunk, column, "a category: an integer, a boolean or short text")
        if column.type != "text" and (known := self._known_texts.get(name)):
            # Alone in this file, 1.0 reads as the integer 1. Beside 1.5 in an earlier one, it was stored as text.
            spellings = chunk.spellings(column)
            values = [text if text in known else value for text, value in zip(spellings, values, strict=True)]
        keys = [(type(value), value) for value in values]
        codes = {key: np.nan if key[1] is None else category_code(key[1]) for key in dict.fromkeys(keys)}
        self.categories = merge_categories(self.categories, {name: [value for _, value in codes if value is not None]})
        return np.array([codes[key] for key in keys])

    def of(self, chunk: Chunk) -> Floats:
        raw = self._read(chunk)
        check_coordinates(raw, self._settings, lambda item: chunk.source.row_name(chunk.start + item))
        return raw

    def _read(self, chunk: Chunk) -> Floats:
        settings, roles = self._settings, self._roles
        if vector := roles.single("vector"):
            return chunk.vectors(vector, settings.dim).astype(settings.raw_dtype, copy=False)
        by_column = np.empty((len(roles.features), chunk.size), settings.raw_dtype)
        for at, column in enumerate(roles.features):
            if settings.features and roles.of[column] == "category":
                by_column[at] = self._category_codes(chunk, column, settings.features[at].name)
            elif settings.features and settings.features[at].type != "number":
                by_column[at] = _times_or_ordinals(chunk, column, settings.features[at], roles.takes_any_column)
            else:
                by_column[at] = _numbers(chunk, column).astype(settings.dtype)
        if not settings.imputes and (holes := np.isnan(by_column.T)).any():
            item, at = np.argwhere(holes)[0]
            remedy = ", since missing is reject; median would fill the holes" if settings.features else ""
            raise chunk.refusal(int(item), roles.features[at], None, f"one in every row{remedy}")
        return by_column.T


class Conversion:
    """Remembers across chunks what must be checked against the dataset when the points are published."""

    def __init__(
        self, source: Source, roles: Roles, settings: DatasetSettings, known: Categories, label_type: type | None
    ) -> None:
        """`label_type` is that of the points that will stay."""
        self._source, self._roles, self.settings, self._label_type = source, roles, settings, label_type
        self.raw_rows = RawRows(roles, settings, known)
        self._keys: list[Array] = []
        self.classes: set[Label] = set()
        self.first_label: tuple[int, Label] | None = None
        self.rows_without = {"label": 0, "target": 0}
        self.rows_without_terms = self.expired_rows = 0

    @property
    def categories(self) -> Categories:
        return self.raw_rows.categories

    def ids(self, chunk: Chunk) -> list[PointId]:
        column = self._roles.single("id")
        if column is None:
            return []
        ids = _names(chunk, column, _ID, as_text=column.type != "integer", verbatim=True)
        if set(map(type, ids)) != {int}:
            _require(chunk, column, ids, lambda value: type(value) in (int, str) and value != "", _ID)
        self._keys.append(keys_of(ids))
        return ids

    def labels(self, chunk: Chunk) -> Array:
        column = self._roles.single("label")
        if column is None:
            return np.empty(chunk.size, object)
        labels = _names(chunk, column, _LABEL, as_text=self._label_type is str)
        self.rows_without["label"] += labels.count(None)
        if self.first_label is None:
            given = ((chunk.start + item, label) for item, label in enumerate(labels) if label is not None)
            self.first_label = next(given, None)
        if self.first_label:
            first = self.first_label[1]
            expected = f"a label of the same type as the first, {quoted(first)}"
            _require(chunk, column, labels, lambda label: label is None or type(label) is type(first), expected)
        if len(self.classes) <= limits.MAX_ONE_HOT_WIDTH:
            self.classes |= set(labels) - {None}
        return objects(labels)

    def targets(self, chunk: Chunk) -> Floats:
        column = self._roles.single("target")
        if column is None:
            return np.full(chunk.size, np.nan)
        if column.type == "text" and not column.stray:
            raise InvalidError(f"column {quoted(column.name)} holds text, and a target is a number; give it as label")
        targets = _numbers(chunk, column)
        self.rows_without["target"] += int(np.isnan(targets).sum())
        return targets

    def _metadata(self, chunk: Chunk) -> Array:
        columns = self._roles.having("metadata")
        if not columns:
            return np.empty(chunk.size, object)
        documents: list[dict[str, Any] | None] = [None] * chunk.size
        for column in columns:
            is_whole = column.name.casefold() == "metadata"
            for item, value in enumerate(chunk.values(column)):
                if value is not None:
                    fields = value if is_whole and isinstance(value, dict) else {column.name: value}
                    documents[item] = (documents[item] or {}) | fields

        def place(item: int) -> str:
            return self._source.row_name(chunk.start + item)

        return objects([validate.metadata_bytes(document, place, item) for item, document in enumerate(documents)])

    def _expiries(self, chunk: Chunk) -> Floats:
        column = self._roles.single("expires_at")
        if column is None:
            return np.full(chunk.size, np.nan)
        cells = chunk.values(column)
        # RFC 3339 allows its two letters in lower case.
        seconds = [np.nan if cell is None else seconds_of(str(cell).upper()) for cell in cells]
        if None in seconds:
            item = seconds.index(None)
            raise chunk.refusal(item, column, cells[item], EXPECTED_TIME)
        expiries = np.array(seconds, np.float64)
        self.expired_rows += int((expiries <= time.time()).sum())
        return expiries

    def sparse(self, chunk: Chunk) -> SparseRows | None:
        """For a dataset with a sparse part. The rows are empty if the file has no column for it."""
        settings, column = self.settings, self._roles.sparse_part
        if not settings.sparse_field:
            return None
        if column is None:
            nothing: list[Any] = ["" if settings.text else {"indices": [], "values": []}]
            rows = encode_sparse(nothing * chunk.size, settings, str)
        else:
            inputs = chunk.texts(column) if settings.text else chunk.sparse_vectors(column)
            rows = encode_sparse(inputs, settings, chunk.place(column))
        self.rows_without_terms += int((np.diff(rows.bounds) == 0).sum())
        return rows

    def block(self, chunk: Chunk) -> Block:
        raw, seqs = self.raw_rows.of(chunk), np.arange(chunk.start, chunk.start + chunk.size)
        attributes = Attributes(self.labels(chunk), self.targets(chunk), self._metadata(chunk), self._expiries(chunk))
        return Block(
            seqs, self.ids(chunk), attributes.expiring_after(self.settings.ttl_seconds), raw, self.sparse(chunk)
        )

    def distinct_keys(self) -> Array | None:
        """Of all the ids, after the last chunk; None for a file without ids."""
        column = self._roles.single("id")
        if column is None:
            return None
        keys, self._keys = np.concatenate(self._keys), []
        if repeat := first_repeat(keys):
            raise InvalidError(
                f"{self._source.cell_name(repeat[1], column)}: has the same id as {self._source.row_name(repeat[0])}; "
                "if this column does not identify rows, name it in the option metadata"
            )
        return keys
