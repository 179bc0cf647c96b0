"""`vicino outliers` and `duplicates`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from vicino.cli.output import (
    URL,
    AsJson,
    Dataset,
    FilterJson,
    Url,
    given,
    parsed_filter,
    printable,
    say,
    show_json,
    show_table,
    warn,
)
from vicino.client import Client

_IDS_SHOWN, _LONGEST_POINT = 12, 400
Exact = Annotated[bool, typer.Option("--exact", help="Search exactly, whatever the index.")]


def _in_short(point: Mapping[str, Any]) -> str:
    answers = {field: point[field] for field in ("label", "target") if field in point}
    named = [*answers.items(), *point.get("features", {}).items(), *point.get("metadata", {}).items()]
    return " ".join(f"{name}={printable(value)}" for name, value in named)[:_LONGEST_POINT]


def outliers(
    dataset: Dataset,
    k: Annotated[int, typer.Option("--k", "-k", help="A score is the mean distance to this many neighbours.")] = 10,
    limit: Annotated[int, typer.Option(help="How many points to list.")] = 10,
    conditions: FilterJson = None,
    exact: Exact = False,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    with Client(url) as client:
        found = client.outliers(dataset, k=k, limit=limit, exact=exact, **given(filter=parsed_filter(conditions)))
        if as_json:
            return show_json(found)
        ids = [each.id for each in found.results if each.id is not None]
        points = {point["id"]: _in_short(point) for point in client.get(dataset, ids=ids)}
    show_table(["id", "score", "point"], [[each.id, each.score, points.get(each.id)] for each in found.results])
    say(f"A usual point scores {found.median:.4g}.")
    return warn(found.warnings)


def duplicates(
    dataset: Dataset,
    radius: Annotated[float, typer.Option(help="Points this near to each other are in one group.")] = 0,
    limit: Annotated[int, typer.Option(help="How many of the largest groups to list.")] = 20,
    conditions: FilterJson = None,
    exact: Exact = False,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    with Client(url) as client:
        options = given(filter=parsed_filter(conditions))
        found = client.duplicates(dataset, radius=radius, limit=limit, exact=exact, **options)
    if as_json:
        return show_json(found)
    if found.groups:
        ids = [", ".join(map(str, group[:_IDS_SHOWN])) + ", ..." * (len(group) > _IDS_SHOWN) for group in found.groups]
        show_table(["points", "ids"], zip(map(len, found.groups), ids, strict=True))
    say(f"Groups: {found.total:,}. Points beyond the first of their group: {found.copies:,}.")
    return warn(found.warnings)
