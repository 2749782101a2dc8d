"""Damaged or inconsistent bytes are refused, and whatever is accepted is safe for the kernels."""

import io
import re
import zipfile
from contextlib import suppress

import numpy as np
import orjson
import pytest
import xxhash

from tests.core.streams import Stream, bits, predicted, reloaded
from tricklefit.core import explaining, reports, weights
from tricklefit.core.persistence import exporting, packing
from tricklefit.errors import Damaged, Invalid, TooLarge

CASES = [
    ("auto", "binary", "text"),
    ("auto", "multiclass", "text"),
    ("auto", "regression", "text"),
    ("passive_aggressive", "multiclass", "text"),
    ("linear", "regression", "time and per"),
    ("linear", "binary", "per"),
    ("linear", "multiclass", "time"),
]
PACKED = packing.pack(1, {"kind": "samples"}, {"numbers": np.eye(3), "chars": np.arange(5, dtype=np.uint8)})


def exported(rule="auto", task="multiclass", kind="text"):
    stream = Stream(kind, task, rows=60)
    model = stream.model(rule)
    model.learn(stream.batch(model))
    return stream, model, exporting.export_model(model)


def saved(arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def test_any_flipped_or_missing_byte_fails_the_checksum():
    for place in range(len(PACKED)):
        for damaged in (PACKED[:place], PACKED[:place] + bytes([PACKED[place] ^ 1]) + PACKED[place + 1 :]):
            with pytest.raises(Damaged):
                packing.unpack(damaged, 1)


def test_a_false_description_under_a_true_checksum_stays_inside_the_bytes():
    random, refused = np.random.default_rng(0), 0
    for _ in range(3000):
        body = bytearray(PACKED[:-8])
        for place in random.integers(8, 100, random.integers(1, 3)):
            body[place] = random.choice(list(b'0123456789-[],"ufi\xff'))
        try:
            _, _, arrays = packing.unpack(bytes(body) + xxhash.xxh3_64_digest(bytes(body)), 1)
        except Damaged:
            refused += 1
        else:
            assert sum(array.nbytes for array in arrays.values()) <= len(body)
    assert refused > 2000


def test_numpy_alone_reads_an_export():
    _, model, data = exported("linear")
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        assert orjson.loads(file["header"].tobytes())["classes"] == model.classes
        np.testing.assert_array_equal(file["weights"], weights.dense_weights(model)[0])


def test_a_damaged_file_is_refused_or_is_the_same_model():
    (_, model, data), random, refused = exported("logistic"), np.random.default_rng(0), 0
    directory = data.index(b"PK\x01\x02")
    for trial in range(400):
        damaged = bytearray(data)
        place = random.integers(directory * (trial % 2), len(data))
        damaged[place] ^= random.integers(1, 256)
        try:
            assert bits(exporting.import_model(bytes(damaged[: None if trial % 10 else place]), "m")) == bits(
                model
            )
        except (Invalid, TooLarge):
            refused += 1
    assert refused > 200


def test_a_file_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(exporting, "LARGEST_FILE", 100_000)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", bytes(200_000))
    with pytest.raises(TooLarge):
        exporting.import_model(file.getvalue(), "m")


def test_a_pickled_array_is_refused():
    with pytest.raises(Invalid, match="not a usable model file"):
        exporting.import_model(saved({"header": np.array([{}], object)}), "m")


def tampered(array, random):
    way = random.integers(12)
    if way < 4 or not array.size:
        return [
            array[:-1],
            np.concatenate([array, array[-1:]]),
            np.ones(array.shape, np.float16),
            array[None],
        ][way % 4]
    array = array.copy()
    if array.dtype.kind == "f":
        most = float(np.finfo(array.dtype).max)
        values = [np.nan, most, -most, min(1e130, most), 1e18, -1e18, -1, 0, 0.5, 7, 5e-324]
    else:
        values = [np.iinfo(array.dtype).max, np.iinfo(array.dtype).min, 0, 1, 2, 3, 100]
    # The first numbers of an array tend to be its counters.
    array.flat[random.integers(min(array.size, 12) if way % 2 else array.size)] = values[
        random.integers(len(values))
    ]
    return array


@pytest.mark.parametrize(("rule", "task", "kind"), CASES)
def test_tampered_state_is_refused_or_learns_and_predicts_safely(rule, task, kind, trials=80):
    (stream, model, data), random, accepted = exported(rule, task, kind), np.random.default_rng(0), 0
    arrays, rows = dict(np.load(io.BytesIO(data))), stream.batch(model)
    for name in random.choice([name for name in arrays if name.startswith("state/")], trials):
        try:
            model = exporting.import_model(saved(arrays | {name: tampered(arrays[name], random)}), "m")
        except Invalid:
            continue
        accepted += 1
        for _ in range(2):
            replies = [explaining.importances(model), reports.metrics(model, by_class=True)]
            with suppress(Invalid):
                options = {"interval": 0.9} if model.regression else {"top_k": 2}
                replies.append(
                    predicted(model, stream.numbers[:2], stream.strings[:2], explain=True, **options)
                )
            assert not re.search(r"\b(nan|inf)\b", repr(replies)), name
            model.learn(rows)
        assert bits(reloaded(model)) == bits(model), name
    assert 0 < accepted < trials / 2


@pytest.mark.parametrize(("task", "label"), [("binary", 7), ("binary", 0), ("multiclass", 7)])
def test_a_remembered_label_of_no_class_is_refused(task, label):
    arrays = dict(np.load(io.BytesIO(exported("auto", task)[2])))
    arrays["state/memory.targets"][0] = label
    with pytest.raises(Invalid, match="a remembered label"):
        exporting.import_model(saved(arrays), "m")


@pytest.mark.parametrize("fault", ["overlap", "past the end", "class twice", "unknown class"])
def test_runs_that_a_kernel_could_not_trust_are_refused(fault):
    arrays = dict(np.load(io.BytesIO(exported("multiclass_perceptron")[2])))
    runs, owners = arrays["state/learner.runs"], arrays["state/learner.owners"]
    run, other = (runs[feature] for feature in np.flatnonzero(runs[:, 1] > 1)[:2])
    start = run[0]
    if fault == "overlap":
        run[:] = other
    elif fault == "past the end":
        run[0] = len(owners) - 1
    else:
        owners[start] = owners[start + 1] if fault == "class twice" else 4
    with pytest.raises(Invalid, match="a feature's run"):
        exporting.import_model(saved(arrays), "m")


@pytest.mark.parametrize(
    "change",
    [
        {"version": 99}, {"format": "other"}, {"classes": ["a", "b", "c", "d", "e"]}, {"classes": ["a"]},
        {"classes": None}, {"spec": 3}, {"spec": {"features": 2, "task": "multiclass"}},
    ],
)  # fmt: skip
def test_a_header_that_does_not_match_is_refused(change):
    arrays = dict(np.load(io.BytesIO(exported()[2])))
    header = orjson.dumps(orjson.loads(arrays["header"].tobytes()) | change)
    with pytest.raises(Invalid, match="not a usable model file"):
        exporting.import_model(saved(arrays | {"header": np.frombuffer(header, np.uint8)}), "m")
