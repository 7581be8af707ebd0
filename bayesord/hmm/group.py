"""Traces and their models, one in each lane. For compiled code only."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.jit import inlined
from bayesord.hmm.lanes import WIDTH, at_least, fill, gather, if_above, local, log2, with_lane

# Probabilities and relative densities stop at 2**-332, or 1e-100, so that no path is impossible.
FLOOR_LOG2 = -332.0
FLOOR = 2.0**FLOOR_LOG2


class Group(NamedTuple):
    rows: np.ndarray  # (WIDTH,) each lane's trace
    first: np.ndarray  # (WIDTH,)
    length: np.ndarray  # (WIDTH,)
    mean: np.ndarray  # (states,) of lanes, like the rest
    curve: np.ndarray
    height: np.ndarray
    moves: np.ndarray  # (states, states)
    initial: np.ndarray


@numba.njit(inline="always")  # Its arrays must be on the stack of the kernel itself.
def empty_group(each: tuple[int, ...]) -> Group:
    rows, first, length = (
        np.empty(WIDTH, np.int64),
        np.empty(WIDTH, np.int64),
        np.empty(WIDTH, np.int64),
    )
    return Group(
        rows, first, length, local(each), local(each), local(each), local(each, each), local(each)
    )


@inlined
def load(
    group: Group, traces: Traces, models: Parameters, power: np.ndarray, chosen: np.ndarray
) -> int:
    """Put the first of the chosen traces in the lanes, and return the longest's length."""
    rows, longest = group.rows, 1
    for lane in range(WIDTH):
        trace = rows[lane] = chosen[min(lane, len(chosen) - 1)]
        group.first[lane], group.length[lane] = traces.first[trace], traces.length[trace]
        longest = max(longest, traces.length[trace])
    sharpness = gather(power, rows, ())
    for i in range(len(group.mean)):
        sd = gather(models.sd, rows, (i,))
        group.mean[i] = gather(models.mean, rows, (i,))
        group.curve[i] = sharpness * (0.5 / math.log(2)) / (sd * sd)
        group.height[i] = (0 - sharpness) * log2(sd * math.sqrt(2 * math.pi))
        group.initial[i] = at_least(gather(models.initial, rows, (i,)), FLOOR)
        for j in range(len(group.mean)):
            group.moves[i, j] = at_least(gather(models.transition, rows, (i, j)), FLOOR)
    return longest


@inlined
def longest_of(length: np.ndarray, chosen: np.ndarray) -> int:
    longest = 1
    for trace in chosen:
        longest = max(longest, length[trace])
    return longest


@inlined
def frame_of(values: np.ndarray, first: np.ndarray, length: np.ndarray, t: int) -> Any:
    """Each lane's value at frame t; NaN past its end."""
    value = fill(np.nan)
    for lane in range(WIDTH):
        if t < length[lane]:
            value = with_lane(value, lane, values[np.uint64(first[lane] + t)])
    return value


@inlined
def if_rated(value: Any, then: Any, otherwise: Any) -> Any:
    return if_above(value, -np.inf, then, otherwise)


@inlined
def log2_density(value: Any, mean: Any, curve: Any, height: Any) -> Any:
    error = value - mean
    return if_rated(value, height - curve * error * error, 0.0)
