"""Points on the Earth, each a latitude and then a longitude in degrees."""

import numpy as np

from vicino.arrays import Floats
from vicino.errors import InvalidError
from vicino.features.parse import Place
from vicino.metrics import METRICS
from vicino.spec import DatasetSettings

_NAMES, _LARGEST = ("latitude", "longitude"), np.array([90, 180])


def check_coordinates(raw: Floats, settings: DatasetSettings, place: Place) -> None:
    """Refuse rows that are not on the Earth, if the metric needs them to be."""
    if not METRICS[settings.metric].on_sphere or not len(raw):
        return
    order = f"{settings.metric} takes a latitude and then a longitude, in degrees"
    if raw.shape[1] != len(_NAMES):
        raise InvalidError(f"{place(0)}: got {raw.shape[1]} values; {order}")
    if not (within := np.abs(raw) <= _LARGEST).all():
        item, column = np.argwhere(~within)[0].tolist()
        raise InvalidError(
            f"{place(item)}: got the {_NAMES[column]} {raw[item, column]}; "
            f"expected -{_LARGEST[column]} to {_LARGEST[column]}, since {order}"
        )


def chord_shares(first: Floats, second: Floats) -> Floats:
    """(pairs, 2): the two terms of the haversine formula, which add up to the squared chord on the unit sphere."""
    own, other = np.radians(first, dtype=np.float64), np.radians(second, dtype=np.float64)
    parts: Floats = np.square(2 * np.sin((own - other) / 2))
    parts[:, 1] *= np.cos(own[:, 0]) * np.cos(other[:, 0])
    return parts
