"""What a user sees during one fault. The tests share one system, and each leaves it whole."""

from collections.abc import Iterator

import httpx2
import pytest

from tests.faults.stored_bytes import StoredModel
from tests.support.main_job import (
    AND,
    assert_goes_on_learning,
    assert_knows_and,
    connect,
    create,
    expect,
    teach_and,
)
from tests.support.processes import readiness
from tests.support.redis_servers import RedisServer
from tests.support.system import System
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def system(tmp_path_factory) -> Iterator[System]:
    # A lease that outlasts the tests, so that only a clean release can hand a model on.
    with System(tmp_path_factory.mktemp("faults"), lease_seconds=600) as system:
        yield system


@pytest.fixture
def http(system) -> Iterator[httpx2.Client]:
    with connect(system.url) as http:
        yield http


def state_of(http: httpx2.Client, name: str) -> str | None:
    return http.get(f"/v1/models/{name}").json().get("state")


def test_sigterm_in_a_long_fit_hands_it_to_the_next_worker(system, http):
    create(http, "xor")
    xor = {"x": AND["x"] * 25_000, "y": [-1, 1, 1, -1] * 25_000}
    poll = expect(202, http.post("/v1/models/xor/fit?max_epochs=1000000", json=xor))["poll"]
    stored = StoredModel(system.redis, "xor")
    first_owner = wait_until(lambda: stored.field("owner"), "the fit runs")

    assert system.workers[0].stop() == 0
    assert (stored.field("owner"), stored.cursor) == (None, 0)
    assert expect(200, http.get(poll))["status"] == "queued"

    system.workers[0].restart()
    assert wait_until(lambda: stored.field("owner"), "the fit runs again") != first_owner
    expect(204, http.delete("/v1/models/xor"))


def test_damaged_state_is_stored_anew_from_a_workers_copy(system, http):
    teach_and(system.url, "mended")
    stored = StoredModel(system.redis, "mended")
    version = stored.damage_state()
    system.apis[0].restart()
    http.post("/v1/models/mended/predict", json={"x": [1, 1]})
    wait_until(lambda: not stored.keeps_version(version), "the state is stored anew")
    wait_until(lambda: state_of(http, "mended") == "idle", "the model is well")
    assert_knows_and(system.url, "mended")


def test_with_no_good_copy_a_model_halts_until_a_restore_or_reset(system, http):
    for name in ("restored", "reset", "bystander"):
        teach_and(system.url, name)
    snapshot = expect(201, http.post("/v1/models/restored/snapshots"))["id"]
    for name in ("restored", "reset"):
        StoredModel(system.redis, name).damage_state()
    system.workers[0].restart()

    for name in ("restored", "reset"):
        expect(202, http.post(f"/v1/models/{name}/samples", json=AND))
        wait_until(lambda name=name: state_of(http, name) == "damaged", "the damage shows")
        assert "damaged" in expect(202, http.post(f"/v1/models/{name}/samples", json=AND))["warning"]
    assert_goes_on_learning(system.url, "bystander", position=8)

    expect(200, http.post("/v1/models/restored/restore?wait=true", json={"snapshot": snapshot}))
    assert_knows_and(system.url, "restored")
    expect(200, http.post("/v1/models/reset/reset?wait=true"))
    assert expect(200, http.get("/v1/models/reset/weights"))["weights"] == [0, 0]
    assert_goes_on_learning(system.url, "reset", position=17)


@pytest.mark.parametrize("fail", [RedisServer.kill, RedisServer.freeze])
def test_without_redis_writes_get_503_and_predictions_go_on(system, http, fail):
    name = fail.__name__
    teach_and(system.url, name)
    for node in system.redis.nodes:
        fail(node)

    refused = http.post(f"/v1/models/{name}/samples", json=AND, headers={"Idempotency-Key": "up-to-8"})
    assert expect(503, refused)["code"] == "unavailable"
    assert expect(200, http.post(f"/v1/models/{name}/predict", json={"x": AND["x"]}))["y"] == AND["y"]
    wait_until(lambda: not readiness(system.url), "readiness tells the truth")
    expect(200, http.get("/healthz"))

    for node in system.redis.nodes:
        node.thaw() if node.running else node.restart()
    assert_goes_on_learning(system.url, name, position=8)
    system.apis[0].wait_for_workers(1)


def test_without_redis_no_sample_is_refused_by_a_spec_that_may_be_old(system, http):
    """Another process may just have added the feature or class, and a sender does not repeat after a 422."""
    spec = {"name": "unsure", "rule": "linear", "features": ["age"], "classes": ["a", "b"]}
    expect(201, http.post("/v1/models", json=spec | {"late_labels": {"wait_seconds": 3600}}))
    path, sample = "/v1/models/unsure", {"x": {"age": 1, "plan": 2}, "y": "a"}
    expect(200, http.post(f"{path}/samples?wait=true", json={"x": [1], "y": "a"}))
    writes = {"samples": sample, "fit": sample, "stream": sample, "labels": {"id": "one", "y": "renamed"}}

    def statuses():
        return {route: http.post(f"{path}/{route}", json=body).status_code for route, body in writes.items()}

    assert statuses() == dict.fromkeys(writes, 422)
    for node in system.redis.nodes:
        node.kill()
    try:
        assert statuses() == dict.fromkeys(writes, 503)
        table = http.post(f"{path}/predict", content="age\n1\n", headers={"Content-Type": "text/csv"})
        assert len(expect(200, table)["y"]) == 1
    finally:
        for node in system.redis.nodes:
            node.restart()
    system.apis[0].wait_for_workers(1)
