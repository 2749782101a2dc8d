import pytest

from tests.support.fake import AND, fake_deployment
from tricklefit.errors import Overloaded
from tricklefit.replies import Snapshot
from tricklefit.store.redis.node import Memory
from tricklefit.store.snapshots import Snapshots
from tricklefit_worker.auto_snapshots import thin

HOUR = 3600
INVERTED = {"x": AND["x"], "y": [-y for y in AND["y"]]}


def automatic(model):
    return [one for one in model.get("snapshots")["snapshots"] if one["automatic"]]


def test_a_user_who_took_no_snapshot_can_undo_a_bad_feed():
    with fake_deployment(snapshot_seconds=1e-9) as app:
        model = app.create()
        model.learn(AND)
        model.learn(INVERTED)
        (snapshot,) = automatic(model)
        model.ok("restore", {"snapshot": snapshot["id"]}, wait=True)
        assert model.weights() == ([1, 1], -1)


def test_they_stay_within_their_budget_and_spare_those_taken_on_request():
    with fake_deployment(snapshot_seconds=1e-9, snapshot_bytes=30_000) as app:
        model = app.create()
        mine = model.ok("snapshots")
        for _ in range(10):
            model.learn(AND)
        assert 15_000 < sum(one["bytes"] for one in automatic(model)) <= 30_000
        assert mine in model.get("snapshots")["snapshots"]


def test_they_take_no_more_room_once_redis_is_half_full():
    with fake_deployment(snapshot_seconds=1e-9, memory=Memory(100 << 20, used=60 << 20)) as app:
        model = app.create()
        for _ in range(3):
            model.learn(AND)
        assert automatic(model) == []


@pytest.mark.parametrize("room", [4, 100])
def test_thinning_keeps_the_latest_and_reaches_back_past_a_bad_hour(room):
    kept = []
    for now in range(0, 72 * HOUR, 300):
        latest = Snapshot(id=str(now), position=now, samples=now, created=now, bytes=1, automatic=True)
        kept = thin([*kept, latest], room)
        ages = [now - one.created for one in kept]
        assert ages[-1] == 0 and len(kept) <= min(room, 16) and ages[0] <= 48 * HOUR
        if now > 3 * HOUR:
            assert any(age >= HOUR for age in ages)
            assert room < 16 or any(HOUR <= age <= 3 * HOUR for age in ages)


def test_a_full_redis_costs_none_of_the_earlier_ones():
    async def refuse(*_, **__):
        raise Overloaded("full")

    with fake_deployment(snapshot_seconds=1e-9) as app, pytest.MonkeyPatch.context() as patch:
        model = app.create()
        for _ in range(3):
            model.learn(AND)
        before = automatic(model)
        patch.setattr(Snapshots, "add", refuse)
        model.ok("reset", wait=True)
        assert len(before) == 2 and automatic(model) == [one | {"undone": True} for one in before]
