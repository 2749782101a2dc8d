"""One turn on one model: claim it, bring the copy up to date, learn, and commit."""

import asyncio
import logging
import time
from contextlib import suppress

from tricklefit import limits
from tricklefit.core import warming
from tricklefit.core.changes import applying
from tricklefit.core.model import Model
from tricklefit.core.persistence import patches
from tricklefit.core.persistence.packing import NewerFormat
from tricklefit.core.persistence.patches import Changes
from tricklefit.core.specs import plan_for, with_params
from tricklefit.errors import Damaged, Invalid, Overloaded, StorageError, Unavailable
from tricklefit.ingest.columns import Columns
from tricklefit.store import catalog, leases, payloads, revisions
from tricklefit.store.budgets import budgets_of
from tricklefit.store.key_names import ModelRef
from tricklefit.store.leases import Lease, LeaseLost
from tricklefit.store.pending import Pending
from tricklefit.store.queue import Queue
from tricklefit.store.scripts import ModelGone
from tricklefit_worker import auto_snapshots
from tricklefit_worker.consumer import Consumer, Interrupted
from tricklefit_worker.pace import LOOP_SECONDS
from tricklefit_worker.resources import LARGE_STATE_BYTES, Copy, Resources

_RETRY_SECONDS = 2.0
# Under a steady trickle of small writes, a short rest lets one commit cover many of them.
_REST_SECONDS, _TRICKLE_BYTES = 0.005, 64 << 10
# A turn is longer where its commit is dear, so that commits take a small part of the time.
_SHORTEST_TURN_SECONDS, _LONGEST_TURN_SECONDS, _COMMITS_A_TURN = 0.1, 0.5, 10
# The summary of scores costs more than a small commit does, so it is renewed once in this many samples.
_SUMMARY_SAMPLES = 16
_PASSING = (Unavailable, Overloaded, ModelGone, LeaseLost)
"""Failures that say nothing about the model itself."""

log = logging.getLogger(__name__)


class StateTooLarge(Exception):
    """The model's budget was chosen for more memory than this Redis has."""


async def take_turn(resources: Resources, ref: ModelRef) -> None:
    try:
        await _claim_and_work(resources, resources.take_copy(ref))
    except ModelGone:
        pass
    except LeaseLost:
        resources.counters.add("turns", "lost")
    except (Unavailable, Overloaded, StorageError) as error:
        # The lease runs out, and then the turn is taken again from what is stored.
        resources.counters.add("turns", "failed")
        log.warning("a turn failed: %s", error, extra={"model_id": ref.id})


async def _claim_and_work(resources: Resources, copy: Copy) -> None:
    try:
        lease = await leases.claim(copy.replica, resources.settings.lease_seconds)
    except Unavailable:
        # The copy is untouched, and may be the only good one if Redis comes back damaged.
        resources.put_back(copy)
        raise
    if lease is None:
        resources.put_back(copy)
    else:
        await Turn(resources, copy, lease).run()


class Turn:
    def __init__(self, resources: Resources, copy: Copy, lease: Lease) -> None:
        self._resources, self._copy, self._lease = resources, copy, lease
        self._started = time.monotonic()
        self._lost = False
        self._keeper: asyncio.Task[None] | None = None

    async def run(self) -> None:
        # Most turns end long before their lease needs renewing, and a timer costs far less than a task.
        timer = asyncio.get_running_loop().call_later(self._renewal_seconds, self._start_keeping_lease)
        try:
            await self._work_or_rescue()
        except Interrupted:
            await self._lease.release()
        except _PASSING:
            raise
        except Exception as error:
            # The queue is left as it is, so nothing is lost, and other models go on.
            expected = isinstance(error, Damaged | NewerFormat | StateTooLarge | StorageError)
            reason = str(error) if expected else f"learning failed with {type(error).__name__}"
            if reason != self._lease.record.damage:
                extra = {"model": self._lease.record.name}
                log.error("the model is halted: %s", reason, extra=extra, exc_info=not expected)
            self._resources.counters.add("turns", "damaged")
            await self._lease.release(_RETRY_SECONDS, reason)
        finally:
            timer.cancel()
            if self._keeper:
                self._keeper.cancel()

    async def _work_or_rescue(self) -> None:
        record = self._lease.record
        try:
            await self._work()
        except (*_PASSING, Interrupted, NewerFormat, StorageError):
            raise
        except Exception:
            if record.restore_at <= record.cursor or record.paused:
                raise
            await self._rescue()

    async def _work(self) -> None:
        resources, lease, record = self._resources, self._lease, self._lease.record
        expired_all = await self._expire(lease.expired_ids)
        changes = await self._catch_up()
        if not (record.damage or (record.tail > record.cursor and not record.paused)):
            await lease.release(0 if expired_all else _RETRY_SECONDS)
            resources.put_back(self._copy)
            return
        if lease.entries and not record.damage and auto_snapshots.is_due(lease, resources.settings):
            await auto_snapshots.take(resources, lease.replica.ref, changes.model, record.cursor)

        consumer = await self._consumer_for(changes.model)
        seconds = _COMMITS_A_TURN * self._copy.packing_seconds
        await consumer.run(min(max(seconds, _SHORTEST_TURN_SECONDS), _LONGEST_TURN_SECONDS))
        await self._check_growth(lease.replica.nbytes, consumer.model.state.nbytes)
        await self._commit(consumer, None if lease.checkpoint_due or changes.model.old_form else changes)

    async def _check_growth(self, before: int, after: int) -> None:
        """The samples wait rather than being learned some other way, so the model still depends on them alone."""
        replica, record = self._lease.replica, self._lease.record
        if after > max(before, limits.MIB):
            budgets = await budgets_of(replica.connection, replica.ref)
            if not budgets.fits_state(after, record.checkpoint_bytes + record.patch_bytes):
                raise StateTooLarge(
                    "the state has outgrown Redis's memory; raise maxmemory, and learning goes on"
                )

    async def _rescue(self) -> None:
        """A restore or reset is the way out for a model whose state cannot be read or cannot learn."""
        lease, replica = self._lease, self._lease.replica
        _, spec, challenger = await revisions.read(replica.connection, replica.ref, lease.record.revision)
        params = await catalog.committed_params(replica.connection, replica.ref)
        # After a promotion that still waits, the committed params are those of another rule.
        with suppress(Invalid):
            spec = with_params(spec, params or (replica.model.spec.params if replica.model else {}))
        self._copy.stored_params = None
        model = await asyncio.to_thread(applying.untrained, spec, challenger)
        if model.trainer.held is not None:
            # The line of late labels is lost with the state. No pending prediction has a later place than this.
            model.trainer.held.start_at(lease.record.accepted + lease.record.pending)
        consumer = await self._consumer_for(model)
        await consumer.skip_to_restore()
        replica.blobs += payloads.blob_keys([patch.payload for patch in lease.patches])
        await self._commit(consumer, None)

    async def _consumer_for(self, model: Model) -> Consumer:
        replica = self._lease.replica
        if self._lease.record.revision and self._copy.first_layout is None:
            self._copy.first_layout = Columns(
                (await revisions.read(replica.connection, replica.ref, 0)).spec
            ).layout
        return Consumer(
            self._resources,
            self._lease,
            model,
            self._copy.pace,
            lambda: self._lost or self._resources.stopping.is_set(),
            self._copy.first_layout,
        )

    async def _commit(self, consumer: Consumer, changes: Changes | None) -> None:
        """Stores a patch of the `changes` if they still apply, and else a checkpoint."""
        resources, lease, record = self._resources, self._lease, self._lease.record
        model, progress, copy = consumer.model, consumer.progress, self._copy
        is_checkpoint = changes is None or changes.model is not model

        def stored_form() -> bytes:
            started = time.thread_time()
            if changes is None or is_checkpoint:
                state, copy.changes, model.old_form = patches.checkpoint(model), Changes(model), None
            else:
                state = changes.patch()
                changes.mark_saved()
            copy.packing_seconds = time.thread_time() - started
            return state

        consumed = sum(payload.size for payload in progress.consumed)
        trickle = consumed < _TRICKLE_BYTES and progress.cursor == record.tail
        known_light = trickle and not is_checkpoint and 0 < copy.packing_seconds < LOOP_SECONDS
        state = await resources.compute(
            stored_form, heavy=not known_light and model.state.nbytes > LARGE_STATE_BYTES
        )
        lease.replica.model, params = model, model.spec.params
        scoreboard, samples = model.scoreboard, model.scoreboard.samples
        summary_due = (
            is_checkpoint or samples % _SUMMARY_SAMPLES < progress.learned or samples < 4 * _SUMMARY_SAMPLES
        )
        await lease.commit(
            progress, state, is_checkpoint, scoreboard.headline(), scoreboard.summary() if summary_due else None,
            _REST_SECONDS * trickle, None if params is copy.stored_params else params,
        )  # fmt: skip
        copy.stored_params = params
        resources.put_back(self._copy)

        resources.counters.add("turns", "committed")
        resources.learned += progress.learned
        resources.counters.add("samples_learned", amount=progress.learned)
        resources.counters.observe("turn_seconds", "", time.monotonic() - self._started)
        for reason, count in (+progress.skips).items():
            resources.counters.add("samples_skipped", reason, amount=count)

    async def _catch_up(self) -> Changes:
        lease, replica = self._lease, self._lease.replica
        await replica.catch_up(lease.record, lease.patches)
        assert replica.model is not None
        if lease.patches or self._copy.changes is None:
            model = replica.model
            if not warming.is_ready_for(model.plan):
                await asyncio.to_thread(warming.compile_for, model.plan)
            heavy = model.state.nbytes > LARGE_STATE_BYTES
            self._copy.changes = await self._resources.compute(lambda: Changes(model), heavy=heavy)
        return self._copy.changes

    async def _expire(self, ids: list[str]) -> bool:
        if not ids:
            return True
        replica = self._lease.replica
        number = self._lease.record.revision
        if replica.model and not number:
            plan = replica.model.plan
        else:
            plan = plan_for(
                (await revisions.read(replica.connection, replica.ref, number)).spec, revision=number
            )
        assert plan.spec.late_labels is not None
        backlog_limit = self._resources.settings.max_backlog_bytes
        queue = Queue(replica.connection, replica.ref, plan, backlog_limit, acknowledged=False)
        try:
            await Pending(queue, plan.columns, plan.spec.late_labels, self._resources.settings).expire(ids)
        except Overloaded as error:
            log.warning("expiry must wait: %s", error, extra={"model": self._lease.record.name})
            return False
        return True

    @property
    def _renewal_seconds(self) -> float:
        return self._resources.settings.lease_seconds / 4

    def _start_keeping_lease(self) -> None:
        self._keeper = asyncio.create_task(self._keep_lease())

    async def _keep_lease(self) -> None:
        try:
            while True:
                with suppress(Unavailable, StorageError):
                    await self._expire(await self._lease.renew())
                await asyncio.sleep(self._renewal_seconds)
        except (LeaseLost, ModelGone):
            self._lost = True
