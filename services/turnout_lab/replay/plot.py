"""Draws a replay's cost against its quality, beside each single model's."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from turnout.config.application import Application
from turnout.domain.errors import TurnoutError
from turnout_lab.replay.run import Result, Score, Served, score


def format_of(path: Path) -> str:
    name = path.suffix[1:].lower() or "png"
    if name not in FigureCanvasBase.get_supported_filetypes():
        raise TurnoutError(f"--plot: cannot draw a {path.suffix} file; end the name in .png, .svg or .pdf")
    return name


def plot(path: Path, result: Result, served: Sequence[Served], application: Application) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()

    def mark(label: str, point: Score, **style: str | int) -> None:
        if point.saving is not None and point.retention is not None:
            place = 100 * (1 - point.saving), 100 * point.retention
            axes.plot(*place, linestyle="", label=label, **style)  # type: ignore[arg-type]

    for name in application.models:
        graded = [Served(each.row, name) for each in served if name in each.row.outcomes]
        mark(name.replace("$", r"\$"), score(graded, application), marker="o", markersize=7)
    mark("Turnout, learning included", result, marker="*", markersize=16, color="black")
    mark("Turnout, last third", result.last_third, marker="*", markersize=11, color="grey")
    axes.axhline(100 * result.quality_floor, color="grey", linestyle="--", linewidth=1, label="the floor")
    axes.set_xlabel("Cost, % of the baseline's")
    axes.set_ylabel("Quality, % of the baseline's")
    axes.set_title(f"Replay of {result.requests:,} requests against {result.baseline}", parse_math=False)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, format=format_of(path), dpi=130)
