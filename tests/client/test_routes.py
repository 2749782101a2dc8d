"""Each route through its method."""

import pandas as pd
import pytest

from tricklefit import Body, Client, Conflict, Invalid, NotFound, UnsupportedFormat

GATE = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
AND = [1, -1, -1, -1]


def test_models_are_made_listed_changed_and_deleted(client, create):
    model = create(2, rule="perceptron")
    with pytest.raises(Conflict):
        client.create(model.name, 2, rule="perceptron")
    assert client.create(model.name, 2, rule="perceptron", exist_ok=True).info().id == model.info().id
    assert [found.name for found in client.models(model.name)] == [model.name]
    model.set_params(learning_rate=0.5)
    assert model.info().params["learning_rate"] == 0.5
    model.delete()
    for name in (model.name, "..", "a/../../keys", "a?b"):
        with pytest.raises(NotFound):
            client.model(name).info()


def test_fit_evaluate_and_the_reports(create):
    model = create(2, rule="perceptron")
    fit = model.fit(GATE, AND, trace=True)
    assert (fit.converged, fit.epochs, len(fit.trace)) == (True, 2, 8)
    assert model.fit_result(fit.position).epochs == 2
    assert model.evaluate(GATE, AND).metrics.accuracy == 1
    assert [row.weight for row in model.strongest(2)] == [1, 1]
    assert model.predict([1, -1], explain=True).explanation.contributions == {"x1": 1, "x2": -1}
    model.learn(GATE, AND)
    assert model.metrics().metrics.samples == 4


def test_a_restore_a_clone_and_an_import_all_bring_back_the_weights(client, create, tmp_path):
    model = create(2, rule="perceptron")
    model.learn(GATE, AND)
    good, snapshot = model.weights().weights, model.snapshot("good")
    (tmp_path / "model").write_bytes(model.export())
    model.reset()
    assert model.weights().weights == [0, 0] != good
    copies = [
        model.clone(f"{model.name}-clone", snapshot=snapshot.id),
        client.import_model(f"{model.name}-import", tmp_path / "model"),
    ]
    model.restore(snapshot.id)
    assert [each.weights().weights for each in (model, *copies)] == [good] * 3
    model.delete_snapshot(snapshot.id)
    assert snapshot.id not in [kept.id for kept in model.snapshots()]


def test_late_labels(create):
    model = create(["a"], task="binary", late_labels={"wait_seconds": 60})
    model.predict([1], id="one")
    model.predict(pd.DataFrame({"a": [2], "key": ["two"]}), id="key")
    model.predict(pd.DataFrame({"a": [3]}), id=[3])
    reply = model.label({"one": 1, "two": 0, 3: 1, "four": 1})
    assert [result.status for result in reply.results] == ["accepted", "accepted", "accepted", "unknown"]
    assert model.info().learned == 3
    assert model.label(pd.Series({"one": 1})).results[0].status == "repeated"


def test_inspect(client):
    found = client.inspect(
        pd.DataFrame({"id": range(8), "kind": list("aaaabbbb"), "size": 1.5}), target="kind"
    )
    assert (found.features, found.task, found.sorted_by_label) == ({"size": "number"}, "binary", True)
    found = client.inspect(Body("größe;y\n1,5;2,5\n".encode("cp1252"), "text/csv", {"encoding": "cp1252"}))
    assert (found.columns[0].name, found.columns[0].examples, found.task) == ("größe", ["1,5"], "regression")
    with pytest.raises(Invalid, match="no column 'z'"):
        client.inspect({"a": [1]}, target="z")
    with pytest.raises(UnsupportedFormat):
        client.inspect(Body(b"{}"))


def test_the_service_is_found_through_the_environment(live_url, monkeypatch):
    monkeypatch.setenv("TRICKLEFIT_URL", live_url)
    with Client() as client:
        assert client.healthy()
        assert client.readiness().ready
        assert "auto" in [rule.name for rule in client.rules()]
        assert "tricklefit_" in client.prometheus()
