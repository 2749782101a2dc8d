"""The worker on fakeredis. Crashes of real processes are in tests/faults."""

import asyncio
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest

from tests.support.fake import AND, Handle, fake_deployment, refusal
from tests.support.waiting import wait_until
from tricklefit import limits
from tricklefit.core.model import Model
from tricklefit.core.persistence import entries, packing, patches
from tricklefit.errors import Damaged, Unavailable
from tricklefit.ingest.columns import Targets
from tricklefit.ingest.json.by_column import read_samples
from tricklefit.schema import ModelSpec
from tricklefit.store import catalog, leases
from tricklefit.store.redis.connection import Connection
from tricklefit.store.replica import Replica
from tricklefit_worker import turn
from tricklefit_worker.resources import TURNS_AT_ONCE

XOR = {"x": AND["x"], "y": [-1, 1, 1, -1]}


def key_of(app, part):
    (key,) = app.redis.keys(f"*:{part}")
    return key


def rewrite_stream(app, part, change):
    key = key_of(app, part)
    entries = app.redis.xrange(key)
    app.redis.delete(key)
    for place, (entry_id, fields) in enumerate(entries):
        if (fields := change(place, fields)) is not None:
            app.redis.xadd(key, fields, id=entry_id)


def flipped(fields):
    return fields | {b"data": fields[b"data"][:-9] + bytes([fields[b"data"][-9] ^ 1]) + fields[b"data"][-8:]}


def test_a_restart_continues_to_the_same_bits(app):
    resumed = app.create("resumed", "auto", task="binary", classes=[-1, 1])
    resumed.learn(AND)
    app.stop_worker()
    app.start_worker()
    resumed.learn(XOR)
    straight = app.create("straight", "auto", task="binary", classes=[-1, 1])
    straight.learn({field: AND[field] + XOR[field] for field in AND})
    assert resumed.state() == straight.state()


def test_an_overflow_is_skipped_with_its_reason(app):
    samples = {"x": [[1000]] * 100, "y": [1] * 100}
    stable, plain = (
        app.create("stable", "adaline", 1),
        app.create("plain", "adaline", 1, params={"stabilize": False}),
    )
    for model in (stable, plain):
        model.learn(samples)
    assert (stable.ok("predict", {"x": [1000]})["y"], stable.get()["capped_steps"]) == (pytest.approx(1), 100)
    info = plain.get()
    assert info["learned"] + info["skip_reasons"]["overflow"] == info["accepted"] == 100


def test_long_fits_keep_their_leases_and_starve_nobody():
    with fake_deployment(lease_seconds=1) as app:
        for number in range(TURNS_AT_ONCE + 1):
            app.create(f"xor{number}").ok("fit", XOR, max_epochs=1_000_000)
        metas = app.redis.keys("*:meta")

        def leases_now():
            return [app.redis.hmget(meta, "owner", "lease_until") for meta in metas]

        first = wait_until(
            lambda: (found := leases_now()) and all(owner for owner, _ in found) and found, "all fit"
        )
        app.create().learn(AND)
        wait_until(
            lambda: int(leases_now()[0][1]) > int(first[0][1]) + 1000, "the first lease would have ended"
        )
        assert [owner for owner, _ in leases_now()] == [owner for owner, _ in first]

        app.stop_worker()
        assert leases_now() == [[None, None]] * len(metas)
        assert Handle(app.http, "xor0").get()["backlog"] == 1


def test_a_lease_excludes_others_and_ends_by_itself():
    async def stall_then_wake(app):
        connection = Connection("fake")
        ref = await catalog.find(connection, "m")
        stalled = await leases.claim(Replica(connection, ref), 0.3)
        assert await leases.claim(Replica(connection, ref), 0.3) is None
        while (successor := await leases.claim(Replica(connection, ref), 0.3)) is None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert successor.entries == stalled.entries
        with pytest.raises(leases.LeaseLost):
            await stalled.commit(leases.Progress(4, learned=4), b"state", True, None, None, 0)
        await connection.close()

    with fake_deployment(worker=False) as app:
        model = app.create()
        model.ok("samples", AND)
        app.http.portal.call(stall_then_wake, app)
        app.start_worker()
        assert (model.weights(min_position=4), model.get()["learned"]) == (([1, 1], -1), 4)


def test_learned_entries_and_old_state_are_dropped(app):
    model = app.create(features=10_000)
    for number in range(12):
        model.learn({"x": [1] * 10_000, "y": 1 if number % 2 else -1})
    assert app.redis.xlen(key_of(app, "queue")) == 0
    assert app.redis.xlen(key_of(app, "state")) <= 3
    assert len(app.redis.keys("*:blob:*")) <= 3 + len(model.get("snapshots")["snapshots"])
    assert app.redis.keys("*:work") == []


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("damage", [flipped, lambda fields: None], ids=["flipped", "missing"])
def test_a_damaged_entry_is_skipped_and_counted(damage, place):
    with fake_deployment(worker=False) as app:
        model = app.create(features=1)
        for size in (1, 2, 4):
            model.ok("samples", {"x": [[1]] * size, "y": [1] * size})
        rewrite_stream(app, "queue", lambda at, fields: damage(fields) if at == place else fields)
        app.start_worker()
        info = model.get(min_position=7)
        assert (info["learned"], info["skip_reasons"]) == (7 - 2**place, {"damaged_entry": 2**place})


def test_an_entry_from_a_later_release_halts_the_model_and_is_kept(monkeypatch):
    with fake_deployment(worker=False) as app:
        model = app.create()
        with monkeypatch.context() as later_release:
            later_release.setattr(
                entries, "pack", lambda _, *parts: packing.pack(entries.ENTRY_VERSION + 1, *parts)
            )
            model.ok("samples", AND)
        app.start_worker()
        assert "newer Tricklefit" in wait_until(lambda: model.get().get("warning"), "the model is halted")
        assert (model.get()["backlog"], model.get()["skipped"]) == (4, 0)


def test_a_worker_with_a_good_copy_mends_damaged_state(app):
    app.create().learn(AND)
    rewrite_stream(app, "state", lambda _, fields: flipped(fields))
    newcomer = Handle(app.add_api(), "m")
    wait_until(lambda: newcomer.post("predict", {"x": [1, 1]}).status_code == 200, "the state is mended")
    assert (newcomer.weights(), newcomer.get()["state"]) == (([1, 1], -1), "idle")


def test_a_good_copy_outlasts_a_claim_that_fails(app, monkeypatch):
    model, claim, failed = app.create(), leases.claim, []
    model.learn(AND)
    rewrite_stream(app, "state", lambda _, fields: flipped(fields))

    async def fail_once(*args):
        if not failed:
            failed.append(True)
            raise Unavailable("no reply")
        return await claim(*args)

    monkeypatch.setattr(leases, "claim", fail_once)
    assert model.learn(AND)["position"] == 8
    assert failed


def test_without_a_good_copy_the_model_waits_for_a_restore(app):
    model = app.create()
    model.learn(AND)
    snapshot = model.ok("snapshots")["id"]
    app.stop_worker()
    rewrite_stream(app, "state", lambda _, fields: flipped(fields))
    app.start_worker()
    model.ok("samples", XOR)
    wait_until(lambda: model.get()["state"] == "damaged", "the damage is noticed")
    assert model.ok("predict", {"x": [1, 1]})["y"] == 1
    newcomer = Handle(app.add_api(), "m")
    refusal(newcomer.post("predict", {"x": [1, 1]}), 409, "model_damaged")
    app.create("other").learn(AND)

    model.ok("pause")
    for _ in range(70):
        model.ok("samples", XOR)
    restored = newcomer.ok("restore", {"snapshot": snapshot})["position"]
    model.ok("resume")
    answers = []
    while not answers or answers[-1]["position"] < restored:
        answers.append(model.ok("predict", {"x": [1, 1]}))
    assert {answer["score"] for answer in answers} == {1}
    info = newcomer.get()
    assert (newcomer.weights(), info["state"]) == (([1, 1], -1), "idle")
    assert (info["learned"], info["skip_reasons"]) == (4, {"damaged_state": 71 * 4})


def test_a_reset_gets_past_an_entry_that_cannot_be_learned(app, monkeypatch):
    model = app.create()
    with monkeypatch.context() as broken:
        broken.setattr(Model, "learn", lambda *_: 1 / 0)
        model.ok("samples", AND)
        assert "ZeroDivisionError" in wait_until(lambda: model.get().get("warning"), "the model is halted")
        model.ok("reset", wait=True)
    model.learn(AND)
    assert (model.weights(), model.get()["skipped"]) == (([1, 1], -1), 4)


def test_a_cancelled_fit_leaves_no_trace_and_frees_the_queue(app):
    model = app.create()
    for _ in range(2):
        model.ok("fit", XOR, max_epochs=1_000_000)
    model.ok("samples", AND)
    wait_until(lambda: app.redis.hexists(key_of(app, "meta"), "owner"), "the first fit runs")
    assert [app.http.delete(f"{model.path}/fits/{position}").status_code for position in (2, 1)] == [204, 204]
    assert (model.weights(min_position=6), model.get("fits/1")["status"]) == (([1, 1], -1), "cancelled")
    refusal(app.http.delete(f"{model.path}/fits/1"), 409, "fit_not_queued")


def test_models_beyond_the_cache_are_loaded_again():
    with fake_deployment(cache_bytes=1) as app:
        models = [app.create(name) for name in "ab"]
        for x, y in zip(AND["x"], AND["y"], strict=True):
            for model in models:
                model.learn({"x": x, "y": y})
        assert [model.weights() for model in models] == [([1, 1], -1)] * 2


def test_only_a_fit_can_be_cancelled():
    with fake_deployment(worker=False) as app:
        model = app.create()
        model.ok("samples", AND)
        model.ok("reset")
        for position in (2, 4, 5):
            refusal(app.http.delete(f"{model.path}/fits/{position}"), 409, "fit_not_queued")


@pytest.mark.parametrize("queued", [False, True], ids=["applied before", "still queued"])
def test_a_reset_of_a_damaged_model_keeps_the_present_params(app, queued):
    model = app.create(params={"learning_rate": 1})
    if queued:
        app.stop_worker()
    assert app.http.patch(model.path, json={"params": {"learning_rate": 0.25}}).status_code in (200, 202)
    app.stop_worker()
    rewrite_stream(app, "state", lambda _, fields: flipped(fields))
    app.start_worker()
    model.ok("samples", AND)
    wait_until(lambda: model.get()["state"] == "damaged", "the damage is noticed")
    model.ok("reset", wait=True)
    assert model.get()["params"]["learning_rate"] == 0.25


def test_turns_that_end_inside_entries_give_the_same_bits(app, monkeypatch):
    random = np.random.default_rng(0)
    rows = [
        [number, f"word{word} other{word % 7}"]
        for number, word in zip(
            random.normal(size=6000).tolist(), random.integers(50, size=6000).tolist(), strict=True
        )
    ]
    labels = random.integers(5, size=6000).tolist()

    def train(name):
        model = app.create(name, "auto", {"n": "number", "t": "text"}, task="multiclass")
        model.ok("pause")
        for start, end in pairwise([0, 30, 60, 100, 5900, 5950, 6000]):
            model.ok("samples", {"x": rows[start:end], "y": labels[start:end]})
        model.ok("resume")
        info = model.get(min_position=6000)
        assert (info["learned"], info["skipped"], info["backlog_bytes"]) == (6000, 0, 0)
        return info["metrics"], model.state()

    whole, cursors, commit = train("whole"), set(), leases.Lease.commit
    monkeypatch.setattr(turn, "_LONGEST_TURN_SECONDS", 0)
    monkeypatch.setattr(
        leases.Lease,
        "commit",
        lambda self, done, *rest: cursors.add(done.cursor) or commit(self, done, *rest),
    )
    assert train("cut") == whole
    assert any(0 < cursor < 30 for cursor in cursors) and any(100 < cursor < 5900 for cursor in cursors)


def test_a_large_patch_is_applied_off_the_event_loop(app, monkeypatch):
    model = app.create(rule="multiclass_perceptron", features=2000, classes=list(range(200)))
    model.ok("predict", {"x": [1] * 2000})
    apply, on_loop = patches.apply_patches, []

    def watched(model, parts):
        with suppress(RuntimeError):
            on_loop.append(asyncio.get_running_loop() and sum(map(len, parts)))
        return apply(model, parts)

    monkeypatch.setattr(patches, "apply_patches", watched)
    monkeypatch.setattr(turn, "_SHORTEST_TURN_SECONDS", 60)
    monkeypatch.setattr(turn, "_LONGEST_TURN_SECONDS", 60)
    rows = np.eye(2000)[:200] + 1
    model.learn({"x": rows[:100].tolist(), "y": list(range(100))})
    assert int(app.redis.hget(key_of(app, "meta"), "patch_bytes")) > 1 << 20
    assert max(on_loop, default=0) <= 1 << 20
    assert model.weights() == Handle(app.add_api(), "m").weights()


@pytest.mark.parametrize("released", [False, True], ids=["new", "stored by the first release"])
def test_idempotency_keys_expire_without_further_writes(monkeypatch, released):
    monkeypatch.setattr(limits, "IDEMPOTENCY_SECONDS", 1)
    with fake_deployment(worker=not released) as app:
        model = app.create()
        model.ok("pause")
        model.ok("samples", AND, {"Idempotency-Key": "once"})
        assert len(app.redis.keys("*:replay*")) == 2
        if released:
            app.redis.delete(*app.redis.keys("*:work"))
            app.redis.hdel(key_of(app, "meta"), "replay_bytes")
            app.start_worker()
        wait_until(lambda: not app.redis.keys("*:replay*") + app.redis.keys("*:work"), "the key is gone")


def test_a_follower_takes_a_checkpoint_in_place_even_from_another_history():
    def trained(*words):
        model = Model(ModelSpec(name="m", features={"word": "category"}, classes=[0, 1]))
        rows = [{"x": [word], "y": place % 2} for place, word in enumerate(words)] * 20
        batch = read_samples(rows, model.plan.columns, Targets(model.plan.columns)).batch
        model.learn(batch)
        return model, batch

    (follower, _), (leader, batch) = trained("a", "b", "c"), trained("d", "b", "a")
    stored = [patches.checkpoint(leader)]
    assert patches.load(stored, follower) is follower
    assert patches.checkpoint(follower) == stored[0]
    assert follower.scores(batch).tolist() == leader.scores(batch).tolist()

    leader.state.arrays()["blend.factors"][0, 0] = np.nan
    with pytest.raises(Damaged):
        patches.load([patches.checkpoint(leader)], follower)
    assert patches.checkpoint(follower) == stored[0]

    leader = trained("e")[0]
    leader.lineage = 7
    assert patches.load([patches.checkpoint(leader)], follower).lineage == 7


def test_a_label_is_not_held_for_a_line_that_was_lost_to_damage(app):
    late = {"wait_seconds": 3600, "default": 0}
    model = app.create(rule="linear", task="binary", features=1, late_labels=late)
    model.ok("predict", {"x": [[1]] * 50, "id": list(range(50))})
    model.ok("labels", {"id": list(range(49)), "y": [0] * 49}, wait=True)
    app.stop_worker()
    rewrite_stream(app, "state", lambda _, fields: flipped(fields))
    app.start_worker()
    model.ok("samples", {"x": [1], "y": 0})
    wait_until(lambda: model.get()["state"] == "damaged", "the damage is noticed")
    model.ok("reset", wait=True)
    model.ok("labels", {"id": 49, "y": 1}, wait=True)
    assert model.get()["metrics"]["samples"] == 1
