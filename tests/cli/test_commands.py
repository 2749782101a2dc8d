"""The commands that use and manage a model."""

import csv
import io
import json

import pytest

from tests.support.system import System
from tricklefit.cli.prediction_output import inert
from tricklefit.ingest import cutting

GATE = "a,b,y\n1,1,1\n1,-1,-1\n-1,1,-1\n-1,-1,-1\n"


def rows_of(result) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture
def gate(run, name):
    run("fit", name, "-", "--rule", "perceptron", stdin=GATE)
    return name


def test_predict_gives_a_row_for_each_row(run, gate, monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 50)
    rows = rows_of(run("predict", gate, "-", stdin="b,a\n" + "1,1\n,\n1,0\n-1,1\n" * 20))
    assert [row["y"] for row in rows] == ["1", "-1", "", "-1"] * 20
    assert run("predict", gate, "-", stdin="a,b\n").stdout == "y,score\n"
    assert (
        "line 42, field 'b'" in run("predict", gate, "-", stdin="a,b\n" + "1,1\n" * 40 + "1,x", code=1).stderr
    )


def test_predict_options(run, gate):
    options = ["--id", "key", "--threshold", "2", "--explain"]
    (row,) = rows_of(run("predict", gate, "-", *options, stdin="key,a,b\n007,1,1\n"))
    assert (row["id"], row["y"]) == ("007", "-1")
    assert json.loads(row["explanation"]) == {
        "bias": -1,
        "inputs": [{"input": "a", "part": 1}, {"input": "b", "part": 1}],
        "contributions": {"a": 1, "b": 1},
    }
    lines = run("predict", gate, "-", "--json", stdin=GATE).stdout.splitlines()
    assert [json.loads(line)["y"] for line in lines] == [1, -1, -1, -1]


def test_users_text_stays_text(run, name):
    data = "[red]c\x1b[2J,y\n" + "p,=cmd()\nq,\x1b[31m[bold]x\nr,-1\n" * 9
    shown = (
        run("learn", name, "-", stdin=data).output + run("show", name).output + run("importance", name).output
    )
    assert "\x1b" not in shown
    assert "[red]c\\x1b[2J" in shown and "\\x1b[31m[bold]x" in shown
    rows = rows_of(run("predict", name, "-", "--top-k", "2", stdin=data))[:3]
    assert [row["y"] for row in rows] == [row["y1"] for row in rows] == ["'=cmd()", "\x1b[31m[bold]x", "-1"]
    assert float(rows[0]["probability1"]) > float(rows[0]["probability2"])


def test_labels_and_ids_come_back_as_they_went_in(run, name):
    labels = ['say "hi"', "a,b", "two\nlines", "null", "é", "007"]
    out = io.StringIO()
    csv.writer(out).writerows([["key", "c", "y"], *[[label, label, label] for label in labels] * 9])
    run("learn", name, "-", "--ignore", "key", stdin=out.getvalue())
    rows = rows_of(run("predict", name, "-", "--id", "key", stdin=out.getvalue()))
    assert [row["id"] for row in rows] == [row["y"] for row in rows] == labels * 9
    exact = run("predict", name, "-", "--json", stdin=out.getvalue()).stdout.splitlines()
    assert [float(row["score"]) for row in rows] == [json.loads(line)["score"] for line in exact]


def test_only_what_a_spreadsheet_would_run_is_marked():
    for text in ("-1", "+", "-", "=", "-1.5e3", "@home", "-ve", "a=b"):
        assert inert(text) == text
    for text in ("=A1", " =1+1", "+SUM(A1)", "-2+cmd|' /C calc'!A0", "@SUM(1)"):
        assert inert(text) == f"'{text}"


def test_evaluate(run, gate):
    flipped = GATE.replace("1,1,1\n", "1,1,-1\n")
    assert (
        json.loads(run("evaluate", gate, "-", "--json", stdin=flipped).stdout)["metrics"]["accuracy"] == 0.75
    )
    lines = [
        line.split() for line in run("evaluate", gate, "-", "--per-class", stdin=GATE).stdout.splitlines()
    ]
    assert ["accuracy", "1"] in lines and ["-1", "3", "1", "1", "1"] in lines


def test_late_labels(run, name, model):
    run("create", name, "--features", "ad:category", "--classes", "no,yes", "--wait-seconds", "60")
    rows = rows_of(run("predict", name, "-", "--id", "view", stdin="view,ad\nv1,shoes\nv2,books\n"))
    assert [(row["id"], row["id_status"]) for row in rows] == [("v1", "kept"), ("v2", "kept")]
    result = run("labels", name, "-", "--id", "view", stdin="view,y\nv1,yes\nv2,no\nv3,no\n")
    assert (result.stdout, result.stderr) == (
        "Labels: 2 accepted, 1 held.\n",
        "Reading cells separated by commas, with the header in line 1.\nheld: v3\n",
    )
    assert model.info().learned == 2


def test_the_life_of_a_model(run, gate, model):
    before = run("predict", gate, "-", stdin=GATE).stdout
    snapshot = run("snapshot", gate, "--note", "good").stdout.strip()
    assert snapshot in run("snapshots", gate).stdout
    run("export", gate, "saved")
    assert "--force" in run("export", gate, "saved", code=2).stderr
    run("reset", gate)
    assert run("predict", gate, "-", stdin=GATE).stdout != before
    run("clone", gate, f"{gate}-clone", "--snapshot", snapshot)
    run("import", f"{gate}-file", "saved")
    run("restore", gate, snapshot)
    run("import", f"{gate}-pipe", "-", stdin=run("export", gate, "-").stdout_bytes)
    names = [found["name"] for found in json.loads(run("list", gate, "--json").stdout)]
    assert [run("predict", each, "-", stdin=GATE).stdout for each in names] == [before] * 4

    run("pause", gate)
    assert "paused" in run("list", gate).stdout
    run("resume", gate)
    run("set", gate, "learning_rate=0.25")
    assert "learning_rate=0.25" in run("show", gate).stdout
    assert "learning_rate=1" in run("rules").stdout
    run("delete", gate)
    assert gate in run("show", gate, code=1).stderr


def test_keys(run, tmp_path, monkeypatch):
    admin = "an-admin-key-that-is-long-enough"
    with System(tmp_path, workers=0, api_key=admin) as system:
        monkeypatch.setenv("TRICKLEFIT_URL", system.url)
        assert "TRICKLEFIT_API_KEY" in run("list", code=1).stderr
        monkeypatch.setenv("TRICKLEFIT_API_KEY", admin)
        key = run("keys", "create", "--scope", "predict", "--note", "shop").stdout.strip()
        (made,) = json.loads(run("keys", "list", "--json").stdout)
        assert made["id"] in run("keys", "list").stdout
        with monkeypatch.context() as patched:
            patched.setenv("TRICKLEFIT_API_KEY", key)
            run("list")
            run("keys", "list", code=1)
        run("keys", "revoke", made["id"])
        assert run("keys", "list", "--json").stdout == "[]\n"
