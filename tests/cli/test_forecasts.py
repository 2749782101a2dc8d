"""Dated files, from `learn` to a forecast."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tricklefit import NotFound
from tricklefit.ingest import cutting
from tricklefit.ingest.files import reordering

HOURS = pd.date_range("2024-03-01", periods=24 * 15, freq="h").repeat(2)
ALL = pd.DataFrame({"at": HOURS, "meter": ["a", "b"] * 360, "heat": np.arange(720) % 7 + 0.5})
ALL["load"] = (np.tile([10, 50], 360) + 4 * np.sin(HOURS.hour.to_numpy() * np.pi / 12)).round(2)
PAST, TOMORROW = ALL[:-48], ALL[-48:]
BY_METER = PAST.sort_values("meter", kind="stable")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 3000)
    monkeypatch.setattr(reordering, "PILE_BYTES", 8000)


def csv(frame, form=None):
    return frame.to_csv(index=False, date_format=form)


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))


def test_from_readings_to_a_forecast(run, name, model):
    learned = run("learn", name, "-", "--target", "load", stdin=csv(PAST))
    assert "time: at, so" in learned.stderr
    assert "per: meter, so" in learned.stderr
    assert "in order of" not in learned.stderr
    for result in (learned, run("show", name)):
        assert " hours " in result.stdout.partition("ahead, up to")[2]

    result = run("predict", name, "-", "--interval", "0.9", stdin=csv(TOMORROW[["at", "meter"]]))
    assert "lacks these inputs: heat." in result.stderr
    forecast = table(result)
    assert np.abs(forecast.y - TOMORROW.load.to_numpy()).mean() < 1
    assert (forecast.low < forecast.high).all()

    odd = TOMORROW.assign(load=TOMORROW.load.where(np.arange(48) != 5, 0))
    rows = table(run("evaluate", name, "-", "--target", "load", "--rows", stdin=csv(odd)))
    assert (list(rows), len(rows), rows["tail"].idxmin()) == (["y", "tail"], 48, 5)

    assert run("key-metrics", name, "--key", "b").stdout.split()[:6] == [
        "key",
        "samples",
        "MAE",
        "noise",
        "b",
        "336",
    ]
    assert len(json.loads(run("key-metrics", name, "--limit", "1", "--json").stdout)["keys"]) == 1


@pytest.mark.parametrize(
    "content",
    [
        csv(BY_METER).encode(),
        csv(PAST.sort_values("at", ascending=False, kind="stable"), "%m/%d/%y %I:%M %p").encode(),
        "\n".join(csv(part, "%d/%m/%Y %H:%M") for _, part in PAST.groupby("meter")).encode(),
        BY_METER.to_parquet(index=False),
        BY_METER.assign(at=BY_METER["at"].dt.strftime("%m/%d/%Y %H:%M")).to_parquet(index=False),
        csv(BY_METER, "%d/%m/%Y,%H.%M.%S").replace('"', "").replace("at,", "at,Time,", 1).encode(),
    ],
    ids=["by device", "newest first", "joined exports", "parquet", "text in parquet", "two columns"],
)
def test_any_order_and_spelling_gives_one_model(run, learn, name, content):
    Path("data").write_bytes(content)
    result = learn(name, "data", "--target", "load")
    assert "sent in order of 'at'" in result.stderr
    assert result.stdout.startswith("Learned 672 rows.")
    learn(f"{name}-2", "-", "--target", "load", stdin=csv(PAST))
    assert len({run("predict", one, "-", stdin=csv(TOMORROW)).stdout for one in (name, f"{name}-2")}) == 1


def test_dates_in_doubt_are_never_guessed(run, learn, name):
    early = csv(PAST[:200].drop(columns=["meter", "heat"]), "%d/%m/%Y %H:%M")
    assert (
        "set --date-order to dmy or mdy" in learn(name, "-", "--target", "load", stdin=early, code=1).stderr
    )
    learn(name, "-", "--target", "load", "--date-order", "dmy", stdin=early)
    refusal = run("predict", name, "-", stdin="at\n06/03/2024 10:00\n", code=1).stderr
    assert "line 2, field 'at': the order of day and month" in refusal
    stated = run("predict", name, "-", "--date-order", "dmy", stdin="at\n06/03/2024 10:00\n")
    assert stated.stdout == run("predict", name, "-", stdin="at\n2024-03-06T10:00\n").stdout


def test_a_bad_time_stops_the_run_before_any_row(learn, name, model):
    text = csv(PAST).replace("2024-03-14 07:00:00,b", "2024-03-41 07:00:00,b")
    assert "line 641, field 'at'" in learn(name, "-", "--target", "load", stdin=text, code=1).stderr
    with pytest.raises(NotFound):
        model.info()
    skipping = learn(name, "-", "--target", "load", "--on-error", "skip", stdin=text)
    assert skipping.stdout.startswith("Learned 671 rows.")


@pytest.mark.parametrize(
    ("flags", "roles"),
    [
        ("--no-per", ("at", None)),
        ("--no-time", (None, None)),
        ("--no-time --per METER", (None, "meter")),
        ("--time heat --no-per", ("heat", None)),
        ("--rule rls", (None, None)),
        ("--shuffle", (None, None)),
        ("--wait-seconds 5 --default-label 0", (None, None)),
    ],
)
def test_flags_set_or_refuse_time_and_per(run, name, model, flags, roles):
    for _ in range(2):
        run("learn", name, "-", "--target", "load", *flags.split(), stdin=csv(PAST[:60]))
    info = model.info()
    assert ((info.time, info.per), info.features["at"]) == (roles, "datetime")


def test_a_model_that_was_made_with_a_time(run, name, model):
    options = "--features at:datetime,meter:category --task regression --time at --rule linear"
    run("create", name, *options.split())
    command = ["learn", name, "-", "--target", "load"]
    assert "cannot be shuffled" in run(*command, "--shuffle", stdin=csv(PAST), code=1).stderr
    assert (
        "differs from the options in its time" in run(*command, "--no-time", stdin=csv(PAST), code=1).stderr
    )
    assert "in order of" not in run(*command, "--keep-order", stdin=csv(BY_METER)).stderr
    assert model.info().learned == 672


def test_a_trace_leaves_dates_out(run, name, model):
    run(
        "fit",
        name,
        "-",
        "--rule",
        "perceptron",
        "--trace",
        stdin="day,p,y\n2024-03-05,1,1\n2024-03-06,-1,-1\n",
    )
    assert model.info().features == {"p": "number"}
