"""`vicino import`, `export` and `drop`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn

from vicino.cli import reading
from vicino.cli.output import URL, AsJson, Dataset, Url, say, show_json, show_table, warn
from vicino.client import Client
from vicino.messages.tables import ExportFormat, Imported, ImportOptions
from vicino.spec import INDEX_SPECS, DatasetSettings, Metric, Missing, Scaler

_SETTINGS = "Settings of a new dataset"
_COLUMNS_SHOWN = 40


def _how_searched(settings: DatasetSettings) -> Iterator[str]:
    if settings.sparse_field:
        part = f"text weighted by {settings.text.weighting}" if settings.text else "sparse vectors"
        is_ranked = settings.searches_terms and settings.ranking != "bm25"
        yield f"{part}, metric {settings.ranking}" if is_ranked else part
    if settings.svd:
        yield f"{settings.svd} components, metric {settings.metric}, index {settings.index.kind}"
    elif settings.dim:
        columns = f"scaler {settings.scaler}, missing {settings.missing}"
        yield f"metric {settings.metric}, {columns}, index {settings.index.kind}"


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
    say("; ".join(_how_searched(settings)))
    warn(reply.warnings)
    roles = {column.role for column in reply.columns}
    if settings.features and not roles & {"label", "target"}:
        warn([f"there is nothing to predict; for that, `vicino drop {name}` and import with --label or --target"])


def import_file(
    dataset: Dataset,
    file: Annotated[Path, typer.Argument(help="In any --format, with or without gzip.", show_default=False)],
    label: reading.Label = None,
    target: reading.Target = None,
    id: reading.Id = None,
    vector: reading.Vector = None,
    text: reading.Text = None,
    sparse: reading.Sparse = None,
    expires_at: reading.ExpiresAt = None,
    features: reading.Features = None,
    categories: reading.Categories = None,
    metadata: reading.Metadata = None,
    ignore: reading.Ignore = None,
    format: reading.Format = None,
    header: reading.Header = None,
    delimiter: reading.Delimiter = None,
    quote: reading.Quote = None,
    decimal: reading.Decimal = None,
    sheet: reading.Sheet = None,
    encoding: reading.Encoding = None,
    skip: reading.Skip = None,
    na: reading.Na = None,
    metric: Annotated[Metric | None, reading.option("metric", _SETTINGS)] = None,
    p: Annotated[float | None, reading.option("p", _SETTINGS, "The exponent of minkowski")] = None,
    scaler: Annotated[Scaler | None, reading.option("scaler", _SETTINGS)] = None,
    missing: Annotated[Missing | None, reading.option("missing", _SETTINGS)] = None,
    index: Annotated[str | None, reading.option("index", _SETTINGS, ", ".join(INDEX_SPECS))] = None,
    dtype: Annotated[str | None, reading.option("dtype", _SETTINGS, "float32 or float64")] = None,
    weighting: Annotated[str | None, reading.option("weighting", _SETTINGS, "Of a text's words: tfidf or bm25")] = None,
    ngrams: Annotated[int | None, reading.option("ngrams", _SETTINGS)] = None,
    language: Annotated[str | None, reading.option("language", _SETTINGS)] = None,
    stop_words: Annotated[
        str | None, reading.option("stop_words", _SETTINGS, "english leaves out common words")
    ] = None,
    svd: Annotated[int | None, reading.option("svd", _SETTINGS)] = None,
    ttl_seconds: Annotated[float | None, reading.option("ttl_seconds", _SETTINGS)] = None,
    mode: Annotated[str | None, typer.Option(help="append or replace, when the dataset has points.")] = None,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    options = reading.among(locals(), ImportOptions)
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


def export_file(
    dataset: Dataset,
    file: Annotated[Path, typer.Argument(help="Ending in .parquet, .jsonl or .csv.", show_default=False)],
    format: Annotated[ExportFormat | None, typer.Option(help="By default from the file's ending.")] = None,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    with Client(url) as client:
        client.export_file(dataset, file, format=format)
    size = file.stat().st_size
    show_json({"file": str(file), "bytes": size}) if as_json else say(f"Wrote {file} ({size:,} bytes).")


def drop(dataset: Dataset, url: Url = URL) -> None:
    with Client(url) as client:
        client.drop(dataset)
    say(f"Dropped {dataset}.")
