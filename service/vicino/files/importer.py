"""An uploaded file into a dataset: survey it, plan, stage its rows, publish them. Or only show what would happen."""

import math
from typing import Any

from vicino import limits
from vicino.catalog import refit
from vicino.catalog.catalog import Catalog
from vicino.errors import ConflictError, InvalidError
from vicino.files import advice
from vicino.files.conversion import Conversion
from vicino.files.plan import check_mode, plan
from vicino.files.publisher import publish
from vicino.files.roles import Roles
from vicino.files.source import Source
from vicino.heap import trim_heap
from vicino.indexes.extras import check_installed
from vicino.messages.tables import Imported, ImportedColumn, ImportOptions, ImportPreview
from vicino.snapshot.rows import RowTable
from vicino.snapshot.snapshot import Snapshot
from vicino.store.records import Definition
from vicino.store.sql.staging import staged
from vicino.writes import memory_limit, validate
from vicino.writes.memory_limit import Growth

_PREVIEW_ROWS, _PREVIEW_ELEMENTS = 10, 8


def _described(source: Source, roles: Roles) -> list[ImportedColumn]:
    return [
        ImportedColumn(
            name=column.name,
            type="datetime" if column in roles.times else column.type,
            role=roles.of.get(column, "feature"),
            missing=column.missing,
        )
        for column in source.columns
    ]


def _conversion(source: Source, roles: Roles, options: ImportOptions, snapshot: Snapshot | None) -> Conversion:
    settings = plan(source, roles, options, snapshot)
    if snapshot is None or settings.index != snapshot.settings.index:
        check_installed(settings.index)
    check_mode(snapshot, options, roles.single("id") is not None)
    staying = validate.label_type(snapshot.table) if snapshot and options.mode != "replace" else None
    return Conversion(source, roles, settings, snapshot.definition.categories if snapshot else {}, staying)


def _shortened(value: Any, depth: int = 0) -> Any:
    if depth > limits.MAX_METADATA_DEPTH:
        return "..."
    if isinstance(value, list):
        return [_shortened(element, depth + 1) for element in value[:_PREVIEW_ELEMENTS]]
    if isinstance(value, dict):
        return {key: _shortened(element, depth + 1) for key, element in value.items()}
    is_beyond_json = (
        not math.isfinite(value) if isinstance(value, float) else isinstance(value, int) and value >> 64 not in (0, -1)
    )
    return str(value) if is_beyond_json else value


def _known_ids(source: Source, roles: Roles, conversion: Conversion, snapshot: Snapshot | None) -> int:
    if snapshot is None or not roles.single("id"):
        return 0
    return sum(int((snapshot.table.find(conversion.ids(chunk)) >= 0).sum()) for chunk in source.chunks())


def _preview(source: Source, options: ImportOptions, snapshot: Snapshot | None) -> ImportPreview:
    roles, settings, problem, replaced = Roles(source), None, None, 0
    chunk = source.head
    cells = [chunk.values(column)[:_PREVIEW_ROWS] for column in source.columns]
    try:
        conversion = _conversion(source, roles, options, snapshot)
        raw = conversion.block(chunk).raw
        if roles.features and raw is not None:
            source.warnings += advice.about_features(roles, raw)
        replaced = _known_ids(source, roles, conversion, snapshot)
        settings = conversion.settings
    except (InvalidError, ConflictError) as error:
        problem = error.detail
    return ImportPreview(
        format=source.upload.options.format or "csv",
        total=source.rows,
        replaced=replaced,
        columns=_described(source, roles),
        rows=[[_shortened(cell) for cell in row] for row in zip(*cells, strict=True)],
        settings=settings,
        problem=problem,
        warnings=source.warnings,
    )


def _store(catalog: Catalog, name: str, source: Source, options: ImportOptions, snapshot: Snapshot | None) -> Imported:
    roles = Roles(source)
    conversion = _conversion(source, roles, options, snapshot)
    table, known = snapshot.table if snapshot else RowTable(), 0
    growth = (
        Growth(*(-each for each in Growth.of_all(snapshot))) if snapshot and options.mode == "replace" else Growth()
    )
    final_count = table.count + growth.points + source.rows
    definition = Definition(
        settings=conversion.settings, outgrew_memory=bool(snapshot and snapshot.definition.outgrew_memory)
    )
    admitted = definition
    with staged(catalog.database) as staging:
        for chunk in source.chunks():
            block = conversion.block(chunk)
            if not chunk.start and roles.features and block.raw is not None:
                source.warnings += advice.about_features(roles, block.raw)
            rows = table.find(block.ids)
            known += int((rows >= 0).sum())
            # Under mode replace, all the stored points were counted as freed already.
            freed = rows[:0] if options.mode == "replace" else rows[rows >= 0]
            growth = growth.plus(Growth.of_block(snapshot, block, freed))
            so_far = definition.replaced(categories=conversion.categories)
            admitted = memory_limit.admit(catalog, snapshot, so_far, growth, final_count)
            staging.add(block)
        published = publish(catalog, name, snapshot, options, source, conversion, staging, admitted.outgrew_memory)
    refit.after_import(catalog, published.name)
    if admitted.index.on_disk:
        # Memory is short, and the build that follows has use for what the import's buffers took.
        trim_heap()
    return Imported(
        imported=staging.rows,
        replaced=known,
        count=published.count,
        version=max(published.version, catalog.state.stamp.version),
        columns=_described(source, roles),
        settings=published.settings,
        warnings=source.warnings + advice.about_values(conversion),
    )


def import_file(catalog: Catalog, name: str, source: Source, options: ImportOptions) -> Imported | ImportPreview:
    catalog.catch_up()
    snapshot = catalog.state.get(name)
    if options.preview:
        return _preview(source, options, snapshot)
    return _store(catalog, name, source, options, snapshot)
