"""The client's operations on whole datasets."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from vicino.client.inputs import Rows, is_frame, rows_of
from vicino.client.operations import Calls, operation, path_of
from vicino.client.options import Changes, Settings
from vicino.client.sparse_inputs import split_parts
from vicino.client.transport import Attached, Call
from vicino.messages.aliases import Aliases
from vicino.messages.comparison import Comparison
from vicino.messages.datasets import DatasetInfo, DatasetList
from vicino.messages.oddities import Duplicates, Outliers
from vicino.messages.quality import Diagnosis, Evaluation, RecallReport, Stats
from vicino.messages.tuning import Tuning


def rows_for(name: str, data: Any) -> Calls[Rows]:
    features = DatasetInfo.model_validate((yield Call("GET", path_of(name)))).features if is_frame(data) else None
    return rows_of(data, features)


class DatasetOperations:
    @operation
    def create(self, name: str, **settings: Unpack[Settings]) -> Calls[DatasetInfo]:
        return DatasetInfo.model_validate(
            (yield Call("POST", "/v1/datasets", {"name": name, **settings}, repeatable=False))
        )

    @operation
    def datasets(self) -> Calls[list[DatasetInfo]]:
        return DatasetList.model_validate((yield Call("GET", "/v1/datasets"))).datasets

    @operation
    def describe(self, name: str) -> Calls[DatasetInfo]:
        return DatasetInfo.model_validate((yield Call("GET", path_of(name))))

    @operation
    def change(self, name: str, *, wait: float = 3_600, **settings: Unpack[Changes]) -> Calls[DatasetInfo]:
        """Returns when the new index is built, or after `wait` seconds with the status `building`."""
        return DatasetInfo.model_validate((yield Call("PATCH", path_of(name), settings, {"wait": wait}, slow=True)))

    @operation
    def build(self, name: str, *, refit: bool = False, wait: float = 3_600) -> Calls[DatasetInfo]:
        """Returns when every point is indexed, or after `wait` seconds with the status `building`."""
        call = Call("POST", path_of(name, "build"), {"refit": refit}, {"wait": wait}, slow=True)
        return DatasetInfo.model_validate((yield call))

    @operation
    def drop(self, name: str) -> Calls[None]:
        yield Call("DELETE", path_of(name), repeatable=False)

    @operation
    def aliases(self) -> Calls[dict[str, str]]:
        return Aliases.model_validate((yield Call("GET", "/v1/aliases"))).aliases

    @operation
    def set_aliases(self, aliases: Mapping[str, str], *, remove: Sequence[str] = ()) -> Calls[Aliases]:
        """Point each alias at its dataset, and remove others, in one transaction."""
        call = Call("POST", "/v1/aliases", {"set": dict(aliases), "remove": remove}, repeatable=False)
        return Aliases.model_validate((yield call))

    @operation
    def recall(self, /, name: str, queries: Any = None, **options: Any) -> Calls[RecallReport]:
        attached = None if queries is None else Attached("queries", (yield from rows_for(name, queries)))
        call = Call("POST", path_of(name, "recall"), options, slow=True, attached=attached)
        return RecallReport.model_validate((yield call))

    @operation
    def compare(self, /, name: str, indexes: Sequence[Any] | None = None, **options: Any) -> Calls[Comparison]:
        """Try indexes on a sample. `change(name, index=result.index.model_dump())` then switches to one."""
        call = Call("POST", path_of(name, "compare"), {"indexes": indexes, **options}, slow=True)
        return Comparison.model_validate((yield call))

    @operation
    def evaluate(self, /, name: str, **options: Any) -> Calls[Evaluation]:
        return Evaluation.model_validate((yield Call("POST", path_of(name, "evaluate"), options, slow=True)))

    @operation
    def tune(self, /, name: str, **options: Any) -> Calls[Tuning]:
        """Learn the distance. `change(name, **tuning.undo)` takes back what `apply=True` did."""
        call = Call("POST", path_of(name, "tune"), options, repeatable=not options.get("apply"), slow=True)
        return Tuning.model_validate((yield call))

    @operation
    def diagnose(self, name: str) -> Calls[Diagnosis]:
        return Diagnosis.model_validate((yield Call("GET", path_of(name, "diagnose"), slow=True)))

    @operation
    def outliers(self, /, name: str, queries: Any = None, **options: Any) -> Calls[Outliers]:
        """The strangest stored points, or with `queries` the score of each of those."""
        queries, sparse = split_parts(queries)
        options |= {sparse.batch_field: sparse.written()} if sparse else {}
        attached = None if queries is None else Attached("vectors", (yield from rows_for(name, queries)))
        call = Call("POST", path_of(name, "outliers"), options, slow=True, attached=attached)
        return Outliers.model_validate((yield call))

    @operation
    def duplicates(self, /, name: str, **options: Any) -> Calls[Duplicates]:
        return Duplicates.model_validate((yield Call("POST", path_of(name, "duplicates"), options, slow=True)))

    @operation
    def stats(self, name: str) -> Calls[Stats]:
        return Stats.model_validate((yield Call("GET", path_of(name, "stats"))))
