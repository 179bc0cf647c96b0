"""Pointing aliases at datasets. They change in one transaction, so no request sees half a swap."""

from vicino.catalog.catalog import Catalog
from vicino.catalog.state import State
from vicino.errors import ConflictError, InvalidError, NotFoundError, quoted
from vicino.messages.aliases import MAX_ALIASES, Aliases, ChangeAliases


def listed(state: State) -> Aliases:
    return Aliases(aliases=dict(sorted(state.aliases.items())), version=state.stamp.version)


def _after(state: State, changes: ChangeAliases) -> dict[str, str]:
    aliases = dict(state.aliases)
    for alias in changes.remove:
        if alias not in state.aliases:
            raise NotFoundError(f"no alias is named {quoted(alias)}; GET /v1/aliases lists them")
        aliases.pop(alias, None)
    for alias, name in changes.set.items():
        if alias in state.snapshots:
            raise ConflictError(f"the alias {quoted(alias)} is the name of a dataset; expected a free name or an alias")
        aliases[alias] = state.snapshot(name).head.name
    if len(aliases) > MAX_ALIASES:
        raise InvalidError(f"that would make {len(aliases)} aliases; the limit is {MAX_ALIASES}")
    return dict(sorted(aliases.items()))


def change(catalog: Catalog, changes: ChangeAliases) -> Aliases:
    with catalog.writing() as writer:
        state = catalog.state
        before, after = state.aliases, _after(state, changes)
        moved = {alias: state.snapshots[name].head.uid for alias, name in after.items() if before.get(alias) != name}
        writer.set_aliases(moved | dict.fromkeys(changes.remove))
    return Aliases(aliases=after, version=writer.resulting_version)
