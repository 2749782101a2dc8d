"""The stored form of queue entries and model state: a JSON header and raw arrays under a checksum."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import xxhash
from numpy.typing import NDArray

from tricklefit.core.state import Arrays
from tricklefit.errors import Damaged

_MAGIC = b"TFIT"
_PREFIX = struct.Struct("<4sIQ")
_CHECKSUM_BYTES = 8
_DTYPES = {np.dtype(kind).str: np.dtype(kind) for kind in ("<f8", "<f4", "<i8", "<u8", "<i4", "u1")}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
# Smaller arrays are quicker to copy than to take a view of.
_COPIED_BYTES = 4096


def pack(version: int, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Arrays start at multiples of 8 bytes, so that `unpack` can return views."""
    contents = [(name, _DTYPE_NAMES[array.dtype], array.shape) for name, array in arrays.items()]
    description = orjson.dumps([header, contents])
    description += b" " * (-len(description) % 8)
    parts: list[Any] = [_PREFIX.pack(_MAGIC, version, len(description)) + description]
    for array in arrays.values():
        if size := array.nbytes:
            parts.append(array.tobytes() if size <= _COPIED_BYTES else array.data)
            if size % 8:
                parts.append(bytes(-size % 8))
    checksum = xxhash.xxh3_64()
    for part in parts:
        checksum.update(part)
    return b"".join([*parts, checksum.digest()])


def unpack(packed: bytes, newest: int) -> tuple[int, dict[str, Any], Arrays]:
    """The version, which may be up to `newest`, the header and the arrays."""
    body = memoryview(packed)[:-_CHECKSUM_BYTES]
    if len(body) < _PREFIX.size or xxhash.xxh3_64_digest(body) != packed[-_CHECKSUM_BYTES:]:
        raise Damaged("stored bytes fail their checksum")
    magic, version, description_bytes = _PREFIX.unpack_from(body)
    if magic != _MAGIC or version > newest:
        raise NewerFormat(f"stored format {version} needs a newer Tricklefit; this one reads up to {newest}")
    offset = _PREFIX.size + description_bytes
    try:
        header, contents = orjson.loads(body[_PREFIX.size : offset])
        arrays = {}
        for name, dtype, shape in contents:
            array = arrays[name] = np.ndarray(shape, _DTYPES[dtype], body, offset)
            offset += (array.nbytes + 7) & -8
        return version, dict(header), arrays
    except (ValueError, TypeError, KeyError) as error:
        raise Damaged(f"stored bytes contradict their own description: {error}") from error


class NewerFormat(Exception):
    """Intact bytes from a later release. Unlike damaged ones, they must never be skipped."""
