"""A blend gives no wild answers, knows what it does not know, and reports what its users get."""

from itertools import pairwise

import numpy as np
import pytest

from tests.core.streams import batch_for, linear, new_model, predicted, taught
from tricklefit.batch import SCORES

BLENDS = ["auto", "linear"]
LATE = {"wait_seconds": 60, "default": 0}


def answers_along(numbers, labels, rule="auto"):
    """Each row's prediction just before it is learned."""
    model, answers = new_model(numbers.shape[1], rule=rule, task="regression"), []
    for row in batch_for(model, numbers, labels).split(1):
        answers.append(predicted(model, row.numbers)["y"][0])
        model.learn(row)
    return np.array(answers)


def awkward_table(random):
    """Columns that are grouped, constant, stepped or plain, in units of any size."""
    rows = random.choice([3, 8, 20, 60, 130])
    groups = np.arange(rows) // random.integers(2, 45)
    columns = {
        "grouped": lambda: random.normal(size=rows)[groups],
        "constant": lambda: np.ones(rows),
        "stepped": lambda: 1.0 * (np.arange(rows) >= random.integers(rows)),
        "nearly constant": lambda: 1 + 1e-9 * random.normal(size=rows) + (groups > 0),
        "plain": lambda: random.normal(size=rows),
    }
    plain = np.column_stack([columns[kind]() for kind in random.choice(list(columns), random.integers(1, 7))])
    labels = plain @ random.normal(size=plain.shape[1]) + random.choice([0.01, 1]) * random.normal(size=rows)
    return plain * 10.0 ** random.integers(-4, 6, plain.shape[1]), 60 + labels


@pytest.mark.parametrize("rule", BLENDS)
def test_no_wild_answer_at_any_position_of_awkward_tables(rule):
    for seed in range(40):
        numbers, labels = awkward_table(np.random.default_rng(seed))
        answers, span = answers_along(numbers, labels, rule)[1:], np.ptp(labels)
        assert labels.min() - 3 * span < answers.min() <= answers.max() < labels.max() + 3 * span, seed


@pytest.mark.parametrize("rule", BLENDS)
@pytest.mark.parametrize("place", [30, 300])
def test_one_glitched_label_moves_no_prediction_far(rule, place):
    numbers, labels = linear("regression", place + 150)
    labels += 15
    labels[place] = 6553.5
    assert np.abs(answers_along(numbers, labels, rule) - 15)[place + 1 :].max() < 10


@pytest.mark.parametrize("rule", BLENDS)
def test_twenty_rows_on_a_line_give_the_line(rule):
    steps = np.arange(1.0, 21)[:, None]
    model = taught(steps, 2 * steps[:, 0] + 1, rule=rule, task="regression")
    assert predicted(model, [[1], [10], [30]])["y"] == pytest.approx([3, 21, 61], abs=0.5)


@pytest.mark.parametrize("rule", BLENDS)
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_no_certainty_far_outside_what_was_seen(rule, task):
    model = taught(*linear(task, 2000), rule=rule, task=task)
    near, far = predicted(model, [[2, -2, -2, 0], [500, 0, 0, 0]])["probability"]
    assert near > 0.97 and far < 0.92


def test_one_heavy_sample_does_not_hold_a_late_label_model():
    numbers, labels = linear("binary", 4000)
    weights = np.ones(4000)
    labels[2000], weights[2000] = 1 - labels[2000], 1e6
    model = taught(numbers, labels, weights, task="binary", late_labels=LATE)
    answer = predicted(model, numbers)
    assert np.mean(answer["y"] == labels) > 0.9
    assert answer["probability"].mean() == pytest.approx(labels.mean(), abs=0.05)


@pytest.mark.parametrize("spec", [{"task": "multiclass"}, {"task": "binary", "class_weights": {"1": 3}}])
def test_the_rate_holds_before_and_after_defaults_begin_to_come(spec):
    random, wait = np.random.default_rng(0), 5000
    numbers = random.normal(size=(12_000, 3))
    labels = (random.random(12_000) < 0.02 * np.exp(numbers[:, 0])) * (
        1 + (spec["task"] == "multiclass") * (numbers[:, 1] > 0)
    )
    arrivals, model = np.arange(12_000) + wait * (labels == 0), new_model(3, late_labels=LATE, **spec)
    expected = np.average(
        labels > 0, weights=np.where(labels > 0, spec.get("class_weights", {}).get("1", 1), 1)
    )
    for start, now in pairwise([0, 2000, 5000, 8000, 12_000]):
        come = np.flatnonzero((start <= arrivals) & (arrivals < now))
        come = come[np.argsort(arrivals[come], kind="stable")]
        batch = batch_for(model, numbers[come], labels[come])
        batch.served = np.zeros((len(come), SCORES + 3))
        batch.served[:, SCORES : SCORES + 2] = np.column_stack([np.full(len(come), np.inf), come])
        model.learn(batch)
        model.pending = np.count_nonzero(arrivals[:now] >= now)
        tops = predicted(model, numbers[:2000], top_k=3)["top"]
        rate = np.mean([1 - one["probability"] for top in tops for one in top if one["y"] == 0])
        assert rate == pytest.approx(expected, rel=0.35), now


@pytest.mark.parametrize("rule", BLENDS)
def test_one_stray_label_does_not_take_over(rule):
    numbers, labels = linear("multiclass", 8000, noise=0)
    labels[-30] = 7
    assert (
        np.mean(predicted(taught(numbers, labels, rule=rule, task="multiclass"), numbers)["y"] == labels)
        > 0.95
    )


def test_a_burst_of_glitched_labels_is_not_learned():
    numbers, labels = linear("regression", 3000)
    labels[2500:2504] = 6553.5
    assert np.abs(predicted(taught(numbers, labels, task="regression"), numbers)["y"]).max() < 10


def test_intervals_hold_where_most_labels_are_zero():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(8000, 3))
    labels = (random.random(8000) < 0.04) * random.exponential(50, 8000)
    model = taught(numbers[:1000], labels[:1000], task="regression")
    for rows in np.arange(1000, 8000).reshape(-1, 500):
        lows, highs = predicted(model, numbers[rows], interval=0.9)["interval"].T
        assert np.mean((lows <= labels[rows]) & (labels[rows] <= highs)) > 0.9
        model.learn(batch_for(model, numbers[rows], labels[rows]))


def half_width(model, numbers, strings=()):
    return np.diff(predicted(model, numbers, strings, interval=0.9)["interval"])[:, 0] / 2


@pytest.mark.parametrize("rule", BLENDS)
def test_intervals_allow_for_a_missing_number_and_an_unseen_category(rule):
    random = np.random.default_rng(0)
    numbers, sites = random.normal(size=(3000, 2)), random.integers(30, size=(3000, 1))
    labels = numbers @ [10, 1] + 4 * random.normal(size=30)[sites[:, 0]] + 0.3 * random.normal(size=3000)
    model = new_model({"load": "number", "heat": "number", "site": "category"}, rule=rule, task="regression")
    model.learn(batch_for(model, numbers, labels, sites.tolist()))
    known, no_load, new_site = half_width(model, [[0, 0], [np.nan, 0], [0, 0]], [[1], [1], ["new"]])
    assert known < 0.8
    assert no_load == pytest.approx(16.4, rel=0.4)
    assert new_site == pytest.approx(6.6, rel=0.4)


def test_intervals_follow_noise_that_differs_between_rows():
    random = np.random.default_rng(0)
    numbers = random.uniform(-1, 1, (6000, 2))
    model = taught(
        numbers, numbers[:, 1] + np.exp(1.5 * numbers[:, 0]) * random.normal(size=6000), task="regression"
    )
    assert half_width(model, [[-0.8, 0], [0.8, 0]]) == pytest.approx(1.645 * np.exp([-1.2, 1.2]), rel=0.3)


@pytest.mark.parametrize("rows", [1, 2, 5, 12, 40])
def test_intervals_hold_from_the_first_samples(rows):
    held = []
    for seed in range(25):
        numbers, labels = linear("regression", rows + 40, seed=seed)
        model = taught(numbers[:rows], labels[:rows], rule="linear", task="regression")
        lows, highs = predicted(model, numbers[rows:], interval=0.9)["interval"].T
        held += list((lows <= labels[rows:]) & (labels[rows:] <= highs))
    assert np.mean(held) > 0.8


@pytest.mark.parametrize("rule", BLENDS)
def test_copying_the_last_label_earns_nothing(rule):
    random = np.random.default_rng(0)
    labels = np.repeat(random.integers(3, size=200), 30)
    numbers = random.normal(size=(len(labels), 3)) + 1.2 * np.eye(3)[labels]
    model = taught(numbers[:4500], labels[:4500], rule=rule, task="multiclass")
    real, best = (
        np.mean(guess == labels[4500:])
        for guess in (predicted(model, numbers[4500:])["y"], numbers[4500:].argmax(1))
    )
    assert real > best - 0.04
    assert model.scoreboard.metrics().recent.accuracy == pytest.approx(real, abs=0.06)


def test_a_wandering_label_is_reported_with_its_error_well_ahead():
    random = np.random.default_rng(0)
    numbers, labels = random.normal(size=(20_000, 2)), random.normal(size=20_000).cumsum()
    metrics = taught(numbers, labels, task="regression").scoreboard.metrics()
    assert metrics.scored_on == "rows_ahead"
    assert metrics.mae > 10 * metrics.next_sample.last_label
    assert 0.8 < metrics.interval_coverage < 0.97


@pytest.mark.parametrize("rule", BLENDS)
def test_inverted_labels_show_in_the_curve_and_as_an_event(rule):
    numbers, labels = linear("binary", 28_000)
    labels[20_000:] = 1 - labels[20_000:]
    scoreboard = taught(numbers, labels, rule=rule, task="binary").scoreboard
    assert 20_000 < scoreboard.drift_events()[0].samples < 20_200
    assert min(point.model for point in scoreboard.history() if point.samples > 20_000) < 0.3


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_verdict_tells_signal_from_noise(task):
    numbers, labels = linear(task, 3000)
    assert taught(numbers, labels, task=task).scoreboard.metrics().beats_baseline
    for seed in range(5):
        metrics = taught(
            np.random.default_rng(seed + 1).normal(size=(3000, 4)), labels, task=task
        ).scoreboard.metrics()
        assert metrics.beats_baseline is False and metrics.verdict.startswith("no")


def test_rare_events_are_judged_by_log_loss_and_rates():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(30_000, 3))
    labels = 1 * (random.random(30_000) < 0.005 * np.exp(numbers[:, 0]))
    scoreboard = taught(numbers, labels, task="binary").scoreboard
    summary = scoreboard.summary()
    assert summary.beats_baseline and "log loss" in scoreboard.metrics().verdict
    assert summary.actual_rate == labels.mean() == pytest.approx(summary.predicted_rate, rel=0.2)
    assert summary.auc > 0.7
