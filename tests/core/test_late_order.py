"""With a default late label, a blend learns its samples in the order of their predictions."""

from dataclasses import replace

import numpy as np
import pytest

from tests.core.streams import Stream, batch_for, bits, linear, new_model, predicted, reloaded
from tricklefit.batch import SCORES
from tricklefit.core import held_labels, predicting
from tricklefit.core.changes import applying
from tricklefit.core.persistence import exporting, patches, pending_rows
from tricklefit.core.persistence.entries import Restore
from tricklefit.errors import Damaged
from tricklefit.schema import ModelChange, PredictOptions

LATE = {"wait_seconds": 60, "default": 0}


def served(model, batch):
    """The rows as they come back with their labels, and what was predicted. They count as pending."""
    layout = model.plan.columns.layout
    answer = predicting.predict(model, batch, PredictOptions())
    kept = pending_rows.join({layout.revision: layout}, predicting.kept_records(model, batch, answer))
    model.pending += len(batch)
    return replace(kept, targets=batch.targets, labels=batch.labels, weights=batch.weights), answer.fields


def settle(model, batch, chosen):
    rows = np.flatnonzero(chosen)
    model.learn(batch.take(rows))
    model.pending -= len(rows)


def clicked(rows=600, task="binary", **spec):
    """A model that has predicted so many rows and got their clicks, with those rows and their labels."""
    numbers, labels = linear(task, rows)
    model = new_model(4, task=task, late_labels=LATE, **spec)
    batch, _ = served(model, batch_for(model, numbers, labels))
    settle(model, batch, labels != 0)
    return model, batch, labels


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_clicks_and_then_defaults_teach_what_the_rows_in_order_would(task):
    classes = [0, 1, 2] if task == "multiclass" else None
    model, batch, labels = clicked(task=task, classes=classes)
    settle(model, batch, labels == 0)
    plain = new_model(4, task=task, classes=classes)
    plain.learn(batch_for(plain, batch.numbers, labels))
    assert model.scores(batch).tobytes() == plain.scores(batch).tobytes()
    assert model.scoreboard.samples == len(labels)


def test_a_new_advert_is_not_taken_for_one_that_is_always_clicked():
    random, waiting = np.random.default_rng(0), []
    model = new_model({"ad": "category"}, task="binary", rule="linear", late_labels=LATE)
    for hour in range(16):
        labels = 1 * (random.random(300) < 0.2)
        batch, answer = served(model, batch_for(model, None, labels, [[hour // 4]] * 300))
        assert not hour or answer["probability"].mean() == pytest.approx(0.2, abs=0.09), hour
        settle(model, batch, labels)
        waiting.append((batch, labels == 0))
        if len(waiting) > 3:
            settle(model, *waiting.pop(0))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_until_defaults_come_the_rate_counts_what_is_pending(task):
    numbers = np.random.default_rng(0).normal(size=(1000, 3))
    labels = (np.arange(1000) % 50 == 7) + 2 * (np.arange(1000) % 200 == 9) * (task != "binary")
    model = new_model(3, task=task, late_labels=LATE)
    settle(model, served(model, batch_for(model, numbers, labels))[0], labels)
    if task == "regression":
        assert predicted(model, numbers)["y"].mean() == pytest.approx(labels.mean(), rel=0.1)
    else:
        chances = predicting.class_probabilities(model, batch_for(model, numbers)).mean(axis=0)
        assert chances == pytest.approx(np.bincount(labels) / 1000, rel=0.25)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_same_bits_however_late_labels_are_batched_and_stored(task, monkeypatch):
    monkeypatch.setattr(held_labels, "_CLEAR_EVERY", 16)
    stream = Stream("text", task)
    stream.labels[::2] = [stream.labels[0]] * (stream.rows // 2)
    whole, parts = (
        stream.model("linear", late_labels=LATE | {"default": stream.labels[0]}) for _ in range(2)
    )
    batch, _ = served(whole, stream.batch(whole))
    batch = batch.take(np.argsort(np.arange(stream.rows) + 40 * (np.arange(stream.rows) % 2 == 0))[:-9])
    whole.learn(batch)
    changes, replica = patches.Changes(parts), reloaded(parts)
    for part in batch.split(7):
        parts.learn(part)
        patches.apply_patches(replica, [changes.patch()])
        changes.mark_saved()
    assert len(whole.trainer.held) > 1
    assert bits(replica) == bits(reloaded(parts)) == bits(whole)


@pytest.mark.parametrize(
    "command",
    [
        lambda model: applying.changed(
            model, ModelChange(add_features={"ad": "category"}, drop_features=["x4"])
        ),
        lambda model: applying.restored(model, Restore(None)),
        lambda model: applying.promoted(applying.challenged(model, model.spec), 1),
    ],
    ids=["change", "reset", "promotion"],
)
def test_held_labels_outlast_a_command(command):
    model, batch, labels = clicked()
    model = reloaded(command(model))
    model.pending = np.count_nonzero(labels == 0)
    settle(model, batch, labels == 0)
    assert not len(model.trainer.held)
    assert np.mean(predicting.predict(model, batch, PredictOptions()).chosen == labels) > 0.88


def test_labels_that_find_no_room_are_learned_at_once():
    model, _, labels = clicked(4000, rule="linear", max_state_bytes=1 << 20)
    assert 100 < len(model.trainer.held) == labels.sum() - model.trainer.samples
    assert model.state.arrays()["held.numbers"].nbytes < 40_000


@pytest.mark.parametrize(("name", "column"), [("held.rows", 1), ("held.rows", 3), ("held.counts", 0)])
def test_a_damaged_held_label_is_refused(name, column):
    model, _, _ = clicked(20)
    model.state.arrays()[name][..., column] += 7
    with pytest.raises(Damaged):
        reloaded(model)


def test_an_export_has_no_text_of_a_held_label():
    model = new_model({"body": "text"}, task="binary", rule="linear", late_labels=LATE)
    labels = np.array([0, 1, 1])
    batch, _ = served(model, batch_for(model, None, labels, [["hello"], ["hunter"], ["hunter"]]))
    settle(model, batch, labels == 1)
    assert b"hunter" in patches.checkpoint(model)
    exported = exporting.export_model(model)
    assert b"hunter" not in exported
    assert (len(exporting.import_model(exported, "m").trainer.held), len(model.trainer.held)) == (0, 2)


def test_a_place_that_no_prediction_kept_holds_up_no_later_label():
    numbers, labels = linear("regression", 100)
    model = new_model(4, task="regression", rule="linear", late_labels=LATE)
    first, second = batch_for(model, numbers, labels).split(50)
    # The id of this request's row 1 was a repeat, so the next request starts at a place that is taken.
    kept = served(model, first)[0].take(np.delete(np.arange(50), 1))
    model.pending -= 1
    later, _ = served(model, second)
    model.learn(kept)
    model.learn(later)
    assert (model.trainer.samples, len(model.trainer.held)) == (99, 0)


def test_shared_and_far_places_give_the_same_bits_however_they_are_batched():
    numbers, labels = linear("binary", 400)
    whole, parts = (new_model(4, task="binary", rule="linear", late_labels=LATE) for _ in range(2))
    batch, _ = served(whole, batch_for(whole, numbers, labels))
    batch.served = batch.served.copy()
    batch.served[:, SCORES + 1] += np.random.default_rng(0).integers(60, size=400)
    batch.served[::50, SCORES + 1] = 1e15
    whole.learn(batch)
    for part in batch.split(3):
        parts.learn(part)
    assert 0 < len(whole.trainer.held) < labels.sum()
    assert bits(reloaded(parts)) == bits(whole)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_promoted_challenger_is_not_drawn_to_the_default(task):
    numbers, labels = linear(task, 3000)
    classes = [0, 1] if task == "binary" else None
    rule = "rls" if task == "regression" else "logistic"
    plain = new_model(4, task=task, rule="linear", classes=classes, late_labels=LATE)
    model = applying.challenged(
        new_model(4, task=task, rule=rule, classes=classes, late_labels=LATE), plain.spec
    )
    for one in (model, plain):
        one.learn(batch_for(one, numbers, labels))
    model = reloaded(applying.promoted(model, 1))
    model.pending = plain.pending = 500
    rows = batch_for(plain, numbers[:50])
    assert model.scores(rows) == pytest.approx(plain.scores(rows), abs=0.05)
