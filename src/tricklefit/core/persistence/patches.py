"""A model as stored: a checkpoint, then patches that hold what each commit changed."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from tricklefit.core.model import Model
from tricklefit.core.persistence import migrations
from tricklefit.core.persistence.packing import pack, unpack
from tricklefit.core.specs import Blueprint
from tricklefit.core.state import Arrays, State
from tricklefit.errors import Damaged
from tricklefit.replies import RestoreMark
from tricklefit.schema import ModelSpec

STATE_VERSION = 2
"""Of checkpoints, patches, snapshots and exports. Any change to their bytes takes a new one, and a migration."""
_Patch = tuple[dict[str, Any], Arrays]


def header_of(model: Model) -> dict[str, Any]:
    return {
        "spec": model.spec.model_dump(),
        "classes": model.task.classes,
        "blueprint": model.plan.blueprint.dump(),
    }


def _checkpoint_header(model: Model) -> dict[str, Any]:
    return header_of(model) | {
        "lineage": model.lineage,
        "restores": [mark.model_dump() for mark in model.restores],
        "challenger": model.challenger and header_of(model.challenger.model),
    }


def checkpoint(model: Model) -> bytes:
    return pack(STATE_VERSION, _checkpoint_header(model), model.state.arrays())


def deflated(packed: bytes) -> bytes:
    """For the checkpoint of an untrained model, which is mostly zeros and may lie idle for good."""
    return pack(STATE_VERSION, {}, {"deflated": np.frombuffer(zlib.compress(packed), np.uint8)})


def _folder(arrays: Arrays, name: str) -> Arrays:
    """The arrays that `State.include` put under this name; for an empty one, the others."""
    return {key.rpartition("/")[2]: array for key, array in arrays.items() if key.rpartition("/")[0] == name}


def _models(model: Model) -> list[Model]:
    return [model, model.challenger.model] if model.challenger else [model]


def open_model(version: int, header: dict[str, Any], arrays: Arrays) -> Model:
    """From the parts of a checkpoint or an export, of this version or an older one."""
    stored = header, arrays
    if version == 1:
        try:
            header, arrays = migrations.from_version_1(header, arrays)
        except (LookupError, ValueError, ArithmeticError) as error:
            raise Damaged(f"the model's state does not have the form of version 1: {error!r}") from None
    spec = ModelSpec.from_stored(header["spec"])
    model = Model.from_arrays(
        spec, Blueprint.parse(spec, header["blueprint"]), header["classes"], _folder(arrays, "")
    )
    model.lineage = header.get("lineage", 0)
    model.restores = list(map(RestoreMark.model_validate, header.get("restores", ())))
    if challenger := header.get("challenger"):
        model.set_challenger(
            open_model(version, challenger, _folder(arrays, "challenger")), _folder(arrays, "comparison")
        )
    model.old_form = stored if version < STATE_VERSION else None
    return model


def from_checkpoint(packed: bytes) -> Model:
    return open_model(*_checkpoint_parts(packed))


def _checkpoint_parts(packed: bytes) -> tuple[int, dict[str, Any], Arrays]:
    version, header, arrays = unpack(packed, STATE_VERSION)
    if "deflated" in arrays:
        version, header, arrays = unpack(zlib.decompress(arrays["deflated"].data), STATE_VERSION)
    if "spec" not in header:
        raise Damaged("the stored state does not start with a checkpoint")
    return version, header, arrays


def load(packed: Sequence[bytes], earlier: Model | None = None) -> Model:
    """From a checkpoint and its patches.

    Building a model takes several times as long as filling it. So an `earlier` one is filled in place and returned,
    where only what it has learned differs.
    """
    version, header, arrays = _checkpoint_parts(packed[0])
    if (
        earlier
        and not earlier.old_form
        and version == STATE_VERSION
        and orjson.dumps(header) == orjson.dumps(_checkpoint_header(earlier))
    ):
        patches = _unpacked(packed[1:])
        earlier.state.load(arrays)
        earlier.refresh_indexes(anew=True)
        return _patched(earlier, patches)
    return apply_patches(open_model(version, header, arrays), packed[1:])


class Changes:
    """Follows a model from the state that is stored, which must be in the present format."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.mark_saved()

    def mark_saved(self) -> None:
        self.model.state.mark_saved()
        self._classes, self._plan = [len(one.task.classes) for one in _models(self.model)], self.model.plan

    def patch(self) -> bytes:
        model = self.model
        header = {
            "new_classes": [
                one.task.classes[known:] for one, known in zip(_models(model), self._classes, strict=True)
            ],
            "params": None if model.plan is self._plan else model.spec.params,
        }
        return pack(STATE_VERSION, header, model.state.changes())


def apply_patches(model: Model, packed: Sequence[bytes]) -> Model:
    """All are checked before any is applied. Returns the model, which is a new one if it had to be migrated."""
    patches = _unpacked(packed)
    return (
        _patched_in_old_form(*model.old_form, patches)
        if model.old_form and patches
        else _patched(model, patches)
    )


def _unpacked(packed: Sequence[bytes]) -> list[_Patch]:
    return [unpack(patch, STATE_VERSION)[1:] for patch in packed]


def _patched(model: Model, patches: list[_Patch]) -> Model:
    for header, arrays in patches:
        for one, new_classes in zip(_models(model), header["new_classes"], strict=True):
            if new_classes:
                one.task.set_classes(one.task.classes + new_classes)
        if header["params"] is not None:
            model.change_params(header["params"])
        model.state.apply(arrays)
    model.refresh_indexes()
    return model


def _patched_in_old_form(header: dict[str, Any], arrays: Arrays, patches: list[_Patch]) -> Model:
    """A patch has its checkpoint's format, since a worker's first commit in a newer one is a checkpoint."""
    state = State()
    for name, array in arrays.items():
        state.add(name, array, "append")
    for changes, changed_arrays in patches:
        spec = header["spec"] | ({} if changes["params"] is None else {"params": changes["params"]})
        header = header | {"spec": spec, "classes": header["classes"] + changes["new_classes"]}
        state.apply(changed_arrays)
    return open_model(1, header, state.arrays())
