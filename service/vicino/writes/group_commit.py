"""Several callers' small writes in one transaction, each with its own verdict, ids and version. They share `count`."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from vicino.catalog.catalog import Catalog
from vicino.errors import ConflictError, InvalidError, MemoryFullError, NotFoundError, VicinoError
from vicino.messages.points import Written
from vicino.writes.points import patch, upsert


class Write(NamedTuple):
    """A kind of write to one dataset. Only requests with equal `Write`s can share a transaction."""

    name: str
    kind: Literal["upsert", "insert", "patch"]

    def carry_out(self, catalog: Catalog, points: Sequence[Any], versions: int = 1) -> Written:
        if self.kind == "patch":
            return patch(catalog, self.name, points, versions)
        return upsert(catalog, self.name, points, self.kind == "insert", versions)


def _alone(catalog: Catalog, write: Write, points: Sequence[Any]) -> Written | VicinoError:
    try:
        return write.carry_out(catalog, points)
    except VicinoError as error:
        return error


def _shared_out(joint: Written, requests: list[Sequence[Any]]) -> list[Written | VicinoError]:
    """Each request gets its own ids and a version of its own, all of which the one commit reached."""
    outcomes: list[Written | VicinoError] = []
    start = 0
    for version, points in enumerate(requests, joint.version - len(requests) + 1):
        ids = joint.ids[start : start + len(points)]
        outcomes.append(Written.model_construct(ids=ids, count=joint.count, version=version))
        start += len(points)
    return outcomes


def commit_together(catalog: Catalog, write: Write, requests: list[Sequence[Any]]) -> list[Written | VicinoError]:
    """No request may be empty. A failure of the store is raised, since it is everyone's."""
    if len(requests) > 1:
        try:
            joint = write.carry_out(catalog, [point for points in requests for point in points], len(requests))
            return _shared_out(joint, requests)
        except (InvalidError, NotFoundError, ConflictError, MemoryFullError):
            # Nothing was stored. One request is at fault, or two name the same id, so each now goes alone.
            pass
    return [_alone(catalog, write, points) for points in requests]
