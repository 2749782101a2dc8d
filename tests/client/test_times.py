"""Dates in the client's inputs, and models with a time."""

from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tricklefit import Invalid
from tricklefit.client import ordering
from tricklefit.ingest import cutting

HOURS = pd.date_range("2024-03-01", periods=400, freq="h")
FLEET = pd.DataFrame({"at": HOURS.repeat(2), "shop": ["a", "b"] * 400})
FLEET["y"] = np.tile([10.0, 50.0], 400) + np.sin(np.arange(800) * np.pi / 24)
FEATURES = {"at": "datetime", "shop": "category"}
NOON = datetime(2024, 3, 5, 12, 30)
EAST, WEST = timezone(timedelta(hours=2)), timezone(timedelta(hours=-8))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 4000)


@pytest.fixture
def fleet(create):
    return lambda: create(FEATURES, task="regression", rule="linear", time="at", per="shop")


def test_dates_as_users_hold_them(create):
    model = create({"at": "datetime"}, task="regression", rule="rls")
    model.learn(FLEET[["at", "y"]])
    noon, midnight, missing = model.predict([["2024-03-05T12:30"], ["2024-03-05"], [None]]).y
    assert len({noon, midnight, missing}) == 3
    stamp, nanos = pd.Timestamp(NOON), np.array([NOON, None], "M8[ns]")
    for value in (
        NOON,
        NOON.replace(tzinfo=EAST),
        stamp,
        stamp.tz_localize("Asia/Tokyo"),
        nanos[0],
        pa.scalar(NOON),
    ):
        assert model.predict({"at": value}).y == noon
    assert model.predict([[date(2024, 3, 5)], [pd.NaT], [nanos[1]]]).y == [midnight, missing, missing]
    records = np.rec.fromarrays([nanos], names="at")
    for rows in (
        nanos[:, None],
        records,
        list(records),
        {"at": nanos.astype("M8[m]")},
        {"at": list(nanos)},
        pd.DataFrame({"at": nanos}),
        pd.DataFrame({"at": pd.DatetimeIndex(nanos).tz_localize("America/Lima")}),
        pl.DataFrame({"at": nanos}).with_columns(pl.col("at").dt.replace_time_zone("Europe/Oslo")),
        pl.DataFrame({"at": ["5 March 2024 12:30", None]}),
    ):
        assert model.predict(rows).y == [noon, missing]
    assert model.predict({"at": [NOON.replace(tzinfo=EAST), NOON.replace(tzinfo=WEST)]}).y == [noon, noon]
    assert model.predict({"at": [NOON.date(), NOON]}).y == [midnight, noon]


@pytest.mark.parametrize("method", ["learn", "fit"])
def test_a_frame_goes_in_order_of_time(fleet, method):
    by_shop, options = FLEET.sort_values("shop", kind="stable"), {"max_epochs": 1} if method == "fit" else {}
    model, expected, kept = fleet(), fleet(), fleet()
    assert getattr(expected, method)(FLEET, **options).order is None
    reply = getattr(model, method)(by_shop, **options)
    getattr(kept, method)(by_shop, shuffle=False, **options)
    assert reply.order == (ordering.SORTED if method == "learn" else None)
    assert model.predict(FLEET[-4:]).y == expected.predict(FLEET[-4:]).y != kept.predict(FLEET[-4:]).y
    with pytest.raises(Invalid, match="cannot be shuffled"):
        getattr(model, method)(FLEET, shuffle=True)


def test_an_array_is_not_shuffled_for_a_model_with_a_time(create):
    steps = np.arange(300.0)
    assert create(["step"], task="regression", time="step").learn(steps[:, None], steps).order is None


def test_the_order_of_day_and_month_is_the_whole_frames(fleet):
    spelled = FLEET.assign(at=FLEET["at"].dt.strftime("%m/%d/%Y %H:%M"))
    model, expected = fleet(), fleet()
    model.learn(spelled)
    expected.learn(FLEET)
    assert model.predict(spelled).y == expected.predict(FLEET).y
    with pytest.raises(Invalid, match="date_order"):
        model.predict(spelled[:4])
    assert model.predict(spelled[:4], date_order="mdy").y == expected.predict(FLEET[:4]).y

    spelled.loc[700, "at"] = "03/32/2024"
    with pytest.raises(Invalid, match=r"^row 700, field 'at'") as caught:
        model.learn(spelled)
    assert caught.value.where["accepted"] == 0


def test_unusual_rows_and_a_keys_metrics(fleet):
    model = fleet()
    model.learn(FLEET[:-4])
    rows = FLEET[-4:].assign(y=FLEET.y[-4:] + np.array([0, 0, 40, 0]))
    found = model.evaluate(rows, rows=True).rows
    assert found.y == model.predict(rows).y
    assert np.argmin(found.tail) == 2
    assert model.evaluate(rows).rows is None
    assert [(one.key, one.samples) for one in model.key_metrics("b").keys] == [("b", 398)]
    assert (len((worst := model.key_metrics(limit=1)).keys), worst.total) == (1, 2)
