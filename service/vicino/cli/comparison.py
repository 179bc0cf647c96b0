"""`vicino compare`."""

from typing import Annotated, Any

import orjson
import typer
from rich.filesize import decimal

from vicino.cli.output import URL, AsJson, Dataset, Url, given, say, show_json, show_table, warn
from vicino.client import Client
from vicino.errors import InvalidError
from vicino.messages.comparison import ComparedIndex
from vicino.spec import INDEX_SPECS


def _indexes_in(option: str) -> list[Any]:
    if not option.lstrip().startswith("{"):
        return [{"kind": kind.strip()} for kind in option.split(",")]
    try:
        return [orjson.loads(option)]
    except orjson.JSONDecodeError as error:
        raise InvalidError(f"--index: is not JSON: {error}") from None


def _cells(result: ComparedIndex) -> list[str]:
    kind = result.index.kind
    usual = INDEX_SPECS[kind].model_validate({"kind": kind}).model_dump()
    own = result.index.model_dump(exclude_none=True, exclude={"target_recall"})
    name = " ".join([kind, *(f"{field}={value}" for field, value in own.items() if value != usual.get(field))])
    search = "exact" if result.exact else f"effort {result.effort}"
    speed, seconds = f"{result.queries_per_second:,.0f}", f"{result.build_seconds:.2f}"
    return [name, seconds, decimal(result.memory_bytes), f"{result.recall:.4f}", speed, search]


def compare(
    dataset: Dataset,
    index: Annotated[
        list[str] | None,
        typer.Option(help="Kinds between commas, or settings as JSON. It may be repeated.", show_default="all"),
    ] = None,
    k: Annotated[int, typer.Option("--k", "-k", help="How many neighbours count.")] = 10,
    target_recall: Annotated[float | None, typer.Option(help="What each index aims at.", show_default="0.98")] = None,
    sample: Annotated[int | None, typer.Option(help="The most points to index.", show_default="50000")] = None,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    indexes = [each for option in index for each in _indexes_in(option)] if index else None
    with Client(url) as client:
        found = client.compare(dataset, indexes, k=k, **given(target_recall=target_recall, sample=sample))
    if as_json:
        return show_json(found)
    show_table(["index", "build s", "memory", "recall", "queries/s", "search"], map(_cells, found.results))
    say(f"Built on {found.sample:,} points. Recall at k = {found.k}, over {found.queries:,} held-out queries.")
    return warn(found.warnings)
