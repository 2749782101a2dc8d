"""A local model as a guest in someone else's program or notebook."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tricklefit
from tricklefit import Conflict, Invalid, QueueWarning
from tricklefit.core.model import Model
from tricklefit.ingest import cutting

HOST = """
import json, os, socket, sys, threading
import numba, numpy

def refuse(*_):
    raise AssertionError("a thread or a socket")

threading.Thread.start = socket.socket.__init__ = refuse
environment, settings = dict(os.environ), dict(vars(numba.config))

import tricklefit
from tricklefit.core.jit import compiled
from tricklefit.ingest import cutting

cutting.BATCH_BYTES = 4096
model, x = tricklefit.local(2, rule="perceptron"), numpy.ones((3000, 2))
model.learn(x, x[:, 0])
model.learn((row, 1) for row in x[:3])
assert model.predict(x).y == [1] * 3000

@numba.njit(cache=True)
def own(value):
    return value + 1

own(1)
changed = [name for name, value in settings.items() if name.isupper() and getattr(numba.config, name) != value]
print(json.dumps({
    "changed": changed + sorted(name for name, _ in os.environ.items() ^ environment.items()),
    "cache": own.stats.cache_path,
    "compiled": sum(kernel.is_compiled for kernel in compiled.KERNELS) / len(compiled.KERNELS),
    "loaded": [name for name in ("redis", "fastapi", "sklearn") if name in sys.modules],
}))
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    script = tmp_path_factory.mktemp("host") / "host.py"
    script.write_text(HOST)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"folder": script.parent}


def test_the_hosts_numba_and_environment_are_left_alone(host):
    assert host["changed"] == []
    assert host["cache"] == str(host["folder"] / "__pycache__")


def test_only_what_is_used_is_loaded(host):
    assert host["loaded"] == []
    assert 0 < host["compiled"] < 0.25


def test_a_pickle_keeps_what_waits():
    model = tricklefit.local(2, task="multiclass", rule="linear", late_labels={"wait_seconds": 600})
    model.learn([[1, 2], [3, 1]], ["a", "b"])
    model.predict([2, 2], id="waits")
    model.add_features({"plan": "category"})
    model.challenger(rule="logistic")
    saved = model.snapshot()
    model.pause()
    with pytest.warns(QueueWarning):
        model.learn({"x1": 5}, "c", wait=False)
    with pytest.raises(Conflict, match="resume"):
        model.reset()
    copy = pickle.loads(pickle.dumps(model))
    for one in model, copy:
        one.resume()
        assert one.label({"waits": "a"}).results[0].status == "accepted"
        one.learn({"plan": "pro"}, "b")
    assert copy.info() == model.info() and copy.info().learned == 5
    copy.restore(saved.id)
    assert copy.info().known_classes == ["a", "b"]


def test_threads_may_share_a_model_and_rows_are_copied():
    model = tricklefit.local({"word": "category"}, task="multiclass", rule="logistic")

    def work(label):
        row = {}
        for number in range(100):
            row["word"] = f"{label}{number}"
            model.learn(row, label)
            if number % 10 == 0:
                model.predict(row)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    assert (model.info().learned, model.info().features_seen) == (400, 400)


def test_ctrl_c_calls_a_fit_off(monkeypatch):
    model = tricklefit.local(2, rule="perceptron")
    model.learn([1, 2], 1)
    before, learn = model.weights(), Model.learn

    def interrupted(*arguments, **options):
        learn(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(Model, "learn", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit([[5, 5]], [-1])
    assert model.weights() == before


def test_an_error_in_a_later_batch_says_what_was_taken(monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 4096)
    model, x = tricklefit.local(2, rule="adaline", task="regression"), np.ones((3000, 2))
    x[2500, 1] = np.inf
    for rows in x, iter(x[2490:]):
        before = model.info().learned
        with pytest.raises(Invalid) as caught:
            model.learn(rows, np.ones(3000))
        assert caught.value.where["row"] == (2500 if rows is x else 10)
        assert 0 < caught.value.where["accepted"] == model.info().learned - before


def test_replies_show_as_tables_with_nothing_unescaped():
    name, label = "<b>x</b>", "<script>"
    model = tricklefit.local([name], rule="multiclass_perceptron")
    fit = model.fit([[1], [-1]] * 40, [label, "other"] * 40, trace=True)
    model.learn([[1], [-1]], [label, "other"])
    model.snapshot(label)
    many = model.predict([[1]] * 70, top_k=2, explain=True)
    scores = model.evaluate([[1], [-1]], [label, "other"], rows=True)
    lists = model.importance(), model.strongest(), model.snapshots()
    for reply in (
        fit,
        many,
        scores,
        model.predict([1]),
        model.info(),
        model.metrics(),
        model.weights(),
        *lists,
    ):
        html = reply._repr_html_()
        assert html.startswith("<table>") and "&lt;" in html
        assert name not in html and label not in html
        assert not reply.to_pandas().empty
    assert "the first 60 of 70 rows" in many._repr_html_()
    assert many.to_pandas()["y"].tolist() == [label] * 70
    assert fit.to_pandas()["target"].tolist() == [step.target for step in fit.trace]
    assert model.weights().to_pandas()["weights.other"].tolist() == model.weights().weights[1]
    assert scores.metrics.to_pandas("per_class")["recall"].tolist() == [1, 1]
    assert model.info().to_pandas()["metrics.samples"].tolist() == [2]
    with pytest.raises(Invalid, match="no table 'epochs'"):
        fit.to_pandas("epochs")
