"""A wide CSV of plain numbers takes a short cut, which must give what the usual way gives."""

import pytest

from tests.tables.bodies import columns_of
from tricklefit import media
from tricklefit.errors import TricklefitError
from tricklefit.ingest.tables import read_table, reading, wide_csv
from tricklefit.schema import LabelledOptions, PredictOptions

NAMES = [f"n{place}" for place in range(40)]
FEATURES = dict.fromkeys(NAMES[:0:-1], "number")
MODELS = [
    columns_of(FEATURES, task="multiclass", missing=[-99]),
    columns_of(FEATURES, task="binary", classes=[1, 2]),
    columns_of(FEATURES, task="regression", missing=[-99]),
]
PLAIN = ["0", "-0.0", "1e-06", " 7 ", "-99", "9007199254740993", "0.1234567890123456789"]
ODD = [
    "",
    "-0",
    "+1",
    ".5",
    "007",
    "1e999",
    "nan",
    "null",
    "true",
    "[1]",
    "{}",
    '"1"',
    "1\r",
    "1,1",
    "1\n",
    "é",
]


def csv(cell, label, label_place, line_end="\n"):
    rows = [[*NAMES], *([f"{row}.{place:04}" for place in range(40)] for row in range(8))]
    rows[7][1] = cell
    for row, y in zip(rows, ["y", *"2121", "2.0", "1", label, "2"], strict=True):
        row.insert(label_place, y)
    return line_end.join(map(",".join, rows)).encode()


@pytest.fixture
def compare(monkeypatch):
    """Reads a body both ways, and tells whether the short cut took it."""
    monkeypatch.setattr(wide_csv, "_PIECE_BYTES", 500)

    def outcome(*arguments):
        try:
            parsed = read_table(*arguments)
        except TricklefitError as error:
            return error.code, error.detail, error.where
        batch, parsed.batch = parsed.batch, None
        assert batch.numbers.flags.c_contiguous
        targets = None if batch.targets is None else batch.targets.tobytes()
        return repr(parsed), batch.numbers.tobytes(), batch.lengths.shape, targets, list(batch.labels)

    def both_ways(body, columns, options):
        short = []
        monkeypatch.setattr(reading, "read_wide_csv", lambda *_: None)
        usual = outcome(body, media.CSV, columns, options)
        monkeypatch.setattr(
            reading, "read_wide_csv", lambda *given: short.append(wide_csv.read_wide_csv(*given)) or short[0]
        )
        assert outcome(body, media.CSV, columns, options) == usual
        return short[0] is not None

    return both_ways


@pytest.mark.parametrize("label_place", [0, 40])
@pytest.mark.parametrize("columns", MODELS, ids=["multiclass", "binary", "regression"])
def test_plain_numbers_take_the_short_cut_and_others_do_not(compare, columns, label_place):
    for cell in PLAIN + ODD:
        assert compare(csv(cell, "1", label_place), columns, LabelledOptions()) == (cell in PLAIN), cell
    for label in ("", " ", "-99", "3", "1.50", "word", " 1"):
        compare(csv("1", label, label_place), columns, LabelledOptions())
    assert compare(b"Title\r\n" + csv("1", "1", label_place, "\r\n") + b"\r\n", columns, LabelledOptions())
    assert compare(csv("1", "1", label_place), columns, PredictOptions())


def test_brackets_in_a_line_make_no_second_row(compare):
    cell = ",".join(["1"] * 39) + "],[" + "1,1"
    assert not compare(csv(cell, "1", 40), MODELS[0], LabelledOptions())
