"""Values from NumPy, pandas, Arrow and spreadsheets as JSON holds them, so that a file and a frame store the same."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

# By name, since pandas may not be installed.
_PANDAS_MISSING_TYPES = ("NAType", "NaTType")


def json_value(value: Any) -> Any:
    """At any depth. NaN and pandas' missing values become None, a time becomes ISO text, and bytes hexadecimal."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else json_value(float(value))
    if isinstance(value, list | tuple | set | frozenset | range) or (isinstance(value, np.ndarray) and value.ndim):
        return list(map(json_value, value))
    if isinstance(value, Mapping):
        return {str(json_value(key)): json_value(inner) for key, inner in value.items()}
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if type(value).__name__ in _PANDAS_MISSING_TYPES:
        return None
    if hasattr(value, "tolist"):
        return json_value(value.tolist())
    return value.hex() if isinstance(value, bytes) else value.isoformat() if hasattr(value, "isoformat") else str(value)
