"""Running the code of a checkout of Vicino, this one or another, in processes of its own."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

import orjson

from loadtest.servers import Cores, Vicino, pinned

_WALKER = Path(__file__).with_name("walker.py")


class Walker(NamedTuple):
    """The pipes to a process that runs `walker.py`."""

    requests: IO[bytes]
    replies: IO[bytes]

    def search(self, set_name: str, k: int, ef: int) -> tuple[float, list[list[int]]]:
        """The seconds that all of the set's queries took, and the rows that they found."""
        self.requests.write(orjson.dumps([set_name, k, ef]) + b"\n")
        self.requests.flush()
        if not (reply := self.replies.readline()):
            raise RuntimeError("the process that searches the graphs failed; its error is printed above")
        seconds, rows = orjson.loads(reply)
        return seconds, rows


class Checkout(NamedTuple):
    """Its code runs on the Python and the libraries of this process."""

    root: Path

    def commit(self) -> str:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True).stdout.strip()

    def _env(self) -> dict[str, str]:
        # Without this check, Python would quietly fall back on the installed package.
        if not (self.root / "service" / "vicino").is_dir():
            raise SystemExit(f"{self.root} is not a checkout of Vicino: it has no service/vicino")
        return {"PYTHONPATH": f"{self.root / 'service'}{os.pathsep}{self.root}"}

    def server(self, data_dir: Path, cores: Cores = None) -> Vicino:
        return Vicino(data_dir, cores, env=self._env())

    @contextmanager
    def walker(self, set_files: Sequence[Path], cache: Path, cores: Cores = None) -> Iterator[Walker]:
        """It loads the graph of each set from `cache`, and first builds any that is not there."""
        # -P keeps the script's own folder off the import path.
        command = [sys.executable, "-P", _WALKER, *set_files]
        env = os.environ | self._env() | {"VICINO_BENCH_DATA": str(cache)}
        with pinned(cores):
            process = subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
        with process:
            try:
                yield Walker(cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout))
            finally:
                process.terminate()


THIS_CHECKOUT = Checkout(Path(__file__).resolve().parents[2])
