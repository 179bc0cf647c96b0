"""`vicino import`, `export` and `drop`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn

from vicino.cli.output import URL, AsJson, Dataset, Url, given, say, show_json, show_table, warn
from vicino.client import Client
from vicino.messages.tables import ExportFormat, Imported, ImportFormat, ImportOptions
from vicino.spec import INDEX_SPECS, Metric, Missing, Scaler

commands = typer.Typer()
_COLUMNS, _READING, _SETTINGS = "Columns, by name or by number from 1", "Reading the file", "Settings of a new dataset"
_COLUMNS_SHOWN = 40


def _option(field: str, panel: str, description: str | None = None) -> Any:
    """Described as the route's own parameter is."""
    return typer.Option(help=description or ImportOptions.model_fields[field].description, rich_help_panel=panel)


def _show_import(name: str, reply: Imported) -> None:
    # In a wide table, the plain features are the ones that can go unsaid.
    wide = len(reply.columns) > _COLUMNS_SHOWN
    shown = [column for column in reply.columns if not wide or column.role != "feature" or column.missing]
    rows: list[list[object]] = [[column.name, column.type, column.role, column.missing or ""] for column in shown]
    if len(shown) < len(reply.columns):
        rows.append([f"{len(reply.columns) - len(shown)} more", "", "feature", ""])
    show_table(["column", "holds", "became", "missing"], rows)
    settings = reply.settings
    known = f", {reply.replaced:,} of them with known ids" if reply.replaced else ""
    say(f"Imported {reply.imported:,} rows{known}; {name} has {reply.count:,} points.")
    say(f"metric {settings.metric}, scaler {settings.scaler}, missing {settings.missing}, index {settings.index.kind}")
    warn(reply.warnings)
    roles = {column.role for column in reply.columns}
    if settings.features and not roles & {"label", "target"}:
        warn([f"there is nothing to predict; for that, `vicino drop {name}` and import with --label or --target"])


@commands.command("import")
def import_file(
    dataset: Dataset,
    file: Annotated[Path, typer.Argument(help="In any --format, with or without gzip.", show_default=False)],
    label: Annotated[str | None, _option("label", _COLUMNS)] = None,
    target: Annotated[str | None, _option("target", _COLUMNS)] = None,
    id: Annotated[str | None, _option("id", _COLUMNS)] = None,
    vector: Annotated[str | None, _option("vector", _COLUMNS)] = None,
    features: Annotated[list[str] | None, _option("features", _COLUMNS)] = None,
    categories: Annotated[list[str] | None, _option("categories", _COLUMNS)] = None,
    metadata: Annotated[list[str] | None, _option("metadata", _COLUMNS)] = None,
    ignore: Annotated[list[str] | None, _option("ignore", _COLUMNS, "Columns to leave out")] = None,
    format: Annotated[ImportFormat | None, _option("format", _READING, "By default from the file")] = None,
    header: Annotated[bool | None, _option("header", _READING)] = None,
    delimiter: Annotated[str | None, _option("delimiter", _READING)] = None,
    quote: Annotated[str | None, _option("quote", _READING)] = None,
    decimal: Annotated[str | None, _option("decimal", _READING)] = None,
    sheet: Annotated[str | None, _option("sheet", _READING)] = None,
    encoding: Annotated[str | None, _option("encoding", _READING)] = None,
    skip: Annotated[int | None, _option("skip", _READING)] = None,
    na: Annotated[list[str] | None, _option("na", _READING)] = None,
    metric: Annotated[Metric | None, _option("metric", _SETTINGS)] = None,
    p: Annotated[float | None, _option("p", _SETTINGS, "The exponent of minkowski")] = None,
    scaler: Annotated[Scaler | None, _option("scaler", _SETTINGS)] = None,
    missing: Annotated[Missing | None, _option("missing", _SETTINGS)] = None,
    index: Annotated[str | None, _option("index", _SETTINGS, ", ".join(INDEX_SPECS))] = None,
    dtype: Annotated[str | None, _option("dtype", _SETTINGS, "float32 or float64")] = None,
    mode: Annotated[str | None, typer.Option(help="append or replace, when the dataset has points.")] = None,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    """Store a file's rows in a dataset, all or none. A missing dataset is created."""
    options = given(**{name: value for name, value in locals().items() if name in ImportOptions.model_fields})
    size, console = file.stat().st_size if file.is_file() else None, Console(stderr=True)
    parts = (TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TimeElapsedColumn())
    with (
        Client(url) as client,
        Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("Sending", total=size)

        def sent(count: int) -> None:
            bar.advance(task, count)
            if bar.tasks[0].completed == size:
                bar.add_task("Storing", total=None)

        reply = client.import_file(dataset, file, progress=sent, **options)
    show_json(reply) if as_json else _show_import(dataset, reply)


@commands.command("export")
def export_file(
    dataset: Dataset,
    file: Annotated[Path, typer.Argument(help="Ending in .parquet, .jsonl or .csv.", show_default=False)],
    format: Annotated[ExportFormat | None, typer.Option(help="By default from the file's ending.")] = None,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    """Write every point to a file. Import reads Parquet and JSON Lines back whole."""
    with Client(url) as client:
        client.export_file(dataset, file, format=format)
    size = file.stat().st_size
    show_json({"file": str(file), "bytes": size}) if as_json else say(f"Wrote {file} ({size:,} bytes).")


@commands.command()
def drop(dataset: Dataset, url: Url = URL) -> None:
    """Delete a dataset and all its points."""
    with Client(url) as client:
        client.drop(dataset)
    say(f"Dropped {dataset}.")
