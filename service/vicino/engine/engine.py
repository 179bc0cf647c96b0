"""The service as one object with blocking methods. The HTTP routes and `vicino.open` both call these."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, objects
from vicino.builds.status import is_built
from vicino.catalog.catalog import Catalog
from vicino.catalog.state import State
from vicino.cluster.node import with_cluster
from vicino.engine.background import Background
from vicino.engine.demo import load_demo
from vicino.engine.describe import describe
from vicino.engine.operations import COUNTERS, OPERATIONS
from vicino.engine.waits import pauses_until_version, pauses_within
from vicino.errors import ConflictError, InvalidError, quoted
from vicino.evaluation.diagnose import diagnose
from vicino.evaluation.duplicates import duplicates_of
from vicino.evaluation.evaluate import evaluate, request_of, settings_of
from vicino.evaluation.outliers import outliers_of
from vicino.evaluation.splits import task_and_rows
from vicino.features.named import Inputs
from vicino.features.terms import SparseInputs
from vicino.files.exporter import export
from vicino.files.formats.registry import open_source
from vicino.files.importer import import_file
from vicino.files.predictions import write_predictions
from vicino.files.queries import questions_in
from vicino.files.source import Source, Upload
from vicino.indexes.device.choice import using_device
from vicino.messages.aliases import Aliases, ChangeAliases
from vicino.messages.comparison import CompareRequest, Comparison
from vicino.messages.datasets import BuildRequest, ChangeDataset, CreateDataset, DatasetInfo, DatasetList
from vicino.messages.maps import MapRequest
from vicino.messages.oddities import Duplicates, DuplicatesRequest, Outliers, OutliersRequest
from vicino.messages.points import Deleted, DeletePoints, GetPoints, PatchPoints, WritePoints, Written
from vicino.messages.predictions import EvaluateFileOptions, Predicted, PredictOptions
from vicino.messages.quality import Diagnosis, EvaluateRequest, Evaluation, RecallReport, RecallRequest, Stats
from vicino.messages.queries import SearchOptions
from vicino.messages.tables import ExportFormat, Imported, ImportOptions, ImportPreview, ReadOptions
from vicino.messages.tuning import TuneRequest, Tuning
from vicino.monitoring.comparison import compare_indexes
from vicino.monitoring.counters import Refusals, RequestCounters, clear_counters
from vicino.monitoring.exposition import metrics_text
from vicino.monitoring.recall import measure_recall
from vicino.monitoring.replayer import Replayer
from vicino.monitoring.stats import stats_of
from vicino.search.maps import map_of
from vicino.search.neighbors import find
from vicino.search.query_vectors import batch_of
from vicino.search.tasks import Questions, answer_field
from vicino.settings import ServerSettings
from vicino.snapshot.points import Rendered, page, points_at, rows_of
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings, PointId
from vicino.steps import Checkpoint, carry_on, finish
from vicino.writes import aliases, datasets, points
from vicino.writes.group_commit import Write


class Neighbors(NamedTuple):
    """Each is (queries, k), nearest first. The ids are int64 where all are integers, and objects otherwise."""

    distances: Floats
    ids: Array


class Engine:
    """Every method may be called from any thread. A read sees `state`, which `catch_up` brings up to date."""

    def __init__(self, settings: ServerSettings) -> None:
        self.settings, self.catalog = settings, Catalog(settings)
        folder = self.catalog.folder
        self._background, self._replayer = Background(self.catalog), Replayer(self.catalog, settings.live_recall_share)
        self._serving = folder.lock("serving")
        self._serving.share(when_alone=lambda: clear_counters(folder))
        self.counters, self.refusals = RequestCounters(self.catalog, COUNTERS), Refusals(folder)
        self._attached = ExitStack()

    def open(self) -> None:
        """Load the datasets, and start the background threads. After a failure it may be called again."""
        self._attached.enter_context(using_device(self.settings.device))
        if self.settings.ray_address and not self.catalog.cluster:
            self._join_cluster()
        self.catalog.open()
        if self.settings.demo:
            load_demo(self.catalog)
        self._background.start()
        self._replayer.start()

    def _join_cluster(self) -> None:
        with ExitStack() as joined:
            address = joined.enter_context(with_cluster(self.settings)).ray_address
            # Imported here, so that without an address Ray is never loaded.
            from vicino.cluster.coordinator import Coordinator

            self.catalog.cluster = joined.enter_context(Coordinator(self.catalog, address or ""))
            self._attached.push(joined.pop_all())

    def close(self) -> None:
        self._replayer.stop()
        self._background.stop()
        self._attached.close()
        self.catalog.database.close()
        self._serving.release()

    @property
    def state(self) -> State:
        return self.catalog.state

    @property
    def store_is_up(self) -> bool:
        return not self.catalog.store_problem

    def catch_up(self, min_version: int = 0, name: str | None = None) -> None:
        """See every write that another process on this data folder has acknowledged, and at least `min_version`.

        A query gives its dataset's name, and then waits for no other dataset. It reads `catalog.state_for(name)`.
        """
        self.catalog.catch_up(name)
        for pause in pauses_until_version(self.catalog, min_version, name):
            time.sleep(pause)

    def search(
        self, name: str, vectors: Inputs | None, options: SearchOptions, sparse: SparseInputs | None = None
    ) -> Neighbors:
        """The `neighbors` query for a batch, with no dictionary made for each neighbour."""
        if options.radius is not None or options.include:
            raise InvalidError("radius and include give answers that fit no array; ask neighbors_batch for them")
        snapshot = self.catalog.state_for(name).snapshot(name)
        queries = batch_of(snapshot, vectors, "vectors", sparse, "queries")
        found, count = finish(find(snapshot, None, queries, options)), len(queries.raw)
        shape = count, -1 if count else 0
        ids = snapshot.table.ids.of_rows(found.rows)
        id_array = objects(ids) if str in map(type, ids) else np.array(ids, np.int64)
        return Neighbors(found.distances.reshape(shape), id_array.reshape(shape))

    def create_dataset(self, request: CreateDataset) -> DatasetInfo:
        settings = DatasetSettings(**{field: getattr(request, field) for field in DatasetSettings.model_fields})
        datasets.create(self.catalog, request.name, settings)
        return self.describe_dataset(request.name)

    def list_datasets(self) -> DatasetList:
        state = self.state
        return DatasetList(
            datasets=[describe(each, state.stamp.version) for _, each in sorted(state.snapshots.items())]
        )

    def describe_dataset(self, name: str) -> DatasetInfo:
        state = self.state
        return describe(state.snapshot(name), state.stamp.version)

    def is_built(self, name: str) -> bool:
        """Whether the build that was last asked for has ended, well or badly."""
        self.catch_up()
        return is_built(self.state.snapshot(name))

    def _once_built(self, name: str, wait: float) -> DatasetInfo:
        # By its own name, since an alias may move during the wait.
        name = self.state.snapshot(name).head.name
        for pause in pauses_within(wait):
            if self.is_built(name):
                break
            time.sleep(pause)
        return self.describe_dataset(name)

    def change_dataset(self, name: str, request: ChangeDataset, wait: float = 0) -> DatasetInfo:
        datasets.change(self.catalog, name, request)
        return self._once_built(name, wait)

    def build_dataset(self, name: str, request: BuildRequest, wait: float = 0) -> DatasetInfo:
        datasets.build(self.catalog, name, request.refit)
        return self._once_built(name, wait)

    def drop_dataset(self, name: str) -> None:
        datasets.drop(self.catalog, name)

    def list_aliases(self) -> Aliases:
        return aliases.listed(self.state)

    def change_aliases(self, request: ChangeAliases) -> Aliases:
        return aliases.change(self.catalog, request)

    def write_points(self, name: str, request: WritePoints) -> Written:
        return Write(name, request.mode).carry_out(self.catalog, request.points)

    def patch_points(self, name: str, request: PatchPoints) -> Written:
        return Write(name, "patch").carry_out(self.catalog, request.points)

    def delete_points(self, name: str, request: DeletePoints) -> Deleted:
        return points.delete(self.catalog, name, request)

    def get_points(self, name: str, request: GetPoints) -> Rendered:
        return page(self.state.snapshot(name), request)

    def get_point(self, name: str, id: PointId) -> Rendered:
        snapshot = self.state.snapshot(name)
        return points_at(snapshot, rows_of(snapshot, [id]))[0]

    def map_points(self, name: str, request: MapRequest) -> Rendered:
        return map_of(self.state.snapshot(name), request)

    def import_file(
        self, name: str, file: IO[bytes], media_type: str, options: ImportOptions, checkpoint: Checkpoint = carry_on
    ) -> Imported | ImportPreview:
        with self._opened(file, media_type, options, checkpoint) as source:
            return import_file(self.catalog, name, source, options)

    def export_file(self, name: str, format: ExportFormat) -> tuple[str, Iterator[bytes]]:
        """A name for the file, and its pieces."""
        snapshot = self.state.snapshot(name)
        return f"{snapshot.head.name}.{format}", export(snapshot, format)

    def recall(self, name: str, request: RecallRequest, checkpoint: Checkpoint = carry_on) -> RecallReport:
        return measure_recall(self.state.snapshot(name), request, checkpoint)

    def compare(self, name: str, request: CompareRequest, checkpoint: Checkpoint = carry_on) -> Comparison:
        return compare_indexes(self.state.snapshot(name), request, checkpoint)

    @contextmanager
    def _opened(
        self, file: IO[bytes], media_type: str, options: ReadOptions, checkpoint: Checkpoint
    ) -> Iterator[Source]:
        upload = Upload(file, options, self.catalog.folder.root, self.settings.max_import_mb, checkpoint)
        with upload.resources:
            yield open_source(upload, media_type)

    def predict_file(
        self,
        name: str,
        file: IO[bytes],
        media_type: str,
        options: PredictOptions,
        out: IO[bytes],
        checkpoint: Checkpoint = carry_on,
    ) -> Predicted:
        snapshot = self.state.snapshot(name)
        with self._opened(file, media_type, options, checkpoint) as source:
            return write_predictions(source, snapshot, options, out)

    def evaluate_file(
        self,
        name: str,
        file: IO[bytes],
        media_type: str,
        options: EvaluateFileOptions,
        checkpoint: Checkpoint = carry_on,
    ) -> Evaluation:
        snapshot = self.state.snapshot(name)
        request = request_of(options, snapshot)
        task, _ = task_and_rows(snapshot, request.task, request.scoring, "evaluate")
        with self._opened(file, media_type, options, checkpoint) as source:
            test = questions_in(source, snapshot, answer_field(task))
        return self._evaluate(snapshot, request, checkpoint, test)

    def evaluate(self, name: str, request: EvaluateRequest, checkpoint: Checkpoint = carry_on) -> Evaluation:
        return self._evaluate(self.state.snapshot(name), request, checkpoint)

    def _evaluate(
        self, snapshot: Snapshot, request: EvaluateRequest, checkpoint: Checkpoint, test: Questions | None = None
    ) -> Evaluation:
        evaluation = evaluate(snapshot, request, checkpoint, test)
        if request.apply:
            checkpoint()
            # By its own name, since an alias may have moved to another dataset meanwhile.
            changes = settings_of(evaluation.best, request.p or snapshot.settings.p, snapshot.settings)
            datasets.change(self.catalog, snapshot.head.name, changes)
            evaluation.applied = True
        return evaluation

    def tune(self, name: str, request: TuneRequest, checkpoint: Checkpoint = carry_on) -> Tuning:
        # Imported here, since a process that only serves has no other use for SciPy's optimisers.
        from vicino.tuning.tune import tune

        snapshot = self.state.snapshot(name)
        tuning, name = tune(snapshot, request, checkpoint), snapshot.head.name
        if request.apply and tuning.better:
            checkpoint()
            now = self.state.snapshot(name)
            if (now.head.uid, now.settings) != (snapshot.head.uid, snapshot.settings):
                raise ConflictError(f"{quoted(name)} was changed during the tuning, so nothing was applied; tune again")
            datasets.change(self.catalog, name, ChangeDataset.model_validate(tuning.settings))
            tuning.applied = True
            if not self._reaches_wanted_space(name, request.seconds - tuning.seconds, checkpoint):
                tuning.warnings.append("Queries use the old distance until the dataset's status is ready.")
        return tuning

    def _reaches_wanted_space(self, name: str, seconds: float, checkpoint: Checkpoint) -> bool:
        """Wait while a large dataset still answers in its old space, which it does until its index is built anew."""
        for pause in chain(pauses_within(seconds), [0]):
            checkpoint()
            self.catch_up()
            snapshot = self.state.snapshot(name)
            if snapshot.searched().space.key == snapshot.wanted_space.key:
                return True
            time.sleep(pause)
        return False

    def diagnose(self, name: str, checkpoint: Checkpoint = carry_on) -> Diagnosis:
        return diagnose(self.state.snapshot(name), checkpoint)

    def outliers(self, name: str, request: OutliersRequest, checkpoint: Checkpoint = carry_on) -> Outliers:
        return outliers_of(self.state.snapshot(name), request, checkpoint)

    def duplicates(self, name: str, request: DuplicatesRequest, checkpoint: Checkpoint = carry_on) -> Duplicates:
        return duplicates_of(self.state.snapshot(name), request, checkpoint)

    def stats(self, name: str) -> Stats:
        # The single queries are listed even before their first request, so a dashboard finds them.
        always = [operation.name for operation in OPERATIONS.values() if operation.answerer]
        return stats_of(self.state.snapshot(name), self.counters, always)

    def metrics(self) -> bytes:
        """In Prometheus's text format."""
        return metrics_text(self.state, self.counters, self.refusals, self.store_is_up)
