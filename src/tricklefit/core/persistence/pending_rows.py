"""What a prediction with an id keeps until its label comes: the row, and what was served for it.

A record is the row's size, the row, and what was served. If the model had been revised, the revision's number follows,
which shows as four bytes beyond the served doubles.
"""

import struct
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from tricklefit.batch import CHOSEN, LINEAGE, SCORES, Batch, Floats, Layout, concatenate

_NUMBER = struct.Struct(">I")


def records(batch: Batch, chosen: Floats, lineage: int, scores: Floats) -> list[bytes]:
    served = np.empty((len(batch), SCORES + scores.shape[1]))
    served[:, CHOSEN], served[:, LINEAGE], served[:, SCORES:] = chosen, lineage, scores
    fixed = np.hstack([batch.numbers.view(np.uint8), batch.lengths.view(np.uint8)])
    chars, ends = batch.chars.tobytes(), np.cumsum(batch.lengths.sum(axis=1)).tolist()
    rows = (
        head + chars[start:end] for head, start, end in zip(_rows_of(fixed), [0, *ends], ends, strict=False)
    )
    revision = _NUMBER.pack(batch.layout.revision) if batch.layout and batch.layout.revision else b""
    return [
        _NUMBER.pack(len(row)) + row + tail + revision
        for row, tail in zip(rows, _rows_of(served), strict=True)
    ]


def _rows_of(matrix: np.ndarray) -> list[bytes]:
    return list(matrix.view(f"V{matrix[0].nbytes}").reshape(-1).tolist())


def revision_of(record: bytes) -> int:
    revised = (len(record) - _NUMBER.unpack_from(record)[0]) % 8 == 0
    return int.from_bytes(record[-_NUMBER.size :]) if revised else 0


def join(layouts: Mapping[int, Layout], kept: Sequence[bytes]) -> Batch:
    """The records as one batch in the latest of the layouts, which are by revision. It still needs its targets."""
    latest = layouts[max(layouts)]
    if len(layouts) == 1:
        return _joined(latest, kept)
    runs = [
        _joined(layouts[number], list(run)).rearranged(latest) for number, run in groupby(kept, revision_of)
    ]
    batch, served = concatenate(runs), [run.served for run in runs if run.served is not None]
    if len(served) == len(runs):
        widest = max(part.shape[1] for part in served)
        batch.served = np.vstack(
            [np.pad(part, ((0, 0), (0, widest - part.shape[1])), constant_values=-np.inf) for part in served]
        )
    return batch


def _joined(layout: Layout, kept: Sequence[bytes]) -> Batch:
    numbers_end = _NUMBER.size + 8 * len(layout.numbers)
    lengths_end = numbers_end + 4 * len(layout.strings)
    ends = [_NUMBER.size + _NUMBER.unpack_from(record)[0] for record in kept]
    tail_end = -_NUMBER.size if layout.revision else None
    tails = [record[end:tail_end] for record, end in zip(kept, ends, strict=True)]
    longest, unknown = max(map(len, tails)), np.float64(-np.inf).tobytes()
    numbers = np.frombuffer(b"".join([record[_NUMBER.size : numbers_end] for record in kept]))
    lengths = np.frombuffer(b"".join([record[numbers_end:lengths_end] for record in kept]), np.int32)
    chars = b"".join([record[lengths_end:end] for record, end in zip(kept, ends, strict=True)])
    served = np.frombuffer(b"".join([tail + unknown * ((longest - len(tail)) // 8) for tail in tails]))
    return Batch(
        numbers.reshape(len(kept), len(layout.numbers)),
        lengths.reshape(len(kept), len(layout.strings)),
        np.frombuffer(chars, np.uint8),
        served=served.reshape(len(kept), -1),
        layout=layout,
    )
