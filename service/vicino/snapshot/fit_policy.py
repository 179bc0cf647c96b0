"""Where a dataset's fit comes from: it is stored with the settings, or it follows the points from write to write.

A small dataset under `refit: auto` has no stored fit, so it answers as scikit-learn would if fitted after each write.
`catalog.refit` decides when a fit is stored or dropped, and everything else asks the policy here.
"""

import math
import threading
from typing import Self

from vicino.arrays import Ints
from vicino.features.fit import fit
from vicino.features.space import Space
from vicino.features.transform import Fit
from vicino.snapshot.rows import RowTable
from vicino.snapshot.segment_set import RawPoints, SegmentSet
from vicino.spec import DatasetSettings
from vicino.store.records import Definition

# Up to this many values, `refit: auto` follows every write, and a change of space needs no build to take effect.
SMALL_VALUES = 500_000
# An `svd` takes this many times as long as other fits.
_SVD_SLOWDOWN = 20


def is_small(count: int, settings: DatasetSettings) -> bool:
    return count * settings.values_a_point * (_SVD_SLOWDOWN if settings.svd else 1) <= SMALL_VALUES


def fit_of_rows(settings: DatasetSettings, segment_set: SegmentSet, rows: Ints) -> Fit | None:
    return fit(settings, RawPoints(segment_set, rows), segment_set.sparse(rows) if settings.fits_terms else None)


class FitPolicy:
    """The policy of a stored fit, and of settings that need none. Writes do not move the space."""

    writes_move_space = False
    nanoseconds = 0.0
    """What the next call of `searched` will take."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition

    @staticmethod
    def of(definition: Definition) -> "FitPolicy":
        follows_points = definition.fit is None and definition.settings.needs_fit
        return _FollowingFit(definition) if follows_points else FitPolicy(definition)

    def after_points_changed(self) -> Self:
        return self

    def wanted_space(self, table: RowTable, segment_set: SegmentSet) -> Space:
        return self._definition.space

    def searched(self, table: RowTable, segment_set: SegmentSet) -> SegmentSet:
        """The segments that answer queries. They may be in an older space until a build replaces them."""
        return segment_set

    def needs_no_move(self, segment_set: SegmentSet) -> bool:
        """Whether these segments can stay as they are, and need not be transformed into the definition's space."""
        return segment_set.space.key == self._definition.space.key

    def wants_build(self, built_in: Space, count: int) -> bool:
        """Whether segments that were built in this space are of use to a dataset of `count` points."""
        return built_in.key == self._definition.space.key

    def fitted_count(self, space: Space, count: int) -> int:
        """How many points the fit of the searched space stands for, in a dataset of `count`."""
        return space.fit.count if space.fit else 0


class _FollowingFit(FitPolicy):
    """The fit of one set of live points. It is made by the first query that needs it, and the others wait for that."""

    writes_move_space = True

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.nanoseconds = math.inf
        self._fitting = threading.RLock()
        self._space: Space | None = None
        self._transformed: SegmentSet | None = None

    def after_points_changed(self) -> Self:
        return type(self)(self._definition)

    def wanted_space(self, table: RowTable, segment_set: SegmentSet) -> Space:
        if self._space is None:
            with self._fitting:
                settings = self._definition.settings
                self._space = self._space or Space(
                    settings=settings, fit=fit_of_rows(settings, segment_set, table.rows_in(table.live))
                )
        return self._space

    def searched(self, table: RowTable, segment_set: SegmentSet) -> SegmentSet:
        space = self.wanted_space(table, segment_set)
        if space.key == segment_set.space.key:
            self.nanoseconds = 0.0
            return segment_set
        if self._transformed is None:
            with self._fitting:
                self._transformed = self._transformed or segment_set.transformed(
                    table, table.rows_in(table.live), space
                )
        self.nanoseconds = 0.0
        return self._transformed

    def needs_no_move(self, segment_set: SegmentSet) -> bool:
        # `searched` transforms the raw points itself, so it does not matter which space these segments are in.
        return bool(segment_set.segments) or super().needs_no_move(segment_set)

    def wants_build(self, built_in: Space, count: int) -> bool:
        # A build has the fit of the points that it read. Its index serves for as long as no write changes those.
        return is_small(count, self._definition.settings) or super().wants_build(built_in, count)

    def fitted_count(self, space: Space, count: int) -> int:
        return count
