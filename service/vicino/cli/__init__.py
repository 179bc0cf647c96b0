"""The `vicino` command."""

import sys

import typer

from vicino.cli import storage
from vicino.cli.serve import serve
from vicino.errors import VicinoError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)
app.add_typer(storage.commands)


@app.callback()
def _vicino() -> None:
    """Nearest neighbours, classification and regression over HTTP."""


def main() -> None:
    try:
        app(prog_name="vicino")
    except VicinoError as error:
        sys.exit(f"error: {error.detail}")
