"""Reading common fields into columns in the background, so that a first filter on one need not."""

import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vicino.catalog.agenda import Agenda
from vicino.catalog.catalog import Catalog
from vicino.filters.columns import read_step
from vicino.filters.paths import ABSENT, LABEL, TARGET, Records, scalars
from vicino.snapshot.attributes import AttributeLog

# A query reads this many records itself in a few milliseconds.
_FEW_RECORDS = 2_000
_SAMPLED_RECORDS, _SAMPLED_BYTES = 256, 1 << 17
_COMMON_SHARE = 0.1
_MOST_COLUMNS, _MOST_BYTES_PER_RECORD, _MOST_BYTES = 16, 300, 256 << 20
_PRESENCE_BYTES, _VALUE_BYTES, _WORD_BYTES = 5, 12, 150
_ROUND_SECONDS, _PAUSE_SECONDS = 0.25, 0.001
# More new records than this in a round is a bulk load, which reading them would slow.
_BULK_RECORDS = 1_000


def _paths(value: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _paths(inner, f"{prefix}{key}.")
    elif isinstance(value, list):
        for element in value:
            yield from _paths(element, prefix)
    elif not prefix.startswith("$"):
        yield prefix[:-1]


def _column_bytes(fields: list[Any]) -> int:
    """A word that the sample has only once stands for words that the column will hold as many of."""
    values = [value for field in fields for value in scalars(field)]
    uses = Counter(value for value in values if isinstance(value, str))
    words = sum(_WORD_BYTES + len(word) for word, count in uses.items() if count == 1)
    return len(fields) * _PRESENCE_BYTES + len(values) * _VALUE_BYTES + words


def common_paths(log: AttributeLog) -> list[str]:
    """The fields that a sample of the records often has, cheapest first, as far as the bounds allow."""
    # At random, since evenly spaced records could fall in step with a pattern in the data.
    sample = log.records[np.random.default_rng(0).integers(len(log), size=_SAMPLED_RECORDS)]
    sizes = np.cumsum([len(text or b"") for text in sample.metadata.tolist()])
    sample = sample[: max(1, int(sizes.searchsorted(_SAMPLED_BYTES)))]
    records, enough = Records(sample), _COMMON_SHARE * len(sample)
    uses = Counter(path for document in records.documents for path in dict.fromkeys(_paths(document)))
    costs = []
    for path in (LABEL, TARGET, *(path for path, _ in uses.most_common(4 * _MOST_COLUMNS))):
        fields = [field for field in records.field(path) if field is not ABSENT]
        if len(fields) >= enough:
            costs.append((_column_bytes(fields) / len(sample), path))
    paths, room = [], min(_MOST_BYTES_PER_RECORD, _MOST_BYTES / len(log))
    for cost, path in sorted(costs)[:_MOST_COLUMNS]:
        if (room := room - cost) >= 0:
            paths.append(path)
    return paths


class _Seen(NamedTuple):
    """A dataset's number of records a round ago, and when its fields were last chosen."""

    records: int = 0
    records_when_chosen: int = 0


class ColumnWarmer:
    def __init__(self, catalog: Catalog, stopped: threading.Event) -> None:
        self._catalog, self._stopped = catalog, stopped
        self._agenda = Agenda[_Seen](catalog)

    def step(self) -> None:
        """One round: wait a little, then bring each dataset's columns up to date unless it is being loaded."""
        self._stopped.wait(_ROUND_SECONDS)
        notes = self._agenda.notes
        for snapshot in self._agenda.due():
            uid, log = snapshot.head.uid, snapshot.table.log
            seen = notes.get(uid, _Seen())
            notes[uid] = seen._replace(records=len(log))
            if len(log) >= _FEW_RECORDS:
                if len(log) - seen.records > _BULK_RECORDS:
                    continue
                if abs(len(log) - seen.records_when_chosen) > _COMMON_SHARE * len(log):
                    self._choose(log)
                    notes[uid] = _Seen(len(log), len(log))
                self._warm(snapshot.head.name, log)
            self._agenda.settle(snapshot)

    @staticmethod
    def _choose(log: AttributeLog) -> None:
        held = {column.path for column in log.columns.values()}
        for path in [path for path in common_paths(log) if path not in held][: max(0, _MOST_COLUMNS - len(held))]:
            log.column_as_it_is(path)

    def _warm(self, name: str, log: AttributeLog) -> None:
        """Columns that queries asked for are kept up too. It stops when the log is compacted or dropped."""
        columns, records = log.columns.values()[-2 * _MOST_COLUMNS :], log.records
        while read_step(columns, records) and not self._stopped.wait(_PAUSE_SECONDS):
            snapshot = self._catalog.state.snapshots.get(name)
            if snapshot is None or snapshot.table.log.columns is not log.columns:
                return
