"""A file's rows written out again, each with its prediction."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import IO, Any

from pydantic_core import to_json

from vicino import limits
from vicino.arrays import row_slices
from vicino.files.formats.csv_writer import csv_header, csv_rows
from vicino.files.queries import QueryFile
from vicino.files.source import Chunk, Column, Source
from vicino.messages.predictions import Predicted, PredictOptions
from vicino.messages.quality import Task
from vicino.messages.queries import ClassifyOptions
from vicino.search.classify import classify
from vicino.search.query_vectors import QueryVectors
from vicino.search.regress import regress
from vicino.search.tasks import answered_rows
from vicino.snapshot.points import Rendered
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import category_text
from vicino.steps import finish

_MOST_PROBABILITY_COLUMNS = 100
_Added = dict[str, Callable[[Rendered], Any]]
"""The name of each added column, and how its cell is taken from an answer."""


def _probability_of(label: str) -> Callable[[Rendered], float]:
    return lambda answer: round(answer["probabilities"].get(label, 0.0), 6)


def _added_columns(snapshot: Snapshot, task: Task, has_coverage: bool) -> _Added:
    if task == "regress":
        ends: _Added = {
            "prediction_low": lambda answer: answer["interval"][0],
            "prediction_high": lambda answer: answer["interval"][1],
        }
        return {
            "prediction": itemgetter("value"),
            "prediction_std": itemgetter("std"),
            **(ends if has_coverage else {}),
        }
    added: _Added = {"prediction": itemgetter("label")}
    if len(snapshot.class_counts) <= _MOST_PROBABILITY_COLUMNS:
        added |= {f"probability_{text}": _probability_of(text) for text in map(category_text, snapshot.class_counts)}
    else:
        added["probability"] = lambda answer: _probability_of(category_text(answer["label"]))(answer)
    return added | ({"prediction_labels": itemgetter("labels")} if has_coverage else {})


def _names(columns: list[Column], added: _Added) -> list[str]:
    """All the columns' names. A column of the file gives way to one that is added, as in a file that comes again."""
    names, taken = [], set(added)
    for column in columns:
        name = column.name
        while name in taken:
            name += "_input"
        names.append(name)
        taken.add(name)
    return [*names, *added]


def _cells(chunk: Chunk, column: Column) -> list[Any]:
    # Text comes back as it was, even `NA`, which may be a country in a column that is only carried along.
    return chunk.spellings(column, verbatim=True) if column.type == "text" else chunk.values(column)


def _answers(
    snapshot: Snapshot, task: Task, file: QueryFile, chunk: Chunk, options: PredictOptions
) -> Iterator[Rendered]:
    raw, sparse = file.raw(chunk), file.sparse(chunk) if file.roles.sparse_part else None
    asked = ClassifyOptions(k=options.k, weights=options.weights, coverage=options.coverage, exact=options.exact)
    answerer = classify if task == "classify" else regress
    for run in row_slices(len(raw), options.k or snapshot.settings.defaults.k, limits.MAX_BATCH_NEIGHBORS // 10):
        queries = QueryVectors.from_raw(snapshot, raw[run], None if sparse is None else sparse[run])
        yield from finish(answerer(snapshot, queries, asked), file.source.upload.checkpoint)


def _json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def _flat(cell: Any) -> Any:
    return _json(cell).decode() if isinstance(cell, list | dict) else cell


def write_predictions(source: Source, snapshot: Snapshot, options: PredictOptions, out: IO[bytes]) -> Predicted:
    task, _ = answered_rows(snapshot, options.task, "predict")
    file, added = QueryFile(source, snapshot), _added_columns(snapshot, task, options.coverage is not None)
    names = _names(source.columns, added)
    if options.output == "csv":
        out.write(csv_header(names))
    for chunk in source.chunks():
        answers = _answers(snapshot, task, file, chunk, options)
        given = zip(*(_cells(chunk, column) for column in source.columns), strict=True)
        rows = (
            [*cells, *(take(answer) for take in added.values())] for cells, answer in zip(given, answers, strict=True)
        )
        if options.output == "csv":
            out.write(csv_rows(map(_flat, row) for row in rows))
        else:
            out.writelines(_json(dict(zip(names, row, strict=True))) + b"\n" for row in rows)
    return Predicted(task=task, rows=source.rows, warnings=file.warnings)
