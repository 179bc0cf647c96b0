"""Driving wrk, the reference load generator."""

import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from loadtest.servers import Cores, pinned

_SCRIPT = Path(__file__).with_suffix(".lua")


class WrkResult(NamedTuple):
    requests: int
    seconds: float
    errors: int
    p50_ms: float
    p95_ms: float
    p99_ms: float
    cpu_share: float
    """Of one core, taken by wrk itself."""

    @property
    def per_second(self) -> float:
        """Successful requests only."""
        return (self.requests - self.errors) / self.seconds


def installed() -> bool:
    return shutil.which("wrk") is not None


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(url: str, bodies: Iterable[Any], seconds: int = 3, connections: int = 16, cores: Cores = None) -> WrkResult:
    """POST the JSON values in `bodies` to the URL, round and round, from one thread."""
    if not installed():
        raise SystemExit("wrk is not installed: run 'sudo apt install wrk'")
    with tempfile.NamedTemporaryFile() as lines, pinned(cores):
        lines.writelines(orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n" for body in bodies)
        lines.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", f"--script={_SCRIPT}"]
        cpu_before = _children_cpu_seconds()
        totals = orjson.loads(subprocess.check_output(["wrk", *options, url, "--", lines.name]).splitlines()[-1])
    return WrkResult(**totals, cpu_share=(_children_cpu_seconds() - cpu_before) / totals["seconds"])
