"""Arrow and Parquet bodies that are damaged, or far larger than they look."""

import random

import numpy as np
import pyarrow as pa
import pytest

from tests.tables.bodies import columns_of, labelled, write
from tricklefit import limits, media
from tricklefit.errors import Malformed, TooLarge, TricklefitError

COLUMNS = columns_of({"n": "number", "c": "category", "t": "text"})
TABLE = pa.table(
    {
        "n": [1.5, None, 3.0] * 4,
        "c": pa.array(["a", "bb", None] * 4).dictionary_encode(),
        "t": pa.array(["one text that is long", "two", ""] * 4, pa.string_view()),
        "y": ["p", "q", "p"] * 4,
    }
)
PREFIXES = {"use_dictionary": False, "column_encoding": {"t": "DELTA_BYTE_ARRAY"}}
BODIES = [
    (media.ARROW, {}),
    (media.ARROW, {"compression": "zstd"}),
    (media.PARQUET, {"compression": "none", "store_schema": False}),
    (media.PARQUET, PREFIXES),
]


def damaged(body: bytes, rng: random.Random) -> bytes:
    changed = bytearray(body)
    for _ in range(rng.randint(1, 3)):
        changed[rng.randrange(len(body))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
    return bytes(changed)


@pytest.mark.parametrize(("media_type", "options"), BODIES)
def test_damage_gives_a_clean_error_or_a_sound_batch(media_type, options):
    body, rng, refused = write(TABLE, media_type, **options), random.Random(1), 0
    for _ in range(500):
        try:
            batch = labelled(damaged(body, rng), COLUMNS, media_type).batch
        except TricklefitError:
            refused += 1
        else:
            assert len(batch.numbers) == len(batch.lengths) == len(batch.targets)
            assert batch.lengths.sum() == len(batch.chars)
    assert refused > 50


@pytest.mark.parametrize(("media_type", "options"), BODIES)
def test_a_body_that_is_cut_short_is_malformed(media_type, options):
    for body in (write(TABLE, media_type, **options)[:-20], b"", b"n,c,t,y\n"):
        with pytest.raises(Malformed):
            labelled(body, COLUMNS, media_type)


def shared(text: str, rows: int) -> pa.Array:
    _, view, data = pa.array([text], pa.string_view()).buffers()
    return pa.Array.from_buffers(
        pa.string_view(), rows, [None, pa.py_buffer(view.to_pybytes()[:16] * rows), data]
    )


def repeated(text: str, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [text])


@pytest.mark.parametrize(
    ("media_type", "options", "cells"),
    [
        (media.ARROW, {"compression": "zstd"}, lambda: pa.array(["x" * 100_000] * 200)),
        (media.ARROW, {}, lambda: repeated("x" * 100_000, 200)),
        (media.ARROW, {}, lambda: shared("x" * 100_000, 200)),
        (media.ARROW, {}, lambda: pa.nulls(10**7)),
        (media.PARQUET, {"use_dictionary": False}, lambda: pa.array(["x" * 100_000] * 200)),
        (media.PARQUET, {"store_schema": False}, lambda: repeated("x" * 100_000, 200)),
        (media.PARQUET, PREFIXES, lambda: pa.array(["x" * 100_000] * 200)),
        (media.PARQUET, {}, lambda: pa.array(np.zeros(2 * 10**6))),
    ],
)
def test_a_small_body_cannot_expand_past_the_limit(monkeypatch, media_type, options, cells):
    monkeypatch.setattr(limits, "DECODED_BYTES", 2 * limits.MIB)
    column = cells()
    body = write(pa.table({"t": column, "y": pa.nulls(len(column))}), media_type, **options)
    assert len(body) < limits.DECODED_BYTES
    with pytest.raises(TooLarge, match="once decoded"):
        labelled(body, columns_of({"t": "text"}), media_type)
