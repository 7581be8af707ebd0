"""What a tape calls for the nodes that are not plain arithmetic: the HMM, and any other Op."""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from pytensor.graph import Apply

from bayesord.hmm.forward_backward import forward_backward
from bayesord.hmm.jit import inlined, kernel
from bayesord.posterior.graphs import performed
from bayesord.posterior.internals import c_address, tuple_setitem
from bayesord.posterior.op import Inputs, Outputs, kernel_arguments
from bayesord.posterior.tape.machine import FUNCTION, pointer
from bayesord.posterior.tape.running import MOST_AXES

FLOAT_BYTES = 8


class Native(NamedTuple):
    address: int
    failure: None = None


@inlined
def _array(memory: int, table: int, number: int, axes: tuple[int, ...]) -> np.ndarray:
    """A call's array of this number, which has as many axes as `axes` is long."""
    places, row = pointer(table, np.uint32), number * (1 + MOST_AXES)
    for axis in range(len(axes)):
        axes = tuple_setitem(axes, axis, np.int64(places[row + 1 + axis]))
    return numba.carray(pointer(memory + FLOAT_BYTES * np.int64(places[row]), np.float64), axes)


@cache
def hidden_markov(states: int, values_rank: int, steps_rank: int) -> Native:
    """`MarginalLikelihood`, on the tape's own memory."""
    each, values_axes, steps_axes = tuple(range(states)), (0,) * values_rank, (0,) * steps_rank

    def marginal_likelihood(memory: int, table: int) -> int:
        one, two, three, four = (0,), (0, 0), (0, 0, 0), (0, 0, 0, 0)
        as_floats = _array(memory, table, 1, one)
        length = np.empty(len(as_floats), np.int64)
        for trace in range(len(length)):
            length[trace] = as_floats[trace]
        inputs = Inputs(
            _array(memory, table, 0, values_axes),
            length,
            _array(memory, table, 2, two),
            _array(memory, table, 3, two),
            _array(memory, table, 4, three),
            _array(memory, table, 5, two),
            _array(memory, table, 6, steps_axes),
            _array(memory, table, 7, four),
        )
        outputs = Outputs(
            _array(memory, table, 8, one),
            _array(memory, table, 9, three),
            _array(memory, table, 10, three),
            _array(memory, table, 11, two),
            _array(memory, table, 12, three),
            _array(memory, table, 13, four),
        )
        for trace in range(len(length)):  # The kernel leaves padding alone.
            if len(values_axes) == 3:
                outputs.probabilities[trace, length[trace] :].fill(0.0)
            if len(steps_axes) == 4:
                outputs.steps_slope[trace, length[trace] :].fill(0.0)
        forward_backward(*kernel_arguments(inputs, outputs, each))
        return 0

    return Native(c_address(kernel(marginal_likelihood), FUNCTION))


class InPython:
    """Any Op, by its own Python code. It holds the GIL, so chains wait for each other there."""

    def __init__(
        self, node: Apply, inputs: Sequence[Any], varying: list[int], outputs: Sequence[Any]
    ) -> None:
        """`inputs` and `outputs` are examples; those inputs numbered in `varying` are replaced."""
        self.node, self.inputs, self.varying, self.outputs = node, inputs, varying, outputs
        self.failure: BaseException | None = None
        whole = ctypes.c_ssize_t
        self._callback = ctypes.CFUNCTYPE(whole, whole, whole)(self._perform)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value

    def _perform(self, memory: int, table: int) -> int:
        def view(number: int, like: Any) -> np.ndarray:
            start = (ctypes.c_uint32 * (1 + MOST_AXES) * (number + 1)).from_address(table)[number][
                0
            ]
            numbers = ctypes.c_double * math.prod(np.shape(like))
            return np.frombuffer(numbers.from_address(memory + FLOAT_BYTES * start)).reshape(
                np.shape(like)
            )

        try:
            inputs = list(self.inputs)
            for number, index in enumerate(self.varying):
                inputs[index] = view(number, inputs[index]).astype(
                    self.node.inputs[index].type.dtype
                )
            found = filter(is_numeric, performed(self.node, inputs))
            for number, (like, value) in enumerate(zip(self.outputs, found, strict=True)):
                view(len(self.varying) + number, like)[...] = value
        except BaseException as error:  # It cannot pass through C, so `Runner` raises it.
            self.failure = error
            return 1
        return 0


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | int | float)
