"""What the store holds, and its byte forms.

A dataset is a definition, blocks of points in write order, and edits that delete or patch points. A point's `seq` is
its place in that order and is never reused: an upsert deletes one seq and appends another.
"""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from pydantic import BaseModel, Field

from vicino.arrays import Array, Floats, Ints, objects
from vicino.features.named import Categories
from vicino.features.space import Space
from vicino.features.transform import Fit
from vicino.metrics import METRICS
from vicino.sparse_rows import SparseRows
from vicino.spec import DatasetSettings, IndexSpec, PointId

NO_SEQS = np.empty(0, np.int64)
GARBAGE_BYTES = 1_024
_EXPIRIES_MARK = b"@"


class Stamp(NamedTuple):
    """The store's identity and version. `names_version` is the last at which a dataset or alias came or went."""

    uid: str
    version: int
    names_version: int


class Head(NamedTuple):
    """A dataset's counters, which only rise.

    `garbage` counts edited rows, small blocks, and each GARBAGE_BYTES of dead metadata. Up to `purged_version` they
    have been folded away.
    """

    uid: str
    name: str
    version: int
    defined_at: int
    next_seq: int = 0
    highest_id: int = -1
    changed_rows: int = 0
    garbage: int = 0
    purged_garbage: int = 0
    purged_version: int = 0


class Definition(BaseModel):
    """When the settings need a fit and none is stored, it follows the current points; see `snapshot.fit_policy`."""

    settings: DatasetSettings
    fit: Fit | None = None
    changed_rows_at_fit: int = 0
    categories: Categories = {}
    outgrew_memory: bool = Field(False, exclude_if=lambda outgrew: not outgrew)
    """Whether the points came to more than the memory limit allows a graph. Only `auto` heeds it."""

    @cached_property
    def index(self) -> IndexSpec:
        """The settings of the index to build."""
        smaller = self.settings.index.beyond_memory() if self.outgrew_memory else None
        return smaller if smaller and smaller.serves(METRICS[self.settings.metric]) else self.settings.index

    @cached_property
    def space(self) -> Space:
        return Space(settings=self.settings, fit=self.fit)

    def replaced(self, **fields: Any) -> "Definition":
        # Not `model_copy`, which would carry the lazy values along.
        return Definition(**{name: getattr(self, name) for name in Definition.model_fields} | fields)


@dataclass(frozen=True, slots=True)
class Attributes:
    """Per point: a label or None, a target or NaN, metadata as compact JSON bytes or None, and an expiry or NaN.

    An expiry is in seconds since 1970.
    """

    labels: Array
    targets: Floats
    metadata: Array
    expiries: Floats

    @classmethod
    def of(
        cls, labels: list[Any], targets: list[float | None], metadata: list[bytes | None], expiries: list[float | None]
    ) -> Self:
        return cls(objects(labels), np.array(targets, np.float64), objects(metadata), np.array(expiries, np.float64))

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls.from_bytes(b"\n", count)

    @classmethod
    def joined(cls, parts: Sequence["Attributes"]) -> Self:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__))

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, which: Any) -> "Attributes":
        return Attributes(self.labels[which], self.targets[which], self.metadata[which], self.expiries[which])

    @property
    def has_expiries(self) -> bool:
        return not np.isnan(self.expiries).all()

    def expiring_after(self, ttl_seconds: float | None) -> "Attributes":
        """With an expiry this far from now for each point that has none."""
        if ttl_seconds is None:
            return self
        return replace(self, expiries=np.nan_to_num(self.expiries, nan=time.time() + ttl_seconds))

    @property
    def metadata_bytes(self) -> int:
        return sum(map(len, filter(None, self.metadata.tolist())))

    def to_bytes(self) -> bytes:
        """Lines of JSON: the labels, the targets, then each point's metadata. Compact JSON holds no line break.

        Where a point expires, a line of the expiries comes first, after a mark that no JSON begins with.
        """
        labels, metadata = self.labels.tolist(), self.metadata.tolist()
        return b"\n".join(
            [
                *([_EXPIRIES_MARK + orjson.dumps(self.expiries.tolist())] if self.has_expiries else ()),
                b"" if labels.count(None) == len(labels) else orjson.dumps(labels),
                b"" if np.isnan(self.targets).all() else orjson.dumps(self.targets.tolist()),
                *([text or b"" for text in metadata] if any(metadata) else ()),
            ]
        )

    @classmethod
    def from_bytes(cls, content: bytes, count: int) -> Self:
        lines = content.split(b"\n")
        expiries = lines.pop(0).removeprefix(_EXPIRIES_MARK) if content.startswith(_EXPIRIES_MARK) else b""
        labels, targets, *metadata = lines
        return cls(
            objects(_shared(orjson.loads(labels))) if labels else np.empty(count, object),
            _numbers(targets, count),
            objects([text or None for text in metadata]) if metadata else np.empty(count, object),
            _numbers(expiries, count),
        )


def _numbers(line: bytes, count: int) -> Floats:
    return np.array(orjson.loads(line), np.float64) if line else np.full(count, math.nan)


def _shared(labels: list[Any]) -> list[Any]:
    """One object for each class, where the parser made one for each point."""
    first: dict[tuple[type, Any], Any] = {}
    return [first.setdefault((type(label), label), label) for label in labels]


NO_ATTRIBUTES = Attributes.of([], [], [], [])


@dataclass(frozen=True, slots=True)
class Block:
    """Points in write order. `raw` and `sparse` are None when the reader already holds their vectors.

    Points with no dense part have a `raw` with no columns.
    """

    seqs: Ints
    ids: list[PointId]
    attributes: Attributes
    raw: Floats | None
    sparse: SparseRows | None = None

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        """Of blocks that all have their vectors, or all lack them."""
        if len(blocks) == 1:
            return blocks[0]
        vectors = [block.raw for block in blocks if block.raw is not None]
        sparse = [block.sparse for block in blocks if block.sparse is not None]
        return cls(
            np.concatenate([block.seqs for block in blocks]),
            [point_id for block in blocks for point_id in block.ids],
            Attributes.joined([block.attributes for block in blocks]),
            np.concatenate(vectors) if vectors else None,
            SparseRows.joined(sparse) if sparse else None,
        )

    def __getitem__(self, which: Any) -> "Block":
        raw = None if self.raw is None else self.raw[which]
        sparse = None if self.sparse is None else self.sparse[which]
        return Block(self.seqs[which], objects(self.ids)[which].tolist(), self.attributes[which], raw, sparse)


@dataclass(frozen=True, slots=True)
class Edit:
    """The seqs that one write deleted, and those that it gave new attributes."""

    deleted: Ints
    patched: Ints
    attributes: Attributes

    @classmethod
    def deleting(cls, seqs: Ints) -> Self:
        return cls(seqs, NO_SEQS, NO_ATTRIBUTES)

    @classmethod
    def combined(cls, edits: Sequence["Edit"]) -> "Edit":
        """One edit with the effect of these, in which each patched seq stands once, in ascending order."""
        edits = [cls.deleting(NO_SEQS), *edits]
        patched = np.concatenate([edit.patched for edit in edits])
        seqs, from_the_end = np.unique(patched[::-1], return_index=True)
        attributes = Attributes.joined([edit.attributes for edit in edits])[len(patched) - 1 - from_the_end]
        return cls(np.concatenate([edit.deleted for edit in edits]), seqs, attributes)

    @property
    def size(self) -> int:
        return len(self.deleted) + len(self.patched)


class Change(NamedTuple):
    """All that happened to a dataset between two versions. The edit applies after the blocks."""

    head: Head
    definition: Definition | None
    blocks: Iterable[Block]
    edit: Edit | None
