"""Arrow IPC streams. The library has no cap on memory, so the stated sizes are added up first."""

import struct
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tricklefit.errors import Malformed
from tricklefit.ingest.tables.cells import FLOAT, Budget, decoding, viewed_bytes
from tricklefit.ingest.tables.faults import Faults

# What the library spends on a batch or a buffer, however small it is.
_BATCH_OVERHEAD, _BUFFER_OVERHEAD = 4096, 64
# Places of fields in the format's Message.fbs.
_MESSAGE_HEADER = 2
_BATCH_ROWS, _BATCH_BUFFERS, _BATCH_COMPRESSION, _BATCH_VIEWS = 0, 2, 3, 4
_DICTIONARY_ID, _DICTIONARY_BATCH, _DICTIONARY_IS_DELTA = 0, 1, 2


class ArrowSource:
    def __init__(self, body: bytes) -> None:
        if body.startswith(b"ARROW1"):
            raise Malformed("the body is an Arrow file; send the stream format (pyarrow.ipc.new_stream)")
        with decoding("Arrow"):
            _check_size(body)
            options = pa.ipc.IpcReadOptions(
                use_threads=False, ensure_alignment=pa.ipc.Alignment.DataTypeSpecific
            )
            self._table = pa.ipc.open_stream(body, options=options).read_all()
            self.names: list[str] = self._table.schema.names
            self.types: list[pa.DataType] = self._table.schema.types

    def read(self, places: Sequence[int]) -> tuple[pa.Table, Faults]:
        with decoding("Arrow"):
            table = self._table.select(places)
            table.validate()
            budget = Budget()
            budget.spend(8 * table.num_rows * len(places))
            floats = {place for place in places if self.types[place] == FLOAT}
            self._table.select(floats).validate(full=True)
            for column in (self._table.column(place) for place in places if place not in floats):
                # Numbers have nothing more to check than their count of nulls.
                if column.null_count or not pa.types.is_primitive(column.type):
                    budget.spend(sum(map(viewed_bytes, column.chunks)))
                    column.validate(full=True)
        return table, Faults(table.num_rows)


def stated_extent(body: bytes) -> tuple[int, int]:
    """Rows and decoded bytes, by the headers. Dictionaries and views can repeat a string in every row."""
    rows = size = in_dictionaries = in_views = 0
    for message in pa.ipc.MessageReader.open_stream(body):
        if message.type == "schema":
            continue
        header = _Flatbuffer(message.metadata.to_pybytes(), 0).child(_MESSAGE_HEADER)
        if message.type == "dictionary":
            in_dictionaries += _batch_bytes(header.child(_DICTIONARY_BATCH), message.body)
        else:
            rows += header.number(_BATCH_ROWS, "<q")
            size += _batch_bytes(header, message.body)
            if header.integers(_BATCH_VIEWS):
                in_views = len(body)
    return rows, size + (rows + 1) * (in_dictionaries + in_views)


def _check_size(body: bytes) -> None:
    budget = Budget()
    dictionaries: dict[int, int] = {}
    in_dictionaries = 0
    for message in pa.ipc.MessageReader.open_stream(body):
        if message.type == "schema":
            continue
        metadata = message.metadata.to_pybytes()
        if b"ARROW:experimental_compression" in metadata:
            raise ValueError("its kind of compression is obsolete")
        header = _Flatbuffer(metadata, 0).child(_MESSAGE_HEADER)
        if message.type == "dictionary":
            identity = header.number(_DICTIONARY_ID, "<q")
            size = _batch_bytes(header.child(_DICTIONARY_BATCH), message.body)
            before = dictionaries.get(identity, 0)
            dictionaries[identity] = size + (before if header.number(_DICTIONARY_IS_DELTA, "<b") else 0)
            in_dictionaries += dictionaries[identity] - before
            budget.spend(size + _BATCH_OVERHEAD)
        else:
            # Each batch is checked and expanded together with its dictionaries.
            budget.spend(_batch_bytes(header, message.body) + in_dictionaries + _BATCH_OVERHEAD)


def _batch_bytes(batch: "_Flatbuffer", body: pa.Buffer | None) -> int:
    pairs = batch.integers(_BATCH_BUFFERS, 2)
    starts, sizes = pairs[::2], pairs[1::2]
    if batch.has(_BATCH_COMPRESSION):
        # A compressed buffer starts with its full size, or with -1 if it was left as it is.
        buffers = zip(starts, sizes, strict=True)
        sizes = [max(size, struct.unpack_from("<q", body or b"", at)[0]) for at, size in buffers if size]
    rows = batch.number(_BATCH_ROWS, "<q")
    if rows < 0 or min(sizes, default=0) < 0:
        raise ValueError("it states a negative size")
    return rows + sum(sizes) + _BUFFER_OVERHEAD * len(starts)


class _Flatbuffer:
    """The table that the offset at `pointer` leads to."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = pointer + self._read("<I", pointer)
        self._fields = self._start - self._read("<i", self._start)

    def _read(self, layout: str, at: int) -> int:
        return int(struct.unpack_from(layout, self._data, at)[0])

    def _offset(self, field: int) -> int:
        entry = 4 + 2 * field
        return self._read("<H", self._fields + entry) if entry < self._read("<H", self._fields) else 0

    def has(self, field: int) -> bool:
        return self._offset(field) != 0

    def number(self, field: int, layout: str) -> int:
        return self._read(layout, self._start + self._offset(field)) if self.has(field) else 0

    def child(self, field: int) -> "_Flatbuffer":
        if not self.has(field):
            raise ValueError("a message is empty")
        return _Flatbuffer(self._data, self._start + self._offset(field))

    def integers(self, field: int, in_each: int = 1) -> list[int]:
        """A vector whose items are `in_each` 64-bit integers."""
        if not self.has(field):
            return []
        vector = self._start + self._offset(field) + self.number(field, "<I")
        values = np.frombuffer(self._data, "<i8", in_each * self._read("<I", vector), vector + 4)
        integers: list[int] = values.tolist()
        return integers
