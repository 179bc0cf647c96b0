"""pyproject.toml declares what the package imports, with bounds that the pinned versions meet."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [line for extra, lines in PROJECT["optional-dependencies"].items() if extra != "dev" for line in lines]
DECLARED = {canonicalize_name(each.name): each for each in map(Requirement, PROJECT["dependencies"] + EXTRAS)}


def imported_packages():
    for path in (ROOT / "service").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    distributions = packages_distributions()
    undeclared = [
        package
        for package in set(imported_packages()) - sys.stdlib_module_names - {"vicino"}
        if not DECLARED.keys() & map(canonicalize_name, distributions.get(package, [package]))
    ]
    assert undeclared == []


def test_the_pinned_versions_lie_within_the_declared_bounds():
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
    pins = {canonicalize_name(name): version for name, version in pins.items()}
    assert pins.keys() >= {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    assert [name for name in DECLARED.keys() & pins if pins[name] not in DECLARED[name].specifier] == []
