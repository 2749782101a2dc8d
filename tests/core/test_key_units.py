"""Models with `time` or `per`, when labels or an input step to another level or unit."""

import numpy as np
import pytest

from tests.core.streams import batch_for, bits, new_model, predicted, reloaded
from tests.core.test_keys import FEATURES, names
from tests.core.test_time import forecaster, hours, load
from tricklefit.core import reports, series
from tricklefit.core.persistence import patches

KEYS, TICKS = 10, 400


def day_after(labels, **spec):
    """A forecaster that has learned all but the last day, and its answer for that."""
    times = hours(len(labels))
    model = forecaster(times[:-24], labels[:-24], **spec)
    return model, predicted(model, times[-24:, None], interval=0.9, explain=True)


@pytest.mark.parametrize("rule", ["auto", "linear"])
@pytest.mark.parametrize(("factor", "offset"), [(0.1, 0), (1000, 0), (1.8, 320), (1, -500)])
def test_a_day_after_a_change_of_unit_all_is_in_the_new_one(rule, factor, offset):
    labels = load(hours(31 * 24), wander=0)
    labels[-48:] = factor * labels[-48:] + offset
    model, answer = day_after(labels, rule=rule)
    assert np.abs(answer["y"] - labels[-24:]).mean() < 2 * factor
    assert 2 * factor < np.diff(answer["interval"]).mean() < 8 * factor
    sums = [one["bias"] + sum(part["part"] for part in one["inputs"]) for one in answer["explanation"]]
    assert sums == pytest.approx(answer["y"])
    assert series.latest_labels(model, None, 24, 0).labels == pytest.approx(labels[-48:-24], abs=4 * factor)
    assert 0.5 * factor < reports.metrics(model).by_distance[0].model < 3 * factor


def test_a_fall_to_known_values_is_followed_only_after_a_long_weekend():
    times = hours(40 * 24)
    labels = np.random.default_rng(0).poisson(100 * np.sin(np.pi * times / 86_400) ** 2) * 1.0
    for days, is_followed in ((1, False), (5, True)):
        fallen = np.concatenate([labels[: -24 * days - 24], labels[-24 * days - 24 :] / 10])
        model, answer = day_after(fallen)
        assert (model.panel.usual_factor < 0.2) == is_followed
    assert np.abs(answer["y"] - fallen[-24:]).mean() < 1.5


@pytest.mark.parametrize("hours_off", [2, 10, 100])
def test_a_unit_that_comes_back_leaves_no_trace(hours_off):
    labels = load(hours(31 * 24), wander=0)
    labels[-100 - hours_off : -100] *= 1000
    model, answer = day_after(labels)
    assert model.panel.usual_factor == 1
    assert np.abs(answer["y"] - labels[-24:]).mean() < 2


def test_a_machine_that_is_switched_on_and_off_has_its_hours_learned():
    times = hours(30 * 24)
    labels = np.where(np.arange(len(times)) % 24 < 14, 5, 100) * np.random.default_rng(0).normal(
        1, 0.02, len(times)
    )
    assert np.abs(day_after(labels)[1]["y"] - labels[-24:]).mean() < 3


@pytest.mark.parametrize("seed", range(3))
def test_the_first_rise_from_zero_is_no_change_of_unit(seed):
    times = hours(5 * 24)
    labels = np.random.default_rng(seed).poisson(100 * np.sin(np.pi * times / 86_400) ** 2) * 1.0
    assert forecaster(times, labels).panel.usual_factor == 1


def fleet(ticks):
    """Keys, loads and labels, with noise of a mean size of 0.4."""
    random, keys = np.random.default_rng(1), np.arange(KEYS * ticks) % KEYS
    loads, levels, slopes = (
        random.normal(3, 1, len(keys)),
        random.normal(50, 10, KEYS),
        random.normal(5, 2, KEYS),
    )
    return (
        keys,
        loads,
        levels[keys] + slopes[keys] * loads + 2 * np.sin(2 * loads) + random.normal(0, 0.5, len(keys)),
    )


def errors_after(keys, loads, labels, ticks=30):
    """So many ticks after the first `TICKS`: the model, and each key's MAE on the rest."""
    model, end = new_model(FEATURES, task="regression", per="device"), KEYS * (TICKS + ticks)
    model.learn(batch_for(model, loads[:end, None], labels[:end], names(keys[:end])))
    errors = np.abs(predicted(model, loads[end:, None], names(keys[end:]))["y"] - labels[end:])
    return model, errors.reshape(-1, KEYS).mean(axis=0)


@pytest.mark.parametrize("factor", [0.1, 1000])
@pytest.mark.parametrize("changed", [1, KEYS])
def test_keys_change_their_unit_without_harm_to_the_others(factor, changed):
    keys, loads, labels = fleet(TICKS + 130)
    factors = np.where(np.arange(KEYS) < changed, factor, 1)
    labels[KEYS * TICKS :] *= factors[keys[KEYS * TICKS :]]
    model, errors = errors_after(keys, loads, labels)
    assert np.all(errors < 0.7 * factors)
    assert reports.key_metrics(model, "d0", 1, 0).keys[0].noise == pytest.approx(0.5 * factor, rel=0.4)
    usual = factor if changed == KEYS else 1
    assert predicted(model, [[3]], [["new"]])["y"] == pytest.approx([65 * usual], rel=0.2)


@pytest.mark.parametrize("factor", [0.1, 1000])
def test_a_fleet_follows_an_input_into_another_unit(factor):
    keys, loads, labels = fleet(TICKS + 130)
    loads[KEYS * TICKS :] *= factor
    assert errors_after(keys, loads, labels)[1].mean() < 0.6


def test_a_key_whose_slope_changes_learns_it_anew():
    keys, loads, labels = fleet(TICKS + 130)
    changed = (np.arange(len(keys)) >= KEYS * TICKS) & (keys == 0)
    labels[changed] -= 10 * (loads[changed] - 3)
    assert errors_after(keys, loads, labels)[1][0] < 1


def test_a_key_that_wakes_after_a_run_of_zeros_has_its_noise_learned():
    keys, loads, _ = fleet(TICKS + 130)
    awake = np.arange(len(keys)) // KEYS > 100 + 20 * keys
    model, errors = errors_after(keys, loads, np.random.default_rng(0).poisson(25 * awake) * 1.0)
    noises = [one.noise for one in reports.key_metrics(model, None, KEYS, 0).keys]
    assert noises == pytest.approx([5] * KEYS, rel=0.3)
    assert errors.mean() < 4.5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("time", [None, "at"])
def test_a_step_that_a_rare_input_marks_is_no_change_of_unit(time, seed):
    random, keys, errors = np.random.default_rng(seed), names(np.arange(20)), []
    levels, phases = random.lognormal(3, 1, 20), random.integers(0, 150, 20)
    model = new_model(FEATURES | {"at": "datetime"}, task="regression", per="device", time=time)
    for day, now in enumerate(hours(300 * 24)[::24]):
        promoted = (day + phases) % 150 > 142
        rows, means = np.c_[promoted, np.full(20, now)], levels * (1 + 3 * promoted)
        errors.append(predicted(model, rows, keys)["y"] - means)
        model.learn(batch_for(model, rows, random.poisson(means), keys))
    assert np.sqrt(np.square(errors[75:]).mean()) < 4


def test_a_forecaster_follows_an_input_into_another_unit():
    times, heat = hours(2000), np.random.default_rng(1).normal(20, 4, 2000)
    rows, labels = np.c_[times, heat], load(times, wander=0) + 3 * heat
    rows[-150:, 1] *= 100
    model = new_model({"at": "datetime", "heat": "number"}, task="regression", time="at")
    model.learn(batch_for(model, rows[:-24], labels[:-24]))
    assert np.abs(predicted(model, rows[-24:])["y"] - labels[-24:]).mean() < 2.5


@pytest.mark.parametrize("time", [None, "at"])
@pytest.mark.parametrize("factor", [0.01, 1e12, 1e200])
def test_same_bits_however_they_are_batched_and_stored(time, factor):
    keys, loads, labels = fleet(430)
    labels[1500:2500] *= np.where(keys[1500:2500] < 6, factor, 1)
    loads[3500:] *= factor
    features = FEATURES | {"at": "datetime"}
    whole, parts = (new_model(features, task="regression", per="device", time=time) for _ in range(2))
    batch = batch_for(whole, np.c_[loads, np.repeat(hours(430), KEYS)], labels, names(keys))
    whole.learn(batch)
    changes, replica = patches.Changes(parts), reloaded(parts)
    for part in batch.split(37):
        parts.learn(part)
        patches.apply_patches(replica, [changes.patch()])
        changes.mark_saved()
    assert bits(replica) == bits(reloaded(parts)) == bits(whole)
