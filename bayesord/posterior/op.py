"""The HMM's log-likelihood and its gradient as a PyTensor Op on the forward-backward kernel."""

import inspect
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesord.hmm import Parameters, Traces, group, lanes
from bayesord.hmm.forward_backward import empty_sums, forward_backward
from bayesord.hmm.jit import kernel


@kernel
def _value_and_slopes(
    values: np.ndarray,
    rated: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
    transition: np.ndarray,
    initial: np.ndarray,
    each_state: tuple[int, ...],
) -> tuple[np.ndarray, ...]:
    traces, frames = values.shape
    states = len(each_state)
    shapes = mean.shape, sd.shape, initial.shape, transition.shape[:2], transition.shape[::2]
    for shape in shapes:
        if shape != (traces, states) or rated.shape != values.shape:
            raise ValueError("HiddenMarkov's parameters do not match its observations' shape.")
    gapped = np.empty(traces * frames)
    first, length = np.empty(traces, np.int64), np.zeros(traces, np.int64)
    for trace in range(traces):
        first[trace] = first[trace - 1] + length[trace - 1] if trace else 0
        stop = frames
        while stop and not rated[trace, stop - 1]:
            stop -= 1
        length[trace], own = stop, gapped[first[trace] :]
        for t in range(stop):
            own[t] = values[trace, t] if rated[trace, t] else np.nan
    sums, nothing = empty_sums(traces, states), np.empty((0, states))
    batch = Traces(gapped, first, length), Parameters(mean, sd, transition, initial)
    forward_backward(
        np.arange(traces), *batch, np.ones(traces), each_state, nothing, sums, nothing, False
    )
    log_likelihood, moments, transition_slope, initial_slope, _ = sums
    mean_slope, sd_slope = np.empty((traces, states)), np.empty((traces, states))
    for trace in range(traces):
        for k in range(states):
            inverse = 1 / sd[trace, k]
            mean_slope[trace, k] = moments[trace, 1, k] * inverse**2
            sd_slope[trace, k] = (
                moments[trace, 2, k] * inverse**2 - moments[trace, 0, k]
            ) * inverse
            initial_slope[trace, k] *= length[trace] > 0
    return log_likelihood, mean_slope, sd_slope, transition_slope, initial_slope


class MarginalLikelihood(Op):
    """Each trace's log-likelihood, then its slopes in mean, sd, transition and initial.

    Inputs are values and rated (traces, frames), and those four with a row for each trace.
    """

    __props__ = ("states",)

    def __init__(self, states: int) -> None:
        self.states = states

    def make_node(self, *inputs: Any) -> Apply:
        values, rated, *parameters = inputs
        floats = [pt.as_tensor(array).astype("float64") for array in (values, *parameters)]
        outputs = [pt.dvector(), pt.dmatrix(), pt.dmatrix(), pt.dtensor3(), pt.dmatrix()]
        return Apply(self, [floats[0], pt.as_tensor(rated).astype("bool"), *floats[1:]], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list) -> None:
        arrays = (np.require(array, requirements=["C", "W"]) for array in inputs)
        results = _value_and_slopes(*arrays, tuple(range(self.states)))
        for cell, result in zip(output_storage, results, strict=True):
            cell[0] = result

    def infer_shape(self, node: Apply, shapes: list) -> list:
        return [shapes[0][:1], *shapes[2:]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[index != 1] * 5 for index in range(6)]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list:
        if not all(isinstance(unused.type, DisconnectedType) for unused in cotangents[1:]):
            raise NotImplementedError("HiddenMarkov has no second derivatives.")
        slopes = [slope * pt.shape_padright(cotangents[0], slope.ndim - 1) for slope in outputs[1:]]
        return [grad_not_implemented(self, 0, inputs[0]), DisconnectedType()(), *slopes]


def log_likelihood(states: int, *inputs: Any) -> Any:
    return MarginalLikelihood(states).make_node(*inputs).outputs[0]


@cache
def _source_version() -> int:
    """PyTensor's cache key ignores an Op's code, and would serve a stale kernel after
    an upgrade."""
    modules = (
        lanes,
        group,
        inspect.getmodule(forward_backward),
        inspect.getmodule(MarginalLikelihood),
    )
    return zlib.crc32("".join(inspect.getsource(module) for module in modules if module).encode())


@register_funcify_default_op_cache_key(MarginalLikelihood)
def _for_numba(op: MarginalLikelihood, **_: Any) -> tuple[Callable, int]:
    each_state = tuple(range(op.states))

    @numba_njit
    def marginal_likelihood(
        values: Any, rated: Any, mean: Any, sd: Any, transition: Any, initial: Any
    ) -> Any:
        # One memory layout for every graph, so that the kernel is compiled once.
        return _value_and_slopes(
            np.ascontiguousarray(values),
            np.ascontiguousarray(rated),
            mean.copy(),
            sd.copy(),
            transition.copy(),
            initial.copy(),
            each_state,
        )

    return marginal_likelihood, _source_version()
