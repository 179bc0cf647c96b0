"""The client's operations on points."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from vicino import limits
from vicino.client.datasets import rows_for
from vicino.client.inputs import as_name, column_of, ids_of
from vicino.client.operations import Calls, operation, path_of
from vicino.client.options import Ids
from vicino.client.sparse_inputs import runs_of, split_parts
from vicino.client.transport import Attached, Call
from vicino.errors import InvalidError, VicinoError, quoted
from vicino.messages.points import Deleted, Point, PointPatch, Written


def renumbered(error: VicinoError, start: int, remark: str = "") -> VicinoError:
    """A chunk's error, with its item numbered as in the caller's whole array."""
    item = re.compile(r"^(points|vectors|features|texts|sparse|ids|queries)\[(\d+)]")
    return type(error)(item.sub(lambda found: f"{found[1]}[{int(found[2]) + start}]", error.detail) + remark)


def _check_distinct(ids: list[Any]) -> None:
    for point_id, uses in Counter(str(point_id) for point_id in ids if point_id is not None).most_common(1):
        if uses > 1:
            raise InvalidError(f"ids: {quoted(point_id)} is given {uses} times")


class PointOperations:
    @operation
    def upsert(
        self,
        name: str,
        data: Any = None,
        *,
        texts: Any = None,
        sparse: Any = None,
        ids: Ids | None = None,
        labels: Any = None,
        targets: Any = None,
        metadata: Any = None,
        expires_at: Any = None,
        mode: Literal["upsert", "insert"] = "upsert",
    ) -> Calls[Written]:
        """Store the rows of an array, a data frame, a SciPy matrix or a list, which may be of texts.

        `texts` or `sparse` gives dense rows a sparse part. Each chunk of some megabytes is all or nothing.
        """
        data, parts = split_parts(data, texts, sparse)
        rows = None if data is None and parts else (yield from rows_for(name, data))
        runs = runs_of(rows, parts) or [slice(0, 0)]
        given = {"id": ids, "label": labels, "target": targets, "metadata": metadata, "expires_at": expires_at}
        columns = {
            field: column_of(values, field, runs[-1].stop) for field, values in given.items() if values is not None
        }
        columns |= {field: list(map(as_name, columns[field])) for field in ("id", "label") if field in columns}
        _check_distinct(columns.get("id", []))
        repeatable = mode == "upsert" and None not in columns.get("id", [None])
        stored = []
        for run in runs:
            points = [{field: column[row] for field, column in columns.items()} for row in range(run.start, run.stop)]
            if parts:
                for point, part in zip(points, parts.written(run), strict=True):
                    point[parts.field] = part
            body, attached = {"points": points, "mode": mode}, None if rows is None else Attached("points", rows[run])
            try:
                reply = yield Call("POST", path_of(name, "points"), body, repeatable=repeatable, attached=attached)
            except VicinoError as error:
                remark = f" (the first {run.start} rows were stored)" if run.start else ""
                raise renumbered(error, run.start, remark) from None
            stored += reply["ids"]
        return Written.model_construct(ids=stored, count=reply["count"], version=reply["version"])

    @operation
    def patch(self, name: str, patches: Sequence[PointPatch]) -> Calls[Written]:
        """Merge changes into labels, targets and metadata; None removes a field."""
        points = [
            patch | {field: as_name(patch[field]) for field in ("id", "label") if field in patch}
            for patch in column_of(patches, "patches")
        ]
        return Written.model_validate((yield Call("PATCH", path_of(name, "points"), {"points": points})))

    @operation
    def get(self, name: str, ids: Ids | None = None, *, filter: Mapping[str, Any] | None = None) -> Calls[list[Point]]:
        """The points with these ids, or all that pass the filter, as they were written."""
        points: list[Point] = []
        body: dict[str, Any] = {"limit": limits.MAX_PAGE // 10} if ids is None else {"ids": ids_of(ids)}
        if filter is not None:
            body["filter"] = filter
        while True:
            page = yield Call("POST", path_of(name, "points/get"), body)
            points += page["points"]
            if page["next"] is None:
                return points
            body = body | {"cursor": page["next"]}

    @operation
    def delete(self, name: str, ids: Ids | None = None, *, filter: Mapping[str, Any] | None = None) -> Calls[Deleted]:
        # Run again, a filter could take points that were written in between.
        body = {"ids": None if ids is None else ids_of(ids), "filter": filter}
        call = Call("POST", path_of(name, "points/delete"), body, repeatable=filter is None)
        return Deleted.model_validate((yield call))
