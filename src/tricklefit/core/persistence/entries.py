"""What a model's queue holds: batches of samples, and commands that take their turn among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from tricklefit.batch import Batch, Layout
from tricklefit.core.persistence.narrowing import Narrowed, narrow
from tricklefit.core.persistence.packing import pack, unpack
from tricklefit.schema import ModelChange, ModelSpec

ENTRY_VERSION = 2
"""Apart from that of state. An entry that version 1 can hold is written as that, so that older workers read it."""
_BATCH_ARRAYS = ("numbers", "lengths", "chars", "targets", "weights", "served")


@dataclass
class Fit:
    batch: Batch
    max_epochs: int
    tolerance: float
    trace: bool


@dataclass
class ChangeParams:
    params: dict[str, Any]


@dataclass
class Restore:
    checkpoint: bytes | None
    """The snapshot itself, so that it cannot be pruned while it waits; None for a reset."""
    taken_at: int = -1
    """The snapshot's position."""
    spec: ModelSpec | None = None
    challenger: ModelSpec | None = None
    """These two are the model's at the restore's turn, which a damaged one could not tell."""


@dataclass
class Challenge:
    spec: ModelSpec | None
    """None removes the challenger."""


@dataclass
class Promote:
    pass


Entry = Batch | Fit | ChangeParams | Restore | ModelChange | Challenge | Promote


def encode(entry: Entry) -> bytes:
    match entry:
        case Batch():
            return _pack_batch({"kind": "samples"}, entry)
        case Fit(batch):
            options = [entry.max_epochs, entry.tolerance, entry.trace]
            return _pack_batch({"kind": "fit", "options": options}, batch)
        case ChangeParams(params):
            return pack(1, {"kind": "params", "params": params}, {})
        case Restore(checkpoint, taken_at):
            arrays = {"checkpoint": np.frombuffer(checkpoint or b"", np.uint8)}
            specs = [spec and spec.model_dump() for spec in (entry.spec, entry.challenger)]
            return pack(2, {"kind": "restore", "taken_at": taken_at, "specs": specs}, arrays)
        case ModelChange():
            return pack(2, {"kind": "change", "change": entry.model_dump()}, {})
        case Challenge(spec):
            return pack(2, {"kind": "challenge", "spec": spec and spec.model_dump()}, {})
        case Promote():
            return pack(2, {"kind": "promote"}, {})


def header_bytes(batch: Batch) -> int:
    """About what each entry of this batch takes beside its rows."""
    size = len(orjson.dumps(batch.labels)) if batch.labels else 0
    return size + (len(orjson.dumps(list(batch.layout))) if batch.layout and batch.layout.revision else 0)


def _pack_batch(header: dict[str, Any], batch: Batch) -> bytes:
    arrays = {name: array for name in _BATCH_ARRAYS if (array := getattr(batch, name)) is not None}
    if narrowed := narrow(batch.numbers):
        del arrays["numbers"]
        arrays |= narrowed._asdict()
    if batch.layout and batch.layout.revision:
        return pack(2, header | {"labels": batch.labels, "layout": list(batch.layout)}, arrays)
    return pack(1, header | {"labels": batch.labels}, arrays)


def decode(packed: bytes, first_layout: Layout | None = None) -> Entry:
    """A batch that names no layout has the one that its model was created with."""
    _, header, arrays = unpack(packed, ENTRY_VERSION)
    match header["kind"]:
        case "params":
            return ChangeParams(header["params"])
        case "restore":
            specs = (spec and ModelSpec.from_stored(spec) for spec in header.get("specs", ()))
            return Restore(arrays["checkpoint"].tobytes() or None, header.get("taken_at", -1), *specs)
        case "change":
            return ModelChange.model_validate(header["change"])
        case "challenge":
            return Challenge(header["spec"] and ModelSpec.from_stored(header["spec"]))
        case "promote":
            return Promote()
    if "numbers" not in arrays:
        arrays["numbers"] = Narrowed(*map(arrays.pop, Narrowed._fields)).widened()
    batch = Batch(labels=header["labels"], layout=first_layout, **arrays)
    if "layout" in header:
        revision, numbers, strings, *rest = header["layout"]
        batch.layout = Layout(revision, list(map(tuple, numbers)), list(map(tuple, strings)), *rest)
    return Fit(batch, *header["options"]) if header["kind"] == "fit" else batch
