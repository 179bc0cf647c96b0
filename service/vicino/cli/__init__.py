"""The `vicino` command."""

import sys

import typer

from vicino.cli import comparison, files, learning, oddities, quality, query, storage
from vicino.cli.output import printable
from vicino.cli.serve import node, serve
from vicino.errors import VicinoError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(node)
for _group in (files, learning, query, quality, comparison, oddities, storage):
    app.add_typer(_group.commands)


@app.callback()
def _vicino() -> None:
    """Nearest neighbours, classification and regression over HTTP."""


def main() -> None:
    try:
        app(prog_name="vicino")
    except VicinoError as error:
        sys.exit(f"error: {printable(error.detail)}")
    except OSError as error:
        sys.exit(f"error: {printable(error)}")
