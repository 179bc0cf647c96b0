"""What approximate kinds share: one integer effort, and a calibration that turns a target recall into an effort."""

import math
from abc import abstractmethod

from vicino.indexes.base import CodedVectors, Demand, Index, Plan
from vicino.indexes.calibration import Calibration

# What a filter passes may lie in a corner of the index that no calibration saw, so a target takes more effort there.
_FILTER_CAUTION = 1.5


class ApproximateIndex(Index):
    """Without a calibration, as on too few rows to hold some out, a target recall is met by scanning."""

    is_approximate = True

    def __init__(self, source: CodedVectors, calibration: Calibration | None) -> None:
        super().__init__(source)
        self.calibration = calibration

    @abstractmethod
    def plan_effort(self, demand: Demand, effort: int) -> Plan:
        """An approximate plan at this effort, which is at least k, or `scan_plan` where that costs less."""

    def _live_share(self, demand: Demand) -> float:
        """The share of the rows that are not deleted, by which the calibration's rate of misses is divided.

        The calibration sampled all the rows. If only easy ones were deleted, all its misses fall on the rest.
        """
        return 1.0 if demand.narrowed else demand.allowed / len(self.vectors)

    def _effort_for(self, demand: Demand) -> int | None:
        """None when the search must be exact, when no effort reaches the target, or when a scan is no slower."""
        effort, recall, drift = demand.target
        if recall is None:
            return effort
        recall = 1 - (1 - recall) * self._live_share(demand)
        if self.calibration is None or (effort := self.calibration.effort_for(recall, demand.k)) is None:
            return None
        if drift:
            effort = max(effort, demand.k) * drift.factor
        if self.calibration.seconds_at(effort) >= self.calibration.scan_seconds:
            return None
        return math.ceil(effort * _FILTER_CAUTION) if demand.narrowed else effort

    def _expected_recall(self, demand: Demand, effort: int) -> float | None:
        """None where nothing that was measured speaks for this demand."""
        if demand.narrowed:
            return None
        if demand.target.drift:
            return demand.target.drift.recall
        measured = self.calibration.recall_at(effort, demand.k) if self.calibration else None
        return None if measured is None else round(max(0.0, 1 - (1 - measured) / self._live_share(demand)), 4)

    def _plan(self, demand: Demand) -> Plan:
        effort = self._effort_for(demand)
        if effort is None:
            return self.scan_plan(demand)
        effort = max(effort, demand.k)
        plan = self.plan_effort(demand, effort)
        return (
            plan if plan.exact else plan._replace(effort=effort, expected_recall=self._expected_recall(demand, effort))
        )
