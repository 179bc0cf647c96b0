"""The benchmark's command line: run the sections, and keep their raw figures for `python -m loadtest.report`."""

import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_info

from loadtest import sets
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.results import Record, Result, results_folder
from loadtest.benchmark.sections import DEFAULT_SECTIONS, SECTIONS
from loadtest.targets import show

# These would hold a peer's BLAS to an older CPU's kernels, or its build to fewer cores.
_HANDICAPS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"}
_QUICK_SCALE, _QUICK_SECONDS, _QUICK_ROUNDS = 0.04, 1.0, 1


def _tell_peers_the_cpu() -> None:
    """FAISS bundles an old OpenBLAS, which takes a CPU that it does not know for one without AVX. NumPy's knows."""
    for library in threadpool_info():
        if library["internal_api"] == "openblas" and "numpy" in library["filepath"]:
            os.environ["OPENBLAS_CORETYPE"] = library["architecture"]


def _chosen(names: str, known: Collection[str], option: str) -> list[str]:
    wanted = set(names.split(","))
    if unknown := wanted - set(known):
        raise typer.BadParameter(f"got {min(unknown)!r}; expected some of {','.join(known)}", param_hint=option)
    return [name for name in known if name in wanted]


def _run_section(name: str, bench: Bench, rounds: int | None, folder: Path) -> bool:
    """Measure, save and print one section, and return whether it met its targets."""
    print(f"\n== {name}", flush=True)
    started, bench.rounds = time.perf_counter(), rounds or SECTIONS[name].rounds
    sizes = {"--size": bench.size, "--queries": bench.queries}
    bench.notes = [f"run with {option} {value}" for option, value in sizes.items() if value]
    result = SECTIONS[name].run(bench)
    record = Record[Result](result=result, scale=bench.scale, notes=bench.notes)
    (folder / f"{name}.json").write_text(record.model_dump_json(indent=1, serialize_as_any=True))
    print(*(table.markdown() for table in result.tables()), *(f"note: {note}" for note in bench.notes), sep="\n")
    all_met = show(result.targets())
    print(f"({time.perf_counter() - started:.0f} seconds)", flush=True)
    return all_met


def _run_sections(names: list[str], bench: Bench, rounds: int | None, folder: Path) -> dict[str, bool]:
    """Whether each section met its targets. One that fails is left out, and does not stop the others."""
    met = {}
    with bench.servers:
        for name in names:
            try:
                met[name] = _run_section(name, bench, rounds, folder)
            except SystemExit as missing:
                # A section exits with a remedy when it lacks a program or a file.
                print(missing, file=sys.stderr)
                bench.stop_servers()
            except Exception:
                traceback.print_exc()
                bench.stop_servers()
    return met


def benchmark(
    only: Annotated[str, typer.Option(help=f"Some of {', '.join(SECTIONS)}.")] = ",".join(DEFAULT_SECTIONS),
    set_names: Annotated[
        str, typer.Option("--sets", help="The sets to use, where a section takes several.")
    ] = ",".join(sets.NAMES),
    scale: Annotated[float, typer.Option(min=0.0001, max=1, help="The share of each set to use.")] = 1.0,
    size: Annotated[int | None, typer.Option(min=1, help="Points to take from a set, in any section.")] = None,
    queries: Annotated[int | None, typer.Option(min=1, help="Queries to take from a set, in any section.")] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=60, help="The length of a turn over HTTP.")] = 2.0,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=99, help="Turns for each contender.", show_default="the section's")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A trial: a small scale, and one short round.")] = False,
    peers: Annotated[bool, typer.Option(help="Run the optional peers that are installed.")] = True,
    fresh: Annotated[bool, typer.Option("--fresh", help="Build and time the peers' indexes anew.")] = False,
    reuse: Annotated[bool, typer.Option("--reuse", help="Keep Vicino's graphs from the last walk.")] = False,
    table: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A CSV file of numbers and labels to classify.")
    ] = None,
    label: Annotated[int, typer.Option(help="The table's column of labels, counted from 0.")] = 0,
    tables: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="For tune: a folder of public CSV files.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, resolve_path=True, help="A checkout to compare.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Also exit with 1 if a target is missed.")] = False,
    results: Annotated[Path | None, typer.Option(help="A folder for the raw figures.", show_default="cached")] = None,
) -> None:
    """Measure Vicino and its peers. The exit status is 1 if a section could not be measured."""
    if quick:
        scale, seconds, rounds = _QUICK_SCALE, _QUICK_SECONDS, _QUICK_ROUNDS
    names, folder = _chosen(only, SECTIONS, "--only"), results or results_folder(scale, bool(size or queries))
    chosen_sets = _chosen(set_names, sets.NAMES, "--sets")
    bench = Bench(scale, seconds, chosen_sets, size, queries, peers, reuse, table, label, baseline, tables)
    folder.mkdir(parents=True, exist_ok=True)
    if fresh:
        shutil.rmtree(sets.cache_folder("peers"))
    met = _run_sections(names, bench, rounds, folder)
    print(f"\nThe raw figures are in {folder}")
    if failed := [name for name in names if name not in met]:
        raise SystemExit(f"not measured: {', '.join(failed)}")
    if strict and (missed := [name for name in names if not met[name]]):
        raise SystemExit(f"missed a target: {', '.join(missed)}")


def main(*fixed: str, given: Sequence[str] | None = None) -> None:
    """Run with the `fixed` arguments, followed by the user's. Those are the command line's unless `given` here."""
    if _HANDICAPS & os.environ.keys():
        # The libraries read these as they load, which has already happened, so the command starts again without them.
        os.execve(sys.executable, sys.orig_argv, {name: os.environ[name] for name in os.environ.keys() - _HANDICAPS})
    _tell_peers_the_cpu()
    # SIGTERM unwinds the stack as Ctrl-C does, which stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(add_completion=False)
    app.command()(benchmark)
    app([*fixed, *(sys.argv[1:] if given is None else given)])
