"""The two things that a dataset can predict."""

from typing import Any, Literal, NamedTuple

from vicino.arrays import Floats, Ints
from vicino.errors import InvalidError
from vicino.messages.quality import Task
from vicino.snapshot.snapshot import Snapshot
from vicino.sparse_rows import SparseRows

AnswerField = Literal["label", "target"]


class Questions(NamedTuple):
    """Raw rows that are not stored, each one's true label or target, and what was doubtful in them."""

    raw: Floats
    answers: list[Any]
    warnings: list[str]
    sparse: SparseRows | None = None


def answer_field(task: Task) -> AnswerField:
    return "label" if task == "classify" else "target"


def answered_rows(snapshot: Snapshot, task: Task | None, verb: str) -> tuple[Task, Ints]:
    """The task that was asked for or that the points suggest, and the rows that have its answer."""
    table = snapshot.table
    labelled, targeted = table.rows_in(table.live & table.labelled), table.rows_in(table.live & table.targeted)
    task = task or ("classify" if len(labelled) else "regress")
    rows = labelled if task == "classify" else targeted
    if not len(rows):
        lacking = "label or a target" if not len(labelled) + len(targeted) else f"{answer_field(task)} to {task} by"
        raise InvalidError(f"there is nothing to {verb}, since no point has a {lacking}")
    return task, rows
