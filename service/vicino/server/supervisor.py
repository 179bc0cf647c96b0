"""Several workers on one socket, each replaced when it dies.

They are forked once the code and the kernels are loaded, so they share that memory, which is most of what a spawned
worker would add. That is safe because this process runs no query or build, and so starts no OpenMP or other threads.
"""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

_log = logging.getLogger(__name__)
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_TICK_SECONDS = 0.1
# A worker that cannot start must not be forked again in a tight loop.
_RESTART_SECONDS = 0.5


class Supervisor:
    def __init__(self, listener: socket.socket, work: Callable[[], None]) -> None:
        self._listener, self._work, self._stopping = listener, work, False
        # Only this process keeps the writing end, so a worker reads the end of the file when it dies, even by SIGKILL.
        self._lifeline, self._held_end = os.pipe()

    def _end_with_supervisor(self) -> None:
        os.read(self._lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def _be_a_worker(self) -> None:
        os.close(self._held_end)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        threading.Thread(target=self._end_with_supervisor, daemon=True).start()
        self._work()

    def _fork(self) -> BaseProcess:
        worker = multiprocessing.get_context("fork").Process(target=self._be_a_worker)
        # Until the worker has dropped this process's handlers, they would swallow a signal meant for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            worker.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        return worker

    def _stop(self, *_signal: object) -> None:
        self._stopping = True

    def run(self, count: int) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, self._stop)
        # A collection writes to every object that it visits, which would give each worker its own copy.
        gc.freeze()
        workers = [self._fork() for _ in range(count)]
        while not self._stopping:
            wait([worker.sentinel for worker in workers], _TICK_SECONDS)
            for at, worker in enumerate(workers):
                if not worker.is_alive() and not self._stopping:
                    _log.warning("worker %s ended with status %s, and is replaced", worker.pid, worker.exitcode)
                    time.sleep(_RESTART_SECONDS)
                    workers[at] = self._fork()
        # While this copy of the socket stays open, new callers connect and then wait for a worker that never comes.
        self._listener.close()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()
