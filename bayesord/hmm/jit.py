"""How every kernel is compiled."""

import numba

# Left unset, fastmath is inherited from the caller. PyTensor's would let LLVM reorder sums,
# which undoes the rounding in lanes.exp2.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=False)
