"""The `vicino` command. It imports only the file of the subcommand that is run, so that it starts quickly."""

import sys
from pkgutil import resolve_name
from typing import Any, NamedTuple

import typer
from typer.core import TyperGroup

from vicino.errors import VicinoError
from vicino.heap import importing


class _Command(NamedTuple):
    """`function` is a file of this package and a name in it."""

    function: str
    summary: str
    takes_negative_numbers: bool = False


_COMMANDS = {
    "serve": _Command(
        "serve:serve",
        "Run the server. Each option is also a variable, such as VICINO_DATA_DIR. VICINO_API_KEY sets a key.",
    ),
    "node": _Command(
        "serve:node",
        "Run one node of a Ray cluster for sharded datasets. RAY_AUTH_TOKEN must hold the cluster's secret.",
    ),
    "import": _Command(
        "files:import_file", "Store a file's rows in a dataset, all or none. A missing dataset is created."
    ),
    "export": _Command(
        "files:export_file", "Write every point to a file. Import reads Parquet and JSON Lines back whole."
    ),
    "drop": _Command("files:drop", "Delete a dataset and all its points."),
    "tune": _Command("learning:tune", "Learn the distance, k and the weighting from the labels or targets."),
    "predict": _Command("learning:predict", "Write a file's rows out again, each with its prediction."),
    "query": _Command(
        "query:query", "Predict a label or a value, and list the neighbours behind it.", takes_negative_numbers=True
    ),
    "recall": _Command("quality:recall", "Measure recall and latency against exact search."),
    "evaluate": _Command(
        "quality:evaluate", "Cross-validate every combination of k, weights, metric and scaler, or score a test file."
    ),
    "diagnose": _Command(
        "quality:diagnose", "Look for what makes neighbours misleading or slow, each with its remedy."
    ),
    "compare": _Command(
        "comparison:compare",
        "Build indexes on a sample, and compare their build time, memory, recall and speed. Nothing is changed.",
    ),
    "outliers": _Command("oddities:outliers", "List the points that are farthest from their neighbours."),
    "duplicates": _Command("oddities:duplicates", "Group the points that are copies of each other, or nearly."),
    "backup": _Command("storage:backup", "Copy the store as it is at one moment. The server may go on serving."),
    "restore": _Command("storage:restore", "Bring a backup back, into a store that has no datasets."),
    "migrate": _Command("storage:migrate", "Move a stopped server's embedded store into PostgreSQL."),
}


def _load(name: str) -> Any:
    command, alone = _COMMANDS[name], typer.Typer(add_completion=False)
    with importing():
        function = resolve_name(f"{__name__}.{command.function}")
    settings = {"ignore_unknown_options": command.takes_negative_numbers}
    alone.command(name, help=command.summary, context_settings=settings)(function)
    return typer.main.get_command(alone)


class _LoadingGroup(TyperGroup):
    """It holds placeholders, which are enough for the list in `--help`, and loads the real command to run one."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, _load(name) if name else None, rest


app = typer.Typer(
    cls=_LoadingGroup,
    help="Nearest neighbours, classification and regression over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _name, _command in _COMMANDS.items():
    app.command(_name, help=_command.summary)(lambda: None)


def main() -> None:
    try:
        app(prog_name="vicino")
    except (VicinoError, OSError) as error:
        from vicino.cli.output import printable

        sys.exit(f"error: {printable(error.detail if isinstance(error, VicinoError) else error)}")
