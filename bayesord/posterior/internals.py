"""Everything that the posterior takes from other libraries beyond their documented interfaces.

- nutpie's public way in for a function of our own calls it through Python. Chains then wait for
  each other at the GIL. Its way in for PyMC models takes C functions, so that one is used.
- nutpie's documentation leaves out two settings of its integrator, in `NEAR_NORMAL`.
- numba's public C functions (`cfunc`) have a cache that ignores the code they call. A kernel has
  a C entry as well, and the cache of hmm/jit.py.
- numba has no public way to build a tuple, such as a shape, in a loop.

pyproject.toml bounds those libraries' versions, and tests/test_internals.py names what has moved.
"""

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe import tuple as unsafe_tuples
from nutpie.compile_pymc import CompiledPyMCModel

tuple_setitem: Any = unsafe_tuples.tuple_setitem  # A copy with one item replaced.

# The first solves the motion in a normal distribution exactly, and takes steps only for the
# posterior's departure from it. On large models that doubles what a draw is worth. Steps can then
# grow until a trajectory has 7 and ends early; under the second it has 15, and is worth more.
# A chain that starts far from the posterior can stall on the way, so they do not suit every model.
NEAR_NORMAL = {"exact_normal_trajectory": True, "max_step_size": 0.35}

# Size, then the locations of position, gradient, log-probability and our own data. It returns 0,
# or 1 for a point to avoid. Any other failure, here or after a draw, makes nutpie panic.
DENSITY = types.intp(*[types.intp] * 5)
_AFTER_DRAW = ctypes.CFUNCTYPE(
    ctypes.c_int64,
    ctypes.c_uint64,
    ctypes.c_uint64,
    ctypes.POINTER(ctypes.c_double),
    ctypes.POINTER(ctypes.c_double),
    ctypes.c_void_p,
)


def c_address(function: Any, signature: Any) -> int:
    """Where C can call a kernel."""
    function.compile(signature)
    return types.CompileResultWAP(function.overloads[signature.args]).__wrapper_address__()


def nutpie_target(
    size: int,
    density: int,
    data: np.ndarray,
    start: Callable[[int], np.ndarray],
    after_draw: Callable[[np.ndarray], None],
) -> Any:
    """A model for `nutpie.sample`, for one chain.

    Args:
        density: the address of a C function of the form `DENSITY`, which is given `data`.
        start: from a seed to a first position.
        after_draw: given each position, those of tuning too. It must not raise.
    """

    @_AFTER_DRAW
    def expand(_size: int, _kept: int, position: Any, kept: Any, _data: int) -> int:
        kept[0] = 0.0  # nutpie must have something to keep.
        after_draw(np.ctypeslib.as_array(position, (size,)))
        return 0

    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=SimpleNamespace(address=density),
        compiled_expand_func=SimpleNamespace(address=ctypes.cast(expand, ctypes.c_void_p).value),
        initial_point_func=start,  # type: ignore[arg-type]
        shared_data={},
        shared_var_keys={},
        user_data=data,
        n_expanded=1,
        shape_info=(["nothing"], [slice(1)], [(1,)]),
        logp_func=None,
        expand_func=expand,  # Held here for as long as it may be called.
        _n_dim=size,
        _shapes={"nothing": (1,)},
        _coords={},
    )
