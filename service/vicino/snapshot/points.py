"""Reading points back as they were written."""

import math
from collections.abc import Sequence
from typing import Any

import orjson

from vicino import limits
from vicino.arrays import Ints, row_slices
from vicino.errors import InvalidError, NotFoundError, quoted
from vicino.features.named import decode_named
from vicino.features.times import time_text
from vicino.kernels.bits import count_bits
from vicino.messages.points import GetPoints
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import PointId

Rendered = dict[str, Any]
"""Ready for orjson, with metadata as a `Fragment` and a vector as an array."""

# A reply's size is checked as it grows, so that no more than this many rows are read beyond the limit.
_SPARSE_ROWS_AT_ONCE, _BYTES_A_PAIR = 256, 26


def to_json(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def text_bytes(texts: list[bytes | None]) -> int:
    return sum(map(len, filter(None, texts)))


def check_returned_values(snapshot: Snapshot, points: int) -> None:
    if (values := points * (snapshot.settings.dim or 0)) > limits.MAX_RETURNED_VALUES:
        raise InvalidError(
            f"{points} vectors make {values} values; a reply holds up to {limits.MAX_RETURNED_VALUES}; ask for fewer"
        )


def add_attributes(snapshot: Snapshot, rows: Ints, points: list[Rendered], metadata: bool) -> None:
    """Give each point its label and target where it has them, and its metadata and expiry when asked."""
    table = snapshot.table
    if not (metadata or table.has_labels or table.has_targets):
        return
    log, records = table.log, table.log.records_of(rows)
    if table.has_labels:
        for point, label in zip(points, log.labels.values.take(records).tolist(), strict=True):
            if label is not None:
                point["label"] = label
    if table.has_targets:
        for point, target in zip(points, log.targets.values.take(records).tolist(), strict=True):
            if not math.isnan(target):
                point["target"] = target
    if metadata and table.has_expiries:
        for point, expiry in zip(points, log.expiries.values.take(records).tolist(), strict=True):
            if not math.isnan(expiry):
                point["expires_at"] = time_text(expiry)
    if metadata:
        texts = log.metadata.values.take(records).tolist()
        if (size := text_bytes(texts)) > limits.MAX_RETURNED_BYTES:
            raise InvalidError(
                f"{len(rows)} points have {size} bytes of metadata; "
                f"a reply holds up to {limits.MAX_RETURNED_BYTES}; ask for fewer"
            )
        for point, text in zip(points, texts, strict=True):
            if text is not None:
                point["metadata"] = orjson.Fragment(text)


def add_sparse_parts(snapshot: Snapshot, rows: Ints, points: list[Rendered]) -> None:
    """Give each point its `text` or its `sparse` vector."""
    if not len(rows) or not (field := snapshot.settings.sparse_field):
        return
    size = 0
    for run in row_slices(len(rows), 1, _SPARSE_ROWS_AT_ONCE):
        sparse = snapshot.segment_set.sparse(rows[run], texts=True)
        assert sparse is not None
        size += len(sparse.texts.content) if sparse.texts else len(sparse.terms) * _BYTES_A_PAIR
        if size > limits.MAX_RETURNED_BYTES:
            raise InvalidError(
                f"the {field} of {len(rows)} points is more than the {limits.MAX_RETURNED_BYTES} bytes "
                "that a reply holds; ask for fewer"
            )
        for point, written in zip(points[run], sparse.as_written(), strict=True):
            point[field] = written


def add_values(snapshot: Snapshot, rows: Ints, points: list[Rendered], vector_too: bool = False) -> None:
    """Give each point its features where they are named, and otherwise its vector; and its sparse part."""
    add_sparse_parts(snapshot, rows, points)
    if not len(rows) or not snapshot.settings.dim:
        return
    check_returned_values(snapshot, len(rows))
    raw, settings = snapshot.segment_set.raw(rows), snapshot.settings
    if settings.features:
        for point, named in zip(
            points, decode_named(raw, settings.features, snapshot.definition.categories), strict=True
        ):
            point["features"] = named
    if not settings.features or (vector_too and not settings.named_kinds and not settings.imputes):
        for point, vector in zip(points, raw, strict=True):
            point["vector"] = vector


def points_at(snapshot: Snapshot, rows: Ints) -> list[Rendered]:
    points = [{"id": point_id} for point_id in snapshot.table.ids.of_rows(rows)]
    add_attributes(snapshot, rows, points, metadata=True)
    add_values(snapshot, rows, points)
    return points


def rows_of(snapshot: Snapshot, ids: Sequence[PointId], field: str | None = None) -> Ints:
    """The rows of ids that must all exist. `field` names their list in the request."""
    rows = snapshot.table.find(ids)
    if len(rows) and rows.min() < 0:
        item = int(rows.argmin())
        where = f"{field}[{item}]: " if field else ""
        raise NotFoundError(f"{where}no point of {quoted(snapshot.head.name)} has the id {quoted(ids[item])}")
    return rows


def page(snapshot: Snapshot, request: GetPoints) -> Rendered:
    """The ids that exist, in the order asked; or one page in write order, which later writes do not shift."""
    table = snapshot.table
    if request.ids is not None:
        rows = table.find(request.ids)
        return {"points": points_at(snapshot, rows[rows >= 0]), "total": int((rows >= 0).sum()), "next": None}
    bits = snapshot.matching(request.filter)
    rows = table.rows_in(bits, int(table.seqs.values.searchsorted(int(request.cursor or 0))), request.limit + 1)
    return {
        "points": points_at(snapshot, rows[: request.limit]),
        "total": count_bits(bits, 0, table.size),
        "next": str(table.seqs.values[rows[-1]]) if len(rows) > request.limit else None,
    }
