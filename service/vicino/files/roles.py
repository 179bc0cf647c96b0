"""Which column becomes what: by the options first, then by the dataset's features, then by name and type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from vicino.errors import InvalidError, quoted, unknown_name
from vicino.features.times import seconds_of
from vicino.files.source import NUMBER_TYPES, Column, Source
from vicino.files.vectors import VECTOR_NAME, spells_vector
from vicino.messages.tables import ReadOptions, Role
from vicino.spec import DatasetSettings, Feature

_SINGLE_ROLES: tuple[Role, ...] = ("id", "label", "target", "vector")
_LIST_ROLES: dict[str, Role] = {
    "categories": "category",
    "metadata": "metadata",
    "ignore": "ignored",
    "features": "feature",
}
_FEATURE_ROLES = ("feature", "category")
# What pandas and readr call the row names that they wrote, once they have read them back.
_ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1")


def _loose(name: str) -> str:
    """The same for `Body Mass` and `body_mass`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def _is_unnamed(column: Column) -> bool:
    return column.name == f"column{column.at + 1}"


class Roles:
    """`features` has a column for each of the dataset's features, in the dataset's order. `times` are its datetimes.

    `spare` has the columns that got their role only because nothing else had a use for them.
    """

    def __init__(self, source: Source, takes_any_column: bool = False) -> None:
        """`takes_any_column` ignores a column that the dataset has no use for, where an import would lose it."""
        self._source, self.takes_any_column = source, takes_any_column
        self.of: dict[Column, Role] = {}
        self.features: list[Column] = []
        self.times: set[Column] = set()
        self.spare: list[Column] = []
        self._by_name: dict[str, list[Column]] = {}
        for column in source.columns:
            self._by_name.setdefault(_loose(column.name), []).append(column)

    def having(self, *roles: str) -> list[Column]:
        return [column for column in self._source.columns if self.of.get(column) in roles]

    def single(self, role: Role) -> Column | None:
        return next(iter(self.having(role)), None)

    def _free(self) -> list[Column]:
        return [column for column in self._source.columns if column not in self.of]

    def _named(self, name: str, as_feature: bool = False) -> Column | None:
        alike = self._by_name.get(_loose(name), [])
        alike = [column for column in alike if column.in_features == as_feature] or alike
        matches = [column for column in alike if column.name == name] or alike
        if len(matches) > 1:
            raise InvalidError(
                f"columns {matches[0].at + 1} and {matches[1].at + 1} are both named {quoted(name)}; "
                "give the number of the one that is meant"
            )
        return next(iter(matches), None)

    def lacks(self, feature: Feature) -> bool:
        """Whether the file names its columns, and none like this feature."""
        return _loose(feature.name) not in self._by_name and not all(map(_is_unnamed, self._source.columns))

    def _find(self, name: str, option: str) -> Column:
        columns = self._source.columns
        found = self._named(name, option in ("features", "categories"))
        found = found or next((column for column in columns if str(column.at + 1) == name.strip()), None)
        if found is None:
            raise InvalidError(f"{option}: {unknown_name(name, [column.name for column in columns], 'column')}")
        return found

    def _listed(self, entries: list[str], option: str) -> Iterator[Column]:
        for entry in entries:
            names = [entry] if _loose(entry) in self._by_name else entry.split(",")
            yield from (self._find(name, option) for name in names if name.strip())

    def _give(self, column: Column, role: Role, option: str) -> None:
        earlier = self.of.setdefault(column, role)
        if earlier != role and (earlier, role) != ("category", "feature"):
            raise InvalidError(f"{option}: column {quoted(column.name)} is already given the role {earlier}")

    def _follow_options(self, options: ReadOptions) -> list[Column]:
        """Returns the columns that `features` lists."""
        for role in _SINGLE_ROLES:
            if name := getattr(options, role):
                self._give(self._find(name, role), role, role)
        for option, role in _LIST_ROLES.items():
            for column in self._listed(getattr(options, option), option):
                self._give(column, role, option)
        return list(dict.fromkeys(self._listed(options.features, "features")))

    def _follow_names(self, dataset: DatasetSettings | None) -> None:
        """A point's own field names mean those fields, unless the dataset has a feature of that name."""
        nested = any(column.in_features for column in self._source.columns)
        taken = {_loose(feature.name) for feature in dataset.features or ()} if dataset and not nested else set()
        for column in self._free():
            name = _loose(column.name)
            if column.in_features or name in taken:
                continue
            if name == "metadata" and column.type in ("json", "empty"):
                self.of[column] = "metadata"
            for role in _SINGLE_ROLES:
                if name == role and not self.single(role) and (role != "vector" or column.type not in NUMBER_TYPES):
                    self.of[column] = role
        if self.having("vector", *_FEATURE_ROLES):
            return
        free = self._free()
        vectors = [column for column in free if column.type == "vector"] or [
            column for column in free if _loose(column.name) not in taken and self._spells_vectors(column)
        ]
        if len(vectors) > 1:
            names = quoted([column.name for column in vectors])
            raise InvalidError(f"the columns {names} all hold vectors; name one with the option vector")
        self.of |= dict.fromkeys(vectors, "vector")
        # A pair of coordinates or a list of tags looks like a vector too, and would silently replace the features.
        numbers = [column.name for column in self._free() if column.type in NUMBER_TYPES]
        if vectors and numbers and dataset is None and not VECTOR_NAME.search(vectors[0].name):
            self._source.warnings.append(
                f"column {quoted(vectors[0].name)} was taken as the whole vector, so {quoted(numbers)} do not count "
                "in distances; if they should, name it in metadata or ignore"
            )

    def _spells_vectors(self, column: Column) -> bool:
        if column.type != "text" or column.in_features:
            return False
        first = next(filter(None, self._source.head.values(column)), None)
        return isinstance(first, str) and spells_vector(column.name, first)

    def _leave_out_row_names(self, dataset: DatasetSettings | None) -> None:
        """Row numbers say nothing, and names are kept as metadata."""
        features = {feature.name for feature in dataset.features or ()} if dataset else set()
        for column in self._free():
            is_index = (column.is_corner and column.type != "number") or _ROW_NAMES.fullmatch(column.name)
            if is_index and column.name not in features and not column.in_features:
                self.of[column] = "ignored" if column.type == "integer" else "metadata"
                self._source.warnings.append(
                    f"column {quoted(column.name)} holds a data frame's row names, so it is not a feature; "
                    f"give id={column.at + 1} to use them as ids, or name it in features"
                )

    def _match_features(self, features: list[Feature], listed: list[Column]) -> None:
        headerless = [column for column in self._source.columns if self.of.get(column, "feature") in _FEATURE_ROLES]
        by_position = len(headerless) == len(features) and all(map(_is_unnamed, headerless))
        for at, feature in enumerate(features):
            column = headerless[at] if by_position else self._named(feature.name, as_feature=True)
            if column is None:
                free = [column.name for column in self._free()] or [column.name for column in self._source.columns]
                raise InvalidError(
                    f"the dataset's features need a column each: {unknown_name(feature.name, free, 'column')}"
                )
            role: Role = "category" if feature.type == "category" else "feature"
            if self.of.get(column, role) not in (role, "feature"):
                raise InvalidError(
                    f"column {quoted(column.name)} is a {feature.type} feature of this dataset, "
                    f"so it cannot take the role {self.of[column]}; drop the dataset first, or import into a new one"
                )
            self.of[column] = role
            self.features.append(column)
            if feature.type == "datetime":
                self.times.add(column)
        unused = [] if listed or self.takes_any_column else self._free()
        wanted = self.having(*_FEATURE_ROLES) + [column for column in unused if column.type != "empty"]
        matched = set(self.features)
        if extra := next((column for column in wanted if column not in matched), None):
            raise InvalidError(
                f"column {quoted(extra.name)} is not a feature of this dataset; "
                "name it in the option id, label, target, metadata or ignore"
            )

    def _choose_features(self, listed: list[Column], numbers_only: bool) -> None:
        for column in [] if listed else self._free():
            if column.type == "empty" and not numbers_only:
                self._source.warnings.append(f"column {quoted(column.name)} has no values, and was left out")
            else:
                self.of[column] = "feature"
        self.features = list(dict.fromkeys(listed + self.having(*_FEATURE_ROLES)))
        if not self.features:
            raise InvalidError("no column is left for the features; check the options delimiter, features and vector")
        for column in self.features:
            if self.of[column] == "feature" and column.type not in (*NUMBER_TYPES, "empty") and not numbers_only:
                if self._holds_times(column):
                    self.times.add(column)
                else:
                    self._check_category(column)
                    self.of[column] = "category"

    def _holds_times(self, column: Column) -> bool:
        """Judged by the first rows."""
        cells = [cell for cell in self._source.head.values(column) if cell is not None]
        return bool(cells) and all(seconds_of(cell) is not None for cell in cells)

    def _check_category(self, column: Column) -> None:
        if column.stray:
            row, value = column.stray
            options = "na or decimal" if self._source.has_untyped_cells else "na"
            raise InvalidError(
                f"{self._source.cell_name(row, column)}: got {quoted(value)} in a column of numbers; correct it, "
                f"give the option {options}, or name the column in categories, metadata or ignore"
            )
        if column.type in ("json", "vector"):
            raise InvalidError(f"column {quoted(column.name)} holds lists or objects; name it in metadata or ignore")

    def assign(self, options: ReadOptions, dataset: DatasetSettings | None) -> None:
        """`dataset` has the shape that the points must take, if that is settled."""
        listed = self._follow_options(options)
        self._follow_names(dataset)
        if not self.single("vector") and not (self.takes_any_column and dataset and dataset.features):
            self._leave_out_row_names(dataset)
        if vector := self.single("vector"):
            if self.having(*_FEATURE_ROLES):
                raise InvalidError(
                    f"give features or a vector, not both; ignore={vector.name[:60]} leaves the vector out"
                )
        elif dataset and dataset.features:
            self._match_features(dataset.features, listed)
        else:
            self._choose_features(listed, numbers_only=dataset is not None)
        self.spare = self._free()
        self.of |= dict.fromkeys(self.spare, "metadata" if vector else "ignored")
        for group in (self.features, self.having("metadata")):
            for name, uses in Counter(column.name for column in group).items():
                if uses > 1:
                    raise InvalidError(f"{uses} columns are named {quoted(name)}; rename one, or ignore it by number")
