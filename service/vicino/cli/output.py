"""What the commands that talk to a server share: their options, and printing for people or for scripts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, TypeVar

import orjson
import typer
from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from vicino.client.clients import DEFAULT_URL
from vicino.errors import InvalidError, quoted

_ValueT = TypeVar("_ValueT")

Dataset = Annotated[str, typer.Argument(help="The dataset's name, or an alias.", show_default=False)]
Url = Annotated[str, typer.Option(envvar="VICINO_URL", help="The server. A key is taken from VICINO_API_KEY.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the server's reply as JSON.")]
FilterJson = Annotated[str | None, typer.Option("--filter", help="A filter as JSON, such as '{\"year\": 2007}'.")]
URL = DEFAULT_URL


def printable(value: object) -> str:
    """Users' text stays text: a control character in it is shown, and never obeyed by the terminal."""
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    print(printable(text))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(f"warning: {printable(warning)}", err=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(printable(column)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)


def show_json(reply: Any) -> None:
    typer.echo(reply.model_dump_json() if isinstance(reply, BaseModel) else orjson.dumps(reply))


def listed(values: Sequence[str] | None, option: str, kind: Callable[[str], _ValueT]) -> list[_ValueT] | None:
    """An option that may be repeated, or hold several values between commas."""
    try:
        return [kind(item.strip()) for value in values for item in value.split(",")] if values else None
    except ValueError:
        raise InvalidError(f"{option}: got {quoted(','.join(values or ()))}; expected numbers between commas") from None


def parsed_filter(text: str | None) -> Any:
    try:
        return None if text is None else orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidError(f"--filter: is not JSON: {error}") from None


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
