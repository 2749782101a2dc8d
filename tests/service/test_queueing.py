"""Positions, waiting, idempotency and a full backlog."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fake import AND, Handle, fake_deployment, refusal
from tests.support.waiting import wait_until
from tricklefit import limits
from tricklefit.store import revisions
from tricklefit.store.key_names import partition_of
from tricklefit_service import footprint

ONE = {"x": [1, 1], "y": 1}


def key(text):
    return {"idempotency-key": text}


def test_without_a_worker_samples_wait_and_the_reply_says_so():
    with fake_deployment(worker=False) as app:
        model = app.create()
        reply = model.post("samples", AND, wait=True, timeout=0.05)
        assert (reply.status_code, reply.json()["position"]) == (202, 4)
        assert "no worker" in reply.json()["warning"]
        assert (model.get()["state"], model.get()["backlog"]) == ("no_worker", 4)
        assert (
            "no worker"
            in refusal(model.post("predict", {"x": [1, 1]}, min_position=4, timeout=0.05), 408)["detail"]
        )
        app.start_worker()
        assert model.ok("predict", {"x": [1, 1]}, min_position=4) == {"y": 1, "score": 1, "position": 4}
        assert model.ok("samples", ONE) == {"accepted": 1, "position": 5}


def test_another_process_follows_without_being_asked(app):
    model, elsewhere = app.create(), Handle(app.add_api(), "m")
    assert elsewhere.ok("predict", {"x": [1, 1]})["y"] is None
    model.learn(AND)
    wait_until(lambda: elsewhere.ok("predict", {"x": [1, 1]})["y"] == 1, "the other process has the weights")


def test_a_repeat_gets_the_first_position_and_its_own_wait(app):
    model = app.create()
    assert model.ok("samples", AND, key("a"))["position"] == 4
    model.ok("samples", ONE)
    assert model.learn(AND, key("a")) == {"accepted": 4, "position": 4}
    refusal(model.post("samples", ONE, key("a")), 409, "idempotency_key_reused")
    refusal(model.post("fit", AND, key("a")), 409)
    assert app.create("other").learn(ONE, key("a"))["position"] == 1
    assert model.get()["accepted"] == 5


@pytest.mark.parametrize("route", ["fit", "reset"])
def test_a_repeated_command_is_queued_once(app, route):
    model = app.create()
    body = AND if route == "fit" else None
    assert [model.ok(route, body, key("a"), wait=True)["position"] for _ in range(2)] == [1, 1]


def test_concurrent_writes_share_appends_but_keep_their_own_keys_and_faults(app):
    model = app.create(rule="multiclass_perceptron", features=1)
    app.stop_worker()

    def send(number):
        sample = {"x": [number // 2], "y": f"c{number // 2 % 7}"}
        return model.ok("samples", sample, key(f"k{number // 2}"))["position"]

    with ThreadPoolExecutor(32) as pool:
        positions = list(pool.map(send, range(200)))
    assert positions[::2] == positions[1::2]
    assert sorted(positions[::2]) == list(range(1, 101))
    (queue,) = app.redis.keys("*:queue")
    assert app.redis.xlen(queue) < 100

    app.start_worker()
    serial, order = (
        app.create("serial", "multiclass_perceptron", 1),
        sorted(range(100), key=lambda n: positions[2 * n]),
    )
    serial.learn([{"x": [n], "y": f"c{n % 7}"} for n in order])
    assert model.get("weights", min_position=100) == serial.get("weights")


def test_only_the_latest_keys_are_kept(app, monkeypatch):
    monkeypatch.setattr(limits, "IDEMPOTENCY_KEYS", 2)
    model = app.create()
    assert [model.ok("samples", ONE, key(name))["position"] for name in "abccba"] == [1, 2, 3, 3, 2, 4]


def test_a_full_backlog_refuses_and_later_all_is_learned():
    with fake_deployment(worker=False, max_backlog_bytes=2000) as app:
        model = app.create()
        replies = [model.post("samples", AND, key(str(number))) for number in range(12)]
        taken = sum(reply.status_code == 202 for reply in replies)
        assert 0 < taken < 12
        refusal(replies[-1], 429, "backlog_full")
        assert replies[-1].headers["retry-after"] == "1"
        assert model.ok("samples", AND, key("0"))["position"] == 4

        app.start_worker()
        info = model.get(min_position=4 * taken)
        assert (info["learned"], info["backlog_bytes"]) == (4 * taken, 0)
        assert model.learn(AND, key("11"))["position"] == 4 * taken + 4


def test_the_cap_on_classes_is_checked_before_the_acknowledgement(app, monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 3)
    model = app.create(rule="multiclass_perceptron", features=1)
    model.ok("samples", {"x": [[1], [2]], "y": ["a", "b"]})
    refusal(model.post("samples", {"x": [[1], [2]], "y": ["c", "d"]}), 422, "too_many_classes")
    model.learn({"x": [[1], [2]], "y": ["d", "a"]})
    assert model.get()["known_classes"] == ["a", "b", "d"]
    model.ok("reset")
    model.learn({"x": [[1], [2]], "y": ["e", "f"]})
    assert model.get()["known_classes"] == ["e", "f"]


def test_too_many_waiters_are_refused_before_anything_is_queued(app, monkeypatch):
    monkeypatch.setattr(limits, "WAITERS", 0)
    model = app.create()
    refusal(model.post("samples", AND, wait=True), 429, "too_many_waiters")
    assert model.get()["accepted"] == 0


def test_without_redis_writes_fail_and_predictions_go_on(app):
    model = app.create()
    model.learn(AND)
    app.server.connected = False
    refusal(model.post("samples", ONE), 503, "unavailable")
    assert app.http.get("/readyz").status_code == 503
    assert app.http.get("/healthz").status_code == 200
    assert model.ok("predict", {"x": [1, 1]})["y"] == 1
    assert model.weights() == ([1, 1], -1)
    app.server.connected = True
    assert model.learn(ONE)["position"] == 5


def test_a_fit_can_be_polled(app):
    model = app.create()
    app.stop_worker()
    queued = model.post("fit", AND)
    assert (queued.status_code, queued.headers["location"]) == (202, queued.json()["poll"])
    assert model.get("fits/1")["status"] == "queued"
    app.start_worker()
    assert wait_until(lambda: model.get("fits/1").get("epochs"), "the fit is done") == 2
    refusal(app.http.get(f"{model.path}/fits/2"), 404, "fit_not_found")


def test_a_long_trace_is_cut_and_says_so(app, monkeypatch):
    monkeypatch.setattr(limits, "TRACE_STEPS", 6)
    result = app.create().ok("fit", AND, wait=True, trace=True)
    assert (len(result["trace"]), result["trace_truncated"], result["epochs"]) == (6, True, 2)


def test_a_bad_row_among_concurrent_ones_spoils_no_other(app, monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    model = app.create(rule="multiclass_perceptron", features=1)
    model.learn({"x": [[2], [-2]], "y": ["a", "b"]})
    requests = [
        ("samples", {"x": [2], "y": "a"}, 202),
        ("samples", {"x": [2], "y": "one too many"}, 422),
        ("samples", {"x": [2, 3], "y": "a"}, 422),
        ("predict", {"x": [1e308]}, 422),
        *(("predict", {"x": [x]}, 200) for x in (1, 2, 3)),
    ] * 30
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda request: model.post(*request[:2]), requests))
    assert [reply.status_code for reply in replies] == [status for *_, status in requests]
    assert sorted(reply.json()["position"] for reply in replies[::7]) == list(range(3, 33))
    assert [reply.json()["score"] for reply in replies if reply.status_code == 200] == [1, 3, 5] * 30


def test_a_late_repeat_gets_its_position_though_what_it_needed_is_gone(app, monkeypatch):
    monkeypatch.setattr(limits, "FIT_RESULTS", 1)
    model = app.create()
    restore = {"snapshot": model.ok("snapshots")["id"]}
    for _ in range(2):
        assert model.ok("restore", restore, key("r"), wait=True)["position"] == 1
        assert model.ok("fit", AND, key("f"), wait=True)["position"] == 2
        app.http.delete(f"{model.path}/snapshots/{restore['snapshot']}")
        model.ok("fit", AND, wait=True)


def test_the_class_cap_spares_the_default_label_and_rows_that_weigh_nothing(app, monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 3)
    late = {"wait_seconds": 0.01, "default": "none"}
    model = app.create(rule="multiclass_perceptron", features=1, late_labels=late)
    model.learn({"x": [[1]] * 3, "y": ["a", "unweighted", "b"], "weight": [1, 0, 1]})
    refusal(model.post("samples", {"x": [1], "y": "c"}), 422, "too_many_classes")
    model.ok("predict", {"x": [1], "id": "late"})
    assert model.get(min_position=4)["known_classes"] == ["a", "b", "none"]


def test_bodies_that_wait_for_a_silent_shard_leave_the_lanes_to_other_models(app, monkeypatch):
    silent, sound, waiting = app.create("silent"), app.create("sound"), []
    table, latest_number = (b"x1,x2,y\n1,1,1\n", {"content-type": "text/csv"}), revisions.latest_number
    answers = asyncio.Event()

    async def slow_for_one(connection, ref):
        if ref.partition == partition_of("silent"):
            waiting.append(ref)
            await answers.wait()
        return await latest_number(connection, ref)

    monkeypatch.setattr(revisions, "latest_number", slow_for_one)
    monkeypatch.setattr(footprint, "of_rows", lambda *_: footprint.UNKNOWN)
    with ThreadPoolExecutor() as pool:
        held = pool.submit(silent.ok, "samples", *table)
        wait_until(lambda: waiting, "the first body waits")
        try:
            assert pool.submit(sound.ok, "samples", *table).result(10)["position"] == 1
        finally:
            app.http.portal.call(answers.set)
        assert held.result()["position"] == 1


def test_concurrent_writes_with_many_labels_queue_each_label_once(app):
    model = app.create(rule="multiclass_perceptron", features=20)
    app.stop_worker()
    bodies = [
        {"x": [[1] * 20] * 100, "y": [f"{part}-{row}".ljust(100, "x") for row in range(100)]}
        for part in range(16)
    ]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda body: model.ok("samples", body), bodies))
    assert model.get()["backlog_bytes"] < 1.1 * 1600 * (8 * 21 + 103)
