"""A back-test must equal the calls that a live system would have made, one at a time."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import tricklefit
from tricklefit import Invalid

START = pd.Timestamp("2025-01-01")


def views(count=150):
    """Out of order, with ties in time, and with labels that come late or never."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"ad": random.choice(["shoes", "hats"], count), "bid": random.normal(size=count)})
    frame["at"] = START + pd.to_timedelta(random.integers(0, count, count), "min")
    frame["seen"] = frame["at"] + pd.to_timedelta(random.integers(0, 30, count), "min")
    frame["y"] = (frame["bid"] + random.normal(size=count) > 0).astype(float)
    frame.loc[::7, "seen"] = pd.NaT
    frame.loc[::11, "y"] = np.nan
    return frame


def by_hand(model, frame, wait=None, default=None):
    """Each row's probability."""
    waiting, served = [], {}

    def give_labels(now):
        for item in sorted(waiting, key=lambda item: (item[0], item[0] == item[1], item[1])):
            due, at, place, y = item
            if now is None or (due <= now and at < now):
                waiting.remove(item)
                model.label({place: y}) if wait else model.learn(frame.loc[place, ["ad", "bid"]], y)

    for place, row in frame.sort_values("at", kind="stable").iterrows():
        give_labels(row["at"])
        served[place] = model.predict(row[["ad", "bid"]], id=place if wait else None).probability
        if pd.notna(row["seen"]) and pd.notna(row["y"]) and not (wait and row["seen"] > row["at"] + wait):
            waiting.append((row["seen"], row["at"], place, row["y"]))
        elif default is not None:
            waiting.append((row["at"] + wait, row["at"], place, default))
    give_labels(None)
    return [served[place] for place in frame.index]


@pytest.mark.parametrize(
    "late", [None, {"wait_seconds": 1200}, {"wait_seconds": 1200, "default": 0}], ids=str
)
def test_it_equals_the_calls_one_by_one(late):
    frame = views()
    ours, theirs = (
        tricklefit.local({"ad": "category", "bid": "number"}, task="binary", rule="linear", late_labels=late)
        for _ in range(2)
    )
    result = ours.backtest(frame, target="y", time="at", label_time="seen")
    assert result.probability == by_hand(
        theirs, frame, late and timedelta(minutes=20), late and late.get("default")
    )
    assert ours.metrics() == theirs.metrics()
    scored = result.to_pandas().dropna(subset="label")
    assert (
        result.metrics.samples == len(scored) == (150 if late and "default" in late else frame["y"].count())
    )
    assert result.metrics.accuracy == pytest.approx((scored["y"] == scored["label"]).mean())
    assert result.metrics.log_loss == pytest.approx(log_loss(scored["label"], scored["probability"]))
    in_time = frame["y"].notna() & (frame["seen"] - frame["at"] <= timedelta(minutes=20))
    assert result.expired == ((~in_time).sum() if late else 0)


def test_a_forecast_knows_no_label_of_its_own_day_or_of_the_delay():
    days = np.repeat(np.arange(40), 2)
    frame = pd.DataFrame(
        {"at": START + pd.to_timedelta(days, "D"), "shop": ["north", "south"] * 40, "y": days}
    )

    def run(frame, delay):
        features = {"at": "datetime", "shop": "category"}
        model = tricklefit.local(features, task="regression", rule="linear", time="at", per="shop")
        return model.backtest(frame, target="y", delay=delay, interval=0.9)

    assert run(frame, None).labels_known == list(2 * days)
    result = run(frame, timedelta(days=3))
    assert result.labels_known == list(2 * np.maximum(days - 2, 0))
    assert result.metrics.mae == pytest.approx(np.abs(result.y - days).mean())
    other = run(frame.assign(y=np.where(days >= 30, -500, days)), timedelta(days=3))
    assert other.y[:66] == result.y[:66] and other.interval[:66] == result.interval[:66]
    assert other.y[66:] != result.y[66:]


def test_rows_are_counted_where_there_is_no_time_and_classes_may_grow():
    x, y = np.eye(3)[np.arange(90) // 10 % 3], np.array(["a", "b", "c"])[np.arange(90) // 10 % 3]
    weight = np.arange(90) % 4
    result = tricklefit.local(3, task="multiclass", rule="linear").backtest(x, y, delay=5, weight=weight)
    assert result.y[:6] == [None] * 6 and result.labels_known[:7] == [0, 0, 0, 0, 0, 1, 2]
    assert result.metrics.accuracy == pytest.approx(np.average(np.array(result.y) == y, weights=weight))


def test_the_last_label_baseline_waits_for_its_labels_too():
    model, rising = tricklefit.local(1, task="regression", rule="rls"), np.arange(50.0)
    assert model.backtest(rising[:, None], rising, delay=6).metrics.baselines["last_label"] == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "seen"}, "row 0, field 'seen': the row has no time"),
        ({"time": "then"}, "no column 'then'"),
        ({"label_time": "seen"}, "name the column"),
        ({"delay": timedelta(hours=1)}, "name the column"),
        ({"time": "at", "label_time": "bid"}, "expected a datetime column"),
        ({"time": "at", "label_time": "before"}, "comes before its row"),
        ({"time": "at", "label_time": "seen", "delay": 1}, "not both"),
        ({"delay": -1}, "from 0 up"),
        ({"interval": 0.9}, "interval"),
    ],
)
def test_a_refusal_leaves_the_model_untrained(options, message):
    model = tricklefit.local({"bid": "number"}, task="binary", rule="linear")
    with pytest.raises(Invalid, match=message):
        model.backtest(views(20).assign(before=START), target="y", **options)
    assert model.info().accepted == 0
