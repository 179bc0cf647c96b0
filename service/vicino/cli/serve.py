"""`vicino serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from vicino.errors import StartupError
from vicino.settings import ServerSettings

DataDir = Annotated[Path | None, typer.Option(help="Where the data lives.", show_default="data")]
DatabaseUrl = Annotated[str | None, typer.Option(help="Keep the data in PostgreSQL, and only a cache in the folder.")]


def settings_from(**flags: Any) -> ServerSettings:
    """The flags that were given, and `VICINO_*` variables for the rest."""
    try:
        return ServerSettings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        failure = error.errors()[0]
        raise StartupError(f"{' '.join(map(str, failure['loc'])) or 'settings'}: {failure['msg']}") from None


def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")] = None,
    data_dir: DataDir = None,
    demo: Annotated[bool | None, typer.Option("--demo", help="Load iris, wine, digits and diabetes.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes that serve the folder.", show_default="1")] = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Run the server. Each option is also a variable, such as VICINO_DATA_DIR."""
    from vicino.api import server

    server.serve(
        settings_from(host=host, port=port, data_dir=data_dir, demo=demo, workers=workers, database_url=database_url)
    )
