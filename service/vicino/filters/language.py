"""The filter language: parsing it to a tree, and evaluating that tree over columns."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from vicino import limits
from vicino.arrays import Array, Bools
from vicino.errors import InvalidError, quoted
from vicino.filters.columns import Column, Kind
from vicino.filters.ids import keys_of
from vicino.filters.paths import ID, LABEL, TARGET
from vicino.filters.strings import Strings, instant_of

Test = Callable[[Array], Bools]
_FEW_OPTIONS = 8
# An order among strings, or a search among many options, costs up to this many plain comparisons.
_SLOW = 25
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_FIELD_OPERATORS = ("$eq", "$ne", *_ORDERINGS, "$in", "$nin", "$exists", "$not")
_ID_OPERATORS = ("$eq", "$ne", "$in", "$nin", "$not")


class Fields(NamedTuple):
    """What conditions read. `having_ids(keys, start, stop)` tells which of those records are of one of these ids."""

    columns: Mapping[str, Column]
    having_ids: Callable[[Array, int, int], Bools]


class Condition(Protocol):
    def matches(self, fields: Fields, start: int, stop: int) -> Bools:
        """One answer for each record from `start` up to `stop`."""


def _where(column: Column, tests: Mapping[Kind, Test], start: int, stop: int) -> Bools:
    passing = [column.entries[kind].passing(test, start, stop) for kind, test in tests.items() if column.has(kind)]
    return reduce(np.logical_or, passing) if passing else np.zeros(stop - start, bool)


def _among(options: Array, values: Array) -> Bools:
    """`options` is ascending and not empty."""
    if len(options) <= _FEW_OPTIONS:
        return np.asarray(reduce(np.logical_or, (values == option for option in options)))
    if values.dtype.kind == "i" and len(values) > len(options) and int(options[-1]) - int(options[0]) < len(values):
        return np.isin(values, options, kind="table")
    return np.asarray(options.take(options.searchsorted(values), mode="clip") == values)


class _OneOf:
    def __init__(self, path: str, options: list[Any]) -> None:
        numbers = [option for option in options if type(option) in (int, float)]
        whole = [int(number) for number in numbers if number == int(number)]
        by_kind: dict[Kind, Array] = {
            "int": np.array([each for each in whole if limits.MIN_INTEGER <= each <= limits.MAX_INTEGER], np.int64),
            "float": np.array([number for number in numbers if float(number) == number], np.float64),
            "bool": np.array([option for option in options if isinstance(option, bool)], np.bool_),
            "null": np.zeros(int(None in options), np.bool_),
        }
        instants = {option: instant_of(option) for option in options if isinstance(option, str)}
        self._path, self._strings = path, {word for word, instant in instants.items() if instant is None}
        self._instants = np.unique([instant for instant in instants.values() if instant is not None])
        self._tests: dict[Kind, Test] = {
            kind: partial(_among, np.unique(wanted)) for kind, wanted in by_kind.items() if len(wanted)
        }

    def _among_strings(self, strings: Strings, codes: Array) -> Bools:
        as_text = self._among_texts(strings, codes)
        return as_text | _among(self._instants, strings.instants(codes)) if len(self._instants) else as_text

    def _among_texts(self, strings: Strings, codes: Array) -> Bools:
        if len(codes) < len(self._strings):
            return np.array([word in self._strings for word in strings.texts(codes).tolist()], bool)
        wanted = sorted(strings.code_of[word] for word in self._strings if word in strings.code_of)
        return _among(np.array(wanted, np.int32), codes) if wanted else np.zeros(len(codes), bool)

    def matches(self, fields: Fields, start: int, stop: int) -> Bools:
        column, tests = fields.columns[self._path], self._tests
        if self._strings or len(self._instants):
            tests = tests | {"str": partial(self._among_strings, column.strings)}
        return _where(column, tests, start, stop)


@dataclass(frozen=True)
class _HasId:
    keys: Array

    def matches(self, fields: Fields, start: int, stop: int) -> Bools:
        return fields.having_ids(self.keys, start, stop)


@dataclass(frozen=True)
class _Ordered:
    path: str
    compare: Callable[[Any, Any], Any]
    bound: float | str

    def matches(self, fields: Fields, start: int, stop: int) -> Bools:
        column, compare, bound = fields.columns[self.path], self.compare, self.bound
        if isinstance(bound, str):
            return _where(column, {"str": lambda codes: column.strings.compared(codes, compare, bound)}, start, stop)
        # Beyond 2**53 neither type holds all of the other's values, so each gets the bound of its own that acts alike.
        rounds_down = compare in (operator.gt, operator.le)
        whole, real = math.floor(bound) if rounds_down else math.ceil(bound), float(bound)
        if real > bound if rounds_down else real < bound:
            real = math.nextafter(real, -math.inf if rounds_down else math.inf)
        tests: dict[Kind, Test] = {
            "int": lambda values: compare(values, whole),
            "float": lambda values: compare(values, real),
        }
        return _where(column, tests, start, stop)


@dataclass(frozen=True)
class _Present:
    path: str

    def matches(self, fields: Fields, start: int, stop: int) -> Bools:
        return _where(fields.columns[self.path], {"present": lambda values: values}, start, stop)


@dataclass(frozen=True)
class _Not:
    condition: Condition

    def matches(self, fields: Fields, start: int, stop: int) -> Bools:
        return ~self.condition.matches(fields, start, stop)


@dataclass(frozen=True)
class _Combined:
    conditions: list[Condition]
    needs_all: bool

    def matches(self, fields: Fields, start: int, stop: int) -> Bools:
        matches, combine = np.full(stop - start, self.needs_all), np.logical_and if self.needs_all else np.logical_or
        for condition in self.conditions:
            combine(matches, condition.matches(fields, start, stop), out=matches)
        return matches


def _all_of(conditions: list[Condition]) -> Condition:
    return conditions[0] if len(conditions) == 1 else _Combined(conditions, needs_all=True)


def _refuse(where: str, got: object, expected: str) -> InvalidError:
    return InvalidError(f"{where}: got {quoted(got)}; expected {expected}")


def _has_id(options: list[Any], where: str) -> Condition:
    for option in options:
        if type(option) not in (int, str):
            raise _refuse(where, option, "an id: an integer or a string")
    return _HasId(keys_of(options))


def check_path(path: str, where: str, expected: str = "a field, $label or $target") -> None:
    if path.startswith("$") and path not in (LABEL, TARGET):
        raise _refuse(where, path, expected)
    if len(path) > limits.MAX_TEXT:
        raise _refuse(where, path, f"a path of up to {limits.MAX_TEXT} characters")


class ParsedFilter:
    """A checked filter: its `condition`, the `paths` that it reads, and its `size` in plain comparisons."""

    def __init__(self, document: object) -> None:
        self.paths: set[str] = set()
        self._conditions = self._slow_conditions = self._values = 0
        self.condition = self._document(document, "filter", 1)
        self.size = self._conditions + self._slow_conditions * _SLOW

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
        if key != ID:
            check_path(key, where, "a field, $id, $label, $target, $and, $or or $not")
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
        if path == ID and name not in _ID_OPERATORS:
            raise _refuse(
                where, name, f"one of {' '.join(_ID_OPERATORS)}, since every point has an id and ids have no order"
            )
        if name == "$not":
            return _Not(self._operators(path, operand, where, depth + 1))
        if name == "$exists":
            if not isinstance(operand, bool):
                raise _refuse(where, operand, "true or false")
            return _Present(path) if operand else _Not(_Present(path))
        if name in _ORDERINGS:
            if isinstance(operand, bool) or not isinstance(operand, int | float | str):
                raise _refuse(where, operand, "a number or a string")
            self._slow_conditions += isinstance(operand, str)
            return _Ordered(path, _ORDERINGS[name], self._scalar(operand, where))
        if name in ("$eq", "$ne"):
            options = [self._scalar(operand, where)]
        elif name not in ("$in", "$nin"):
            raise _refuse(where, name, f"one of {' '.join(_FIELD_OPERATORS)} (a nested field is written as a.b)")
        elif isinstance(operand, list):
            options = [self._scalar(option, where) for option in operand]
            self._slow_conditions += len(options) > _FEW_OPTIONS
        else:
            raise _refuse(where, operand, "a list of values")
        condition = _has_id(options, where) if path == ID else _OneOf(path, options)
        return _Not(condition) if name in ("$ne", "$nin") else condition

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
