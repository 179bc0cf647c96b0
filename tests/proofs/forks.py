"""Servers that start in a moment, since they are forked from a process that has done the imports."""

import multiprocessing
import os
import runpy
import sys
from importlib import import_module
from pkgutil import iter_modules
from types import MappingProxyType

from tests.servers import STARTUP_SECONDS, Server, eventually
from vicino.api import routes

# A tail is full at 35 narrow points or 3 wide ones, and segments are merged late and up to 700 points.
MANY_SEGMENTS = {
    "vicino.builds.merge_policy._TAIL_VALUES": 3_000,
    "vicino.builds.merge_policy._FIRST_NEWER_SHARE": 0.6,
    "vicino.builds.merge_policy._LATER_NEWER_SHARE": 0.6,
    "vicino.builds.merge_policy._LARGEST_MERGE_ROWS": 700,
}
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("pytest", __name__, "vicino.cli", "vicino.server.run", "vicino.api.app", "vicino.indexes.hnsw.build"),
        *("uvloop", "psycopg", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite", "alembic.command"),
        *(module.name for module in iter_modules(routes.__path__, f"{routes.__name__}.")),
    ]
)


def _serve(arguments, log, variables, constants):
    for name, value in constants.items():
        module, _, constant = name.rpartition(".")
        assert hasattr(import_module(module), constant)
        setattr(import_module(module), constant, value)
    for name in [name for name in os.environ if name.startswith("VICINO_")]:
        del os.environ[name]
    os.environ.update(variables)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = arguments
    runpy.run_module("vicino", run_name="__main__")


class _Process(_CONTEXT.Process):
    """With the two methods of `Popen` that a `Process` lacks."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=60):
        eventually(lambda: self.exitcode is not None, timeout)


class ForkedServer(Server):
    constants = MappingProxyType({})
    """Thresholds to set in the server, by dotted name, so that a small dataset goes through what a large one does."""

    def start(self, wait=True):
        self.process = _Process(target=_serve, args=(self.command[2:], self.log, self.env, dict(self.constants)))
        self.process.start()
        if wait:
            eventually(self.is_ready, STARTUP_SECONDS)
        return self
