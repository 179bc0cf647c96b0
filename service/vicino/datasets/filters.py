"""The filter language: parsing it to a tree, and evaluating that tree over columns."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from vicino import limits
from vicino.arrays import Array, Bools
from vicino.datasets.columns import Column, Kind
from vicino.errors import InvalidError, quoted

Columns = Mapping[str, Column]
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_FIELD_OPERATORS = ("$eq", "$ne", *_ORDERINGS, "$in", "$nin", "$exists", "$not")


class Condition(Protocol):
    def matches(self, columns: Columns, start: int, stop: int) -> Bools:
        """One answer for each record from `start` up to `stop`."""


def _where(column: Column, tests: Mapping[Kind, Callable[[Array], Bools]], start: int, stop: int) -> Bools:
    matches = np.zeros(stop - start, bool)
    for kind, test in tests.items():
        if len(column.entries[kind].records.values):
            records, values = column.entries[kind].between(start, stop)
            matches[records[test(values)]] = True
    return matches


def _among(wanted: list[Any], dtype: Any) -> Callable[[Array], Bools]:
    options = np.array(wanted, dtype)
    return (lambda values: values == options[0]) if len(wanted) == 1 else (lambda values: np.isin(values, options))


@dataclass(frozen=True)
class _OneOf:
    path: str
    options: list[Any]

    def matches(self, columns: Columns, start: int, stop: int) -> Bools:
        column, options = columns[self.path], self.options
        numbers = [option for option in options if type(option) in (int, float)]
        whole = [int(number) for number in numbers if number == int(number)]
        words = [column.code_of_word.get(option) for option in options if isinstance(option, str)]
        by_kind: dict[Kind, tuple[list[Any], Any]] = {
            "int": ([number for number in whole if limits.MIN_INTEGER <= number <= limits.MAX_INTEGER], np.int64),
            "float": ([number for number in numbers if float(number) == number], np.float64),
            "str": ([code for code in words if code is not None], np.int32),
            "bool": ([option for option in options if isinstance(option, bool)], np.bool_),
            "null": ([False] * (None in options), np.bool_),
        }
        return _where(column, {kind: _among(*wanted) for kind, wanted in by_kind.items() if wanted[0]}, start, stop)


@dataclass(frozen=True)
class _Ordered:
    path: str
    compare: Callable[[Any, Any], Any]
    bound: float | str

    def matches(self, columns: Columns, start: int, stop: int) -> Bools:
        column, bound = columns[self.path], self.bound
        if not isinstance(bound, str):
            # Integers are compared with an integer, since beyond 2**53 a float cannot tell them apart.
            whole = math.floor(bound) if self.compare in (operator.gt, operator.le) else math.ceil(bound)
            tests: dict[Kind, Callable[[Array], Bools]] = {
                "int": lambda values: self.compare(values, whole),
                "float": lambda values: self.compare(values, bound),
            }
            return _where(column, tests, start, stop)

        def test(codes: Array) -> Bools:
            words, text = column.words.values, np.array(bound, object)
            few = len(codes) < len(words)
            return np.asarray(self.compare(words[codes], text) if few else self.compare(words, text)[codes])

        return _where(column, {"str": test}, start, stop)


@dataclass(frozen=True)
class _Present:
    path: str

    def matches(self, columns: Columns, start: int, stop: int) -> Bools:
        return _where(columns[self.path], {"present": lambda values: values}, start, stop)


@dataclass(frozen=True)
class _Not:
    condition: Condition

    def matches(self, columns: Columns, start: int, stop: int) -> Bools:
        return ~self.condition.matches(columns, start, stop)


@dataclass(frozen=True)
class _Combined:
    conditions: list[Condition]
    needs_all: bool

    def matches(self, columns: Columns, start: int, stop: int) -> Bools:
        matches, combine = np.full(stop - start, self.needs_all), np.logical_and if self.needs_all else np.logical_or
        for condition in self.conditions:
            combine(matches, condition.matches(columns, start, stop), out=matches)
        return matches


def _all_of(conditions: list[Condition]) -> Condition:
    return conditions[0] if len(conditions) == 1 else _Combined(conditions, needs_all=True)


def _refuse(where: str, got: object, expected: str) -> InvalidError:
    return InvalidError(f"{where}: got {quoted(got)}; expected {expected}")


class ParsedFilter:
    """A checked filter: its `condition`, the `paths` that it reads, and its `size` in conditions and values."""

    def __init__(self, document: object) -> None:
        self.paths: set[str] = set()
        self._conditions = self._values = 0
        self.condition = self._document(document, "filter", 1)
        self.size = self._conditions + self._values // 100

    def _enter(self, where: str, depth: int) -> None:
        self._conditions += 1
        if depth > limits.MAX_FILTER_DEPTH:
            raise InvalidError(f"{where}: the filter is nested more than {limits.MAX_FILTER_DEPTH} deep")
        if self._conditions > limits.MAX_FILTER_CONDITIONS:
            raise InvalidError(f"filter: has more than {limits.MAX_FILTER_CONDITIONS} conditions; use $in for lists")

    def _document(self, document: object, where: str, depth: int) -> Condition:
        if not isinstance(document, dict):
            raise _refuse(where, document, "an object of conditions")
        if not document:
            self._enter(where, depth)
        return _all_of([self._clause(key, value, f"{where}.{key[:60]}", depth) for key, value in document.items()])

    def _clause(self, key: str, value: object, where: str, depth: int) -> Condition:
        if key in ("$and", "$or", "$not"):
            self._enter(where, depth)
            if key == "$not":
                return _Not(self._document(value, where, depth + 1))
            if not isinstance(value, list):
                raise _refuse(where, value, "a list of filters")
            parts = [self._document(part, f"{where}[{at}]", depth + 1) for at, part in enumerate(value)]
            return _Combined(parts, needs_all=key == "$and")
        if key.startswith("$") and key not in ("$label", "$target"):
            raise _refuse(where, key, "a field, $label, $target, $and, $or or $not")
        if len(key) > limits.MAX_TEXT:
            raise _refuse(where, key, f"a path of up to {limits.MAX_TEXT} characters")
        self.paths.add(key)
        return self._operators(key, value, where, depth)

    def _operators(self, path: str, value: object, where: str, depth: int) -> Condition:
        if not isinstance(value, dict):
            return self._operator(path, "$eq", value, where, depth)
        if not value:
            raise _refuse(where, value, "a value or at least one operator")
        return _all_of([self._operator(path, key, value[key], f"{where}.{key[:60]}", depth) for key in value])

    def _operator(self, path: str, name: str, operand: object, where: str, depth: int) -> Condition:
        self._enter(where, depth)
        if name == "$not":
            return _Not(self._operators(path, operand, where, depth + 1))
        if name == "$exists":
            if not isinstance(operand, bool):
                raise _refuse(where, operand, "true or false")
            return _Present(path) if operand else _Not(_Present(path))
        if name in _ORDERINGS:
            if isinstance(operand, bool) or not isinstance(operand, int | float | str):
                raise _refuse(where, operand, "a number or a string")
            return _Ordered(path, _ORDERINGS[name], self._scalar(operand, where))
        if name in ("$eq", "$ne"):
            options = [self._scalar(operand, where)]
        elif name not in ("$in", "$nin"):
            raise _refuse(where, name, f"one of {' '.join(_FIELD_OPERATORS)} (a nested field is written as a.b)")
        elif isinstance(operand, list):
            options = [self._scalar(option, where) for option in operand]
        else:
            raise _refuse(where, operand, "a list of values")
        return _Not(_OneOf(path, options)) if name in ("$ne", "$nin") else _OneOf(path, options)

    def _scalar(self, value: Any, where: str) -> Any:
        self._values += 1
        if self._values > limits.MAX_FILTER_VALUES:
            raise InvalidError(f"filter: has more than {limits.MAX_FILTER_VALUES} values")
        if isinstance(value, list | dict):
            raise _refuse(where, value, "a number, a string, a boolean or null (use $in for any of several)")
        if isinstance(value, float) and not math.isfinite(value):
            raise _refuse(where, value, "a finite number")
        if isinstance(value, int) and not limits.MIN_INTEGER <= value <= limits.MAX_INTEGER:
            raise _refuse(where, value, "an integer of at most 64 bits")
        return value
