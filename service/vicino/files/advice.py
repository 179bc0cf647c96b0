"""Warnings about a file that imports well but will probably not predict as its owner hopes."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from vicino.arrays import Floats
from vicino.errors import quoted
from vicino.features.spellings import plain_spelling
from vicino.files.conversion import Conversion
from vicino.files.roles import Roles
from vicino.files.source import Column

_ENOUGH_ROWS, _MOST_WARNINGS = 10, 20
_ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid)$|^(index|row_?(id|number)?)$)|[a-z]I[dD]$")
_LOCAL_DATE = re.compile(r"([0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}|[0-9]{4}/[0-9]{1,2}/[0-9]{1,2})( .+)?")
_NUMBER_WITH_UNIT = re.compile(r"[^\w\s]{0,2}\s?[0-9][0-9.,'\s]*\s?[^\w\s]{0,2}")


def _looks_like_id(column: Column, values: Floats, is_category: bool) -> bool:
    if _ID_NAME.search(column.name):
        return True
    if len(values) < _ENOUGH_ROWS or np.isnan(values).any():
        return False
    distinct = len(np.unique(values))
    if is_category:
        return distinct >= 0.9 * len(values)
    is_serial = bool((np.diff(values) > 0).all() or np.ptp(values) < 2 * len(values))
    return distinct == len(values) and is_serial and bool((values == np.round(values)).all())


def about_features(roles: Roles, raw: Floats) -> list[str]:
    """From the first rows."""
    return [
        f"the feature {quoted(column.name)} looks like an id, which says nothing of how alike two rows are; "
        "name it in the option id, metadata or ignore"
        for column, values in zip(roles.features, raw.T, strict=True)
        if column not in roles.times
        and _looks_like_id(column, values.astype(np.float64), roles.of[column] == "category")
    ][:_MOST_WARNINGS]


def _near_twins(what: str, values: Iterable[object]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for text in sorted(value for value in values if isinstance(value, str)):
        twin = seen.setdefault(plain_spelling(text), text)
        if twin != text:
            yield f"{what} has both {quoted(twin)} and {quoted(text)}, which count as different values"
            return


def about_values(conversion: Conversion) -> list[str]:
    """After the last row."""
    warnings = [
        f"{rows} rows have no {field}, so predictions will not use them"
        for field, rows in conversion.rows_without.items()
        if rows
    ]
    if empty := conversion.rows_without_terms:
        lack = "no word to search by in their text" if conversion.settings.text else "an empty sparse vector"
        warnings.append(f"{empty} rows have {lack}")
    if conversion.expired_rows:
        warnings.append(f"{conversion.expired_rows} rows have expired already, and will be deleted within seconds")
    warnings += _near_twins("the label", conversion.classes)
    for name, values in conversion.categories.items():
        warnings += _near_twins(f"the category {quoted(name)}", values)
        texts = [value for value in values if isinstance(value, str)]
        if texts and all(_LOCAL_DATE.fullmatch(text) for text in texts):
            warnings.append(
                f"column {quoted(name)} became a category, since dates such as {quoted(min(texts))} are text; to "
                "compare it by time, save them as ISO dates, such as 2024-05-17"
            )
        elif texts and all(_NUMBER_WITH_UNIT.fullmatch(text) for text in texts):
            warnings.append(
                f"column {quoted(name)} became a category, since values such as {quoted(min(texts))} are text; to "
                "compare it by size, give the option decimal if thousands are separated, or save it as plain numbers"
            )
    return warnings[:_MOST_WARNINGS]
