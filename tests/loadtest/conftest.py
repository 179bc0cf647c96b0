import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def bench_data(tmp_path, monkeypatch):
    folder = tmp_path / "bench"
    folder.mkdir()
    monkeypatch.setenv("VICINO_BENCH_DATA", str(folder))
    return folder


@pytest.fixture
def start_tool(monkeypatch):
    """Starts `python -m loadtest.NAME` as a user would."""
    monkeypatch.delenv("VICINO_API_KEY", raising=False)
    started = []

    def start(name, *arguments):
        command = [sys.executable, "-m", f"loadtest.{name}", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.terminate()


@pytest.fixture
def tool(start_tool):
    """Runs one to its end."""

    def run(name, *arguments):
        process = start_tool(name, *arguments)
        output, errors = process.communicate(timeout=600)
        assert "Traceback" not in errors, errors
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    return run
