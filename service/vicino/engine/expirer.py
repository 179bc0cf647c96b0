"""Deleting the points whose time has come."""

import time

from vicino.catalog.catalog import Catalog
from vicino.writes.points import delete_expired

EXPIRY_ROUND_SECONDS = 1.0


def expire(catalog: Catalog) -> None:
    """One round. Each replica makes its own, and one that comes second finds nothing left to delete."""
    for name, snapshot in catalog.state.snapshots.items():
        if len(snapshot.table.expired_rows(time.time())):
            delete_expired(catalog, name)
