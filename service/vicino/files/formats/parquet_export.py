"""Writing Parquet. A column whose values differ in type holds them as JSON, so that each comes back as written."""

import io
import math
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from vicino.arrays import Ints
from vicino.features.named import decode_named
from vicino.features.times import time_text
from vicino.files.formats.arrow import SETTINGS_KEY
from vicino.snapshot.snapshot import Snapshot
from vicino.sparse_rows import SparseRows
from vicino.writes import validate

_TYPES = {int: pa.int64(), str: pa.string(), bool: pa.bool_()}
_SPARSE = pa.struct({"indices": pa.list_(pa.int64()), "values": pa.list_(pa.float64())})
_TIME = pa.timestamp("us", "UTC")


class _Outlet(io.RawIOBase):
    """A file whose bytes are taken away as they are written."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self._pieces.append(bytes(content))
        return len(self._pieces[-1])

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _type_for(values: Iterable[object]) -> Any:
    kinds = set(map(type, values)) or {str}
    return _TYPES[kinds.pop()] if len(kinds) == 1 else pa.json_()


def _array(values: list[Any], kind: Any) -> Any:
    if isinstance(kind, pa.JsonType):
        values = [None if value is None else orjson.dumps(value).decode() for value in values]
    return pa.array(values, kind)


def _sparse_array(rows: SparseRows) -> Any:
    if rows.texts:
        return pa.array(rows.texts.decoded(), pa.string())
    lists = [
        pa.ListArray.from_arrays(rows.bounds.astype("int32"), values)
        for values in (rows.terms.astype("int64"), rows.values.astype("float64"))
    ]
    return pa.StructArray.from_arrays(lists, fields=list(_SPARSE))


def _schema(snapshot: Snapshot, runs: list[Ints]) -> Any:
    table, settings = snapshot.table, snapshot.settings
    fields = {"id": _type_for(point_id for rows in runs for point_id in table.ids.of_rows(rows))}
    if label_type := validate.label_type(table):
        fields["label"] = _TYPES[label_type]
    if table.has_targets:
        fields["target"] = pa.float64()
    if settings.features:
        known = snapshot.definition.categories
        fields["features"] = pa.struct(
            (
                feature.name,
                pa.float64() if feature.type == "number" else _type_for(feature.order or known.get(feature.name, ())),
            )
            for feature in settings.features
        )
    elif settings.dim:
        fields["vector"] = pa.list_(pa.type_for_alias(settings.raw_dtype), settings.dim)
    if settings.sparse_field:
        fields[settings.sparse_field] = pa.string() if settings.text else _SPARSE
    if table.has_expiries:
        fields["expires_at"] = _TIME
    fields["metadata"] = pa.json_()
    # How to spread the points is a matter for whichever server imports them.
    return pa.schema(fields, {SETTINGS_KEY: settings.model_dump_json(exclude={"shards"})})


def _batch(snapshot: Snapshot, rows: Ints, schema: Any) -> Any:
    attributes, raw = snapshot.table.attributes(rows), snapshot.segment_set.raw(rows)
    columns = {
        "id": _array(snapshot.table.ids.of_rows(rows), schema.field("id").type),
        "target": pa.array(attributes.targets, from_pandas=True),
        "metadata": pa.array([text and text.decode() for text in attributes.metadata.tolist()], pa.json_()),
    }
    if "label" in schema.names:
        columns["label"] = pa.array(attributes.labels.tolist(), schema.field("label").type)
    if features := snapshot.settings.features:
        named, fields = decode_named(raw, features, snapshot.definition.categories), list(schema.field("features").type)
        arrays = [_array([values[field.name] for values in named], field.type) for field in fields]
        columns["features"] = pa.StructArray.from_arrays(arrays, fields=fields)
    elif raw.shape[1]:
        columns["vector"] = pa.FixedSizeListArray.from_arrays(raw.ravel(), raw.shape[1])
    if (sparse := snapshot.segment_set.sparse(rows, texts=True)) is not None:
        columns["text" if sparse.texts else "sparse"] = _sparse_array(sparse)
    if "expires_at" in schema.names:
        times = [None if math.isnan(expiry) else time_text(expiry) for expiry in attributes.expiries.tolist()]
        columns["expires_at"] = pa.array(times, pa.string()).cast(_TIME)
    return pa.record_batch([columns[name] for name in schema.names], schema=schema)


def parquet_pieces(snapshot: Snapshot, runs: list[Ints]) -> Iterator[bytes]:
    schema, outlet = _schema(snapshot, runs), _Outlet()
    with pq.ParquetWriter(outlet, schema, use_dictionary=["label"]) as writer:
        for rows in runs:
            writer.write_batch(_batch(snapshot, rows, schema))
            yield outlet.take()
    yield outlet.take()
