"""How kernels are compiled and cached.

Kernels check no bounds and allocate nothing: their callers size every array.
"""

import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, ParamSpec, TypeVar, cast, get_args, get_type_hints

import numba
import numpy as np
import platformdirs
import xxhash
from filelock import FileLock, Timeout
from numba import types
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable
from numpy.typing import NDArray

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel's signature is read from its annotations. Inputs may be views of a read-only queue entry.
Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Cube = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
Indices = Annotated[NDArray[np.int32], types.int32[::1]]
IndexMatrix = Annotated[NDArray[np.int32], types.int32[:, ::1]]
Counts = Annotated[NDArray[np.int64], types.int64[::1]]
CountMatrix = Annotated[NDArray[np.int64], types.int64[:, ::1]]
Hashes = Annotated[NDArray[np.uint64], types.uint64[::1]]
HashMatrix = Annotated[NDArray[np.uint64], types.uint64[:, ::1]]
Bytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
ByteMatrix = Annotated[NDArray[np.uint8], types.uint8[:, ::1]]
Singles = Annotated[NDArray[np.float32], types.float32[::1]]
SingleMatrix = Annotated[NDArray[np.float32], types.float32[:, ::1]]
StridedSingles = Annotated[NDArray[np.float32], types.float32[:, :]]
SingleCube = Annotated[NDArray[np.float32], types.float32[:, :, ::1]]
InputVector = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
InputMatrix = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "C", readonly=True)]
InputLengths = Annotated[NDArray[np.int32], types.Array(types.int32, 2, "C", readonly=True)]
InputBytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Without numba's runtime there is no reference counting, which would cost more than a narrow update.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _OwnLocator(InTreeCacheLocator):  # type: ignore[misc]
    def get_cache_path(self) -> str:
        return str(_cache_folder())


class _OwnCacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_OwnLocator,)


class _OwnCache(FunctionCache):  # type: ignore[misc]
    """numba's own setting for the folder would also move the cache of a program that uses Tricklefit."""

    _impl_class = _OwnCacheImpl


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """A helper only ever runs inlined, so optimising and assembling it by itself would be wasted."""
        for function in self._final_module.functions:
            if b"alwaysinline" in b" ".join(function.attributes):
                function.linkage = "available_externally"


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def inline(function: Function) -> Function:
    """A helper for kernels."""
    jitable = register_jitable(forceinline=True, pipeline_class=_HelperCompiler, **_OPTIONS)
    return cast(Function, jitable(function))


@inline
def unsigned_range(start: int, end: int) -> range:
    """For hot loops: indexing with an unsigned number need not allow for counting from the end."""
    return range(np.uint64(start), np.uint64(end))


class Kernel(Generic[Arguments, Result]):
    """A function compiled on first use, for the one signature that its annotations give."""

    def __init__(self, function: Callable[Arguments, Result], **annotations: Any) -> None:
        self._function = function
        self._annotations = annotations
        self._compiled: Any = None
        self._call: Callable[..., Result] = self._first_call
        KERNELS.append(self)

    if TYPE_CHECKING:

        def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result: ...

    else:
        # A method that passed the arguments on would cost as much as a small kernel's work.
        __call__ = property(attrgetter("_call"))

    @property
    def name(self) -> str:
        return f"{self._function.__module__}.{self._function.__qualname__}"

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def compile(self, *, wait: bool = True) -> None:
        """Without `wait`, it is left to another process or thread that is at it just now."""
        if self._compiled is not None:
            return
        # The lock lets processes that start together share the work rather than repeat it.
        lock = FileLock(_cache_folder() / f"{self._function.__qualname__}.lock")
        with suppress(Timeout), lock.acquire(blocking=wait):
            if self._compiled is None:
                hints = get_type_hints(self._function, include_extras=True) | self._annotations
                dispatcher = numba.njit(nogil=True, **_OPTIONS)(self._function)
                dispatcher._cache = _OwnCache(self._function)
                dispatcher.compile(
                    tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
                )
                dispatcher.disable_compile()
                self._compiled = dispatcher

    def _first_call(self, *args: Any) -> Result:
        self.compile()
        result: Result = self._compiled(*args)
        self._call = _for_later_calls(self._compiled)
        return result


def _for_later_calls(compiled: Any) -> Any:
    """numba takes longer to find a named tuple's type than a kernel takes to learn a row.

    The core builds its tuples the same way each time, so after a first call only the inputs need checking.
    """
    (signature,) = compiled.signatures
    if not any(isinstance(kind, types.BaseNamedTuple) for kind in signature):
        return compiled
    unchecked = compiled.get_overload(signature)
    inputs = [
        (place, np.dtype(kind.dtype.name), kind.ndim)
        for place, kind in enumerate(signature)
        if isinstance(kind, types.Array) and not kind.mutable
    ]

    def call(*args: Any) -> Any:
        for place, dtype, dimensions in inputs:
            array = args[place]
            if not (array.dtype is dtype and array.ndim == dimensions and array.flags.c_contiguous):
                return compiled(*args)
        return unchecked(*args)

    return call


KERNELS: list[Kernel[..., Any]] = []
"""All that have been imported."""


def compile_all() -> None:
    for kernel in KERNELS:
        kernel.compile()


def _numba_type(hint: Any) -> Any:
    if isinstance(hint, np.dtype):
        return numba.from_dtype(hint)[::1]
    if hint in _SCALARS:
        return _SCALARS[hint]
    if get_args(hint):
        return get_args(hint)[1]
    members = [_numba_type(member) for member in get_type_hints(hint, include_extras=True).values()]
    return types.BaseTuple.from_types(members, hint)


@cache
def _cache_folder() -> Path:
    """Keyed on every source that holds compiled code, since numba itself misses edits to helpers."""
    digest = xxhash.xxh3_64(numba.__version__.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        text = source.read_bytes()
        if any(sign in text for sign in (b"@inline", b"@Kernel", b"intrinsic", b"record_type")):
            digest.update(text)
    root = Path(os.environ.get("TRICKLEFIT_CACHE_DIR") or platformdirs.user_cache_path("tricklefit"))
    folder = root / "kernels" / digest.hexdigest()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        logging.getLogger(__name__).warning("compiling at every start: set TRICKLEFIT_CACHE_DIR (%s)", error)
        folder = Path(tempfile.mkdtemp(prefix="tricklefit-kernels-"))
    return folder
