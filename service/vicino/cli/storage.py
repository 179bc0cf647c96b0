"""`vicino backup`, `restore` and `migrate`. They work on the store itself, and not through a server.

The store is imported within each, so that the other commands start without it.
"""

from pathlib import Path
from typing import Annotated

import typer

from vicino.cli.serve import DatabaseUrl, DataDir, settings_from
from vicino.errors import InvalidError


def _report(done: str, datasets: int, version: int) -> None:
    typer.echo(f"{done} {datasets} dataset{'' if datasets == 1 else 's'} at version {version}")


def backup(
    destination: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")],
    data_dir: DataDir = None,
    database_url: Annotated[str | None, typer.Option(help="Copy this PostgreSQL store.")] = None,
    indexes: Annotated[bool, typer.Option(help="Copy the built indexes too, to spare a restore their build.")] = True,
) -> None:
    from vicino.store.backup import back_up

    settings = settings_from(data_dir=data_dir, database_url=database_url)
    _report("Backed up", *back_up(settings.data_dir, settings.database_url, destination, indexes))


def restore(
    source: Annotated[Path, typer.Argument(help="A folder that `vicino backup` made.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    from vicino.store.backup import restore as restore_backup

    settings = settings_from(data_dir=data_dir, database_url=database_url)
    _report("Restored", *restore_backup(source, settings.data_dir, settings.database_url))


def migrate(
    data_dir: DataDir = None,
    database_url: Annotated[str | None, typer.Option(help="A PostgreSQL database that has no datasets.")] = None,
) -> None:
    from vicino.store.backup import move_to_postgres

    settings = settings_from(data_dir=data_dir, database_url=database_url)
    if not settings.database_url:
        raise InvalidError("name the destination with --database-url postgresql://user:password@host/database")
    _report("Moved", *move_to_postgres(settings.data_dir, settings.database_url))
    typer.echo("Serve with the same --database-url from now on. The folder's store.db was kept, and can be deleted.")
