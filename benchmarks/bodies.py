"""Bodies of about 1 MB, two in flight, beside Vowpal Wabbit's daemon. At this size a body's fixed cost shows."""

from collections.abc import Iterator
from functools import partial

from benchmarks import tables
from benchmarks.bulk import adaline_for, sender
from benchmarks.peers import vowpal
from benchmarks.results import Comparison, alternate
from benchmarks.stack import Stack

_ROWS_BY_WIDTH = {10: 11_000, 100: 1_100}
_TARGETS = {10: {"Arrow": 15, "JSON": 8, "CSV": 8}, 100: {"Arrow": 3, "JSON": 2, "CSV": 2}}
_BODIES, _IN_FLIGHT = 60, 2
# About two seconds of the daemon's time.
_PEER_ROWS = 200_000


def measure(stack: Stack, runs: int) -> Iterator[Comparison]:
    for width, rows in _ROWS_BY_WIDTH.items():
        table, peer_file = tables.numbers(rows, width), stack.folder / "samples.vw"
        peer_file.write_bytes(vowpal.lines_of(table) * min(_BODIES, _PEER_ROWS // rows))
        specs = [
            adaline_for(table),
            {"rule": "linear", "features": tables.features_of(table), "classes": [0, 1]},
        ]
        cases = [(spec, form) for spec in specs for form in _TARGETS[width]]
        senders = [sender(stack, spec, [table], form, _BODIES, _IN_FLIGHT) for spec, form in cases]
        theirs, *ours = alternate(runs, partial(vowpal.rate, peer_file), *senders)
        for (spec, form), rates in zip(cases, ours, strict=True):
            work = f"Bodies of 1 MB, {form}, d={width}, `{spec['rule']}`"
            yield Comparison(work, rates, "Vowpal Wabbit", theirs, _TARGETS[width][form])
