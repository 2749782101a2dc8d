"""The client and the commands behind a real nginx that refuses large bodies."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from tests.support.nginx import Nginx
from tests.tables.bodies import write
from tricklefit import Client, Conflict, Invalid, TooLarge, media
from tricklefit.cli import journal, main

# The default limit, and a small one that keeps the other tests quick.
LOCATIONS = """
location /tricklefit/ { proxy_pass http://127.0.0.1:8000/; }
location /small/ { proxy_pass http://127.0.0.1:8000/; client_max_body_size 64k; }
"""
X = np.random.default_rng(0).normal(size=(6000, 2))
Y = X @ [1, 2]
SPEC = {"rule": "adaline", "params": {"learning_rate": 0.001}}


@pytest.fixture(scope="module")
def nginx(live_url, tmp_path_factory):
    with Nginx(tmp_path_factory.mktemp("nginx"), live_url, LOCATIONS) as server:
        yield server


@pytest.fixture
def proxied(nginx):
    with Client(f"{nginx.origin}/small") as client:
        yield client


def test_the_default_limit_is_learned_from_a_few_refusals(create, nginx):
    x = np.random.default_rng(0).normal(size=(50_000, 10))
    direct, other = create(10, **SPEC), create(10, **SPEC)
    with Client(nginx.url) as client:
        model = client.model(other.name)
        for _ in range(2):
            before = nginx.refusals()
            assert model.learn(x, x[:, 0]).accepted == direct.learn(x, x[:, 0]).accepted == len(x)
        assert nginx.refusals() == before > 0
        assert model.weights().weights == direct.weights().weights
        assert model.predict(x).y == direct.predict(x).y
        with pytest.raises(TooLarge, match="client_max_body_size 5m"):
            model.fit(x, x[:, 0])


@pytest.mark.parametrize("shape", [np.asarray, np.ndarray.tolist, iter])
def test_a_bad_row_is_placed_among_all_the_rows(create, proxied, shape):
    model, x = proxied.model(create(2, **SPEC).name), X.copy()
    x[5000, 1] = np.inf
    reply = model.learn(shape(x), Y, on_error="skip")
    assert (reply.accepted, [error.row for error in reply.errors]) == (5999, [5000])
    with pytest.raises(Invalid) as refusal:
        model.learn(shape(x), Y)
    assert refusal.value.where["row"] == 5000
    assert refusal.value.where["accepted"] == model.info().accepted - 5999 > 0


def test_a_key_holds_whether_or_not_the_repeat_meets_the_limit(create, proxied):
    direct = create(2, **SPEC)
    model = proxied.model(direct.name)
    for sender in (model, model, direct):
        reply = sender.learn(X, Y, idempotency_key="split")
        assert reply.accepted == reply.position == direct.info().accepted == len(X)
    direct.learn(X, Y, idempotency_key="whole")
    for key, labels in ("whole", Y), ("split", -Y):
        with pytest.raises(Conflict, match="different request"):
            model.learn(X, labels, idempotency_key=key)
    assert direct.info().accepted == 2 * len(X)


def test_ids_and_late_labels_are_split_too(create, proxied):
    model = proxied.model(create(2, **SPEC, late_labels={"wait_seconds": 60}).name)
    ids = [f"view-{number}" for number in range(3000)]
    assert model.predict(X[:3000], id=ids).id_status == ["kept"] * 3000
    assert [result.id for result in model.label(zip(ids, Y, strict=False)).results] == ids
    assert model.info().learned == 3000


def test_one_row_that_is_too_large_names_the_setting(create, proxied):
    model = proxied.model(create({"body": "text"}, rule="perceptron").name)
    with pytest.raises(TooLarge, match="client_max_body_size") as refusal:
        model.learn([["short"], ["word " * 20_000]], [-1, 1])
    assert refusal.value.where["accepted"] == 1


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(journal, "user_state_path", lambda *_, **__: tmp_path)
    return lambda url, *arguments: CliRunner().invoke(
        main, arguments, env={"TRICKLEFIT_URL": url}, catch_exceptions=False
    )


@pytest.mark.parametrize("kind", [media.CSV, media.PARQUET, media.NDJSON])
def test_the_commands_give_what_they_give_without_a_proxy(create, run, nginx, live_url, kind):
    Path("data").write_bytes(write(pa.table({"p": X[:, 0], "q": X[:, 1], "y": Y}), kind))
    outputs, before = [], nginx.refusals()
    for url in (live_url, f"{nginx.origin}/small"):
        name = create(["p", "q"], **SPEC).name
        assert json.loads(run(url, "learn", name, "data", "--json").stdout)["model"]["learned"] == len(X)
        outputs.append(run(url, "predict", name, "data").stdout.splitlines())
    assert outputs[0] == outputs[1]
    assert len(outputs[0]) == len(X) + 1 and nginx.refusals() > before


@pytest.mark.parametrize("limit_stays", [True, False])
def test_learn_resumes_within_a_piece_that_was_split(create, run, nginx, live_url, limit_stays):
    rows = [f"{p},{q},{y}\n" for (p, q), y in zip(X, Y, strict=True)]
    model, url = create(["p", "q"], **SPEC), f"{nginx.origin}/small"
    Path("data.csv").write_text("".join(["p,q,y\n", *rows[:5000], "1,oops,1\n", *rows[5000:]]))
    assert "line 5002" in run(url, "learn", model.name, "data.csv").stderr
    assert 0 < model.info().accepted <= 5000
    Path("data.csv").write_text("".join(["p,q,y\n", *rows]))
    assert "Resuming" in run(url if limit_stays else live_url, "learn", model.name, "data.csv").stderr
    assert model.info().learned == len(X)
