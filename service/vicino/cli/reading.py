"""The options of the commands that send a file."""

from typing import Annotated, Any

import typer

from vicino.messages.tables import ImportFormat, ImportOptions, ReadOptions

_COLUMNS, _READING = "Columns, by name or by number from 1", "Reading the file"


def option(field: str, panel: str, description: str | None = None) -> Any:
    """Described as the route's own parameter is."""
    return typer.Option(help=description or ImportOptions.model_fields[field].description, rich_help_panel=panel)


Label = Annotated[str | None, option("label", _COLUMNS)]
Target = Annotated[str | None, option("target", _COLUMNS)]
Id = Annotated[str | None, option("id", _COLUMNS)]
Vector = Annotated[str | None, option("vector", _COLUMNS)]
Text = Annotated[str | None, option("text", _COLUMNS)]
Sparse = Annotated[str | None, option("sparse", _COLUMNS)]
ExpiresAt = Annotated[str | None, option("expires_at", _COLUMNS)]
Features = Annotated[list[str] | None, option("features", _COLUMNS)]
Categories = Annotated[list[str] | None, option("categories", _COLUMNS)]
Metadata = Annotated[list[str] | None, option("metadata", _COLUMNS)]
Ignore = Annotated[list[str] | None, option("ignore", _COLUMNS, "Columns to leave out")]
Format = Annotated[ImportFormat | None, option("format", _READING, "By default from the file")]
Header = Annotated[bool | None, option("header", _READING)]
Delimiter = Annotated[str | None, option("delimiter", _READING)]
Quote = Annotated[str | None, option("quote", _READING)]
Decimal = Annotated[str | None, option("decimal", _READING)]
Sheet = Annotated[str | None, option("sheet", _READING)]
Encoding = Annotated[str | None, option("encoding", _READING)]
Skip = Annotated[int | None, option("skip", _READING)]
Na = Annotated[list[str] | None, option("na", _READING)]


def among(arguments: dict[str, Any], model: type[ReadOptions] = ReadOptions) -> dict[str, Any]:
    """Those of a command's arguments that were given, and that are the model's fields."""
    return {name: value for name, value in arguments.items() if name in model.model_fields and value is not None}
