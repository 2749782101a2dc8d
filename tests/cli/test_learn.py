"""`learn` and `fit`."""

import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.tables.bodies import write
from tricklefit import NotFound, media
from tricklefit.cli import training
from tricklefit.cli.journal import Journal
from tricklefit.ingest import cutting
from tricklefit.ingest.files import text_file

TICKETS = """Support export
id;opened;plan;age;body;Team
1;2024-01-02;free;31,5;I was charged twice;billing
2;2024-01-03;pro;NA;I cannot log in at all;access
3;2024-01-04;pro;45;where is my parcel now;shipping
"""
ROWS = [f"{3 * row % 7},{row % 3},{'ab'[3 * row % 7 > 3]}\n" for row in range(300)]
SHUFFLED = "its rows are shuffled"


def save(rows: list[str]) -> None:
    Path("data.csv").write_text("p,q,y\n" + "".join(rows))


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 400)


def test_learn_makes_the_model_and_says_what_it_inferred(run, name, model):
    result = run("learn", name, "-", "--target", "team", stdin=TICKETS)
    assert result.stdout.startswith("Learned 3 rows.")
    assert "left out: id (an id for each row)" in result.stderr
    info = model.info()
    assert info.features == {"opened": "datetime", "plan": "category", "age": "number", "body": "text"}
    assert (info.rule, info.task, info.missing, info.learned) == ("auto", "multiclass", ["NA"], 3)


def test_options_override_inference_and_the_same_command_is_a_second_pass(run, name, model):
    Path("t.csv").write_text(TICKETS, "utf-16")
    command = ["learn", name, "t.csv", "--target", "Team", "--encoding", "utf-16", "--json"]
    command += ["--type", "id=category", "--ignore", "body", "--rule", "logistic", "--missing", "-200"]
    replies = [json.loads(run(*command).stdout) for _ in range(2)]
    assert [(reply["accepted"], reply["model"]["learned"]) for reply in replies] == [(3, 3), (3, 6)]
    assert model.info().features == {
        "id": "category",
        "opened": "datetime",
        "plan": "category",
        "age": "number",
    }
    assert "differs from the options in its rule" in run(*command, "--rule", "arow", code=1).stderr


@pytest.mark.parametrize("kind", [media.CSV, media.PARQUET])
def test_a_file_sorted_by_label_is_shuffled_unless_its_order_is_kept(run, name, small_pieces, kind):
    Path("data").write_bytes(write(pa.table({"p": range(300), "y": sorted("abc" * 100)}), kind))
    for place, flags in enumerate([[], [], ["--keep-order"]]):
        result = run("learn", f"{name}{place}", "data", "--json", *flags)
        made = json.loads(result.stdout)["model"]
        assert (made["task"], made["learned"], SHUFFLED in result.stderr) == ("multiclass", 300, not flags)
    first, second, kept = (run("predict", f"{name}{place}", "data").stdout for place in range(3))
    assert first == second != kept


@pytest.mark.parametrize("kind", [media.CSV, media.PARQUET, media.ARROW, media.NDJSON])
def test_a_long_file_is_judged_by_more_than_its_start(run, name, model, monkeypatch, kind):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(text_file, "_STRETCH_BYTES", 500)
    fine = np.random.default_rng(0).integers(2, size=6000).tolist()
    run("create", name, "--features", "p", "--task", "binary", "--rule", "linear")
    for labels, is_tied in [(fine * 2, False), (fine + sorted(fine), True)]:
        lines = "".join(f'{{"x": [1], "y": {label}}}\n' for label in labels).encode()
        table = pa.table({"p": [1] * len(labels), "y": labels})
        Path("data").write_bytes(lines if kind == media.NDJSON else write(table, kind))
        assert (SHUFFLED in run("learn", name, "data").stderr) is is_tied
    assert model.info().learned == 24_000


def test_classes_past_the_surveyed_part_of_a_sorted_file_count(learn, name, model, small_pieces, monkeypatch):
    monkeypatch.setattr(training, "SURVEYED_BYTES", 400)
    save([f"1,{row},{label}\n" for row, label in enumerate("a" * 300 + "b" * 300 + "c" * 3)])
    assert SHUFFLED in learn(name, "data.csv").stderr
    assert (model.info().task, model.info().learned) == ("multiclass", 603)


@pytest.mark.parametrize(
    ("command", "dated", "remark", "is_shuffled"),
    [
        ("learn data.csv", False, SHUFFLED, True),
        ("fit data.csv --max-epochs 1", False, SHUFFLED, True),
        ("learn data.csv --no-time", True, "in order of 'day', so its order is kept", False),
        ("learn data.csv --shuffle", True, "", True),
        ("learn data.csv --rule rls", False, "", False),
        ("learn -", False, "a pipe's is kept; --shuffle", False),
    ],
)
def test_a_rising_target(run, name, command, dated, remark, is_shuffled):
    days = np.datetime64("2024-01-01") + np.arange(200) * dated
    text = "day,p,y\n" + "".join(f"{day},{row % 9},{row}.5\n" for row, day in enumerate(days))
    Path("data.csv").write_text(text)
    verb, *rest = command.split()
    rest += [] if "--rule" in rest else ["--rule", "linear"]
    assert remark in run(verb, name, *rest, stdin=text).stderr
    for flag in ("--shuffle", "--keep-order"):
        run(verb, name + flag, *rest, flag, stdin=text)
        same = run("predict", name, "data.csv").stdout == run("predict", name + flag, "data.csv").stdout
        assert same is (is_shuffled == (flag == "--shuffle"))


def test_a_named_rule_is_spared_a_file_that_comes_class_by_class(run, name):
    save([f"1,{row},{'ab'[row > 9]}\n" for row in range(20)])
    assert SHUFFLED in run("learn", name, "data.csv", "--rule", "logistic").stderr


@pytest.mark.parametrize("rows", [ROWS, sorted(ROWS)], ids=["in order", "shuffled"])
@pytest.mark.parametrize("pieces_noted", [0, 2])
def test_an_interrupted_run_resumes_to_the_same_weights(
    run, learn, name, model, small_pieces, monkeypatch, rows, pieces_noted
):
    save(rows)
    record = Journal.record

    def die_before_noting_a_piece(journal, *piece):
        if journal.pieces == pieces_noted:
            raise KeyboardInterrupt
        record(journal, *piece)

    with monkeypatch.context() as patched:
        patched.setattr(Journal, "record", die_before_noting_a_piece)
        learn(name, "data.csv", code=1)
    assert 0 < model.info().accepted < 300
    assert learn(name, "data.csv").stdout.startswith("Learned 300 rows.")
    learn(f"{name}-straight", "data.csv")
    assert model.info().accepted == 300
    assert run("predict", name, "data.csv").stdout == run("predict", f"{name}-straight", "data.csv").stdout


def test_a_bad_row_stops_the_run_which_goes_on_once_it_is_mended(learn, name, model, small_pieces):
    save([*ROWS[:250], "oops,1,a\n", *ROWS[251:]])
    stopped = learn(name, "data.csv", "--type", "p=number", code=1).stderr
    assert "line 252, field 'p': expected a number, got 'oops'" in stopped
    assert '--missing "oops"' in stopped
    assert f"Stopped with {model.info().accepted} rows queued" in stopped
    save(["6,6,a\n", *ROWS[1:]])
    assert "--restart" in learn(name, "data.csv", code=1).stderr
    save(ROWS)
    assert "Resuming" in learn(name, "data.csv").stderr
    assert model.info().learned == 300


def test_a_reset_ends_an_interrupted_run(run, learn, name, model, small_pieces):
    save([*ROWS[:250], "oops,1,a\n", *ROWS[251:]])
    learn(name, "data.csv", "--type", "p=number", code=1)
    run("reset", name)
    save(ROWS)
    assert "Resuming" not in learn(name, "data.csv").stderr
    assert model.info().metrics.samples == 300


def test_a_new_model_fits_what_first_shows_late_in_the_file(learn, name, model, small_pieces):
    Path("data.csv").write_text("r,p,q,y\n" + "".join(f",{row}" for row in ROWS) + "5,NA,1,c\n")
    learn(name, "data.csv")
    info = model.info()
    assert (list(info.features), info.task, info.missing) == (["r", "p", "q"], "multiclass", ["NA"])
    assert info.learned == 301


def test_bad_rows_can_be_left_out(learn, name, small_pieces):
    save([*ROWS[:250], "1,1\n", *ROWS[251:]])
    result = learn(name, "data.csv", "--on-error", "skip")
    assert result.stdout.startswith("Learned 299 rows.")
    assert "Left out 1 bad row:\n  line 252: the table has 3 columns and this row 2" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"p,y\n1,a\n2\n3,b\n4\n5,a\n", "line 3: the table has 2 columns and this row 1"),
        (b"p,label\n1,a\n", "name the label column with --target"),
        (b"p,y\n1,a\ncaf\xe9,b\n", "line 3: the text is not utf-8; save it as UTF-8, or set --encoding"),
        (b"id,y\n1,a\n2,b\n", "no column to learn from"),
        (b"p,y\n", "no rows"),
        (b"", "empty"),
        (b"1,a\n2,b\n", "number, 1 to 2, with --target, or set --header"),
        (b"__label__a some words\n", "fastText"),
        (b"PAR1\x15 cut short", "not valid Parquet"),
    ],
)
def test_a_file_that_cannot_be_learned_says_why_and_leaves_no_model(run, name, model, content, message):
    assert message in run("learn", name, "-", stdin=content, code=1).stderr
    with pytest.raises(NotFound):
        model.info()


def test_a_file_without_a_header_is_learned_whole_and_asked(run, learn, name, model, small_pieces):
    Path("data.gz").write_bytes(gzip.compress("".join(ROWS).encode()))
    result = learn(name, "data.gz", "--target", "3")
    assert "separated by commas, with no header" in result.stderr
    assert (model.info().learned, list(model.info().features)) == (300, ["column1", "column2"])
    answers = run("predict", name, "-", stdin="0,1\n6,1\n").stdout.splitlines()[1:]
    assert [answer[0] for answer in answers] == ["a", "b"]


@pytest.mark.parametrize("order", ["--shuffle", "--keep-order"])
def test_a_run_accounts_for_every_line(learn, name, small_pieces, order):
    lines = ["Title\n", "p,q,y\n", *ROWS[:99], "\n", "1,1,\n", "1\n", *ROWS[99:], "Total,9000,\n"]
    Path("data.csv").write_text("".join(lines))
    result = learn(name, "data.csv", "--on-error", "skip", "--json", order)
    reply = json.loads(result.stdout)
    assert [reply[count] for count in ("accepted", "unlabelled", "rejected", "passed_over")] == [300, 1, 1, 3]
    assert (reply["layout"]["header"], reply["errors"][0]["line"]) == (2, 104)
    assert "1 row without a label" in result.stderr and "Passed over 3 lines" in result.stderr


def test_a_run_that_learned_nothing_has_failed(run, name):
    run("create", name, "--features", "p", "--task", "regression")
    for text in ("p,y\n", "p,y\n1,\n", "p,y\nx,1\n"):
        failed = run("learn", name, "-", "--on-error", "skip", stdin=text, code=1)
        assert "no row that could be learned" in failed.stderr


def test_a_binary_rule_refuses_three_labels(run, name):
    refused = run("learn", name, "-", "--rule", "perceptron", stdin="p,y\n1,a\n2,b\n3,c\n", code=1)
    assert "Error: the column 'y' has more than two labels" in refused.stderr


def test_ndjson_goes_to_an_existing_model(run, name, model):
    run("create", name, "--features", "load,plan:category", "--task", "regression")
    lines = '{"x": {"load": 1, "plan": "pro"}, "y": 2}\n\n{"x": [2, "free"], "y": 3}\n'
    assert "line 4" in run("learn", name, "-", stdin=lines + '{"x": [1], "y": 1}\n', code=1).stderr
    run("learn", name, "-", stdin=lines)
    assert model.info().learned == 2


def test_fit_prints_the_classroom_table(run, name):
    gate = "x1,x2,y\n1,1,1\n1,-1,-1\n-1,1,-1\n-1,-1,-1\n"
    lines = run("fit", name, "-", "--rule", "perceptron", "--trace", stdin=gate).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[:3]] == [
        "epoch x1 x2 target net output w(x1) w(x2) bias",
        "1 1 1 1 0 0 1 1 1",
        "1 1 -1 -1 1 1 0 2 0",
    ]
    assert lines[9:] == ["Converged after 2 epochs."]


def test_labels_in_any_letter_case_are_one_class_unless_the_model_matches_case(run, name, model):
    text = "amount,y\n" + "1,Yes\n2,no\n3,YES \n4,No\n" * 5
    run("learn", name, "-", stdin=text)
    assert (model.info().task, model.info().classes) == ("binary", ["no", "Yes"])
    model.delete()
    run("learn", name, "-", "--match-case", stdin=text)
    assert model.info().known_classes == ["Yes", "no", "YES", "No"]
