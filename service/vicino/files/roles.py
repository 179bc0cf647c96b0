"""Which column becomes what: by the options first, then by the dataset's features, then by name and type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

from vicino.errors import InvalidError, quoted, unknown_name
from vicino.features.times import seconds_of
from vicino.files.source import NUMBER_TYPES, Column, Source
from vicino.files.vectors import VECTOR_NAME, spells_vector
from vicino.messages.tables import ReadOptions, Role
from vicino.spec import DatasetSettings, Feature

_SINGLE_ROLES: tuple[Role, ...] = ("id", "label", "target", "vector")
# Tables have columns of these names for other reasons too, so the name alone does not give the role.
_CONTENT_ROLES: tuple[Role, ...] = ("text", "sparse", "expires_at")
_WORDS_OF_PROSE = 4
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

    @property
    def sparse_part(self) -> Column | None:
        """The column of texts or of sparse vectors."""
        return next(iter(self.having("text", "sparse")), None)

    @property
    def has_dense_part(self) -> bool:
        return bool(self.features or self.single("vector"))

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
        if options.text and options.sparse:
            raise InvalidError("give text or sparse, not both; a point has one sparse part")
        for role in (*_SINGLE_ROLES, *_CONTENT_ROLES):
            if name := getattr(options, role):
                self._give(self._find(name, role), role, role)
        for option, role in _LIST_ROLES.items():
            for column in self._listed(getattr(options, option), option):
                self._give(column, role, option)
        return list(dict.fromkeys(self._listed(options.features, "features")))

    def _follow_names(self, dataset: DatasetSettings | None, wanted_part: Role | None) -> None:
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
        unclaimed = [column for column in self._free() if not column.in_features and _loose(column.name) not in taken]
        self._find_expiries(unclaimed, dataset)
        self._find_sparse_part([column for column in unclaimed if column not in self.of], dataset, wanted_part)
        if not self.having("vector", *_FEATURE_ROLES) and not (dataset and dataset.dim == 0):
            self._find_vector(taken, dataset)

    def _first_cells(self, column: Column) -> list[Any]:
        return [cell for cell in self._source.head.values(column) if cell is not None]

    def _find_expiries(self, columns: list[Column], dataset: DatasetSettings | None) -> None:
        column = next((column for column in columns if _loose(column.name) == "expires_at"), None)
        if column is None or self.single("expires_at") or self.takes_any_column:
            return
        if column.type in ("text", "empty") and (not self._first_cells(column) or self._holds_times(column)):
            # Many tables have such a column as plain data, and their points must never vanish unasked.
            new_ttl = getattr(self._source.upload.options, "ttl_seconds", None)
            if self._source.settings or new_ttl or (dataset and dataset.ttl_seconds):
                self.of[column] = "expires_at"
            else:
                self._source.warnings.append(
                    f"column {quoted(column.name)} is plain data; give expires_at={column.at + 1} to have each point "
                    "deleted at that time"
                )

    def _find_sparse_part(self, columns: list[Column], dataset: DatasetSettings | None, wanted: Role | None) -> None:
        if self.sparse_part or (dataset and not wanted):
            return
        named = {_loose(column.name): column for column in columns}
        if wanted and wanted in named:
            self.of[named[wanted]] = wanted
        elif wanted == "text":
            texts = [column for column in columns if column.type == "text"]
            prose = list(filter(self._holds_prose, texts))
            # Beside a dense part the text is optional, so a column of short names is not taken for it.
            if len(fitting := prose or (texts if dataset and dataset.dim == 0 else [])) == 1:
                self.of[fitting[0]] = "text"
                if len(texts) > 1:
                    self._source.warnings.append(
                        f"column {quoted(fitting[0].name)} was taken for the text; see the option text"
                    )
        elif "sparse" in named and self._holds_sparse_vectors(named["sparse"]):
            self.of[named["sparse"]] = "sparse"

    def _holds_sparse_vectors(self, column: Column) -> bool:
        if column.type != "json":
            return column.type == "sparse"
        first = next(iter(self._first_cells(column)), None)
        return isinstance(first, dict) and {"indices", "values"} <= first.keys()

    def _holds_prose(self, column: Column) -> bool:
        """Whether the first rows have mostly different texts of several words."""
        cells = self._first_cells(column) if column.type == "text" else []
        return 2 * sum(str(cell).count(" ") >= _WORDS_OF_PROSE - 1 for cell in set(map(str, cells))) > len(cells)

    def _find_vector(self, taken: set[str], dataset: DatasetSettings | None) -> None:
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
        unused = [] if listed or self.takes_any_column or self.sparse_part else self._free()
        wanted = self.having(*_FEATURE_ROLES) + [column for column in unused if column.type != "empty"]
        matched = set(self.features)
        if extra := next((column for column in wanted if column not in matched), None):
            raise InvalidError(
                f"column {quoted(extra.name)} is not a feature of this dataset; "
                "name it in the option id, label, target, metadata or ignore"
            )

    def _choose_features(self, listed: list[Column], numbers_only: bool) -> None:
        for column in [] if listed else self._free():
            if self.sparse_part and not numbers_only and not column.in_features:
                continue
            if column.type == "empty" and not numbers_only:
                self._source.warnings.append(f"column {quoted(column.name)} has no values, and was left out")
            else:
                self.of[column] = "feature"
        self.features = list(dict.fromkeys(listed + self.having(*_FEATURE_ROLES)))
        if not self.features and not self.sparse_part:
            raise InvalidError("no column is left for the features; check the options delimiter, features and vector")
        for column in self.features:
            if self.of[column] == "feature" and column.type not in (*NUMBER_TYPES, "empty") and not numbers_only:
                if self._holds_times(column):
                    self.times.add(column)
                else:
                    self._check_category(column)
                    self.of[column] = "category"
                    if not self.sparse_part and self._holds_prose(column):
                        self._source.warnings.append(
                            f"column {quoted(column.name)} became a category, in which only equal texts are alike; "
                            f"give text={column.at + 1} to compare them by their words"
                        )

    def _holds_times(self, column: Column) -> bool:
        """Judged by the first rows."""
        cells = self._first_cells(column)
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

    def _is_asked_by_sparse_part(self, dataset: DatasetSettings) -> bool:
        """Whether the rows are queries that leave the dataset's dense part out, as a query may."""
        if not self.takes_any_column or not self.sparse_part or self.having(*_FEATURE_ROLES):
            return False
        if dataset.features:
            return all(map(self.lacks, dataset.features))
        return not any(column.type in NUMBER_TYPES for column in self._free())

    def _note_unsearched(self) -> None:
        """For a new dataset, whose owner may have expected these columns to count."""
        if self.sparse_part and self.spare and not self.has_dense_part:
            self._source.warnings.append(
                f"only column {quoted(self.sparse_part.name)} is searched, and the rest became metadata: "
                f"{quoted([column.name for column in self.spare])}; to search by one too, name it in features"
            )
        text = next((column for column in self.spare if _loose(column.name) == "text"), None)
        if text and not self.sparse_part and self.of[text] == "metadata":
            self._source.warnings.append(
                f"column {quoted(text.name)} became metadata; give text={text.at + 1} to search by its words too"
            )

    def assign(self, options: ReadOptions, dataset: DatasetSettings | None, expected_part: Role | None = None) -> None:
        """`dataset` has the shape that the points must take, if that is settled.

        Where it is not, `expected_part` is `text` or `sparse` if the points are known to have such a part.
        """
        listed = self._follow_options(options)
        self._follow_names(dataset, dataset.sparse_field if dataset else expected_part)
        if not self.single("vector") and not (self.takes_any_column and dataset and dataset.features):
            self._leave_out_row_names(dataset)
        if vector := self.single("vector"):
            if self.having(*_FEATURE_ROLES):
                raise InvalidError(
                    f"give features or a vector, not both; ignore={vector.name[:60]} leaves the vector out"
                )
        elif dataset and (dataset.dim == 0 or self._is_asked_by_sparse_part(dataset)):
            self.features = self.having(*_FEATURE_ROLES)
        elif dataset and dataset.features:
            self._match_features(dataset.features, listed)
        else:
            self._choose_features(listed, numbers_only=dataset is not None)
        self.spare = self._free()
        self.of |= dict.fromkeys(self.spare, "metadata" if vector or self.sparse_part else "ignored")
        if dataset is None:
            self._note_unsearched()
        for group in (self.features, self.having("metadata")):
            for name, uses in Counter(column.name for column in group).items():
                if uses > 1:
                    raise InvalidError(f"{uses} columns are named {quoted(name)}; rename one, or ignore it by number")
