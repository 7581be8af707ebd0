"""The HMM's log-likelihood and its gradient as a PyTensor Op on the forward-backward kernel."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from numba.extending import register_jitable
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesord.hmm import Parameters, Traces
from bayesord.hmm.forward_backward import SMOOTHED, Sums, forward_backward
from bayesord.hmm.jit import source_version
from bayesord.hmm.steps import Covariates, Matrices


class Inputs(NamedTuple):
    """The Op's inputs. One that does not apply is empty; their ranks select the kernel's case."""

    values: Any  # (traces, frames) with NaN for no rating, or log-evidence (traces, frames, states)
    length: Any  # (traces,)
    mean: Any  # (traces, states)
    sd: Any  # (traces, states)
    transition: Any  # (traces, states, states)
    initial: Any  # (traces, states)
    steps: Any  # matrices (traces, frames, states, states), covariates (traces, frames, n), or (0,)
    effects: Any  # (traces, n, states, states) of the covariates


class Outputs(NamedTuple):
    """The log-likelihood, and all that its gradient needs. See `Sums`."""

    log_likelihood: Any
    moments: Any
    transition_slope: Any
    initial_slope: Any
    probabilities: Any  # (traces, frames, states) the slope in log-evidence
    steps_slope: Any  # in the steps' matrices, or in the effects


@register_jitable
def empty_outputs(inputs: Inputs, states: int) -> Outputs:
    """Also checks the inputs' shapes, since the kernel checks no index."""
    values, length, mean, sd, transition, initial, steps, effects = inputs
    traces, frames = values.shape[0], values.shape[1]
    gaussian, by_step = values.ndim == 2, steps.ndim == 4
    levels = (traces if gaussian else 0, states)
    steps_size = frames * (states * states if by_step else effects.shape[1])
    if not (
        frames > 0
        and length.shape == (traces,)
        and values.size == traces * frames * (1 if gaussian else states)
        and mean.shape == levels
        and sd.shape == levels
        and transition.shape == (0 if by_step else traces, states, states)
        and initial.shape == (traces, states)
        and steps.size == traces * steps_size
        and (steps.ndim != 3 or effects.shape == (traces, effects.shape[1], states, states))
    ):
        raise ValueError("HiddenMarkov's parameters do not match its observations' shape.")
    return Outputs(
        np.empty(traces),
        np.empty((traces if gaussian else 0, 3, states)),
        np.empty((traces, states, states)),
        np.empty((traces, states)),
        np.zeros((traces, 0 if gaussian else frames, states)),
        np.zeros((traces, frames if by_step else effects.shape[1], states, states)),
    )


@register_jitable
def _frames(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2:
        return values.reshape(values.size)
    else:
        return values.reshape((values.shape[0] * values.shape[1], *values.shape[2:]))


@register_jitable
def _steps(steps: np.ndarray, effects: np.ndarray, slope: np.ndarray) -> Any:
    if steps.ndim == 4:
        shape = steps.shape[0] * steps.shape[1], steps.shape[2], steps.shape[3]
        return Matrices(steps.reshape(shape), slope.reshape(shape))
    elif steps.ndim == 3:
        return Covariates(_frames(steps), effects, slope)
    else:
        return None


@register_jitable
def kernel_arguments(inputs: Inputs, outputs: Outputs, each: tuple[int, ...]) -> tuple:
    """For `forward_backward` to fill the outputs. All arrays must be contiguous.

    The values may also be prepared evidence, which has a row for each `WIDTH` traces.
    """
    traces, states = inputs.initial.shape
    chosen, first, power = np.empty(traces, np.int64), np.empty(traces, np.int64), np.empty(traces)
    frames, nothing = inputs.values.shape[1], np.empty((0, states))
    for trace in range(traces):
        chosen[trace], first[trace], power[trace] = trace, trace * frames, 1.0
    log_likelihood, moments, transition_slope, initial_slope, probabilities, steps_slope = outputs
    return (
        chosen,
        Traces(_frames(inputs.values), first, inputs.length),
        Parameters(inputs.mean, inputs.sd, inputs.transition, inputs.initial),
        power,
        _steps(inputs.steps, inputs.effects, steps_slope),
        each,
        nothing,
        Sums(log_likelihood, moments, transition_slope, initial_slope, nothing),
        _frames(probabilities),
        np.int64(SMOOTHED),
    )


class MarginalLikelihood(Op):
    """From `Inputs` to `Outputs`."""

    __props__ = ("states",)

    def __init__(self, states: int) -> None:
        self.states = states

    def make_node(self, *inputs: Any) -> Apply:
        typed = [
            pt.as_tensor(array).astype("int64" if name == "length" else "float64")
            for name, array in zip(Inputs._fields, inputs, strict=True)
        ]
        outputs = [pt.tensor(dtype="float64", shape=(None,) * n) for n in (1, 3, 3, 2, 3, 4)]
        return Apply(self, typed, outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list) -> None:
        arrays = Inputs(*(np.require(array, requirements=["C", "W"]) for array in inputs))
        outputs = empty_outputs(arrays, self.states)
        forward_backward(*kernel_arguments(arrays, outputs, tuple(range(self.states))))
        for cell, output in zip(output_storage, outputs, strict=True):
            cell[0] = output

    def infer_shape(self, node: Apply, shapes: list) -> list:
        given, states = Inputs(*shapes), self.states
        traces, frames = given.values[:2]
        return [
            (traces,),
            (traces if len(given.values) == 2 else 0, 3, states),
            (traces, states, states),
            (traces, states),
            (traces, frames if len(given.values) == 3 else 0, states),
            (traces, frames if len(given.steps) == 4 else given.effects[1], states, states),
        ]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        given = Inputs(*node.inputs)
        gaussian, rank = given.values.ndim == 2, given.steps.ndim
        used = Inputs(True, False, gaussian, gaussian, rank != 4, True, rank > 1, rank == 3)
        return [[connected] * len(Outputs._fields) for connected in used]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list:
        if not all(isinstance(unused.type, DisconnectedType) for unused in cotangents[1:]):
            raise NotImplementedError("HiddenMarkov has no second derivatives.")
        given, found, none = Inputs(*inputs), Outputs(*outputs), DisconnectedType()()

        def weighted(slope: Any) -> Any:
            return slope * pt.shape_padright(cotangents[0], slope.ndim - 1)

        def unknown(name: str) -> Any:
            return grad_not_implemented(self, Inputs._fields.index(name), getattr(given, name))

        if given.values.ndim == 2:
            visits, error, squares = (found.moments[:, order] for order in range(3))
            precision = 1 / pt.sqr(given.sd)
            values = unknown("values")
            mean = weighted(error * precision)
            sd = weighted((squares * precision - visits) / given.sd)
        else:
            values, mean, sd = weighted(found.probabilities), none, none
        transition, steps, effects = weighted(found.transition_slope), none, none
        if given.steps.ndim == 4:
            transition, steps = none, weighted(found.steps_slope)
        elif given.steps.ndim == 3:
            steps, effects = unknown("steps"), weighted(found.steps_slope)
        return [values, none, mean, sd, transition, weighted(found.initial_slope), steps, effects]


def log_likelihood(
    states: int,
    values: Any,
    rated: Any,
    mean: Any,
    sd: Any,
    transition: Any,
    initial: Any,
    covariates: Any = None,
    effects: Any = None,
) -> Any:
    """Each trace's log-likelihood. All arguments have a row for each trace.

    `values` are ratings, or log-evidence if `mean` and `sd` are None. `transition` has an axis
    for frames if it changes at each step.
    """
    rated, transition = pt.as_tensor(rated).astype("bool"), pt.as_tensor(transition)
    if mean is None:
        values, mean, sd = pt.where(rated[..., None], values, 0.0), *[np.empty((0, states))] * 2
    else:
        values = pt.where(rated, values, np.nan)
    length = (rated * pt.arange(1, rated.shape[1] + 1)).max(1)
    steps = covariates
    if covariates is None:
        steps, effects = np.empty(0), np.empty((0, 0, states, states))
    if transition.ndim == 4:
        steps, transition = transition, np.empty((0, states, states))
    inputs = Inputs(values, length, mean, sd, transition, initial, steps, effects)
    return MarginalLikelihood(states).make_node(*inputs).outputs[0]


@register_funcify_default_op_cache_key(MarginalLikelihood)
def _for_numba(op: MarginalLikelihood, **_: Any) -> tuple[Callable, int]:
    """For PyMC's own samplers. The version keeps PyTensor from serving a stale kernel."""
    each = tuple(range(op.states))

    @numba_njit
    def marginal_likelihood(
        values: Any,
        length: Any,
        mean: Any,
        sd: Any,
        moves: Any,
        first: Any,
        steps: Any,
        effects: Any,
    ) -> Any:
        # Copies have one layout for every graph, so that the kernel is compiled once.
        inputs = Inputs(
            values.copy(),
            length.copy(),
            mean.copy(),
            sd.copy(),
            moves.copy(),
            first.copy(),
            steps.copy(),
            effects.copy(),
        )
        outputs = empty_outputs(inputs, len(each))
        forward_backward(*kernel_arguments(inputs, outputs, each))
        return outputs[:]

    return marginal_likelihood, source_version(__name__)
