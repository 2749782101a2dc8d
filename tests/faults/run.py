"""A seeded fault run on real processes. The seed fixes the samples and the order of faults, not the timing."""

import random
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from tests.faults import changes, verdict
from tests.faults.bench import loaded_system
from tests.faults.injuries import TAKE_SECONDS, Injuries
from tests.faults.samples import SPECS
from tests.support.redis_servers import RedisCluster, RedisServer, ReplicatedRedis
from tricklefit.cli.supervisor.guarded_process import TRICKLEFIT


@dataclass
class Report:
    faults: Counter[str]
    samples: int
    damaged_samples: int
    late_labels: Counter[int]
    repeats: Counter[str]
    changes: int


def fault_run(
    folder: Path,
    redis: RedisServer | ReplicatedRedis | RedisCluster,
    *,
    seed: int,
    faults: int | None = None,
    samples: int = 0,
    only: Sequence[str] = (),
    program: Sequence[str] = TRICKLEFIT,
    say: Callable[[str], None] = print,
) -> Report:
    """Goes on until both `faults` (by default one of each kind) and `samples` are reached."""
    with loaded_system(folder, redis, seed, program) as bench:
        injuries = Injuries(bench, seed)
        kinds, order, done, sent = injuries.kinds(), random.Random(seed), Counter(), 0
        names, deck = list(only or kinds), []
        bench.wait_for_writes()
        while done.total() < (faults or len(names)) or sent < samples:
            if not deck:
                # Once every kind has had a turn, the quick ones come twice as often.
                deck = names + [name for name in names if done and name not in TAKE_SECONDS]
                order.shuffle(deck)
            kind = deck.pop()
            say(f"fault {done.total() + 1}, after {sent:,} samples: {kind}")
            kinds[kind]()
            done[kind] += 1
            bench.wait_for_writes()
            sent = sum(ack.samples.count for ack in bench.acknowledged)
        bench.finish_writing()

        labels = {id_: label for writer in bench.labellers for id_, label in writer.expected_labels.items()}
        for name in SPECS:
            acks = [ack for ack in bench.acknowledged if ack.samples.model == name]
            verdict.check_samples(bench.http, name, acks, injuries.damaged_positions[name])
        verdict.check_late_labels(bench.http, labels)
        history = bench.changers[0].history
        changes.check_changes(bench.http, history)
        return Report(
            done,
            sum(ack.samples.count for ack in bench.acknowledged),
            sum(map(len, injuries.damaged_positions.values())),
            Counter(labels.values()),
            bench.repeats,
            sum(route != "samples" for route, _ in history.writes.values()),
        )


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--faults", default=500, show_default=True, help="At least this many.")
@click.option("--samples", default=10_000_000, show_default=True, help="At least this many.")
@click.option("--cluster", is_flag=True, help="On three shards, with slots that move.")
@click.option("--replica", is_flag=True, help="On a primary and a replica, with failovers.")
def main(seed: int, faults: int, samples: int, cluster: bool, replica: bool) -> None:
    """Injure a loaded system, then compare each model with a serial replay of what was acknowledged."""
    if cluster and replica:
        raise click.UsageError("choose --cluster or --replica")
    folder = Path(tempfile.mkdtemp(prefix="tricklefit-faults-"))
    click.echo(f"Logs and data are in {folder}")
    redis = (RedisCluster if cluster else ReplicatedRedis if replica else RedisServer)(folder / "redis")
    report = fault_run(folder, redis, seed=seed, faults=faults, samples=samples, say=click.echo)
    for kind, count in sorted(report.faults.items()):
        click.echo(f"{count:6}  {kind}")
    click.echo(
        f"Every model equals its replay after {report.faults.total()} faults and {report.samples:,} samples, "
        f"of which {report.damaged_samples:,} were damaged on purpose and skipped.\n"
        f"One of them went through {report.changes} changes of features, classes and challenger.\n"
        f"Ids learned once, by label: {dict(report.late_labels)}. Requests repeated: {dict(report.repeats)}."
    )


if __name__ == "__main__":
    main(prog_name="scripts/fault-run")
