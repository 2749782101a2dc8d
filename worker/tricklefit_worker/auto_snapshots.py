"""Snapshots that nobody asked for: dense for the last minutes, ever sparser back to two days."""

from collections.abc import Sequence

from tricklefit.core.model import Model
from tricklefit.core.persistence import patches
from tricklefit.errors import Overloaded
from tricklefit.replies import Snapshot
from tricklefit.settings import Settings
from tricklefit.store.budgets import budgets_of
from tricklefit.store.key_names import ModelRef
from tricklefit.store.leases import Lease
from tricklefit.store.snapshots import Snapshots, describe
from tricklefit_worker.resources import LARGE_STATE_BYTES, Resources

_MOST = 16
_REACH_SECONDS = 48 * 3600
_SHORTEST_GAP_SECONDS = 10
_MEMORY_SHARE = 0.5


def is_due(lease: Lease, settings: Settings) -> bool:
    """A young model changes quickly, so its gaps start short and double."""
    record = lease.record
    age_at_last = (record.snapshot_at - record.created) / 1000
    gap = min(settings.snapshot_seconds, max(age_at_last, _SHORTEST_GAP_SECONDS))
    return record.cursor > 0 and lease.claimed_at - record.snapshot_at >= 1000 * gap


async def take(resources: Resources, ref: ModelRef, model: Model, position: int, note: str = "") -> None:
    """Taken before new samples are learned, so that the state after a quiet spell is always kept."""
    snapshots, budgets = Snapshots(resources.connection, ref), await budgets_of(resources.connection, ref)
    budget = min(resources.settings.snapshot_bytes, budgets.automatic_snapshots)
    earlier = [snapshot for snapshot in await snapshots.all() if snapshot.automatic]
    if model.state.nbytes > budget:
        await snapshots.remove([], automatic=True)
        return
    checkpoint = await resources.compute(
        lambda: patches.checkpoint(model), heavy=model.state.nbytes > LARGE_STATE_BYTES
    )
    latest = describe(checkpoint, position, model.scoreboard.samples, note, automatic=True)
    if budgets.memory.used > _MEMORY_SHARE * budgets.memory.capacity:
        # The other half of Redis belongs to samples, so snapshots take no more room than they have.
        budget = min(budget, sum(snapshot.bytes for snapshot in earlier))
    kept = {snapshot.id for snapshot in thin([*earlier, latest], budget)}
    dropped = [snapshot for snapshot in earlier if snapshot.id not in kept]
    try:
        if latest.id in kept:
            await snapshots.add(latest, checkpoint, replacing=dropped)
        else:
            await snapshots.remove(dropped, automatic=True)
    except Overloaded:
        await snapshots.remove([], automatic=True)


def thin(snapshots: Sequence[Snapshot], budget: int) -> list[Snapshot]:
    """Which of the snapshots to keep; they come oldest first. The next to go leaves the smallest gap for its age."""
    kept, now = list(snapshots), snapshots[-1].created

    def gap_for_its_age(place: int) -> float:
        before, after = kept[place - 1].created, kept[place + 1].created
        return (after - before) / (now - before + _SHORTEST_GAP_SECONDS)

    while len(kept) > _MOST or sum(snapshot.bytes for snapshot in kept) > budget:
        outdated = len(kept) > 2 and now - kept[0].created > _REACH_SECONDS
        del kept[0 if outdated else min(range(1, len(kept) - 1), key=gap_for_its_age, default=-1)]
    return kept
