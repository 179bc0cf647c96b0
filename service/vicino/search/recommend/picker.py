"""A recommendation's second and third stages: scoring candidates, and picking among them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vicino import limits
from vicino.arrays import Floats, Ints, row_slices
from vicino.messages.recommend import RecommendOptions
from vicino.search.recommend.candidates import Candidates
from vicino.search.recommend.geometry import Geometry
from vicino.snapshot.snapshot import Snapshot

_GROUP_NANOSECONDS, _PICK_NANOSECONDS = 1_000, 6_000

Group = tuple[bool, Any]
"""A field's value, after whether it is a boolean: Python takes true for 1, and a filter does not."""


class Picks(NamedTuple):
    rows: list[int]
    distances: list[float]
    scores: list[float]


class Picker:
    """Picks from one pool after another. The order never depends on how many are wanted, so pages agree."""

    def __init__(self, snapshot: Snapshot, geometry: Geometry, options: RecommendOptions) -> None:
        self._snapshot, self._geometry, self._options = snapshot, geometry, options
        self._picked_from: Counter[Group] = Counter()
        self._per_group = options.per_group or 1
        self.picks = Picks([], [], [])

    @property
    def full_groups(self) -> list[Any]:
        return [value for (_, value), count in self._picked_from.items() if count >= self._per_group]

    def _scores(self, pool: Candidates) -> Floats:
        scores, boost, log = 0.0 - pool.distances, self._options.boost, self._snapshot.table.log
        if boost is None:
            return scores
        numbers = log.column(boost.field).numbers_of(log.records_of(pool.rows))
        return np.asarray(scores + boost.weight * numbers.clip(-limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE))

    def _groups(self, rows: Ints) -> list[set[Group]] | None:
        if self._options.group_by is None:
            return None
        log = self._snapshot.table.log
        groups: list[set[Group]] = [set() for _ in range(len(rows))]
        for at, value in log.column(self._options.group_by).values_of(log.records_of(rows)):
            groups[at].add((isinstance(value, bool), value))
        return groups

    def _diversified(self, rows: Ints, scores: Floats, best_first: Ints) -> Iterator[int]:
        """Maximal marginal relevance. After each offer it looks at whether that was picked."""
        geometry, diversity, picked = self._geometry, self._options.diversity, self.picks.rows
        # In order of score, which thereby settles equal gains.
        rows, relevance = rows[best_first], (1 - diversity) * scores[best_first]
        to_nearest_pick, gains = np.full(len(rows), np.inf), relevance

        points, distances_from = geometry.stored(rows), geometry.distances_to(rows)

        def gains_after(picks: Any) -> Floats:
            nearest = distances_from(picks).min(axis=0)
            return np.asarray(relevance + diversity * np.minimum(to_nearest_pick, nearest, out=to_nearest_pick))

        for run in row_slices(len(picked), max(len(rows), geometry.width)):
            gains = gains_after(geometry.stored(np.array(picked[run])))
        for _ in range(len(rows)):
            at, before = int(gains.argmax()), len(picked)
            gains[at] = relevance[at] = -np.inf
            yield int(best_first[at])
            if len(picked) > before:
                gains = gains_after(points[at : at + 1])

    def nanoseconds(self, pool: Candidates, wanted: int) -> float:
        """The most that `pick_from` can take."""
        options, size = self._options, len(pool.rows)
        paths = [
            path for path in (options.group_by, options.boost.field if options.boost else None) if path is not None
        ]
        cost = self._snapshot.table.log.columns_nanoseconds(paths)
        if options.group_by is not None:
            # With diversity, each candidate that a full group turns away has been found by a pass over the pool.
            cost += size * (_GROUP_NANOSECONDS + (size if options.diversity else 0))
        if options.diversity:
            cost += (2 + wanted) * (_PICK_NANOSECONDS + size * self._geometry.pair_nanoseconds)
        return cost

    def pick_from(self, pool: Candidates, wanted: int) -> None:
        """Go on until there are `wanted` picks or the pool is used up."""
        if not len(pool.rows):
            return
        scores, groups, picks = self._scores(pool), self._groups(pool.rows), self.picks
        best_first = np.argsort(-scores, kind="stable")
        offers = self._diversified(pool.rows, scores, best_first) if self._options.diversity else best_first.tolist()
        for at in offers:
            if groups:
                if any(self._picked_from[group] >= self._per_group for group in groups[at]):
                    continue
                self._picked_from.update(groups[at])
            picks.rows.append(pool.rows.item(at))
            picks.distances.append(pool.distances.item(at))
            picks.scores.append(scores.item(at))
            if len(picks.rows) == wanted:
                return
