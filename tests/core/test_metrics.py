import numpy as np
import pytest
from sklearn import metrics as reference

from tests.core.streams import batch_for, bits, linear, new_model, predicted, sigmoid, taught
from tricklefit.core import predicting
from tricklefit.core.metrics.scoreboard import Scoreboard
from tricklefit.core.state import State

ROWS, RECENT = 3000, slice(-1000, None)


def counted(task, classes, targets, chosen, scores):
    board = Scoreboard(State(), new_model(1, task=task, classes=classes or None).task, probabilities=True)
    for part in np.array_split(np.arange(ROWS), [1, 40, 1700]):
        board.count(1.0 * targets[part], 1.0 * chosen[part], scores[part])
    metrics = board.metrics(by_class=bool(classes))
    return board, [(metrics, slice(None)), (metrics.recent, RECENT)]


@pytest.mark.parametrize("count", [2, 5])
def test_class_metrics_are_scikit_learns(count):
    random = np.random.default_rng(0)
    labels = random.choice(count, ROWS, p=np.arange(1, count + 1) / sum(range(count + 1)))
    scores = random.normal(size=(ROWS, count)) + 1.5 * np.eye(count)[labels]
    chances, chosen = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True), scores.argmax(axis=1)
    if count == 2:
        _, views = counted("binary", [0, 1], 2 * labels - 1, chosen, np.diff(scores))
    else:
        _, views = counted("multiclass", list(range(count)), labels, chosen, scores)
    majorities = [np.bincount(labels[:row], minlength=count).argmax() for row in range(ROWS)]
    for found, part in views:
        true, guessed = labels[part], chosen[part]
        assert found.accuracy == pytest.approx(reference.accuracy_score(true, guessed))
        assert found.macro_f1 == pytest.approx(reference.f1_score(true, guessed, average="macro"))
        assert found.log_loss == pytest.approx(reference.log_loss(true, chances[part]))
        assert found.confusion == reference.confusion_matrix(true, guessed).tolist()
        per_class = [[one.precision, one.recall, one.f1, one.support] for one in found.per_class]
        np.testing.assert_allclose(
            np.transpose(per_class), reference.precision_recall_fscore_support(true, guessed)
        )
        assert found.baselines["last_label"] == pytest.approx(
            np.mean((labels == np.append(0, labels[:-1]))[part])
        )
        # Ties for the majority may go either way.
        assert found.baselines["majority"] == pytest.approx(np.mean((labels == majorities)[part]), abs=0.003)
        if count == 2:
            assert found.auc == pytest.approx(reference.roc_auc_score(true, chances[part, 1]), abs=1e-3)
    if count > 2:
        micro = reference.roc_auc_score(labels, chances, multi_class="ovr", average="micro")
        assert views[0][0].auc == pytest.approx(micro, abs=1e-3)


def test_regression_totals_do_not_depend_on_batches_longer_than_the_recent_window():
    numbers, labels = linear("regression", ROWS)
    whole, parts = taught(numbers, labels, rule="adaline"), taught(numbers[:1], labels[:1], rule="adaline")
    for part in batch_for(parts, numbers[1:], labels[1:]).split(77):
        parts.learn(part)
    assert bits(parts) == bits(whole)


def test_regression_metrics_are_scikit_learns():
    numbers, labels = linear("regression", ROWS)
    labels, guesses = labels + 1e6, numbers[:, :1] + 1e6
    board, views = counted("regression", [], labels, guesses[:, 0], guesses)
    means = np.append(0, np.cumsum(labels) / np.arange(1, ROWS + 1))[:-1]
    for found, part in views:
        true, guessed = labels[part], guesses[part, 0]
        assert found.mae == pytest.approx(reference.mean_absolute_error(true, guessed))
        assert found.rmse == pytest.approx(reference.root_mean_squared_error(true, guessed))
        assert found.r2 == pytest.approx(reference.r2_score(true, guessed))
        assert found.baselines["mean"] == pytest.approx(np.abs(labels - means)[part].mean())
        assert found.baselines["last_label"] == pytest.approx(np.abs(np.diff(labels, prepend=0))[part].mean())

    errors, history = np.abs(labels - guesses[:, 0]), board.history()
    assert 64 <= len(history) <= 128
    stretches = np.split(errors, [point.samples for point in history[:-1]])
    np.testing.assert_allclose([point.model for point in history], [part.mean() for part in stretches])
    assert board.recent_predictions() == list(zip(labels[RECENT], guesses[RECENT, 0], strict=True))


def test_evaluate_scores_without_learning_and_counts_an_unknown_class_as_missed():
    numbers, labels = linear("multiclass", 600)
    model = taught(numbers[:300], labels[:300], task="multiclass")
    labels[-20:] = 9
    scores = predicting.evaluate(model, batch_for(model, numbers[300:], labels[300:]))
    assert scores.accuracy == pytest.approx(np.mean(predicted(model, numbers[300:])["y"] == labels[300:]))
    assert (scores.per_class[-1].label, scores.per_class[-1].recall) == (9, 0)
    assert (len(model.classes), model.scoreboard.samples) == (3, 300)


def test_top_k_and_threshold_follow_the_probabilities():
    numbers, labels = linear("binary", 300)
    fields = predicted(taught(numbers, labels, task="binary"), numbers, threshold=0.8, top_k=2)
    np.testing.assert_allclose(fields["probability"], sigmoid(fields["score"]), atol=1e-12)
    assert fields["y"] == (1 * (fields["probability"] >= 0.8)).tolist()
    assert [top[0]["y"] for top in fields["top"]] == (1 * (fields["score"] > 0)).tolist()


DRIFT_CASES = [
    ("auto", "binary"), ("auto", "multiclass"), ("auto", "regression"), ("logistic", "binary"),
    ("adaline", "regression"), ("rls", "regression"),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "task"), DRIFT_CASES)
@pytest.mark.parametrize("seed", range(3))
def test_one_drift_event_for_each_change(rule, task, seed):
    numbers, labels = linear(task, 12_000, 8, seed=seed)
    numbers[3000:6000] *= -1
    numbers[9000:] = np.roll(numbers[9000:], 3, axis=1)
    events = taught(numbers, labels, rule=rule, task=task).scoreboard.drift_events()
    assert [event.samples // 250 * 250 for event in events] == [3000, 6000, 9000]
    assert all((event.after > event.before) == (task == "regression") for event in events)


@pytest.mark.parametrize(("rule", "task"), DRIFT_CASES)
def test_no_drift_events_on_steady_streams(rule, task):
    for noise in (0, 0.3, 3):
        numbers, labels = linear(task, 50_000, noise=noise)
        if task == "regression" and noise > 1:
            labels += np.random.default_rng(1).standard_t(2, len(labels))
        assert not taught(numbers, labels, rule=rule, task=task).scoreboard.drift_events()
