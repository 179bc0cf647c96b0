"""When a due build may start: not in the midst of a load, and not straight after a failure."""

from dataclasses import dataclass

_QUIET_SECONDS, _PAUSE_SECONDS = 0.5, 3.0
# Under steady writes a build waits this long. Under a bulk load it would be outdated at once, and waits far longer.
_STEADY_WAIT_SECONDS, _BULK_WAIT_SECONDS, _BULK_ROWS_PER_SECOND = 2.0, 120.0, 2_000
_QUICK_ATTEMPTS, _QUICK_RETRY_SECONDS = 3, 0.5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10.0, 600.0


@dataclass
class WritePace:
    """One dataset's writes, as the builder has seen them. `due_since` is when its work began to wait."""

    changed_rows: int
    changed_at: float
    due_since: float | None = None
    _changed_rows_then: int = 0

    def observe(self, changed_rows: int, now: float) -> None:
        if changed_rows != self.changed_rows:
            self.changed_rows, self.changed_at = changed_rows, now

    def is_quiet(self, now: float) -> bool:
        return now - self.changed_at >= _QUIET_SECONDS

    def has_paused_for(self, job_seconds: float, now: float) -> bool:
        """For a job that is not needed, only useful. It waits as long as it takes, so bursts never keep it running."""
        return now - self.changed_at >= _PAUSE_SECONDS + job_seconds

    def has_waited_enough(self, now: float, flushes_keep_up: bool = False) -> bool:
        """The first call begins the wait. Writes that flushes keep up with count as steady, at any rate."""
        if self.due_since is None:
            self.due_since, self._changed_rows_then = now, self.changed_rows
        waited = now - self.due_since
        in_bulk = not flushes_keep_up and self.changed_rows - self._changed_rows_then > _BULK_ROWS_PER_SECOND * waited
        return self.is_quiet(now) or waited > (_BULK_WAIT_SECONDS if in_bulk else _STEADY_WAIT_SECONDS)


@dataclass
class Failures:
    """How often in a row some work has failed, and why it did the last time."""

    error: str | None = None
    count: int = 0
    retry_at: float = 0.0
    _pause: float = _FIRST_PAUSE_SECONDS

    @property
    def are_lasting(self) -> bool:
        return self.count >= _QUICK_ATTEMPTS

    def add(self, now: float, error: str) -> None:
        self.count, self.error = self.count + 1, error
        self.retry_at = now + (self._pause if self.are_lasting else _QUICK_RETRY_SECONDS)
        if self.are_lasting:
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
