"""What a start leaves out, so as to be quick, is there when it is needed."""

import re
import subprocess
import sys

import numba
import numpy as np
from typer.testing import CliRunner

from vicino.cli import app
from vicino.kernels.bits import count_bits


def test_the_list_of_commands_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "vicino", "--help"]
    imported = set(re.findall(r"\| +(\w+)$", subprocess.run(command, capture_output=True, text=True).stderr, re.M))
    assert "typer" in imported
    assert not imported & {"httpx", "numpy", "pydantic"}


def test_every_listed_command_has_its_own_options():
    for command in app.registered_commands:
        shown = CliRunner().invoke(app, [command.name, "--help"]).output
        assert re.search("--url|--data-dir", shown), command.name


def test_a_new_kernel_may_call_one_from_the_cache():
    """As happens when the first compilation was cut short."""
    bits = np.array([0b1011], np.uint64)
    assert numba.njit(lambda bits: count_bits(bits, 1, 64))(bits) == 2
