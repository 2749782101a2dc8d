"""A whole model as one `.npz` file; docs/life-cycle.md describes the format."""

import io
import math
import zipfile
import zlib
from typing import IO, Any

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from tricklefit import limits
from tricklefit.core.model import Model
from tricklefit.core.persistence.patches import STATE_VERSION, header_of, open_model
from tricklefit.core.weights import dense_weights
from tricklefit.errors import Damaged, Invalid, TooLarge
from tricklefit.schema import LabelValue, ModelSpec

# The state, and the readable copy of its dense weights.
LARGEST_FILE = 2 * limits.STATE_BYTES + limits.CONTROL_BODY_BYTES
_FORMAT = "tricklefit-model"
_STATE = "state/"
_MOST_ARRAYS = 200


class _Header(BaseModel):
    spec: ModelSpec
    classes: list[LabelValue | None]
    blueprint: Any = None


def export_model(model: Model) -> bytes:
    if model.trainer.held is not None:
        model = model.clone(model.spec.name)
    text = orjson.dumps({"format": _FORMAT, "version": STATE_VERSION} | header_of(model))
    arrays: dict[str, Any] = {_STATE + name: array for name, array in model.state.arrays(own=True).items()}
    if model.plan.linear:
        arrays["weights"], arrays["bias"] = dense_weights(model)
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)
    return file.getvalue()


def import_model(data: bytes, name: str) -> Model:
    try:
        arrays = _read_arrays(data)
        fields = orjson.loads(arrays["header"].tobytes())
        if fields["format"] != _FORMAT or fields["version"] not in range(1, STATE_VERSION + 1):
            raise ValueError(f"this release reads versions 1 to {STATE_VERSION} of the format {_FORMAT}")
        header = _Header(**fields | {"spec": ModelSpec.from_stored(fields["spec"] | {"name": name})})
        state = {key.removeprefix(_STATE): array for key, array in arrays.items() if key.startswith(_STATE)}
        return open_model(fields["version"], header.model_dump(), state)
    except ValidationError as error:
        raise _refusal(f"its header is wrong: {error.errors()[0]['msg']}") from None
    except KeyError as error:
        raise _refusal(f"it lacks {error}") from None
    except (Damaged, Invalid, ValueError, TypeError) as error:
        raise _refusal(str(error)) from None


def _refusal(reason: str) -> Invalid:
    return Invalid(f"not a usable model file: {reason[:300]}", code="bad_model_file")


def _read_arrays(data: bytes) -> dict[str, NDArray[Any]]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if len(members) > _MOST_ARRAYS or sum(member.file_size for member in members) > LARGEST_FILE:
                raise TooLarge(f"a model file holds at most {LARGEST_FILE // limits.MIB} MiB once unpacked")
            if any(
                member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members
            ):
                raise ValueError("it is compressed in a way that NumPy does not write")
            arrays = {}
            for member in members:
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = _read_array(file, member.file_size)
            return arrays
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,
        SyntaxError,
        OverflowError,
    ) as error:
        raise ValueError(f"the archive is damaged ({error})") from error


def _read_array(file: IO[bytes], size: int) -> NDArray[Any]:
    """`numpy.load` would allocate whatever shape the header claims."""
    if npy.read_magic(file) != (1, 0):
        raise ValueError("an array has an unknown format")
    try:
        shape, fortran_order, dtype = npy.read_array_header_1_0(file)
    except Exception as error:  # NumPy lets the errors of Python's own parser through.
        raise ValueError("an array's header is damaged") from error
    if dtype.kind not in "fiu" or min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size:
        raise ValueError("an array's header does not match its content")
    return np.frombuffer(file.read(size), dtype).reshape(shape, order="F" if fortran_order else "C")
