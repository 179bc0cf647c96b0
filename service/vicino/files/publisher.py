"""Giving staged points to a dataset in one short transaction."""

from dataclasses import dataclass

from vicino.arrays import Array, objects
from vicino.catalog.catalog import Catalog
from vicino.catalog.loader import FirstPoints
from vicino.errors import ConflictError, quoted
from vicino.files.conversion import Conversion
from vicino.files.plan import check_mode
from vicino.files.source import Source
from vicino.messages.tables import ImportOptions
from vicino.metrics import METRICS
from vicino.snapshot.ids import highest_integer, keys_of
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.store.records import Definition
from vicino.store.sql.staging import Staging
from vicino.writes import datasets, validate
from vicino.writes.append import NewPoints, append


@dataclass(frozen=True)
class Published:
    name: str
    count: int
    version: int
    settings: DatasetSettings


def _settings_now(snapshot: Snapshot, seen: Snapshot | None, planned: DatasetSettings) -> DatasetSettings:
    """Other requests went on while the rows were staged, and may have made or changed the dataset."""
    current = snapshot.settings
    if seen and current == seen.settings:
        return planned
    same_shape = (current.dim, current.dtype, current.features) == (planned.dim, planned.dtype, planned.features)
    same_shape = same_shape and (current.sparse_field, current.text) == (planned.sparse_field, planned.text)
    has_unchecked_places = METRICS[current.metric].on_sphere and not METRICS[planned.metric].on_sphere
    if not same_shape or has_unchecked_places or (planned.imputes and not current.imputes):
        raise ConflictError(
            f"{quoted(snapshot.head.name)} changed during the import, so nothing was stored; send it again"
        )
    return current


def publish(
    catalog: Catalog,
    name: str,
    seen: Snapshot | None,
    options: ImportOptions,
    source: Source,
    conversion: Conversion,
    staging: Staging,
    outgrew_memory: bool,
) -> Published:
    """`seen` is the dataset as it was when the import began."""
    keys: Array | None = conversion.distinct_keys()
    first_points, planned = None, conversion.settings
    if (seen is None or not seen.head.next_seq) and not catalog.is_sharded(planned):
        blocks = staging.blocks(planned.raw_dtype, numbered=keys is None)
        definition = Definition(settings=planned, outgrew_memory=outgrew_memory)
        first_points = FirstPoints.of(blocks, definition, catalog.folder.caches)
    with catalog.writing(first_points=first_points) as writer:
        snapshot = catalog.state.get(name)
        if seen and (snapshot is None or snapshot.head.uid != seen.head.uid):
            raise ConflictError(f"{quoted(name)} was dropped or repointed during the import, so nothing was stored")
        check_mode(snapshot, options, keys is not None)
        snapshot = snapshot or datasets.add_dataset(catalog, writer, name, planned)
        settings, head = _settings_now(snapshot, seen, planned), snapshot.head
        first_id = validate.first_free_id(head.highest_id, staging.rows) if keys is None else 0
        # The file's labels are all of one type, so its first stands for them all.
        row, label = conversion.first_label or (0, None)
        new = NewPoints(
            size=staging.rows,
            keys=keys_of([]) if keys is None else keys,
            highest_id=first_id + staging.rows - 1 if keys is None else highest_integer(keys),
            labels=objects([label]),
            place=lambda _: source.row_name(row),
            settings=settings,
            categories=conversion.categories,
            outgrew_memory=outgrew_memory,
        )
        staging.hand_over(writer, head, first_id)
        count = append(catalog, writer, snapshot, new, "replace" if options.mode == "replace" else "upsert")
    return Published(head.name, count, writer.version, settings)
