"""A client for a Vicino server. It talks HTTP only, and loads neither the server nor Numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vicino.client.clients import AsyncClient, Client
from vicino.client.inputs import features_of
from vicino.client.transport import UnreachableError

if TYPE_CHECKING:
    from vicino.client.estimators import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

__all__ = [
    "AsyncClient",
    "Client",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "NearestNeighbors",
    "UnreachableError",
    "features_of",
]


def __getattr__(name: str) -> Any:
    # The estimators need scikit-learn, which takes a second to import.
    if name in __all__:
        return getattr(import_module("vicino.client.estimators"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
