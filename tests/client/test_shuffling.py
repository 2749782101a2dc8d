"""A whole table in an order that is tied to its labels."""

import numpy as np
import orjson
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.tables.bodies import write
from tricklefit import Body, Invalid, media
from tricklefit.client import ordering
from tricklefit.ingest import cutting

X = np.arange(600.0).reshape(300, 2)
Y = 3 * X[:, 0]
ORDER = ordering.shuffled_rows(300)
COLUMNS = {"a": X[:, 0], "b": X[:, 1], "y": Y, "note": ["text"] * 300}
DAYS = pd.date_range("2024-01-01", periods=300)
# Its rows are shuffled like those of the default rule, and it learns ten times as fast.
LINEAR = {"task": "regression", "rule": "linear"}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 2000)


@pytest.mark.parametrize(
    ("x", "options", "is_shuffled"),
    [
        (X, {"y": Y}, True),
        (pd.DataFrame(COLUMNS), {"target": "Y"}, True),
        (pl.DataFrame(COLUMNS).drop("y"), {"y": pl.Series(Y)}, True),
        (pd.DataFrame(COLUMNS | {"day": DAYS[ORDER]}), {}, True),
        (pd.DataFrame(COLUMNS | {"day": DAYS}), {}, False),
        (pl.DataFrame(COLUMNS | {"day": list(DAYS.strftime("%Y-%m-%d"))}), {}, False),
        (X, {"y": Y, "shuffle": False}, False),
        (X.tolist(), {"y": Y}, False),
        (X.tolist(), {"y": Y, "shuffle": True}, True),
        (list(zip(X, Y, strict=True)), {"shuffle": True}, True),
        (iter([(X, Y)]), {}, False),
    ],
)
def test_what_is_shuffled(create, caplog, x, options, is_shuffled):
    model, expected = (create(["a", "b"], **LINEAR) for _ in range(2))
    rows = ORDER if is_shuffled else slice(None)
    expected.learn(X[rows], Y[rows], shuffle=False)
    reply = model.learn(x, **options)
    assert model.predict(X[:5]).y == expected.predict(X[:5]).y
    is_said = is_shuffled and "shuffle" not in options
    assert (reply.order == ordering.SHUFFLED) == (ordering.SHUFFLED in caplog.text) == is_said


def test_a_named_rule_keeps_the_order_and_a_fit_is_shuffled_as_well(create):
    assert create(2, rule="rls").learn(X, Y).order != ordering.SHUFFLED
    model, expected = (create(2, task="regression") for _ in range(2))
    assert model.fit(X, Y, max_epochs=1).order == ordering.SHUFFLED
    expected.fit(X, Y, max_epochs=1, shuffle=True)
    assert model.predict(X[:5]).y == expected.predict(X[:5]).y


@pytest.mark.parametrize("shape", [np.array, pd.DataFrame])
def test_a_bad_row_is_named_by_its_place_before_the_shuffle(create, shape):
    rows = X.copy()
    rows[250, 0] = np.inf
    model = create(2, **LINEAR)
    assert [error.row for error in model.learn(shape(rows), Y, on_error="skip").errors] == [250]
    with pytest.raises(Invalid, match=r"^row 250"):
        model.learn(shape(rows), Y)


def test_an_iterator_cannot_be_shuffled(create):
    with pytest.raises(Invalid, match="keeps its order"):
        create(2, task="regression").learn(iter(X), Y, shuffle=True)


@pytest.mark.parametrize("kind", [media.JSON, media.CSV, media.ARROW])
def test_the_service_keeps_a_bodys_order_and_names_one_that_looks_sorted(create, kind):
    def body(rows):
        if kind == media.JSON:
            return Body(orjson.dumps({"x": X[rows].tolist(), "y": Y[rows].tolist()}))
        return Body(write(pa.table(COLUMNS).take(rows), kind), kind)

    model, expected = (create(["a", "b"], **LINEAR) for _ in range(2))
    as_sorted = body(np.arange(300))
    assert "?shuffle=true" in model.learn(as_sorted).order
    expected.learn(zip(X, Y, strict=True))
    assert model.predict(X[:5]).y == expected.predict(X[:5]).y
    assert "?shuffle=true" in model.fit(as_sorted, max_epochs=1).order
    assert model.learn(as_sorted, shuffle=True).order is None
    assert model.learn(body(ORDER)).order is None
    assert model.evaluate(as_sorted).order is None
