"""Dates and times as features. A raw row holds one as seconds since 1970, in UTC."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from vicino.arrays import Floats
from vicino.spec import Cycle

CYCLE_SECONDS: dict[Cycle, float] = {"day": 86_400, "week": 7 * 86_400, "year": 365.2425 * 86_400}
EXPECTED_TIME = "an ISO date or time, such as 2024-05-17 or 2024-05-17T14:30:00Z"

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The last whole second that a `datetime` holds. A float64 would round anything later up into the year 10000.
_LATEST = (datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC) - _EPOCH).total_seconds()


def seconds_of(value: object) -> float | None:
    """None for anything but an ISO date or time. One without an offset is UTC."""
    if not isinstance(value, str) or not _ISO.fullmatch(value):
        return None
    try:
        time = datetime.fromisoformat(value)
        in_utc = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return min((in_utc - _EPOCH).total_seconds(), _LATEST)


def time_text(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


def cycle_columns(seconds: Floats) -> Floats:
    """(n, times) to (n, 6 x times): a point on the unit circle for each cycle, or its centre for a missing time."""
    periods = np.array(list(CYCLE_SECONDS.values()))
    angles = 2 * np.pi * (seconds[:, :, None] % periods) / periods
    columns: Floats = np.stack([np.cos(angles), np.sin(angles)], axis=3)
    return np.nan_to_num(columns.reshape(len(seconds), 2 * len(periods) * seconds.shape[1]))
