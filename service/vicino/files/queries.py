"""A file whose rows are asked about, and not stored."""

from collections import Counter

import numpy as np

from vicino.arrays import Floats
from vicino.errors import InvalidError, quoted
from vicino.features.named import decode_named
from vicino.features.spellings import plain_spelling
from vicino.files.conversion import Conversion
from vicino.files.plan import check_fits
from vicino.files.roles import Roles
from vicino.files.source import NUMBER_TYPES, Chunk, Column, Source
from vicino.search.doubts import doubts_about, summed_up
from vicino.search.tasks import AnswerField, Questions
from vicino.snapshot.snapshot import Snapshot
from vicino.sparse_rows import SparseRows
from vicino.spec import Label, category_text
from vicino.steps import finish
from vicino.writes import validate

_MOST_TEST_VALUES = 50_000_000


def _stand_ins(snapshot: Snapshot, roles: Roles) -> dict[int, float]:
    """A harmless raw value for each feature that is switched off and that the file lacks, by the feature's position."""
    settings, space = snapshot.settings, snapshot.searched().space
    # Until its index is built anew, a large dataset still answers under its old weights.
    counts = np.logical_or(settings.all_weights, space.settings.all_weights)
    seen = dict(zip(settings.category_columns, space.fit.category_codes if space.fit else (), strict=False))
    absent = [at for at, feature in enumerate(settings.features or ()) if not counts[at] and roles.lacks(feature)]
    return {at: next(iter(seen.get(at, ())), 0.0) for at in absent}


class QueryFile:
    """The columns that are the dataset's features are read as an import would read them. The others may be anything."""

    def __init__(self, source: Source, snapshot: Snapshot) -> None:
        self.source, self.roles, self._snapshot = source, Roles(source, takes_any_column=True), snapshot
        settings, label_type = snapshot.settings, validate.label_type(snapshot.table)
        self._stand_ins = _stand_ins(snapshot, self.roles)
        if self._stand_ins:
            read = [feature for at, feature in enumerate(settings.features or ()) if at not in self._stand_ins]
            settings = settings.model_copy(update={"features": read})
        self.roles.assign(source.upload.options, settings)
        if settings.dim and not self.roles.has_dense_part and (part := self.roles.sparse_part):
            settings, self._stand_ins = settings.model_copy(update={"dim": 0, "features": None}), {}
            source.warnings.append(
                f"the file has no dense part, so the rows were searched by {quoted(part.name)} alone"
            )
        elif settings.dim and settings.sparse_field and not self.roles.sparse_part:
            field = settings.sparse_field
            source.warnings.append(f"the rows were searched without a {field} part; see the option {field}")
        check_fits(settings, self.roles)
        self.conversion = Conversion(source, self.roles, settings, snapshot.definition.categories, label_type)
        self._doubts: Counter[str] = Counter()

    def raw(self, chunk: Chunk) -> Floats:
        if not self.roles.has_dense_part:
            return np.empty((chunk.size, 0))
        raw = np.ascontiguousarray(self.conversion.raw_rows.of(chunk))
        # A vector has a value for every feature already.
        if self._stand_ins and not self.roles.single("vector"):
            places = [at - earlier for earlier, at in enumerate(self._stand_ins)]
            raw = np.ascontiguousarray(np.insert(raw, places, list(self._stand_ins.values()), axis=1))
        if (features := self._snapshot.settings.features) and self._snapshot.settings.needs_fit:
            named = decode_named(raw, features, self.conversion.categories)
            self._doubts.update(text for _, text in finish(doubts_about(self._snapshot, named, raw)))
        return raw

    def sparse(self, chunk: Chunk) -> SparseRows | None:
        rows = self.conversion.sparse(chunk)
        return None if rows is None else rows.without_texts()

    @property
    def warnings(self) -> list[str]:
        """Complete after the last chunk."""
        return self.source.warnings + summed_up(self._doubts, f"{self.source.rows} rows")


def _answer_column(file: QueryFile, field: AnswerField, classes: list[Label]) -> Column:
    """A dataset does not know what its column of answers was called, but there is seldom a choice."""
    # A LIBSVM file does not say whether its first number is a label or a target.
    spare = file.source.columns[:1] if file.source.upload.options.format == "libsvm" else file.roles.spare
    spellings = {plain_spelling(category_text(label)) for label in classes}

    def fits(column: Column) -> bool:
        if field == "target":
            return column.type in NUMBER_TYPES
        cells = [cell for cell in file.source.head.values(column) if cell is not None]
        return 2 * sum(plain_spelling(category_text(cell)) in spellings for cell in cells) > len(cells)

    fitting = spare if len(spare) == 1 else list(filter(fits, spare))
    if len(fitting) != 1:
        names = [column.name for column in fitting or spare]
        choice = f"one of {quoted(names)}" if names else "a column that is no feature, and the file has none"
        raise InvalidError(f"{field}: name the column that holds the true {field}s; expected {choice}")
    if len(spare) > 1:
        file.source.warnings.append(
            f"column {quoted(fitting[0].name)} was taken for the {field}; see the option {field}"
        )
    return fitting[0]


def _as_stored(labels: list[Label], classes: list[Label], warnings: list[str]) -> list[Label]:
    """The labels, with the dataset's spelling for each that it lacks but for letter case or punctuation."""
    if type(labels[0]) is not type(classes[0]):
        raise InvalidError(f"label: the file has labels like {quoted(labels[0])}; expected like {quoted(classes[0])}")
    by_spelling: dict[str, list[Label]] = {}
    for label in classes:
        by_spelling.setdefault(plain_spelling(category_text(label)), []).append(label)
    alike = {label: by_spelling.get(plain_spelling(category_text(label)), []) for label in set(labels) - set(classes)}
    if respelt := {label: stored[0] for label, stored in sorted(alike.items()) if len(stored) == 1}:
        warnings.append(f"The labels {quoted(list(respelt))} were read as {quoted(list(respelt.values()))}.")
    return [respelt.get(label, label) for label in labels]


def _check_size(values: int) -> None:
    if values > _MOST_TEST_VALUES:
        raise InvalidError(f"a test file may have {_MOST_TEST_VALUES} feature values; score a sample of its rows")


def questions_in(source: Source, snapshot: Snapshot, field: AnswerField) -> Questions:
    """The rows of a test file that have an answer."""
    _check_size(source.rows * (snapshot.settings.dim or 0))
    file, classes = QueryFile(source, snapshot), list(snapshot.class_counts)
    if snapshot.settings.dim and not file.roles.has_dense_part:
        raise InvalidError("this dataset's points have a dense part too, so a test file needs its vector or features")
    if not (column := file.roles.single(field)):
        file.roles.of[column := _answer_column(file, field, classes)] = field
    read = file.conversion.labels if field == "label" else file.conversion.targets
    raws, answer_runs, sparse_runs, pairs = [], [], [], 0
    for chunk in source.chunks():
        raws.append(file.raw(chunk))
        answer_runs.append(read(chunk))
        if (rows := file.sparse(chunk)) is not None:
            sparse_runs.append(rows)
            _check_size(pairs := pairs + len(rows.terms))
    raw, answers = np.concatenate(raws), np.concatenate(answer_runs)
    is_known = np.not_equal(answers, np.array(None)) if field == "label" else ~np.isnan(answers)
    if not is_known.any():
        raise InvalidError(f"column {quoted(column.name)} has no {field} to compare the predictions with")
    warnings, known = file.warnings, answers[is_known].tolist()
    if len(known) < len(answers):
        warnings.append(f"{len(answers) - len(known)} of the {len(answers)} rows have no {field}, and were left out.")
    known = _as_stored(known, classes, warnings) if field == "label" else known
    return Questions(raw[is_known], known, warnings, SparseRows.joined(sparse_runs)[is_known] if sparse_runs else None)
