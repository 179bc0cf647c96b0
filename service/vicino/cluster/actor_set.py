"""A server's side of one set of shards: asking them, and knowing how each fares."""

import pickle
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from vicino.cluster.follower import Assignment
from vicino.cluster.ray_adapter import Actor, LostError, Pending
from vicino.cluster.shard import NotReadyError, Shard
from vicino.errors import ShardUnavailableError, UnavailableError, VicinoError, quoted
from vicino.messages.shards import ShardInfo
from vicino.snapshot.shard_protocol import PackedSeqs, Question, ShardReport, UnknownSelectionError
from vicino.store.disk.manifest import RequestedBuild

# How long a request waits for a shard that is down or loading. One that is busy with the request is waited for.
_PATIENCE_SECONDS = 10.0
_SILENT_SECONDS, _RETRY_SECONDS = 5.0, 0.1
# Each waiting request holds one of the server's few threads, which its other datasets need too.
_waiting_places = threading.BoundedSemaphore(2)


class _Link:
    """One shard's actor, and its latest report."""

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.actor: Actor | None = None
        self.report = ShardReport(ShardInfo(shard=assignment.part.number, of=assignment.part.shards, state="loading"))
        self._asked: tuple[float, Pending] | None = None
        self.down_since = 0.0

    def _note_down(self, problem: str) -> None:
        if self.report.info.state != "down":
            self.down_since = time.monotonic()
        self.report = ShardReport(self.report.info.model_copy(update={"state": "down", "problem": problem}))

    def ask_for_report(self, server: str, version: int, requested: RequestedBuild) -> None:
        try:
            self.actor = self.actor or Actor(self.assignment.name, Shard, [self.assignment])
            self._asked = self._asked or (
                time.monotonic(),
                self.actor.call_promptly("report", server, version, requested),
            )
        except LostError as error:
            self._note_down(str(error))

    def take_report(self, seconds: float) -> None:
        if not self._asked:
            return
        since, pending = self._asked
        try:
            self.report, self._asked = pending.result(seconds), None
        except TimeoutError:
            if self.report.info.state == "serving" and time.monotonic() - since > _SILENT_SECONDS:
                self._note_down("it does not answer")
        except LostError as error:
            # It may have ended for good, as after a long pause of this server, so it is looked up anew.
            self.actor = self._asked = None
            self._note_down(f"its actor died, and is being started again ({error})")


class ActorSet:
    def __init__(self, name: str, assignments: list[Assignment]) -> None:
        self.count, self._name, self._links = len(assignments), name, list(map(_Link, assignments))

    @property
    def reports(self) -> list[ShardReport]:
        return [link.report for link in self._links]

    def ask_for_reports(self, server: str, version: int, requested: RequestedBuild) -> None:
        for link in self._links:
            link.ask_for_report(server, version, requested)

    def take_reports(self, deadline: float) -> None:
        for link in self._links:
            link.take_report(max(0.0, deadline - time.monotonic()))

    def leave(self, server: str) -> list[Pending]:
        return [link.actor.call_promptly("leave", server) for link in self._links if link.actor]

    def _send(self, shard: int, pickled: bytes) -> Pending | None:
        actor = self._links[shard].actor
        return actor.call("answer", pickled) if actor else None

    def _refusal(self, shard: int, cause: Exception) -> ShardUnavailableError:
        info = self._links[shard].report.info
        kind = type(cause) if isinstance(cause, ShardUnavailableError) else ShardUnavailableError
        reason = str(cause) or info.problem or "it is starting"
        return kind(f"{info.name} of {quoted(self._name)} cannot answer just now: {reason}")

    def _outcome(self, shard: int, pending: Pending | None, patience: "_Patience") -> Any:
        """The answer, or an error as a value."""
        link = self._links[shard]
        while pending:
            try:
                return pickle.loads(pending.result(_RETRY_SECONDS * 5))
            except TimeoutError:
                if link.report.info.state != "serving" and not patience.lasts_for(link):
                    break
            except LostError as error:
                return NotReadyError(str(error))
        return NotReadyError()

    def ask(self, questions: dict[int, Question], seqs_of: Callable[[int], PackedSeqs] | None = None) -> dict[int, Any]:
        answers: dict[int, Any] = {}
        with _Patience() as patience:
            while questions:
                # Most questions are the same for every shard.
                distinct = {id(each): each for each in questions.values()}
                pickled = {key: pickle.dumps(each, pickle.HIGHEST_PROTOCOL) for key, each in distinct.items()}
                sent = {shard: self._send(shard, pickled[id(question)]) for shard, question in questions.items()}
                again, must_wait = {}, False
                for shard, question in questions.items():
                    outcome = self._outcome(shard, sent[shard], patience)
                    if isinstance(outcome, UnknownSelectionError) and question.selected and seqs_of:
                        again[shard] = question._replace(selected=question.selected._replace(seqs=seqs_of(shard)))
                    elif isinstance(outcome, NotReadyError) and patience.lasts_for(self._links[shard]):
                        again[shard], must_wait = question, True
                    elif isinstance(outcome, NotReadyError | UnavailableError):
                        raise self._refusal(shard, outcome)
                    elif isinstance(outcome, VicinoError):
                        raise outcome
                    else:
                        answers[shard] = outcome
                if must_wait:
                    time.sleep(_RETRY_SECONDS)
                questions = again
        return answers


class _Patience(ExitStack):
    """How long one request goes on waiting for shards that cannot answer."""

    def __init__(self) -> None:
        super().__init__()
        self._started, self._has_place = time.monotonic(), False

    def lasts_for(self, link: _Link) -> bool:
        since = min(self._started, link.down_since) if link.report.info.state == "down" else self._started
        if time.monotonic() - since > _PATIENCE_SECONDS:
            return False
        if not self._has_place and _waiting_places.acquire(blocking=False):
            self._has_place = True
            self.callback(_waiting_places.release)
        return self._has_place


def wait_for(pendings: list[Pending], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for pending in pendings:
        with suppress(TimeoutError, LostError):
            pending.result(max(0.0, deadline - time.monotonic()))
