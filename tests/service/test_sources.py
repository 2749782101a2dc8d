"""Rows with a source and an offset are taken once, wherever the batches are cut."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import numpy as np
import pytest

from tests.support.fake import Handle, fake_deployment, refusal
from tests.support.processes import Api
from tests.support.waiting import wait_until
from tricklefit import limits
from tricklefit.store import sources

CSV, NDJSON = {"content-type": "text/csv"}, {"content-type": "application/x-ndjson"}


@pytest.fixture(scope="module")
def shared():
    with fake_deployment(max_backlog_bytes=limits.MIB) as deployment:
        yield deployment


def rows(*offsets):
    return [{"x": [offset % 7, offset % 5], "y": offset} for offset in offsets]


def counts(reply):
    return reply["accepted"], reply["repeated"], reply["next_offset"]


def replay(app, name, offsets):
    model = app.create(f"{name}-replay", "rls")
    model.learn(rows(*offsets))
    return model.state()


def test_a_redelivery_with_other_boundaries_is_learned_once(shared):
    model = shared.create("cut", "rls")
    assert counts(model.learn(rows(*range(100)), source="é 1", offset=0)) == (100, 0, 100)
    assert counts(model.learn(rows(*range(150)), source="é 1", offset=0)) == (50, 100, 150)
    again = model.learn(rows(20)[0], source="é 1", offset=20)
    assert (counts(again), again["position"]) == ((0, 1, 150), 150)
    assert counts(model.learn(rows(500), source="é 1", offset=10**14)) == (1, 0, 10**14 + 1)
    assert counts(model.learn(rows(0), source="other", offset=0)) == (1, 0, 1)
    assert model.get()["sources"] == {"é 1": 10**14 + 1, "other": 1}
    assert model.state() == replay(shared, "cut", [*range(150), 500, 0])


@pytest.mark.parametrize("kind", ["json", "ndjson", "csv"])
def test_rows_that_are_left_out_keep_their_offsets(shared, kind):
    count, bad = 3 * limits.REPORTED_ROWS, set(range(1, 3 * limits.REPORTED_ROWS, 2))

    def body(stop):
        samples = [row | {"y": "no"} if row["y"] in bad else row for row in rows(*range(stop))]
        if kind == "json":
            return samples, None
        if kind == "ndjson":
            return "\n\n".join(map(json.dumps, samples)).replace('"no"', "no").encode(), NDJSON
        lines = [f"{row['x'][0]},{row['x'][1]},{row['y']}" for row in samples]
        lines[1], lines[3] = "1,1,", "3,3,3,3"
        return "\n".join(["x1,x2,y", *lines]).encode(), CSV

    model = shared.create(kind, "rls")
    assert counts(model.learn(*body(250), source="s", offset=0, on_error="skip")) == (125, 0, 250)
    assert counts(model.learn(*body(count), source="s", offset=0, on_error="skip")) == (25, 125, count)
    assert model.state() == replay(shared, kind, range(0, count, 2))


def test_gaps_inside_a_body(shared):
    model = shared.create("gaps", "rls")
    assert counts(model.learn(rows(3, 5), source="s", offset=2, gaps="2,4,6-7")) == (2, 0, 8)
    assert counts(model.learn(rows(3, 5, 10, 11), source="s", offset=3, gaps="4,6-9")) == (2, 2, 12)
    assert counts(model.learn([], source="s", offset=12, gaps="12-19")) == (0, 0, 20)
    assert counts(model.learn([], source="s", offset=5)) == (0, 0, 20)
    ahead = refusal(
        model.post("samples", rows(21), source="s", offset=21, contiguous=True), 409, "offset_ahead"
    )
    assert "is 20, not 21" in ahead["detail"]
    assert counts(model.learn(rows(20), source="s", offset=20, contiguous=True)) == (1, 0, 21)
    assert model.state() == replay(shared, "gaps", [3, 5, 10, 11, 20])


def test_rows_that_are_passed_over_bring_no_class(shared):
    model = shared.create("classes", "multiclass_perceptron", {"t": "text"})
    model.learn([], source="s", offset=2)
    model.learn({"x": [["one"], ["two"], ["six"], ["ten"]], "y": list("abcb")}, source="s", offset=0)
    direct = shared.create("classes-replay", "multiclass_perceptron", {"t": "text"})
    direct.learn({"x": [["six"], ["ten"]], "y": list("cb")})
    assert model.state() == direct.state()
    assert shared.redis.smembers(*shared.redis.keys(f"*{model.get()['id']}:classes")) == {b"b", b"c"}


def test_a_label_is_not_joined_at_its_redelivery(shared):
    model = shared.create("late", late_labels={"wait_seconds": 3600})
    model.ok("predict", {"x": [1, 1], "id": "a"})
    first = model.ok("labels", {"id": ["a", "early"], "y": [1, 1]}, source="s", offset=0)
    assert counts(first) == (1, 0, 2)
    model.ok("predict", {"x": [[1, 2], [3, 4]], "id": ["early", "b"]})
    wait_until(lambda: model.get()["learned"] == 2, "the early label is learned")
    again = model.ok("labels", {"id": ["a", "early", "b"], "y": [1, 1, -1]}, source="s", offset=0, wait=True)
    assert (counts(again), again["results"]) == ((1, 2, 3), [{"id": "b", "status": "accepted"}])
    assert (model.get()["learned"], model.get()["pending"]) == (3, 0)


def test_offsets_outlast_a_reset_and_end_with_the_model(shared):
    model = shared.create("reset", "rls")
    model.learn(rows(0, 1), source="s", offset=0)
    model.ok("reset", wait=True)
    assert counts(model.learn(rows(0, 1, 2), source="s", offset=0)) == (1, 2, 3)
    model_id = model.get()["id"]
    shared.http.delete(model.path)
    assert not shared.redis.keys(f"*{model_id}*")


def test_a_refused_write_moves_no_offset(shared, monkeypatch):
    monkeypatch.setattr(sources, "MOST_SOURCES", 1)
    model = shared.create("refused", "rls")
    model.ok("pause")
    many = {"x": np.random.default_rng(0).random((30_000, 2)).tolist(), "y": [0.1234567891] * 30_000}
    model.ok("samples", many, source="s", offset=0)
    refusal(model.post("samples", many, source="s", offset=30_000), 429, "backlog_full")
    refusal(model.post("samples", rows(0), source="t", offset=0), 422, "too_many_sources")
    assert counts(model.ok("samples", many, source="s", offset=0)) == (0, 30_000, 30_000)
    assert model.get()["sources"] == {"s": 30_000}


def test_options_that_do_not_go_together(shared):
    model, place = shared.create("options", "rls"), {"source": "s", "offset": 5}
    for route, query, words in [
        ("samples", {"source": "s"}, "give both"),
        ("labels", {"offset": 0}, "give both"),
        ("samples", {"gaps": "3"}, "need a source"),
        ("samples", place | {"shuffle": True}, "shuffle and sort"),
        ("samples", place | {"sort": True}, "shuffle and sort"),
        ("samples", place | {"gaps": "4"}, "ascend"),
        ("samples", place | {"gaps": "6-8,8"}, "ascend"),
        ("samples", place | {"gaps": "7"}, "end before the last gap"),
        ("fit", place, "'source': there is no such field"),
    ]:
        assert words in refusal(model.post(route, rows(5), **query), 422)["detail"]
    assert model.get()["sources"] == {}


def test_writers_that_race_through_two_processes(live_system, tmp_path):
    with (
        Api(live_system.redis_url, tmp_path / "api.log") as second,
        httpx2.Client(base_url=live_system.url) as one,
        httpx2.Client(base_url=second.url) as other,
    ):
        for name in ("sources-race", "sources-serial"):
            one.post("/v1/models", json={"name": name, "rule": "rls", "features": 2})

        def write(http, step):
            model = Handle(http, "sources-race")
            batches = [range(start, min(start + step, 600)) for start in range(0, 600, step)]
            return sum(model.ok("samples", rows(*b), source="s", offset=b.start)["accepted"] for b in batches)

        with ThreadPoolExecutor() as threads:
            assert sum(threads.map(write, [one, other, one, other], [7, 8, 9, 11])) == 600
        serial = Handle(one, "sources-serial")
        serial.learn(rows(*range(600)))
        assert Handle(one, "sources-race").state(min_position=600) == serial.state()
