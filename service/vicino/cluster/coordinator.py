"""Keeping a server's sets of shards in step with its datasets' settings. Ray places and restarts the actors."""

import logging
import secrets
import threading
import time
from typing import Self
from weakref import WeakValueDictionary

from vicino.builds.status import build_status
from vicino.catalog.catalog import Catalog
from vicino.cluster import ray_adapter
from vicino.cluster.actor_set import ActorSet, wait_for
from vicino.cluster.follower import Assignment
from vicino.snapshot.shard_protocol import ShardReport
from vicino.snapshot.snapshot import Snapshot
from vicino.store.part import Part
from vicino.store.records import Head, Stamp

_log = logging.getLogger(__name__)
# Reports come often while someone may be waiting for a build.
_BUSY_SECONDS, _IDLE_SECONDS = 0.1, 1.0
_LEAVING_SECONDS = 5.0
# Even an empty shard takes 170 MB, so one careless setting could otherwise exhaust the machines.
_SHARDS_A_CORE = 4
# A query that began on an earlier set has this long to finish.
_GRACE_SECONDS = 3.0


class DatasetShards:
    """A set for the number of shards in the settings, and until that is ready, the one that served before."""

    def __init__(self, catalog: Catalog, store: str, head: Head) -> None:
        self._catalog, self._store, self._head = catalog, store, head
        self.sets: dict[int, ActorSet] = {}
        self._serving: ActorSet | None = None
        self._unwanted_since: dict[int, float] = {}

    def _set_of(self, count: int) -> ActorSet:
        if (known := self.sets.get(count)) is None:
            where = self._catalog.folder.root, self._catalog.database.url
            parts = (Part(self._head.uid, number, count) for number in range(count))
            made = ActorSet(self._head.name, [Assignment(self._store, part, *where) for part in parts])
            known = self.sets.setdefault(count, made)
        return known

    def serving(self, count: int) -> ActorSet:
        return self._serving or self._set_of(count)

    def reports(self, count: int) -> list[ShardReport]:
        wanted, serving = self._set_of(count), self._serving
        return wanted.reports + (serving.reports if serving and serving is not wanted else [])

    def give_up(self) -> list[ActorSet]:
        sets, self.sets, self._serving = list(self.sets.values()), {}, None
        return sets

    def steer(self, count: int) -> list[ActorSet]:
        """Switch to the set of this count if it is ready, and give up the sets that have no more use."""
        wanted, serving, now = self._set_of(count), self._serving, time.monotonic()
        is_loaded = all(report.info.state == "serving" for report in wanted.reports)
        # Until its indexes are built, a new set could only scan.
        is_built = all(each.status != "building" or (each.in_use and each.in_use.segments) for each in wanted.reports)
        if is_loaded and (is_built or not serving or any(each.info.state != "serving" for each in serving.reports)):
            self._serving = wanted
        unwanted = [each for each, actors in self.sets.copy().items() if actors not in (wanted, self._serving)]
        self._unwanted_since = {each: self._unwanted_since.get(each, now) for each in unwanted}
        return [self.sets.pop(each) for each, since in self._unwanted_since.items() if now - since > _GRACE_SECONDS]


class Coordinator:
    def __init__(self, catalog: Catalog, address: str) -> None:
        self._catalog, self._address, self._server = catalog, address, secrets.token_hex(8)
        # By the uids of store and dataset. A link lasts while a snapshot has it, or `_tended` does.
        self._datasets = WeakValueDictionary[tuple[str, str], DatasetShards]()
        self._tended: dict[tuple[str, str], DatasetShards] = {}
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)
        self._has_connected = False

    def __enter__(self) -> Self:
        self._has_connected = ray_adapter.connect(self._address)
        self._thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._stopped.set()
        self._thread.join()
        sets = [actors for shards in self._tended.values() for actors in shards.sets.values()]
        wait_for([pending for actors in sets for pending in actors.leave(self._server)], _LEAVING_SECONDS)
        if self._has_connected:
            ray_adapter.disconnect()

    def most_shards(self) -> int:
        return _SHARDS_A_CORE * ray_adapter.cores()

    def shards_of(self, stamp: Stamp, head: Head) -> DatasetShards:
        return self._datasets.setdefault((stamp.uid, head.uid), DatasetShards(self._catalog, stamp.uid, head))

    def _run(self) -> None:
        looked_at, is_busy, seen, last_problem = 0.0, False, self._catalog.state, None
        while not self._stopped.wait(_BUSY_SECONDS):
            if is_busy or seen is not self._catalog.state or time.monotonic() - looked_at > _IDLE_SECONDS:
                looked_at, seen = time.monotonic(), self._catalog.state
                try:
                    is_busy = self._step(
                        seen.stamp, [each for each in seen.snapshots.values() if each.segment_set.is_remote]
                    )
                except Exception as error:
                    if str(error) != last_problem:
                        _log.warning("the shards cannot be looked after just now: %s", error)
                    last_problem = str(error)

    def _step(self, stamp: Stamp, sharded: list[Snapshot]) -> bool:
        """Whether some shard is at work."""
        living = {(stamp.uid, snapshot.head.uid): snapshot for snapshot in sharded}
        asked, left = [], []
        for key in self._tended.keys() - living:
            left += self._tended.pop(key).give_up()
        for key, snapshot in living.items():
            shards = self._tended[key] = self.shards_of(stamp, snapshot.head)
            left += shards.steer(snapshot.settings.shards or 1)
            for actors in list(shards.sets.values()):
                actors.ask_for_reports(self._server, snapshot.head.version, snapshot.requested_build)
                asked.append(actors)
        for actors in left:
            actors.leave(self._server)
        deadline = time.monotonic() + _BUSY_SECONDS
        for actors in asked:
            actors.take_reports(deadline)
        return any(build_status(snapshot).status == "building" for snapshot in sharded)
