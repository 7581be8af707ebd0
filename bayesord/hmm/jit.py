"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

# Left unset, fastmath is inherited from the caller. PyTensor's would let LLVM reorder sums,
# which undoes the rounding in lanes.exp2.
kernel: Callable[[Any], Any] = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath=False
)
# For parts of kernels: their loops unroll, and their arrays stay in the caller's registers.
inlined: Callable[[Any], Any] = register_jitable(forceinline=True)
