"""`vicino serve` and `vicino node`."""

import threading
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from vicino.errors import StartupError
from vicino.heap import importing
from vicino.settings import DeviceName, ServerSettings

DataDir = Annotated[Path | None, typer.Option(help="Where the data lives.", show_default="data")]
DatabaseUrl = Annotated[str | None, typer.Option(help="Keep the data in PostgreSQL, and only a cache in the folder.")]


def settings_from(**flags: Any) -> ServerSettings:
    """The flags that were given, and `VICINO_*` variables for the rest."""
    try:
        return ServerSettings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        failure = error.errors()[0]
        where, message = " ".join(map(str, failure["loc"])), failure["msg"].removeprefix("Value error, ")
        raise StartupError(f"{where or 'settings'}: {message}") from None


def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")] = None,
    data_dir: DataDir = None,
    demo: Annotated[bool | None, typer.Option("--demo", help="Load iris, wine, digits and diabetes.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes that serve the folder.", show_default="1")] = None,
    device: Annotated[DeviceName | None, typer.Option(help="Where exact batches run.", show_default="cpu")] = None,
    database_url: DatabaseUrl = None,
    ray_address: Annotated[
        str | None, typer.Option(help="Join a Ray cluster, for sharded datasets: HOST:PORT of its head, or local.")
    ] = None,
    allow_open: Annotated[bool | None, typer.Option("--allow-open", help="Serve other machines without a key.")] = None,
    access_log: Annotated[bool | None, typer.Option("--access-log", help="Log successful reads too.")] = None,
) -> None:
    with importing():
        from vicino.server import run

    run.serve(
        settings_from(
            host=host,
            port=port,
            data_dir=data_dir,
            demo=demo,
            workers=workers,
            device=device,
            database_url=database_url,
            ray_address=ray_address,
            allow_open=allow_open,
            access_log=access_log,
        )
    )


def node(
    join: Annotated[str | None, typer.Option(help="HOST:PORT of the head. Without it, this node is the head.")] = None,
    host: Annotated[str, typer.Option(help="This machine's address, as the other nodes reach it.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The port that a head listens on.", min=0, max=65_535)] = 6379,
    cores: Annotated[int | None, typer.Option(help="With 0, it holds no shard.", show_default="all", min=0)] = None,
    data_dir: DataDir = None,
) -> None:
    from vicino.cluster.node import run_node

    run_node(settings_from(data_dir=data_dir).data_dir, host, port, join, cores, threading.Event())
