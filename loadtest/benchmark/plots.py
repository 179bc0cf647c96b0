"""Recall against throughput."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from loadtest.benchmark.bench import K
from loadtest.curves import Curve

_LEAST_RECALL = 0.85


def draw(curves: dict[str, Curve], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (name, curve), marker in zip(curves.items(), "os^vDPX", strict=False):
        recalls, speeds = [sample.recall for sample in curve], [sample.per_second for sample in curve]
        width = 2.5 if name.startswith("Vicino") else 1.2
        axes.plot(recalls, speeds, marker=marker, markersize=4, linewidth=width, label=name)
    axes.set(title=title, xlabel=f"recall@{K}", ylabel="queries a second, one thread", yscale="log")
    axes.set_xlim(max(_LEAST_RECALL, axes.get_xlim()[0]), 1)
    axes.yaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter()
    )
    axes.grid(alpha=0.3)
    axes.legend()
    # The same figures then give the same small file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "vicino"}):
        figure.savefig(path, metadata={"Date": None})
