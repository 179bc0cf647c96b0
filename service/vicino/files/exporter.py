"""A dataset at one version as a file, made a run of points at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from vicino import limits
from vicino.arrays import Ints, row_slices
from vicino.files.formats.csv_writer import csv_header, csv_rows
from vicino.files.source import rows_per_chunk
from vicino.messages.tables import ExportFormat
from vicino.snapshot.points import points_at, to_json
from vicino.snapshot.snapshot import Snapshot

_SPARSE_BYTES_A_RUN, _MEASURED_AT_ONCE = 2 << 20, 256


def _json_lines(snapshot: Snapshot, runs: list[Ints]) -> Iterator[bytes]:
    option = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    for rows in runs:
        yield b"".join(orjson.dumps(point, option=option) for point in points_at(snapshot, rows))


def _cell(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else to_json(value).decode()


def _csv(snapshot: Snapshot, runs: list[Ints]) -> Iterator[bytes]:
    table, settings = snapshot.table, snapshot.settings
    fields = ["id", *["label"] * table.has_labels, *["target"] * table.has_targets]
    names = [feature.name for feature in settings.features or ()] or [f"v{at}" for at in range(settings.dim or 0)]
    last: list[str] = [settings.sparse_field] if settings.sparse_field else []
    if last and names and not settings.features:
        # Beside a sparse part, an import would take a column for each dimension as metadata.
        names, last = [], ["vector", *last]
    last += ["expires_at"] * table.has_expiries
    last += ["metadata"] * any(table.attributes(rows).metadata.any() for rows in runs)
    yield csv_header([*fields, *names, *last])
    for rows in runs:
        lines = []
        for point in points_at(snapshot, rows):
            values = point["features"].values() if settings.features else point["vector"].tolist() if names else ()
            lines.append([*map(point.get, fields), *values, *(_cell(point.get(field)) for field in last)])
        yield csv_rows(lines)


def _shortened(snapshot: Snapshot, rows: Ints) -> list[Ints]:
    """A run in as many pieces as its sparse parts call for, since one text may be as long as thousands of others."""
    parts = (
        snapshot.segment_set.sparse(rows[some], texts=True) for some in row_slices(len(rows), 1, _MEASURED_AT_ONCE)
    )
    sizes = np.concatenate([part.row_bytes for part in parts if part is not None])
    return np.split(rows, np.flatnonzero(np.diff(sizes.cumsum() // _SPARSE_BYTES_A_RUN)) + 1)


def export(snapshot: Snapshot, kind: ExportFormat) -> Iterator[bytes]:
    """The file's pieces, with the points in write order."""
    live = snapshot.table.rows_in(snapshot.table.live)
    # Text takes several times the memory of the numbers, and holds the interpreter lock while it is made.
    step = rows_per_chunk((snapshot.settings.dim or 1) * (1 if kind == "parquet" else 16))
    step = min(step, limits.MAX_RETURNED_BYTES // limits.MAX_METADATA_BYTES)
    runs = [live[start : start + step] for start in range(0, len(live), step)]
    if snapshot.settings.sparse_field:
        runs = [piece for rows in runs for piece in _shortened(snapshot, rows)]
    if kind == "parquet":
        from vicino.files.formats.parquet_export import parquet_pieces

        yield from parquet_pieces(snapshot, runs)
    else:
        yield from (_csv if kind == "csv" else _json_lines)(snapshot, runs)
