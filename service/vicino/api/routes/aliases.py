"""Listing, setting, swapping and removing aliases."""

from typing import Annotated

from fastapi import Path

from vicino.api.routing import MinVersion, Routes, Server, replying
from vicino.messages.aliases import Aliases, ChangeAliases, SetAlias
from vicino.spec import NAME_PATTERN

routes = Routes("aliases")

AliasName = Annotated[str, Path(pattern=NAME_PATTERN, examples=["patients"], description="An alias")]
_LISTED = replying({"aliases": {"patients": "diabetes"}, "version": 44})


@routes.serves(responses=_LISTED)
async def list_aliases(server: Server, min_version: MinVersion = None) -> Aliases:
    """Every alias, with the dataset that it names."""
    await server.catch_up(min_version)
    return server.engine.list_aliases()


@routes.serves(responses=_LISTED)
async def change_aliases(server: Server, body: ChangeAliases) -> Aliases:
    """Set and remove several aliases in one transaction. No request sees some of the changes without the others."""
    return await server.writes.run(server.engine.change_aliases, body)


@routes.serves(responses=_LISTED)
async def set_alias(server: Server, alias: AliasName, body: SetAlias) -> Aliases:
    """Make an alias, or point it at another dataset."""
    return await change_aliases(server, ChangeAliases(set={alias: body.dataset}))


@routes.serves(status_code=204)
async def remove_alias(server: Server, alias: AliasName) -> None:
    """Remove an alias. Its dataset stays."""
    await change_aliases(server, ChangeAliases(remove=[alias]))
