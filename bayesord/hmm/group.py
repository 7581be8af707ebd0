"""Traces and their models, one in each lane. For compiled code only."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.jit import inlined
from bayesord.hmm.lanes import (
    WIDTH,
    at_least,
    exp2,
    fill,
    gather,
    if_above,
    load_row,
    local,
    log2,
    prefetch,
    with_lane,
)

# Probabilities and relative densities stop at 2**-332, or 1e-100, so that no path is impossible.
FLOOR_LOG2 = -332.0
FLOOR = 2.0**FLOOR_LOG2
ROWS_AHEAD = 64  # Of prepared evidence. The processor itself loses the pattern at each padding.


class Group(NamedTuple):
    rows: np.ndarray  # (WIDTH,) each lane's trace
    first: np.ndarray  # (WIDTH,)
    length: np.ndarray  # (WIDTH,)
    frame: np.ndarray  # (WIDTH,) each lane's row in arrays of all frames; see `seek`
    end: np.ndarray  # (1,) of lanes, like the rest: the lengths again, to compare with t
    mean: np.ndarray  # (states,)
    curve: np.ndarray  # log2 of a Gaussian's density is height - curve * (value - mean) ** 2
    height: np.ndarray
    moves: np.ndarray  # (states, states)
    initial: np.ndarray


@numba.njit(inline="always")  # Its arrays must be on the stack of the kernel itself.
def empty_group(each: tuple[int, ...]) -> Group:
    return Group(
        np.empty(WIDTH, np.int64),
        np.empty(WIDTH, np.int64),
        np.empty(WIDTH, np.int64),
        np.empty(WIDTH, np.int64),
        local((0,)),
        local(each),
        local(each),
        local(each),
        local(each, each),
        local(each),
    )


@inlined
def load(
    group: Group, traces: Traces, models: Parameters, power: np.ndarray, chosen: np.ndarray
) -> int:
    """Put the first of the chosen traces in the lanes, and return the longest's length.

    The models have no rows of mean and sd beside log-evidence, and none of transition beside a
    matrix for each step.
    """
    rows, longest = group.rows, 1
    for lane in range(WIDTH):
        trace = rows[lane] = chosen[min(lane, len(chosen) - 1)]
        group.first[lane], group.length[lane] = traces.first[trace], traces.length[trace]
        longest = max(longest, traces.length[trace])
    group.end[0] = gather(traces.length, rows, ())
    for i in range(len(group.mean)):
        if traces.values.ndim == 1:
            sharpness, sd = gather(power, rows, ()), gather(models.sd, rows, (i,))
            group.mean[i] = gather(models.mean, rows, (i,))
            group.curve[i] = sharpness * (0.5 / math.log(2)) / (sd * sd)
            group.height[i] = (0 - sharpness) * log2(sd * math.sqrt(2 * math.pi))
        group.initial[i] = at_least(gather(models.initial, rows, (i,)), FLOOR)
        for j in range(len(group.mean)):
            move = gather(models.transition, rows, (i, j)) if len(models.transition) else fill(0.0)
            group.moves[i, j] = at_least(move, FLOOR)
    return longest


@inlined
def longest_of(length: np.ndarray, chosen: np.ndarray) -> int:
    longest = 1
    for trace in chosen:
        longest = max(longest, length[trace])
    return longest


@inlined
def seek(group: Group, t: int) -> None:
    """Point each lane at its frame t, or at its last if it has ended."""
    frame, first, length = group.frame, group.first, group.length
    for lane in range(WIDTH):
        frame[lane] = first[lane] + max(min(t, length[lane] - 1), 0)


@inlined
def if_rated(value: Any, then: Any, otherwise: Any) -> Any:
    return if_above(value, -np.inf, then, otherwise)


@inlined
def _until_the_end(group: Group, t: int) -> Any:
    """What stands for a rating where only evidence is given: 0, and NaN once a trace has ended."""
    return if_above(group.end[0], t, 0.0, np.nan)


@inlined
def read_frame(
    values: np.ndarray, group: Group, t: int, evidence: np.ndarray, each: tuple[int, ...]
) -> Any:
    """Set log2 of each state's evidence at frame t. Return each lane's rating; NaN for none.

    `values` are ratings (frames,) to score with the Gaussians, or log-evidence (frames, states).
    The compiler keeps only the branch that applies.
    """
    value, first, length = fill(np.nan), group.first, group.length
    if values.ndim == 1:
        for lane in range(WIDTH):
            if t < length[lane]:
                value = with_lane(value, lane, values[np.uint64(first[lane] + t)])
        for k in range(len(each)):
            error = value - group.mean[k]
            evidence[k] = if_rated(value, group.height[k] - group.curve[k] * error * error, 0.0)
    else:
        seek(group, t)
        value = _until_the_end(group, t)
        for k in range(len(each)):
            given = gather(values, group.frame, (k,)) * (1 / math.log(2))
            evidence[k] = if_rated(value, given, 0.0)
    return value


@inlined
def read_relative(
    values: np.ndarray, group: Group, t: int, evidence: np.ndarray, each: tuple[int, ...]
) -> tuple[Any, Any]:
    """Set each state's evidence over the largest. Return the ratings, and log2 of that largest.

    `values` are as in `read_frame`, or these ratios from prepared.py, (frames, states, WIDTH).
    """
    if values.ndim == 3:
        row = group.first[0] // WIDTH + t  # One row holds a frame of each lane.
        for k in range(len(each)):
            evidence[k] = load_row(values, (row, k))
            prefetch(values, ((row + ROWS_AHEAD) * len(each) + k) * WIDTH)
        return _until_the_end(group, t), fill(0.0)
    else:
        value, top = read_frame(values, group, t, evidence, each), fill(-np.inf)
        for k in range(len(each)):
            top = at_least(evidence[k], top)
        if values.ndim == 2:  # The floor below would hide evidence that is NaN.
            for k in range(len(each)):
                top += if_above(0.0, evidence[k], 0.0, evidence[k] * 0.0)
        for k in range(len(each)):
            evidence[k] = exp2(at_least(evidence[k] - top, FLOOR_LOG2))
        return value, top
