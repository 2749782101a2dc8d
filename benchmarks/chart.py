"""The ratios to the peers as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import Comparison


def draw(comparisons: list[Comparison], path: Path) -> None:
    rows = comparisons[::-1]
    figure = Figure(figsize=(11, 0.28 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7f62" if row.ratio >= row.target else "#d08a2c" for row in rows]
    axes.barh([f"{row.work} / {row.peer}" for row in rows], [row.ratio for row in rows], color=colours)
    axes.scatter(
        [row.target for row in rows], range(len(rows)), marker="|", s=260, color="black", label="target"
    )
    for place, row in enumerate(rows):
        axes.text(1.06 * max(row.ratio, row.target), place, f"{row.ratio:.2g}x", va="center")
    ticks, ratios = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20], [row.ratio for row in rows]
    axes.set(xscale="log", xlabel="times the peer's rate")
    axes.set_xticks(ticks, labels=[f"{tick:g}" for tick in ticks])
    axes.set_xlim(min(*ratios, 1) / 2, 2 * max(ratios))
    axes.spines[["top", "right"]].set_visible(False)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.minorticks_off()
    axes.margins(y=0.01)
    figure.legend(frameon=False, loc="outside upper right")
    figure.savefig(path, dpi=100)
