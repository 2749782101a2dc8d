"""Models with `time`, judged by what they serve for times whose labels they have not seen."""

from dataclasses import replace

import numpy as np
import pytest

from tests.core.streams import batch_for, bits, new_model, predicted
from tricklefit.core import explaining, predicting, reports, weights
from tricklefit.core.persistence import pending_rows
from tricklefit.core.specs import RULES
from tricklefit.errors import Conflict, Invalid
from tricklefit.schema import PredictOptions

HOUR, DAY = 3600, 86_400
MONDAY = 20_458 * DAY  # 2026-01-05


def load(times, seed=0, noise=1.0, wander=0.3):
    """A daily wave, a dip at weekends, and a level that wanders."""
    random = np.random.default_rng(seed)
    weekend = (times - MONDAY) // DAY % 7 >= 5
    level = 100 + np.cumsum(random.normal(0, wander, len(times)))
    return level + 20 * np.sin(2 * np.pi * times / DAY) - 15 * weekend + random.normal(0, noise, len(times))


def hours(count):
    return MONDAY + HOUR * np.arange(count, dtype=float)


def forecaster(times, labels, **spec):
    model = new_model({"at": "datetime"}, **{"task": "regression", "time": "at"} | spec)
    model.learn(batch_for(model, times[:, None], labels))
    return model


def day_ahead(times, labels, days=15, **spec):
    """The MAE and the coverage."""
    edges = np.searchsorted(np.maximum.accumulate(times), times.max() - DAY * np.arange(days, -1, -1))
    model, errors, held = forecaster(times[: edges[0]], labels[: edges[0]], **spec), [], []
    for rows in map(slice, edges, edges[1:]):
        fields = predicted(model, times[rows, None], interval=0.9)
        errors += list(abs(fields["y"] - labels[rows]))
        held += list((fields["interval"][:, 0] <= labels[rows]) & (labels[rows] <= fields["interval"][:, 1]))
        model.learn(batch_for(model, times[rows, None], labels[rows]))
    return np.mean(errors), np.mean(held)


@pytest.mark.parametrize("rule", [name for name, rule in RULES.items() if "binary" in rule.tasks])
def test_every_rule_learns_the_weekend_from_a_datetime(rule):
    times = MONDAY + np.random.default_rng(0).uniform(0, 700 * DAY, (2500, 1))
    labels = 1 * ((times[:, 0] - MONDAY) // DAY % 7 >= 5)
    model = new_model({"at": "datetime"}, rule=rule, classes=[0, 1])
    model.learn(batch_for(model, times[:2000], labels[:2000]))
    assert np.mean(predicted(model, times[2000:])["y"] == labels[2000:]) > 0.97


def test_a_datetime_is_one_input_with_named_parts():
    times = hours(500)
    model = new_model({"at": "datetime", "price": "number"}, rule="rls")
    model.learn(batch_for(model, np.c_[times, np.cos(np.arange(500))], load(times, wander=0)))
    assert [one.input for one in explaining.importances(model)] == ["at", "price"]
    assert weights.strongest_weights(model, 1, None)[0].feature == "at:day_sin1"
    (explanation,) = predicted(model, [[times[6], np.nan]], explain=True)["explanation"]
    assert [one["input"] for one in explanation["inputs"]] == ["at", "price"]


@pytest.mark.parametrize("rule", ["auto", "linear"])
def test_a_day_ahead_beats_last_weeks_value(rule):
    times = hours(60 * 24)
    labels = load(times)
    error, coverage = day_ahead(times, labels, rule=rule)
    assert error < 0.6 * np.abs(labels[168:] - labels[:-168])[-15 * 24 :].mean()
    assert 0.82 < coverage < 0.98


@pytest.mark.parametrize("flaw", ["gaps", "uneven", "ties", "out of order", "clock change", "glitch"])
def test_ordinary_flaws_cost_little(flaw):
    times, random = hours(60 * 24), np.random.default_rng(1)
    if flaw == "uneven":
        times = np.sort(times + random.uniform(0, 3 * HOUR, len(times)))
    elif flaw == "ties":
        times = np.repeat(times, 2)
    labels, rows = load(times), np.arange(len(times))
    if flaw == "gaps":
        rows = rows[(random.random(len(rows)) > 0.2) & (abs(rows - 700) > 100)]
    elif flaw == "out of order":
        rows = np.argsort(rows + random.uniform(0, 4, len(rows)))
    elif flaw == "clock change":
        rows = np.delete(np.insert(rows, 1000, 1000), 500)
    elif flaw == "glitch":
        labels[1000] = 1e9
    assert day_ahead(times[rows], labels[rows])[0] < 2.2


def test_labels_that_start_out_equal_do_no_lasting_harm():
    times = hours(60 * 24)
    labels = load(times)
    labels[:3] = labels[3]
    assert day_ahead(times, labels)[0] < 2.2


def test_dates_do_not_spoil_a_short_table_for_earlier_or_later_rows():
    random = np.random.default_rng(0)
    rows = np.c_[np.sort(MONDAY + random.uniform(0, 90 * DAY, 3300)), random.normal(size=3300)]
    labels = 5 * rows[:, 1] + np.repeat(random.normal(0, 0.3, 33), 100) + random.normal(0, 0.4, 3300)
    for time in (None, "at"):
        model = new_model({"at": "datetime", "x": "number"}, task="regression", time=time)
        model.learn(batch_for(model, rows[:3000:2], labels[:3000:2]))
        for unseen in (slice(1, 3000, 2), slice(3000, None)):
            assert np.abs(predicted(model, rows[unseen])["y"] - labels[unseen]).mean() < 0.55


@pytest.mark.parametrize("count", [20, 200])
def test_a_young_forecaster_has_sane_intervals_and_can_raise_an_alarm(count):
    times = hours(count + 1)
    model = forecaster(times[:-1], np.random.default_rng(0).normal(100, 1, count))
    assert 2 < np.diff(predicted(model, times[-1:, None], interval=0.9)["interval"]) < 10
    assert predicting.evaluate_rows(model, batch_for(model, times[-1:, None], [130]))["tail"] < 0.01


def test_a_glitch_among_the_first_labels_does_no_lasting_harm():
    times = hours(60 * 24)
    labels = load(times)
    labels[3] = 65_535
    assert day_ahead(times, labels)[0] < 2.2


def test_a_step_in_the_level_keeps_the_seasons():
    times = hours(31 * 24)
    labels = load(times, wander=0) + 200 * (np.arange(len(times)) > len(times) - 30)
    model = forecaster(times[:-24], labels[:-24])
    assert np.abs(predicted(model, times[-24:, None])["y"] - labels[-24:]).mean() < 5


def test_spikes_that_fade_are_no_new_level():
    times, spikes = hours(40 * 24), np.zeros(40 * 24)
    for start in range(2, len(times) - 40, 150):
        spikes[start : start + 16] = np.linspace(100 if start > 2 else 150, 0, 16)
    labels = np.random.default_rng(0).normal(10, 1, len(times)) + spikes
    model = forecaster(times[:-24], labels[:-24])
    assert np.abs(predicted(model, times[-24:, None])["y"] - labels[-24:]).mean() < 3


def test_rows_that_come_newest_first_are_predicted_by_their_calendar():
    times = hours(30 * 24)
    labels = load(times, wander=0)
    fields = predicted(forecaster(times[-25::-1], labels[-25::-1]), times[-24:, None], interval=0.9)
    assert np.abs(fields["y"] - labels[-24:]).mean() < 2
    assert np.diff(fields["interval"]).min() > 1


def test_one_wrong_timestamp_does_not_stop_the_forecasts():
    times = hours(60 * 24)
    labels, wrong = load(times), times.copy()
    wrong[[300, 1200]] += [3000 * DAY, -3000 * DAY]
    model = forecaster(wrong[:-24], labels[:-24])
    assert np.abs(predicted(model, times[-24:, None])["y"] - labels[-24:]).mean() < 3


def test_intervals_and_reported_errors_grow_with_the_distance():
    times = hours(3000)
    model = forecaster(times, load(times, noise=0.1, wander=1))
    ends = predicted(model, times[-1] + np.array([[HOUR], [DAY], [7 * DAY]]), interval=0.9)["interval"]
    near, day, week = np.diff(ends).ravel()
    # A random walk's errors grow with the root of the distance.
    assert near == pytest.approx(2 * 1.645, rel=0.4)
    assert 3 * near < day < week / 1.5

    by_distance = {one.up_to: one for one in reports.metrics(model).by_distance}
    assert by_distance[1.5 * HOUR].model == pytest.approx(0.8, rel=0.3)
    assert by_distance[1.5 * HOUR].model < by_distance[DAY].model < by_distance[DAY].seasonal
    assert by_distance[DAY].interval_coverage == pytest.approx(0.9, abs=0.1)


def test_a_target_that_was_never_negative_is_not_forecast_below_zero():
    times = hours(400)
    labels = np.linspace(400, 1, 400) + np.random.default_rng(0).uniform(0, 1, 400)
    later = times[-1] + HOUR * np.arange(1.0, 60)[:, None]
    fields = predicted(forecaster(times, labels), later, interval=0.9)
    assert fields["y"].min() == fields["interval"].min() == 0
    labels[0] = -1
    assert predicted(forecaster(times, labels), later)["y"].min() < -5


def test_a_number_as_time_finds_its_own_season():
    rows, random = np.arange(2000.0), np.random.default_rng(0)
    labels = random.normal(0, 5, 37)[rows.astype(int) % 37] + random.normal(0, 0.3, 2000)
    model = new_model(["row"], task="regression", time="row")
    model.learn(batch_for(model, rows[:-30, None], labels[:-30]))
    assert np.abs(predicted(model, rows[-30:, None])["y"] - labels[-30:]).mean() < 0.5


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_classes_that_persist_are_followed_only_as_far_as_they_last(task):
    times, random = hours(4000), np.random.default_rng(0)
    labels = np.repeat(random.integers(0, 2 if task == "binary" else 4, 400), random.geometric(0.05, 400))[
        :4000
    ]
    model = forecaster(times, labels, task=task)
    near, far = predicted(model, times[-1] + np.array([[HOUR], [10 * DAY]]), top_k=1)["top"]
    assert (near[0]["y"], near[0]["probability"] > 0.85, far[0]["probability"] < 0.75) == (
        labels[-1],
        True,
        True,
    )


def test_other_inputs_help_when_given_and_are_done_without_when_not():
    times, random = hours(2000), np.random.default_rng(2)
    offers = random.normal(size=2000)
    labels, rows = load(times) + 4 * offers, np.c_[times, offers]
    model = new_model({"at": "datetime", "offer": "number"}, task="regression", time="at")
    model.learn(batch_for(model, rows[:-24], labels[:-24]))
    given, blind = (predicted(model, part, interval=0.9) for part in (rows[-24:], rows[-24:] * [1, np.nan]))
    assert np.abs(given["y"] - labels[-24:]).mean() < 2.2 < np.abs(blind["y"] - labels[-24:]).mean() < 5
    assert np.diff(blind["interval"]).mean() > 1.5 * np.diff(given["interval"]).mean()


def test_a_late_label_is_learned_with_what_its_prediction_knew():
    times = hours(1000)
    labels = load(times, noise=0.1, wander=1)
    model = forecaster(times[:100], labels[:100], late_labels={"wait_seconds": 9})
    before = {one.up_to: one.samples for one in reports.metrics(model).by_distance}
    waiting = batch_for(model, times[100:112, None], labels[100:112])
    for start in range(112, 1000, 12):
        # Each is asked for 13 to 24 hours ahead, but its label comes right after that of the hour before.
        rows = slice(start, start + 12)
        batch = batch_for(model, times[rows, None])
        answer = predicting.predict(model, batch, PredictOptions())
        kept = pending_rows.records(batch, answer.chosen, 0, predicting.kept_scores(model, batch, answer))
        model.learn(waiting)
        waiting = replace(pending_rows.join({0: model.plan.columns.layout}, kept), targets=labels[rows])
    after = {one.up_to: one.samples for one in reports.metrics(model).by_distance}
    assert after[1.5 * HOUR] == before[1.5 * HOUR] + 12
    assert after[DAY] > 800


def test_a_row_without_a_time_is_learned_and_predicted_by_the_rest():
    model = new_model({"at": "datetime", "x": "number"}, task="regression", time="at")
    rows = np.c_[np.full(300, np.nan), np.random.default_rng(0).normal(size=300)]
    model.learn(batch_for(model, rows, 3 * rows[:, 1]))
    before = bits(model)
    assert predicted(model, [[np.nan, 1], [MONDAY, 1]])["y"] == pytest.approx([3, 3], abs=0.1)
    assert bits(model) == before


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"rule": "rls"}, "rls takes no time"),
        ({"scale": False}, "scale"),
        ({"late_labels": {"wait_seconds": 1, "default": 0}}, "default late label"),
    ],
)
def test_a_spec_that_cannot_follow_time_is_refused(spec, message):
    with pytest.raises(Invalid, match=message):
        new_model({"at": "datetime"}, task="regression", time="at", **spec)


def test_no_weights_pass_for_a_forecaster():
    with pytest.raises(Conflict, match="earlier labels"):
        weights.weights_page(forecaster(hours(9), np.ones(9), rule="linear"), 0, None, 0)
