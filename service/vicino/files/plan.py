"""The settings that a file's points are stored under, and whether the dataset can take them."""

from typing import Any, get_args

from vicino import limits
from vicino.errors import ConflictError, InvalidError, quoted
from vicino.features.terms import takes_no
from vicino.files.roles import Roles
from vicino.files.source import Source
from vicino.messages.tables import ImportOptions
from vicino.metrics import METRICS
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.spec.sparse import SparseMetric

_TEXT_SETTINGS = {"weighting", "ngrams", "language", "stop_words"}
_SETTINGS = {"metric", "p", "scaler", "missing", "index", "dtype", "svd", "ttl_seconds", *_TEXT_SETTINGS}
_TABLE_DEFAULTS = {"scaler": "standard", "missing": "median"}


def _check_same_settings(given: dict[str, Any], snapshot: Snapshot) -> None:
    settings = snapshot.settings
    current = settings.model_dump() | {"index": settings.index.kind}
    if settings.text:
        current |= settings.text.model_dump(include=_TEXT_SETTINGS)
    if settings.only_terms:
        current["metric"] = settings.ranking
    if settings.searches_terms and given.get("index") == "auto" and not settings.dim:
        current["index"] = "auto"
    for name, value in given.items():
        if value != current.get(name):
            raise ConflictError(
                f"{name}: got {value}, but {quoted(snapshot.head.name)} exists and has {current.get(name) or 'none'}; "
                "leave the option out, or change the dataset first"
            )


def _shape(source: Source, roles: Roles) -> dict[str, Any]:
    if vector := roles.single("vector"):
        return {"dim": source.head.vectors(vector, None).shape[1]}
    if not roles.features:
        return {"dim": 0}
    if len(roles.features) > limits.MAX_DIM:
        raise InvalidError(f"the file has {len(roles.features)} features; the limit is {limits.MAX_DIM}")
    for column in roles.features:
        if not 1 <= len(column.name) <= limits.MAX_TEXT:
            raise InvalidError(f"column {column.at + 1}: a feature's name needs 1 to {limits.MAX_TEXT} characters")
    kinds = {"feature": "number", "category": "category"}
    types = ["datetime" if column in roles.times else kinds[roles.of[column]] for column in roles.features]
    return {"features": [{"name": each.name, "type": kind} for each, kind in zip(roles.features, types, strict=True)]}


def _changed(base: DatasetSettings, changes: dict[str, Any], roles: Roles) -> DatasetSettings:
    """The options are flat, and some of them belong within the settings of the sparse part."""
    field = base.sparse_field or (roles.of[roles.sparse_part] if roles.sparse_part else None)
    own = {name: changes.pop(name) for name in _TEXT_SETTINGS & changes.keys()}
    if own and field != "text":
        raise InvalidError(f"{min(own)}: applies to a column of texts; name one with the option text")
    if field is None:
        return base.changed(**changes)
    part = (base.model_dump().get(field) or {}) | own
    if own.get("weighting") == "bm25":
        part["metric"] = None
    if changes.get("dim", base.dim) == 0 and changes.get("svd", base.svd):
        if not base.svd:
            changes.setdefault("metric", part.get("metric") or "cosine")
    elif changes.get("dim", base.dim) == 0 and (metric := changes.pop("metric", None)):
        if part.get("weighting") == "bm25":
            raise InvalidError("metric: bm25 ranks by its own score; leave the metric out, or give weighting=tfidf")
        if metric not in get_args(SparseMetric):
            raise InvalidError(f"metric: got {metric}; {field} is searched by {', '.join(get_args(SparseMetric))}")
        part["metric"] = metric
    return base.changed(**changes | {field: part})


def _check_parts(settings: DatasetSettings, roles: Roles) -> None:
    field, column = settings.sparse_field, roles.sparse_part
    if column and roles.of[column] != field:
        raise InvalidError(f"column {quoted(column.name)}: {takes_no(roles.of[column], settings)}")
    if settings.dim == 0 and not column:
        raise InvalidError(f"this dataset is searched by its {field}; name that column with the option {field}")
    if settings.dim == 0 and (dense := roles.having("vector", "feature", "category")):
        raise InvalidError(
            f"this dataset's points have only {field}, so column {quoted(dense[0].name)} cannot be searched; "
            "name it in metadata or ignore"
        )


def check_fits(settings: DatasetSettings, roles: Roles) -> None:
    _check_parts(settings, roles)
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
    if snapshot and snapshot.settings.dim is not None:
        _check_same_settings(given, snapshot)
        roles.assign(options, snapshot.settings)
        check_fits(snapshot.settings, roles)
        return snapshot.settings
    if "index" in given:
        given["index"] = {"kind": given["index"]}
    # An exported file brings its settings along, unless its columns are put to other uses.
    exported = None if options.features or options.categories or options.vector else source.settings
    if exported and ((options.text and not exported.text) or (options.sparse and not exported.sparse)):
        exported = None
    base = snapshot.settings if snapshot else DatasetSettings()
    is_reused = options.ignore or options.metadata or options.label or options.target
    if exported and exported.dim is not None and not is_reused:
        roles.assign(options, exported)
        shape = exported.model_dump(include={"dim", "features", "dtype"})
        settings = _changed(base, shape | given, roles) if snapshot else _changed(exported, given, roles)
        check_fits(settings, roles)
        return settings
    known_part = base.sparse_field or (source.settings.sparse_field if source.settings else None)
    roles.assign(options, None, "text" if given.keys() & _TEXT_SETTINGS else known_part)
    is_scaled = METRICS[options.metric or "euclidean"].takes_scaling
    defaults = _TABLE_DEFAULTS if roles.features and snapshot is None and is_scaled else {}
    settings = _changed(base, defaults | _shape(source, roles) | given, roles)
    _check_parts(settings, roles)
    return settings


def check_mode(snapshot: Snapshot | None, options: ImportOptions, has_ids: bool) -> None:
    count = snapshot.table.count if snapshot else 0
    if options.if_count not in (None, count):
        raise ConflictError(f"if_count: got {options.if_count}, but the dataset has {count} points; nothing was stored")
    if snapshot and snapshot.table.count and not has_ids and options.mode is None:
        raise InvalidError(
            f"mode: {quoted(snapshot.head.name)} has {snapshot.table.count} points and the file has no ids; "
            "give mode=append to add the rows, or mode=replace to keep only them"
        )
