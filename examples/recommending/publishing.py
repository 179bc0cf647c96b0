"""Putting a method's datasets on the server, in place of those before them."""

import secrets

from .methods import Method
from .ratings import Ratings


def publish(method: Method, ratings: Ratings) -> dict[str, str]:
    """Load new datasets, swap all their aliases at once, and drop the old datasets. Returns the aliases."""
    client, generation, aliases = method.client, secrets.token_hex(4), {}
    for kind, dataset in method.datasets(ratings.matrix()).items():
        name = aliases[method.alias(kind)] = f"{method.alias(kind)}-{generation}"
        client.create(name, **dataset.settings)
        client.upsert(name, dataset.rows, ids=dataset.ids, metadata=dataset.metadata)
        client.build(name)
    before = client.aliases()
    client.set_aliases(aliases)
    for alias in aliases:
        if before.get(alias, "").startswith(f"{alias}-"):
            client.drop(before[alias])
    return aliases


def withdraw(method: Method, aliases: dict[str, str]) -> None:
    method.client.set_aliases({}, remove=list(aliases))
    for name in aliases.values():
        method.client.drop(name)
