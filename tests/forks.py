"""The `vicino` command in a process that starts in a moment, since it is forked from one that has done the imports."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

_COMMAND_SECONDS = 300
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", __name__, "tests.preloaded"])


def environment(variables):
    """This process's, with the test's own settings of Vicino in place of any that the developer has."""
    return {name: value for name, value in os.environ.items() if not name.startswith("VICINO_")} | variables


def _run(arguments, outputs, env, constants):
    for name, value in constants.items():
        module, _, constant = name.rpartition(".")
        assert hasattr(import_module(module), constant)
        setattr(import_module(module), constant, value)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(outputs, 1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = ["vicino", *arguments]
    runpy.run_module("vicino", run_name="__main__")


class Forked(_CONTEXT.Process):
    """Started at once, and handled as a `Popen` is. `constants` are thresholds to set in it, by dotted name."""

    def __init__(self, arguments, stdout, stderr, env, constants=()):
        super().__init__(target=_run, args=(list(map(str, arguments)), (stdout, stderr), env, dict(constants)))
        self.start()

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired("vicino", timeout)
        return self.exitcode


def run_vicino(*arguments, env=None, fresh=False):
    """As `subprocess.run`, with text captured. `fresh` starts a new interpreter, which has imported nothing."""
    env = environment(env or {})
    if fresh:
        command = [sys.executable, "-m", "vicino", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=env, timeout=_COMMAND_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = Forked(arguments, *outputs, env)
        try:
            status = process.wait(_COMMAND_SECONDS)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, status, *(path.read_text() for path in outputs))
