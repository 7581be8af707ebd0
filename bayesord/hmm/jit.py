"""How every kernel is compiled, and cached for as long as its source stays the same.

numba watches only a kernel's own file, though the machine code also holds every function and
constant that the kernel uses. It has no public way to widen that, so its cache is subclassed.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.extending import is_jitted, register_jitable


def _home(value: object) -> str:
    """The name of the module that defines a function or class, or of the module itself."""
    if isinstance(value, ModuleType):
        return value.__name__
    return (getattr(value, "__module__", None) or "") if callable(value) else ""


def _package(name: str) -> str:
    return name.partition(".")[0]


@cache
def _holds_compiled_code(module: str) -> bool:
    homes = set(map(_home, vars(sys.modules[module]).values()))
    return __name__ in homes or "numba" in map(_package, homes)


def _names_in(module: str) -> Iterator[tuple[str, object]]:
    """A module's globals, and those of its sibling modules that it imports whole."""
    for name, value in vars(sys.modules[module]).items():
        yield name, value
        if isinstance(value, ModuleType) and _package(value.__name__) == _package(module):
            # A package gains submodules as they are imported, in no fixed order.
            yield from (item for item in vars(value).items() if not inspect.ismodule(item[1]))


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str | np.number)


@cache
def source_version(module: str) -> int:
    """A digest of all that a module's compiled code can hold: its file, the constants and
    records that it imports, and likewise each module of compiled code that it imports from."""
    parts: set[object] = {Path(inspect.getfile(sys.modules[module])).read_bytes()}
    for name, value in _names_in(module):
        home = _home(value)
        ours = home != module and _package(home) in (_package(module), _package(__name__))
        if ours and _holds_compiled_code(home):
            parts.add(source_version(home))
        elif ours and hasattr(value, "_fields"):
            parts.add((name, value._fields))
        elif name.isupper() and isinstance(value, np.ndarray):
            parts.add((name, value.dtype, repr(value.tolist())))
        elif name.isupper() and _is_constant(value):
            parts.add((name, value))
    digest = hashlib.sha256("\n".join(sorted(map(repr, parts))).encode())
    return int.from_bytes(digest.digest()[:6])


def _prefix(function: Callable) -> str:
    return f"{Path(inspect.getfile(function)).stem}.{source_version(function.__module__):x}."


class _VersionedFiles(CompileResultCacheImpl):
    """The version is in the files' names, as an old index may name types that are gone."""

    def __init__(self, function: Callable) -> None:
        self.prefix = _prefix(function)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return self.prefix + super().get_filename_base(fullname.partition(".")[2], abiflags)


class _VersionedCache(FunctionCache):
    _impl_class = _VersionedFiles

    def save_overload(self, signature: Any, compiled: Any) -> None:
        prefix = self._impl.prefix
        with suppress(OSError):  # A full disk costs only the next run's time.
            for path in Path(self.cache_path).glob(f"{prefix.partition('.')[0]}.*.nb[ic]"):
                if not path.name.startswith(prefix):
                    path.unlink()
            super().save_overload(signature, compiled)


def kernel(function: Callable) -> Any:
    """Compile a function that Python calls. It releases the GIL."""
    # Left unset, fastmath is inherited from the caller. PyTensor's would let LLVM reorder sums,
    # which undoes the rounding in lanes.exp2.
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath=False)(function)
    if is_jitted(compiled):  # It is not under NUMBA_DISABLE_JIT.
        with suppress(RuntimeError):  # No folder can be written, so each run compiles.
            compiled._cache = _VersionedCache(function)  # type: ignore[attr-defined]
    return compiled


def inlined(function: Callable) -> Any:
    """For parts of kernels: their loops unroll, and their arrays stay in the caller's registers."""
    return register_jitable(forceinline=True)(function)
