"""`python -m loadtest.report`: turn the benchmark's raw figures into Markdown tables and plots."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from loadtest.benchmark.results import Record, Result, Table, results_folder
from loadtest.benchmark.sections import SECTIONS
from loadtest.benchmark.walk import Walk

Records = dict[str, Record[Result]]
_INTRODUCTION = """# Benchmark results

Each heading is a section of `python -m loadtest.benchmark`, and names the machine that it ran on. Compare rates only
within a section. `python -m loadtest.report` replaces the sections that were run, and keeps the others."""


def read_records(folder: Path) -> Records:
    generic: Any = Record
    paths = {name: folder / f"{name}.json" for name in SECTIONS}
    return {
        name: generic[SECTIONS[name].result].model_validate_json(path.read_bytes())
        for name, path in paths.items()
        if path.exists()
    }


def _plots(walk: Walk, out: Path) -> Iterator[str]:
    if not find_spec("matplotlib"):
        yield "No plots were drawn: matplotlib is not installed.\n"
        return
    from loadtest.benchmark.plots import draw

    for name in walk.curves:
        draw(walk.best_curves(name), f"{name}, {walk.points[name]:,} points", out / f"recall-{name}.svg")
        yield f"![Recall against queries a second on {name}](recall-{name}.svg)\n"


def _circumstances(record: Record[Result]) -> str:
    versions = ", ".join(f"{package} {version}" for package, version in record.versions.items())
    size = "" if record.scale == 1 else f"**At {record.scale:g} of the full size.** "
    return f"{size}{record.machine}; {record.at:%Y-%m-%d}, commit {record.commit}; {versions}.\n"


def _section_text(record: Record[Result], out: Path) -> str:
    """All that the page says under a section's heading. It names its own machine, so other sections may have others."""
    rows: list[list[str | float]] = [
        [each.work, each.wanted, each.reached, "met" if each.met else "**missed**", each.detail]
        for each in record.result.targets()
    ]
    tables = [Table("Targets", ["work", "target", "measured", "", "figures"], rows), *record.result.tables()]
    parts = [_circumstances(record), *(table.markdown() for table in tables if table.rows)]
    if isinstance(record.result, Walk):
        parts += _plots(record.result, out)
    return "\n".join([*parts, *(f"Note: {note}.\n" for note in record.notes)]).strip()


def _published(page: Path) -> dict[str, str]:
    """The text under each section's heading on an earlier page."""
    _, *pieces = re.split(r"^## (.+)$", page.read_text() if page.exists() else "", flags=re.MULTILINE)
    return {name: text.strip() for name, text in zip(pieces[::2], pieces[1::2], strict=True)}


def main(
    out: Annotated[Path, typer.Option(help="The folder to write results.md and the plots to.")] = Path(
        "docs/benchmarks"
    ),
    results: Annotated[Path | None, typer.Option(help="The raw figures.", show_default="the last full run's")] = None,
) -> None:
    """Write the tables and plots of the sections that have been run, and keep what the page says of the others."""
    folder = results or results_folder()
    if not (records := read_records(folder)):
        raise SystemExit(f"{folder} holds no results: run python -m loadtest.benchmark first")
    out.mkdir(parents=True, exist_ok=True)
    page = out / "results.md"
    texts = _published(page) | {name: _section_text(record, out) for name, record in records.items()}
    parts = [_INTRODUCTION]
    if missing := [name for name in SECTIONS if name not in texts]:
        parts.append(f"Sections not run: {', '.join(missing)}.")
    parts += [f"## {name}\n\n{texts[name]}" for name in SECTIONS if name in texts]
    page.write_text("\n\n".join(parts) + "\n")
    print(f"Wrote {', '.join(records)} to {page}")


if __name__ == "__main__":
    typer.run(main)
