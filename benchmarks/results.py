"""Measured figures, and how they are printed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median


@dataclass
class Comparison:
    """Rates, where more is better."""

    work: str
    ours: list[float]
    peer: str
    theirs: list[float]
    target: float | None

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.theirs)

    def cells(self) -> list[str]:
        target = (
            ""
            if self.target is None
            else f"{self.target:g}x{'' if self.ratio >= self.target else ', missed'}"
        )
        return [self.work, spread(self.ours), self.peer, spread(self.theirs), f"{self.ratio:.2f}x", target]


@dataclass
class Figure:
    """With a `ceiling`, less is better."""

    what: str
    values: list[float]
    unit: str
    ceiling: float | None = None
    note: str = ""
    series: bool = False
    """The values are those of different cases, not repeats of one."""

    def cells(self) -> list[str]:
        target = ""
        if self.ceiling is not None:
            target = f"under {self.ceiling:g}{'' if median(self.values) < self.ceiling else ', missed'}"
        values = " / ".join(map(short, self.values)) if self.series else spread(self.values)
        return [self.what, f"{values} {self.unit}", target or self.note]


HEADINGS = {
    Comparison: ["Work", "Tricklefit, per s", "Peer", "Peer, per s", "Ratio", "Target"],
    Figure: ["Measure", "Figure", "Target or note"],
}


def short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def spread(values: Sequence[float]) -> str:
    """The median, then the lowest and highest."""
    extremes = f" ({short(min(values))}-{short(max(values))})" if len(values) > 1 else ""
    return short(median(values)) + extremes


def print_table(results: Iterable[Comparison | Figure]) -> list[Comparison | Figure]:
    """Markdown, a row at a time as they are measured."""
    printed = []
    for result in results:
        if not printed or type(result) is not type(printed[-1]):
            headings = HEADINGS[type(result)]
            print(f"\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
        print(f"| {' | '.join(result.cells())} |", flush=True)
        printed.append(result)
    return printed


def alternate(runs: int, *measures: Callable[[], float]) -> list[list[float]]:
    """Takes turns, so that a slow spell of the machine hits all sides alike."""
    rounds = [[measure() for measure in measures] for _ in range(runs)]
    return [list(values) for values in zip(*rounds, strict=True)]
