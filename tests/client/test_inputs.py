"""Every shape of input teaches a model the same thing, in the same order."""

import math
import threading
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from tests.tables.bodies import write
from tricklefit import Body, Invalid, media
from tricklefit.client import inputs
from tricklefit.client.model_handle import prediction_batch
from tricklefit.ingest import cutting

X = np.random.default_rng(0).normal(size=(300, 2))
X[5, 1] = math.nan
Y = X[:, 0] * 3 + 1
COLUMNS = {"b": X[:, 1], "a": X[:, 0], "t": Y}
DICTS = [{"b": b, "a": a} for a, b in X.tolist()]
RECORDS = [{**row, "t": label} for row, label in zip(DICTS, Y, strict=True)]
Reversed = namedtuple("Reversed", ["b", "a"])


def reused_buffer():
    row = np.empty(2)
    for values, label in zip(X, Y, strict=True):
        row[:] = values
        yield row, label


SHAPES = {
    "array": lambda model: model.learn(X, Y),
    "array and a column of labels": lambda model: model.learn(np.asfortranarray(X), Y[:, None]),
    "dicts": lambda model: model.learn(DICTS, list(Y)),
    "pairs": lambda model: model.learn(list(zip(DICTS, Y, strict=True))),
    "samples": lambda model: model.learn([{"x": x, "y": y} for x, y in zip(X, Y, strict=True)]),
    "generator": lambda model: model.learn(reused_buffer()),
    "two iterators": lambda model: model.learn(iter(DICTS), iter(Y)),
    "columns": lambda model: model.learn(COLUMNS, target="t"),
    "pandas": lambda model: model.learn(pd.DataFrame(COLUMNS), target="t"),
    "pandas without names": lambda model: model.learn(pd.DataFrame(X), pd.Series(Y)),
    "polars": lambda model: model.learn(pl.DataFrame(COLUMNS).drop("t"), pl.Series(Y)),
    "frames": lambda model: model.learn(pl.DataFrame(COLUMNS).iter_slices(70), target="t"),
    "named tuples": lambda model: model.learn([Reversed(**row) for row in DICTS], Y),
    "pandas rows": lambda model: model.learn((row for _, row in pd.DataFrame(DICTS).iterrows()), Y),
    "record array": lambda model: model.learn(pd.DataFrame(COLUMNS).to_records(), target="t"),
    "dicts with labels": lambda model: model.learn(RECORDS, target="t"),
    "an iterator of those": lambda model: model.learn(iter(RECORDS), target="t"),
    "mini-batches": lambda model: model.learn((X[at : at + 70], Y[at : at + 70]) for at in range(0, 300, 70)),
    "labels as a frame": lambda model: model.learn(X, pl.DataFrame({"t": Y})),
    "arrow": lambda model: model.learn(pa.table(COLUMNS), target="t"),
    "parquet": lambda model: model.learn(
        Body(write(pa.table(COLUMNS), media.PARQUET), media.PARQUET), target="t"
    ),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 2000)
    monkeypatch.setattr(inputs, "_SMALL_ARRAY", 20)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_gives_the_weights_of_plain_lists(create, shape):
    expected, model = (create(["a", "b"], rule="adaline") for _ in range(2))
    expected.learn(X.tolist(), Y.tolist())
    reply = SHAPES[shape](model)
    assert (reply.accepted, reply.position) == (300, 300)
    assert model.weights() == expected.weights()


def test_predictions_come_back_in_order_for_every_shape(create):
    model = create(["a", "b"], rule="adaline")
    model.learn(X, Y)
    expected = model.predict(X.tolist()).y
    assert len(expected) == 300
    for rows in (X, DICTS, iter(DICTS), pd.DataFrame(COLUMNS), pl.DataFrame(COLUMNS)):
        assert model.predict(rows).y == expected
    for row in (X[7], DICTS[7], tuple(X[7]), pd.Series(DICTS[7]), Reversed(**DICTS[7])):
        assert model.predict(row).y == expected[7]
    for rows in (X[:9], X[:9].astype(np.longdouble), np.ma.masked_invalid(X[:9])):
        assert model.predict(rows).y == expected[:9]
    assert model.predict([]).y == model.predict(X[:0]).y == []


@pytest.mark.parametrize("shape", [list, iter])
def test_only_some_samples_need_a_weight(create, shape):
    model = create(1, rule="perceptron")
    model.learn(shape([([1], 1), ([1], -1, 5), {"x": {"x1": 1}, "y": 1, "weight": 2}]))
    assert model.weights().weights == [1 - 5 + 2]
    with pytest.raises(Invalid, match="wieght"):
        model.learn(shape([{"x": [1], "y": 1, "wieght": 2}]))


def test_booleans_are_cut_by_their_decoded_size():
    dummies = inputs.prepared(pd.get_dummies(pd.Series(list("abcdefghij") * 100)), {}, list)
    assert [len(rows) for rows, _ in dummies.batches(8000)] == [100] * 10


def test_a_feature_may_be_called_x(create):
    model = create(["x", "z"], rule="perceptron")
    model.learn({"x": [1], "z": [2], "t": [1]}, target="t")
    assert model.predict({"x": [1, 0], "z": [0, 1]}).score == [2, 3]


def test_pandas_bins_are_categories(create):
    model = create({"age": "category"}, rule="adaline")
    model.learn(pd.DataFrame({"age": pd.cut([5, 50, 500], [0, 18, 99])}), [1, 2, 3])
    assert model.weights().features == ["age=(0, 18]", "age=(18, 99]"]


@pytest.mark.parametrize("bad_rows", [0, 200])
def test_learn_returns_once_learned_and_a_key_repeats_every_batch(create, bad_rows):
    model, labels = create(["a", "b"], rule="adaline"), [None, *Y[1 : 300 - bad_rows], *[None] * bad_rows]
    for _ in range(2):
        reply = model.learn(X, labels, on_error="skip", idempotency_key="job")
        assert reply.position == model.weights().position == model.info().accepted == 299 - bad_rows


def test_predictions_for_many_classes_stay_within_the_services_limits(create, monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 1 << 22)
    model = create(1, rule="multiclass_perceptron", classes=range(2000))
    assert len(model.predict(np.ones((8001, 1))).y) == 8001
    assert prediction_batch({"top_k": 1000}, "multiclass")[1] == 1000


def test_explanations_of_long_texts_stay_within_the_services_limits(create, monkeypatch):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 1 << 22)
    model = create({"body": "text"}, rule="perceptron")
    assert len(model.predict([{"body": "word " * 1000}] * 250, explain=True).explanation) == 250


def test_categories_and_gaps_in_frames(create):
    rows = [{"c": "x", "n": 1}, {"c": 7, "n": None}, {"c": None, "n": 2}, {"c": "7", "n": 3}]
    frames = [
        rows,
        pd.DataFrame(
            {"c": ["x", 7.0, math.nan, "7"], "n": pd.array([1, pd.NA, 2, 3]), "extra": [{}, 1, 2, 3]}
        ),
        pd.DataFrame({"c": pd.Categorical(["x", "7", None, "7"]), "n": [1, math.nan, 2, 3]}),
        pl.DataFrame({"c": ["x", "7", None, "7"], "n": [1, None, 2, 3]}),
        pl.DataFrame({"c": pl.Series(["x", "7", None, "7"], dtype=pl.Categorical), "n": [1, None, 2, 3]}),
    ]
    weights = []
    for frame in frames:
        model = create({"c": "category", "n": "number"}, task="multiclass", rule="logistic")
        model.learn(frame, np.array(["p", "q", "r", "q"]), weight=[1, 2, 1, 0.5])
        weights.append(model.weights())
    assert weights[0].classes == ["p", "q", "r"]
    assert weights == [weights[0]] * len(frames)


@pytest.mark.parametrize("shape", [np.array, list, iter])
def test_an_error_names_the_row_in_the_callers_data_and_what_was_queued(create, shape):
    rows = X.tolist()
    rows[250][0] = math.inf
    model = create(["a", "b"], rule="adaline")
    with pytest.raises(Invalid) as refused:
        model.learn(shape(rows), Y)
    assert (refused.value.code, refused.value.where["row"]) == ("not_finite", 250)
    assert str(refused.value).startswith("row 250") and str(refused.value).count("row") == 1
    assert refused.value.where["accepted"] == model.info().accepted <= 250


@pytest.mark.parametrize("shape", [np.array, list, iter])
@pytest.mark.parametrize("bad_label", [None, -math.inf])
def test_skipped_rows_are_counted_across_batches(create, shape, bad_label):
    labels = [bad_label if row % 100 == 99 else 1 for row in range(300)]
    reply = create(["a", "b"], rule="adaline").learn(shape(X), labels, on_error="skip")
    if shape is np.array and bad_label is None:
        assert (reply.accepted, reply.unlabelled, reply.rejected) == (297, 3, None)
    else:
        assert (reply.accepted, reply.rejected, [row.row for row in reply.errors]) == (297, 3, [99, 199, 299])


@pytest.mark.parametrize(
    ("arguments", "target"),
    [
        *[(wrong, None) for wrong in [(X, Y[:-1]), (X[:, :1], Y), (DICTS,), (X,), ("data.csv",), (DICTS, 1)]],
        (([object(), 1], 1), None),
        ((sparse.csr_array(X), Y), None),
        ((iter([pd.DataFrame(DICTS)] * 2), Y), None),
        ((COLUMNS, Y), "t"),
        ((DICTS,), "t"),
        (({"a": [1], "b": [1, 2], "t": [1]},), "t"),
    ],
)
def test_a_wrong_shape_is_refused_before_anything_is_queued(create, arguments, target):
    model = create(["a", "b"], rule="adaline")
    with pytest.raises(Invalid):
        model.learn(*arguments, target=target)
    assert model.info().accepted == 0


def test_a_slow_iterator_is_learned_while_it_is_silent_and_its_failure_loses_nothing(create):
    model, caller = create(1, rule="adaline"), threading.current_thread()

    def sensor():
        yield [1], 1
        assert model.weights(min_position=1).position == 1
        assert threading.current_thread() is caller
        yield [2], 2
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        model.learn(sensor())
    assert model.info().accepted == 2


def test_a_refusal_ends_an_endless_iterator(create):
    with pytest.raises(Invalid) as refused:
        create(1, rule="perceptron").learn(iter(lambda: ([1], "maybe"), None))
    assert refused.value.where["row"] == 0


def test_a_large_array_is_read_as_a_list_would_be_after_a_change(create):
    model, x = create(["p", "q"], rule="adaline"), np.ones((3000, 2))
    model.add_features({"r": "number"})
    assert model.learn(x, x[:, 0]).accepted == 3000 and model.weights().weights[2] == 0
    model.drop_features("p")
    with pytest.raises(Invalid, match="send them by name"):
        model.learn(x, x[:, 0])
