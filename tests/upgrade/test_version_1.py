"""What the release stored, for every rule and task, opens whole. write_version_1.py made the files."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.core.streams import bits, reloaded
from tricklefit.core import explaining, fitting, predicting, weights
from tricklefit.core.persistence import entries, exporting, patches, pending_rows
from tricklefit.schema import PredictOptions

with zipfile.ZipFile(Path(__file__).with_name("version_1.zip")) as archive:
    FILES = {name: archive.read(name) for name in archive.namelist()}
CASES = sorted({name.partition("/")[0] for name in FILES})


@pytest.fixture(params=CASES)
def stored(request):
    files = {
        name.partition("/")[2]: data for name, data in FILES.items() if name.startswith(f"{request.param}/")
    }
    return files | json.loads(files["expected.json"]) | {"rows": entries.decode(files["entry.samples"])}


def opened(stored):
    return patches.apply_patches(
        patches.from_checkpoint(stored["checkpoint"]), [stored[f"patch{n}"] for n in "123"]
    )


def test_state_snapshots_and_exports_predict_as_they_did(stored):
    followed = patches.from_checkpoint(stored["checkpoint"])
    for number in "123":
        followed = patches.apply_patches(followed, [stored[f"patch{number}"]])
    snapshot = patches.from_checkpoint(entries.decode(stored["entry.restore"]).checkpoint)
    model = opened(stored)
    for other in (followed, snapshot, exporting.import_model(stored["export"], "m"), reloaded(model)):
        assert bits(other) == bits(model)
        assert other.copy(name="clone").plan.columns.category("Pro") == b"Pro"
    assert model.classes == stored["classes"]
    scores = model.tempered(stored["rows"], model.scores(stored["rows"]))
    np.testing.assert_allclose(scores, stored["scores"], rtol=1e-9, atol=1e-12)
    metrics = model.scoreboard.metrics().model_dump()
    for name in stored["metrics"].keys() & {"samples", "accuracy", "mae", "log_loss", "auc"}:
        assert metrics[name] == pytest.approx(stored["metrics"][name])
    assert weights.weights_page(model, 0, None, 0).features and explaining.importances(model)


def test_it_learns_on_from_its_queue_and_its_pending_predictions(stored):
    model, rows = opened(stored), stored["rows"]
    model.learn(rows)
    if model.ensemble is None:
        np.testing.assert_allclose(model.scores(rows), stored["scores_after_learning"], rtol=1e-9, atol=1e-12)
    late = pending_rows.join(
        {0: model.plan.columns.layout}, [bytes.fromhex(record) for record in stored["pending"]]
    )
    late.targets, late.labels = rows.targets[:3], rows.labels
    np.testing.assert_array_equal(late.numbers, rows.numbers[:3])
    model.learn(late)
    model.change_params(entries.decode(stored["entry.params"]).params)
    assert fitting.fit_at_once(model, entries.decode(stored["entry.fit"]))["epochs"]
    assert model.scoreboard.samples == stored["metrics"]["samples"] + len(rows) + 3
    assert bits(reloaded(model)) == bits(model)


@pytest.mark.parametrize("stored", ["auto-regression"], indirect=True)
def test_a_narrow_first_round_does_not_narrow_what_an_old_model_predicts(stored):
    model, rows = opened(stored), stored["rows"]
    model.learn(
        rows.take(
            np.argsort(rows.targets)[:2].repeat(model.ensemble.rows_left)[: model.ensemble.rows_left + 1]
        )
    )
    model.learn(rows.take(np.argsort(rows.targets)[:2].repeat(model.ensemble.rows_left)))
    scores = model.scores(rows)
    assert np.ptp(scores) > 1 and (model.tempered(rows, scores) == scores).all()


@pytest.mark.parametrize("stored", ["auto-binary-late"], indirect=True)
def test_a_prediction_keeps_only_scores_while_an_old_worker_may_learn_it(stored):
    model, rows = opened(stored), stored["rows"]
    answer = predicting.predict(model, rows, PredictOptions())
    assert predicting.kept_scores(model, rows, answer).shape == (len(rows), 1)
    assert predicting.kept_scores(reloaded(model), rows, answer).shape == (len(rows), 3)


@pytest.mark.parametrize("stored", [case for case in CASES if case.endswith("-late")], indirect=True)
def test_pending_predictions_do_not_outweigh_what_the_release_learned(stored):
    model, rows = reloaded(opened(stored)), stored["rows"]
    scores = model.scores(rows)
    model.pending = 20
    assert np.abs(model.scores(rows) - scores).mean() < 0.2 * scores.std()
