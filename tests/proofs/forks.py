"""Servers that start in a moment, since they are forked from a process that has done the imports."""

import multiprocessing
import os
import runpy
import sys
from pkgutil import iter_modules

from tests.servers import STARTUP_SECONDS, Server, eventually
from vicino.api import routes

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("pytest", __name__, "vicino.cli", "vicino.server.run", "vicino.api.app", "vicino.indexes.hnsw.build"),
        *("uvloop", "psycopg", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite", "alembic.command"),
        *(module.name for module in iter_modules(routes.__path__, f"{routes.__name__}.")),
    ]
)


def _serve(arguments, log, variables):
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
    def start(self, wait=True):
        self.process = _Process(target=_serve, args=(self.command[2:], self.log, self.env))
        self.process.start()
        if wait:
            eventually(self.is_ready, STARTUP_SECONDS)
        return self
