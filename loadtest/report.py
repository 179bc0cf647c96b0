"""`python -m loadtest.report`: turn the benchmark's raw figures into Markdown tables and plots."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from loadtest.benchmark.results import Record, Result, Table, results_folder
from loadtest.benchmark.sections import SECTIONS
from loadtest.benchmark.walk import Walk

Records = dict[str, Record[Result]]


def read_records(folder: Path) -> Records:
    generic: Any = Record
    paths = {name: folder / f"{name}.json" for name in SECTIONS}
    return {
        name: generic[SECTIONS[name].result].model_validate_json(path.read_bytes())
        for name, path in paths.items()
        if path.exists()
    }


def _tables(records: Records) -> Iterator[Table]:
    """The targets, and then each section's figures. Tables of one title are joined."""
    targets = [target for record in records.values() for target in record.result.targets()]
    yield Table(
        "Targets",
        ["work", "target", "measured", "", "figures"],
        [[each.work, each.wanted, each.reached, "met" if each.met else "**missed**", each.detail] for each in targets],
    )
    joined: dict[str, Table] = {}
    for table in (table for record in records.values() for table in record.result.tables()):
        joined.setdefault(table.title, table._replace(rows=[])).rows.extend(table.rows)
    yield from joined.values()


def _plots(walk: Walk, out: Path) -> Iterator[str]:
    if not find_spec("matplotlib"):
        yield "No plots were drawn: matplotlib is not installed.\n"
        return
    from loadtest.benchmark.plots import draw

    for name in walk.curves:
        draw(walk.best_curves(name), f"{name}, {walk.points[name]:,} points", out / f"recall-{name}.svg")
        yield f"![Recall against queries a second on {name}](recall-{name}.svg)\n"


def _circumstances(records: Records) -> Iterator[str]:
    runs: dict[str, list[str]] = {}
    for name, record in records.items():
        versions = ", ".join(f"{package} {version}" for package, version in record.versions.items())
        size = "" if record.scale == 1 else f"**at {record.scale:g} of the full size**; "
        runs.setdefault(f"{size}{record.machine}; {record.at:%Y-%m-%d}, commit {record.commit}; {versions}", []).append(
            name
        )
    yield from (f"{', '.join(names)}: {run}" for run, names in runs.items())
    yield from (f"{name}: {note}" for name, record in records.items() for note in record.notes)
    if missing := [name for name in SECTIONS if name not in records]:
        yield f"not run: {', '.join(missing)}"


def main(
    out: Annotated[Path, typer.Option(help="The folder to write results.md and the plots to.")] = Path(
        "docs/benchmarks"
    ),
    results: Annotated[Path | None, typer.Option(help="The raw figures.", show_default="the last full run's")] = None,
) -> None:
    """Write the tables and plots of whichever sections have been run."""
    folder = results or results_folder()
    if not (records := read_records(folder)):
        raise SystemExit(f"{folder} holds no results: run python -m loadtest.benchmark first")
    out.mkdir(parents=True, exist_ok=True)
    parts = ["# Benchmark results\n", "Written by `python -m loadtest.report`.\n"]
    parts += [table.markdown() for table in _tables(records)]
    if "walk" in records and isinstance(walk := records["walk"].result, Walk):
        parts += ["### Recall against throughput\n", *_plots(walk, out)]
    parts += ["### Runs\n", *(f"- {line}" for line in _circumstances(records))]
    (out / "results.md").write_text("\n".join(parts) + "\n")
    print(f"Wrote {out / 'results.md'}")


if __name__ == "__main__":
    typer.run(main)
