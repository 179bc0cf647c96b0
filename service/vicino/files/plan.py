"""The settings that a file's points are stored under, and whether the dataset can take them."""

from typing import Any

from vicino import limits
from vicino.errors import ConflictError, InvalidError, quoted
from vicino.files.roles import Roles
from vicino.files.source import Source
from vicino.messages.tables import ImportOptions
from vicino.metrics import METRICS
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings

_SETTINGS = {"metric", "p", "scaler", "missing", "index", "dtype"}
_TABLE_DEFAULTS = {"scaler": "standard", "missing": "median"}


def _check_same_settings(given: dict[str, Any], snapshot: Snapshot) -> None:
    current = snapshot.settings.model_dump() | {"index": snapshot.settings.index.kind}
    for name, value in given.items():
        if value != current[name]:
            raise ConflictError(
                f"{name}: got {value}, but {quoted(snapshot.head.name)} exists and has {current[name]}; "
                "leave the option out, or change the dataset first"
            )


def _shape(source: Source, roles: Roles) -> dict[str, Any]:
    if vector := roles.single("vector"):
        return {"dim": source.head.vectors(vector, None).shape[1]}
    if len(roles.features) > limits.MAX_DIM:
        raise InvalidError(f"the file has {len(roles.features)} features; the limit is {limits.MAX_DIM}")
    for column in roles.features:
        if not 1 <= len(column.name) <= limits.MAX_TEXT:
            raise InvalidError(f"column {column.at + 1}: a feature's name needs 1 to {limits.MAX_TEXT} characters")
    kinds = {"feature": "number", "category": "category"}
    types = ["datetime" if column in roles.times else kinds[roles.of[column]] for column in roles.features]
    return {"features": [{"name": each.name, "type": kind} for each, kind in zip(roles.features, types, strict=True)]}


def check_fits(settings: DatasetSettings, roles: Roles) -> None:
    if roles.single("vector"):
        if settings.named_kinds:
            raise InvalidError(f"this dataset has {settings.named_kinds}; give features by name, not a vector")
    elif not settings.features:
        if categories := roles.having("category"):
            raise InvalidError(
                f"categories: this dataset holds plain vectors, so {quoted(categories[0].name)} cannot be one"
            )
        if len(roles.features) != settings.dim:
            raise InvalidError(
                f"got {len(roles.features)} feature columns, {quoted([column.name for column in roles.features])}; "
                f"expected {settings.dim}; see the options features, label, target, metadata and ignore"
            )


def plan(source: Source, roles: Roles, options: ImportOptions, snapshot: Snapshot | None) -> DatasetSettings:
    """Assigns the roles, and returns the dataset's settings as they will be."""
    given = options.model_dump(include=_SETTINGS, exclude_none=True)
    if snapshot and snapshot.settings.dim:
        _check_same_settings(given, snapshot)
        roles.assign(options, snapshot.settings)
        check_fits(snapshot.settings, roles)
        return snapshot.settings
    if "index" in given:
        given["index"] = {"kind": given["index"]}
    # An exported file brings its settings along, unless its columns are put to other uses.
    exported = None if options.features or options.categories or options.vector else source.settings
    if exported and exported.dim and not (options.ignore or options.metadata or options.label or options.target):
        roles.assign(options, exported)
        shape = exported.model_dump(include={"dim", "features", "dtype"} if snapshot else None)
        settings = (snapshot.settings if snapshot else DatasetSettings()).changed(**shape | given)
        check_fits(settings, roles)
        return settings
    roles.assign(options, None)
    is_scaled = METRICS[options.metric or "euclidean"].takes_scaling
    defaults = _TABLE_DEFAULTS if roles.features and snapshot is None and is_scaled else {}
    return (snapshot.settings if snapshot else DatasetSettings()).changed(**defaults | _shape(source, roles) | given)


def check_mode(snapshot: Snapshot | None, options: ImportOptions, has_ids: bool) -> None:
    count = snapshot.table.count if snapshot else 0
    if options.if_count not in (None, count):
        raise ConflictError(f"if_count: got {options.if_count}, but the dataset has {count} points; nothing was stored")
    if snapshot and snapshot.table.count and not has_ids and options.mode is None:
        raise InvalidError(
            f"mode: {quoted(snapshot.head.name)} has {snapshot.table.count} points and the file has no ids; "
            "give mode=append to add the rows, or mode=replace to keep only them"
        )
