"""Long lists of JSON rows are read without Python objects, and must give what reading row by row gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tricklefit.errors import TricklefitError
from tricklefit.ingest.columns import Columns
from tricklefit.ingest.json.by_row import RowCollector, load
from tricklefit.ingest.json.matrices import read_row_list
from tricklefit.schema import ModelSpec

CATEGORIES, MIXED, NUMBERS = ["category"] * 2, ["category", "number"], ["number"] * 2
GOOD = [b'"a"', b'" B "', b'""', b'"],["', b'"null"', b'"2.0"', '"É"'.encode(), b"null", b"-2", b"3.0", b"-0"]
ODD = [
    b"0.5", b"1e999", b"9007199254740993", b"true", b"-7654321", b"-7654322", b"[1]", b'["a"]', b"{}", b"",
    b'"\\""', b'"\t"', b'"\xff"', b'"a""b"', b'1"a"', b'"a"1', b"1null", b'"', b'"%s"' % (b"x" * 5000),
]  # fmt: skip
CELLS = st.sampled_from(GOOD * 6 + ODD)
ROWS = st.sampled_from([2] * 10 + [1, 3]).flatmap(
    lambda width: st.lists(CELLS, min_size=width, max_size=width)
)


def columns_for(kinds, **spec):
    return Columns(ModelSpec(name="m", features=dict(zip("ab", kinds, strict=True)), **spec))


def bits(batch):
    return [(array.shape, array.tobytes()) for array in (batch.numbers, batch.lengths, batch.chars)]


def row_by_row(text, columns):
    rows = RowCollector(columns, labelled=False)
    try:
        document, finite = load(text)
        for x in document:
            rows.add({"x": x}, finite)
    except TricklefitError:
        return None
    return bits(rows.parsed().batch)


@pytest.mark.parametrize(
    ("kinds", "text"),
    [
        (CATEGORIES, '[["a", " B "], ["],[", "É"], ["", "2.0"]]'),
        (CATEGORIES, '[["a", null], [7, 3.0]]'),
        (MIXED, '[["null", 0.25], [null, null], [-2, -2]]'),
        (NUMBERS, "[[1, null], [-2, 1e-3]]"),
    ],
)
def test_the_usual_rows_take_the_short_cut(kinds, text):
    columns = columns_for(kinds, missing=[-2])
    assert bits(read_row_list(text.encode(), columns)) == row_by_row(text.encode(), columns)


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(ROWS, min_size=1, max_size=3), st.booleans())
def test_whatever_the_short_cut_takes_is_valid_and_read_the_same(rows, match_case):
    text = b"[%s]" % b",".join(b"[%s]" % b", ".join(row) for row in rows)
    for kinds in (CATEGORIES, MIXED, NUMBERS):
        columns = columns_for(kinds, match_case=match_case, missing=[-2])
        if batch := read_row_list(text, columns):
            assert bits(batch) == row_by_row(text, columns)
