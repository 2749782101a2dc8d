"""Runs the benchmarks and prints them as Markdown tables."""

import argparse
import os
import platform
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from benchmarks import (
    bodies,
    bulk,
    chart,
    default_rule,
    fleet,
    forecasting,
    in_process,
    interfaces,
    late_labels,
    many_models,
    operations,
    quality,
    small_requests,
    sweep,
    ways_in,
)
from benchmarks.results import Comparison, print_table
from benchmarks.stack import running_stack

WITH_SERVERS = {
    "bodies": bodies,
    "bulk": bulk,
    "default-rule": default_rule,
    "fleet": fleet,
    "requests": small_requests,
    "many-models": many_models,
    "interfaces": interfaces,
    "late-labels": late_labels,
    "operations": operations,
    "sweep": sweep,
    "ways-in": ways_in,
}
GROUPS = ["in-process", *WITH_SERVERS, *quality.SETS, *forecasting.SETS]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; by default all")
    parser.add_argument("--runs", type=int, default=3, help="repeats of each measurement")
    parser.add_argument("--data", type=Path, help="a folder with the public data sets, for quality")
    parser.add_argument("--chart", type=Path, help="draw the ratios to the peers into this PNG file")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group {min(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}; median (range)")

    results = []
    for group in options.groups or GROUPS:
        print(f"\n## {group}", flush=True)
        if group in quality.SETS:
            quality.main(group, options.data)
        elif group in forecasting.SETS:
            forecasting.main(group, options.data)
        elif group == "in-process":
            results += print_table(in_process.measure(options.runs))
        else:
            with running_stack() as stack:
                measured = print_table(WITH_SERVERS[group].measure(stack, options.runs))
            results += (
                measured
                if group in ("bodies", "bulk", "default-rule", "fleet", "requests", "many-models")
                else []
            )
    if options.chart:
        chart.draw([row for row in results if isinstance(row, Comparison) and row.target], options.chart)


main()
