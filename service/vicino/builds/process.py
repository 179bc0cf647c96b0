"""A low-priority child process that runs long builds, and its parent's handle on it.

They exchange lines of JSON. The child ends when its input closes, so it cannot outlive its parent.
"""

import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path

from pydantic import BaseModel

from vicino.builds.job import Job
from vicino.builds.segment_builder import build_segment
from vicino.errors import VicinoError
from vicino.features.term_fit import WITH_CONTENT
from vicino.store.disk.folder import DataFolder
from vicino.store.disk.manifest import SegmentInfo
from vicino.store.sql.database import Database

# Low, but not the lowest, so that a build still advances on a machine that queries keep busy.
NICENESS = 10


class Order(BaseModel):
    data_dir: Path
    database_url: str | None
    path: Path
    job: Job


class Report(BaseModel):
    """Progress, or with `done` the outcome."""

    progress: float = 0.0
    done: bool = False
    segment: SegmentInfo | None = None
    error: str | None = None


def reason_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"the segment could not be written: {error.strerror}"
    if isinstance(error, VicinoError):
        return error.detail
    return f"{type(error).__name__}: {error}"


class BuildProcess:
    """`report` is the child's latest report on the current job. `woken` is set when the job ends."""

    def __init__(self, woken: threading.Event) -> None:
        self.report, self._woken = Report(done=True), woken
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        os.setpriority(os.PRIO_PROCESS, self._process.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS)
        self._orders = queue.SimpleQueue[bytes | None]()
        self._relay = threading.Thread(target=self._exchange, name="build relay", daemon=True)
        self._relay.start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def start(self, order: Order) -> None:
        self.report = Report()
        self._orders.put(order.model_dump_json(context=WITH_CONTENT).encode() + b"\n")

    def _exchange(self) -> None:
        process = self._process
        assert process.stdin
        assert process.stdout
        with process.stdin, process.stdout:
            while order := self._orders.get():
                try:
                    while order:
                        order = order[process.stdin.write(order) :]
                    while not (report := Report.model_validate_json(process.stdout.readline())).done:
                        self.report = report
                except (OSError, ValueError):
                    process.kill()
                    report = Report(done=True, error=_death_of(process.wait()))
                self.report = report
                self._woken.set()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._orders.put(None)
        self._relay.join()


def _death_of(status: int) -> str:
    if status == -signal.SIGKILL:
        return "the build process was killed, as happens when memory runs out"
    return f"the build process ended with status {status}"


def _tell(report: Report) -> None:
    print(report.model_dump_json(), flush=True)


def _carry_out(orders: "queue.SimpleQueue[Order]") -> None:
    while True:
        order = orders.get()
        try:
            database = Database(DataFolder(order.data_dir), order.database_url)
            try:
                segment = build_segment(database, order.path, order.job, lambda share: _tell(Report(progress=share)))
            finally:
                database.close()
            _tell(Report(done=True, segment=segment))
        except Exception as error:
            _tell(Report(done=True, error=reason_of(error)))


def _serve_parent() -> None:
    # Ctrl-C reaches the whole process group, and it is the parent's to decide what happens then.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    orders = queue.SimpleQueue[Order]()
    threading.Thread(target=_carry_out, args=(orders,), daemon=True).start()
    for line in sys.stdin.buffer:
        orders.put(Order.model_validate_json(line))
    os._exit(0)


if __name__ == "__main__":
    _serve_parent()
