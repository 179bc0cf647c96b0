"""Beginning a query, on the newest state."""

from contextlib import suppress
from typing import Any

from vicino.catalog.catalog import Catalog
from vicino.engine.operations import Operation
from vicino.errors import ShardMovedOnError
from vicino.snapshot.points import Rendered
from vicino.steps import Steps

_ATTEMPTS = 4


def _steps(catalog: Catalog, operation: Operation, name: str, request: Any) -> Steps[Rendered]:
    assert operation.query
    return operation.query(catalog.state_for(name), name, request)


def _until_shards_agree(catalog: Catalog, operation: Operation, name: str, request: Any) -> Steps[Rendered]:
    """A shard may have let go of deleted points that the query's version still has. A newer version needs none."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(ShardMovedOnError):
            return (yield from _steps(catalog, operation, name, request))
        catalog.refresh()
    return (yield from _steps(catalog, operation, name, request))


def query_steps(catalog: Catalog, operation: Operation, name: str, request: Any) -> Steps[Rendered]:
    return (_until_shards_agree if catalog.cluster else _steps)(catalog, operation, name, request)
