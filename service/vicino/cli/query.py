"""`vicino query`."""

from typing import Annotated, Any, Literal

import orjson
import typer

from vicino.cli.output import (
    URL,
    AsJson,
    Dataset,
    FilterJson,
    Url,
    given,
    parsed_filter,
    say,
    show_json,
    show_table,
    warn,
)
from vicino.client import Client
from vicino.errors import InvalidError, quoted
from vicino.messages.datasets import DatasetInfo
from vicino.messages.tables import MISSING_MARKS
from vicino.spec import Weights

# A value may start with a minus sign, which must not be taken for an option.


def _number(text: str, where: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InvalidError(f"{where}: got {quoted(text)}; expected a number") from None


def _sparse_vector(values: list[str]) -> dict[str, Any]:
    pairs = [pair.partition(":") for value in values for pair in value.replace(",", " ").split()]
    if strays := [index + mark + value for index, mark, value in pairs if not (mark and index.isdecimal())]:
        raise InvalidError(f"got {quoted(strays[0])}; expected index:value, such as 3:0.5")
    return {
        "indices": [int(index) for index, _, _ in pairs],
        "values": [_number(value, f"index {index}") for index, _, value in pairs],
    }


def _query_of(values: list[str], info: DatasetInfo) -> list[float] | dict[str, Any] | str:
    """`name=value` pairs, or every feature's value in order. Without a dense part: words, or `index:value` pairs."""
    if info.text and not info.dim:
        return " ".join(values)
    if info.sparse and not info.dim:
        return _sparse_vector(values)
    types = {feature.name: feature.type for feature in info.features or ()}
    if any("=" in value for value in values):
        if strays := [value for value in values if "=" not in value]:
            raise InvalidError(f"got {quoted(strays[0])}; expected name=value, as for the other features")
        cells = [(name.strip(), text.strip()) for name, _, text in (value.partition("=") for value in values)]
    else:
        texts = [text.strip() for value in values for text in value.strip("[],").split(",")]
        if not types:
            return [_number(text, f"value {at}") for at, text in enumerate(texts, 1)]
        if len(texts) != len(types):
            raise InvalidError(
                f"got {len(texts)} values; expected {len(types)}, or name=value for {quoted(list(types))}"
            )
        cells = list(zip(types, texts, strict=True))
    # A cell means what it would in an imported file, unless the dataset holds that very mark as a category.
    known = (info.fitted and info.fitted.categories) or {}
    return {
        name: None
        if text in ("", *MISSING_MARKS) and text not in known.get(name, ())
        else _number(text, name)
        if types.get(name) == "number"
        else text
        for name, text in cells
    }


def _show(answer: dict[str, Any]) -> None:
    if "label" in answer:
        shares = ", ".join(f"{label} {share:.0%}" for label, share in answer["probabilities"].items())
        say(f"{answer['label']}  ({shares}{'; a tie' * answer['tied']})" if shares else "No labelled point qualifies.")
    elif "value" in answer:
        value = answer["value"]
        say("No point with a target qualifies." if value is None else f"{value:.6g}  (spread {answer['std']:.3g})")
    if "labels" in answer:
        say(f"Labels at this coverage: {', '.join(map(str, answer['labels'])) or 'none'}")
    if "interval" in answer:
        say("Interval at this coverage: {:.6g} to {:.6g}".format(*answer["interval"]))
    neighbors = answer["neighbors"]
    fields = [
        field
        for field in ("id", "distance", "label", "target", "text", "metadata")
        if any(field in each for each in neighbors)
    ]
    cells = [[each.get(field) for field in fields] for each in neighbors]
    show_table(
        fields, [[orjson.dumps(cell).decode() if isinstance(cell, dict) else cell for cell in row] for row in cells]
    )
    search = answer["search"]
    expected = f", expected recall {search['expected_recall']:.3f}" if search["expected_recall"] else ""
    how = "exact" if search["exact"] else f"effort {search['ef_search']}{expected}"
    say(f"{len(neighbors)} neighbours by {search['strategy']} ({how}) in {search['took_ms']:.2f} ms")
    if answer.get("extrapolating"):
        warn(["the query lies outside the data's range, where neighbours cannot follow a trend"])


def query(
    dataset: Dataset,
    values: Annotated[
        list[str] | None,
        typer.Argument(help="name=value pairs; all the values in order, as 5.1,3.5,1.4; a text; or index:value pairs."),
    ] = None,
    id: Annotated[str | None, typer.Option(help="Ask about a stored point instead.")] = None,
    text: Annotated[str | None, typer.Option(help="A text to search by, alone or beside the values.")] = None,
    task: Annotated[
        Literal["neighbors", "classify", "regress"] | None,
        typer.Option(help="By default classify when there are labels, and regress when there are targets."),
    ] = None,
    k: Annotated[int | None, typer.Option("--k", "-k", help="By default the dataset's own.")] = None,
    radius: Annotated[float | None, typer.Option(help="Only points within this distance.")] = None,
    weights: Annotated[Weights | None, typer.Option(help="By default the dataset's own.")] = None,
    coverage: Annotated[
        float | None, typer.Option(help="Add a set of labels or an interval that is right this often, such as 0.9.")
    ] = None,
    conditions: FilterJson = None,
    exact: Annotated[bool, typer.Option("--exact", help="Search exactly, whatever the index.")] = False,
    effort: Annotated[int | None, typer.Option(help="How hard an approximate index tries.")] = None,
    ef_search: Annotated[int | None, typer.Option(help="How widely to search a graph.")] = None,
    target_recall: Annotated[float | None, typer.Option(help="The recall to reach, such as 0.95.")] = None,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    if unknown := [value for value in values or () if value.startswith("--")]:
        raise InvalidError(f"{quoted(unknown[0])} is not an option of this command; --help lists them")
    if (bool(values) or text is not None) == (id is not None):
        raise InvalidError("give either the query's values or --id")
    options = given(text=text, k=k, radius=radius, filter=parsed_filter(conditions))
    options |= given(effort=effort, ef_search=ef_search, target_recall=target_recall)
    with Client(url) as client:
        info = client.describe(dataset)
        asked = _query_of(values, info) if values else None

        def ask(route: str) -> Any:
            weighting = given(weights=weights, coverage=coverage) if route != "neighbors" else {}
            return getattr(client, route)(
                dataset, asked, id=id, exact=exact, include=["metadata", "text"], **options, **weighting
            )

        answer = ask(task or ("classify" if info.classes else "regress"))
        if task is None and not info.classes and answer["value"] is None:
            answer = ask("neighbors")
    show_json(answer) if as_json else _show(answer)
    warn(answer.get("warnings", ()))
