"""A dataset at one version as a file, made a run of points at a time."""

from collections.abc import Iterator

import orjson

from vicino import limits
from vicino.arrays import Ints
from vicino.files.formats.csv_writer import csv_header, csv_rows
from vicino.files.source import rows_per_chunk
from vicino.messages.tables import ExportFormat
from vicino.snapshot.points import points_at
from vicino.snapshot.snapshot import Snapshot


def _json_lines(snapshot: Snapshot, runs: list[Ints]) -> Iterator[bytes]:
    option = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    for rows in runs:
        yield b"".join(orjson.dumps(point, option=option) for point in points_at(snapshot, rows))


def _csv(snapshot: Snapshot, runs: list[Ints]) -> Iterator[bytes]:
    table, settings = snapshot.table, snapshot.settings
    fields = ["id", *["label"] * table.has_labels, *["target"] * table.has_targets]
    names = [feature.name for feature in settings.features or ()] or [f"v{at}" for at in range(settings.dim or 0)]
    has_metadata = any(table.attributes(rows).metadata.any() for rows in runs)
    yield csv_header([*fields, *names, *["metadata"] * has_metadata])
    for rows in runs:
        lines = []
        for point in points_at(snapshot, rows):
            values = point["features"].values() if settings.features else point["vector"].tolist()
            metadata = orjson.dumps(point["metadata"]).decode() if "metadata" in point else None
            lines.append([*(point.get(field) for field in fields), *values, *[metadata] * has_metadata])
        yield csv_rows(lines)


def export(snapshot: Snapshot, kind: ExportFormat) -> Iterator[bytes]:
    """The file's pieces, with the points in write order."""
    live = snapshot.table.rows_in(snapshot.table.live)
    # Text takes several times the memory of the numbers, and holds the interpreter lock while it is made.
    step = rows_per_chunk((snapshot.settings.dim or 1) * (1 if kind == "parquet" else 16))
    step = min(step, limits.MAX_RETURNED_BYTES // limits.MAX_METADATA_BYTES)
    runs = [live[start : start + step] for start in range(0, len(live), step)]
    if kind == "parquet":
        from vicino.files.formats.parquet_export import parquet_pieces

        yield from parquet_pieces(snapshot, runs)
    else:
        yield from (_csv if kind == "csv" else _json_lines)(snapshot, runs)
