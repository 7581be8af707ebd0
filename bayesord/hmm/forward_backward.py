"""The forward-backward kernel behind EM, the posterior's gradient and decoding.

With b each state's evidence, A the transition matrix and c the sum that normalises alpha:

    alpha[t] = (alpha[t-1] @ A) * b[t] / c[t]        log-likelihood = sum(log c[t])
    beta[t-1] = A @ (b[t] * beta[t] / c[t])          P(state at t) = alpha[t] * beta[t]

The evidence is worked out from ratings and Gaussians, given as logarithms, or prepared beforehand.
A NaN rating is a frame with none: b is 1 there. A is fixed for each trace, or comes from `steps`.
numba compiles this one recursion for each of those cases, without the other cases' branches.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.group import (
    Group,
    empty_group,
    if_rated,
    load,
    longest_of,
    read_relative,
    seek,
)
from bayesord.hmm.jit import inlined, kernel
from bayesord.hmm.lanes import (
    WIDTH,
    empty,
    exponent,
    fill,
    gather,
    if_above,
    in_lane,
    local,
    log2,
    mantissa,
    prefetch,
    scatter,
    total_of,
    with_lane,
)
from bayesord.hmm.steps import Steps

# Longer traces are redone block by block on the way back, so memory does not grow with them.
BLOCK = 2048
NUMBERS_IN_LINE = 8  # Of the cache.
FETCHED_FRAMES = 32  # By then the processor has seen the pattern, and reads ahead by itself.
# The probabilities that can be wanted: P(state | whole trace); P(state | past); or the first added
# up over the lanes, which then all hold one trace under different models.
SMOOTHED, FILTERED, SUMMED = range(3)


class Sums(NamedTuple):
    """What the kernel writes, with a row for each trace."""

    log_likelihood: np.ndarray
    moments: np.ndarray  # [trace, n, state] sums P(state) * (value - mean) ** n; only of ratings
    transition_slope: np.ndarray  # of the log-likelihood
    initial_slope: np.ndarray
    ending: np.ndarray  # alpha at the last frame; it may be empty, except beside `closing`


@register_jitable
def empty_sums(traces: int, states: int) -> Sums:
    return Sums(
        np.empty(traces),
        np.empty((traces, 3, states)),
        np.empty((traces, states, states)),
        np.empty((traces, states)),
        np.empty((traces, states)),
    )


class Block(NamedTuple):
    """What the forward pass leaves for the backward one, with lanes for each frame."""

    value: np.ndarray  # the ratings, if it was given those
    alpha: np.ndarray  # (frames, states)
    ratio: np.ndarray  # (frames, states) b / c; the backward pass leaves P(state) here
    moves: np.ndarray  # (frames, states, states) if they change from step to step


@inlined
def _forward(
    values: np.ndarray,
    steps: Steps | None,
    room: Any,
    group: Group,
    start: int,
    frames: int,
    block: Block,
    predicted: np.ndarray,
    digits: Any,
    scale: Any,
    each: tuple[int, ...],
) -> tuple[Any, Any]:
    """Filter one block from `predicted`. The likelihood so far is digits * 2 ** scale, which
    saves taking a logarithm at each frame."""
    seen, alpha, ratio, moves = block.value, block.alpha, block.ratio, group.moves
    states, density, joint = len(each), local(each), local(each)
    for t in range(frames):
        value, top = read_relative(values, group, start + t, density, each)
        if values.ndim == 1:
            seen[t] = value
        if steps is not None:
            seek(group, start + t)
            steps.set_moves(room, group, each)
            for i in range(states):
                for j in range(states):
                    block.moves[t, i, j] = moves[i, j]
        total = fill(0.0)
        for k in range(states):
            joint[k] = predicted[k] * density[k]
            total += joint[k]
        inverse = 1.0 / total
        for j in range(states):
            arriving = joint[0] * moves[0, j]
            for i in range(1, states):
                arriving += joint[i] * moves[i, j]
            predicted[j] = arriving * inverse
            alpha[t, j], ratio[t, j] = joint[j] * inverse, density[j] * inverse
        # Frames with no rating must add exactly nothing, whatever the other lanes' lengths.
        product = digits * if_rated(value, total, 1.0)
        digits, scale = mantissa(product), scale + (top + exponent(product))
    return digits, scale


@inlined
def _backward(
    values: np.ndarray,
    steps: Steps | None,
    room: Any,
    group: Group,
    start: int,
    remaining: Any,
    frames: int,
    block: Block,
    last_beta: np.ndarray,
    weight: np.ndarray,
    moments: np.ndarray,
    slopes: np.ndarray,
    each: tuple[int, ...],
) -> None:
    """Smooth one block from `weight`, the next frame's b * beta / c, and add to the sums."""
    mean, moves = group.mean, group.moves
    seen, alpha, ratio = block.value, block.alpha, block.ratio
    states, beta, step_slope = len(each), local(each), local(each, each)
    for back in range(frames):
        t = np.uint64(frames - 1 - back)
        later = remaining - (frames - back)
        for i in range(states):
            if steps is not None:
                for j in range(states):
                    moves[i, j] = block.moves[t, i, j]
            leaving = if_above(later, 0, alpha[t, i], 0.0)
            onward = moves[i, 0] * weight[0]
            for j in range(1, states):
                onward += moves[i, j] * weight[j]
            for j in range(states):
                if steps is None:
                    slopes[i, j] += leaving * weight[j]
                else:
                    step_slope[i, j] = leaving * weight[j]
            beta[i] = if_above(later, 0, onward, last_beta[i])
        if steps is not None:
            seek(group, start + frames - 1 - back)
            steps.add(room, group, step_slope, slopes, each)
        for k in range(states):
            weight[k] = ratio[t, k] * beta[k]
            ratio[t, k] = probability = alpha[t, k] * beta[k]
            if values.ndim == 1:
                share = if_rated(seen[t], probability, 0.0)
                error = if_rated(seen[t], seen[t] - mean[k], 0.0)
                moments[0, k] += share
                moments[1, k] += share * error
                moments[2, k] += share * error * error


@inlined
def _copy_out(
    found: np.ndarray, group: Group, start: int, frames: int, states: int, target: np.ndarray
) -> None:
    first, length = group.first, group.length
    for t in range(frames):
        for lane in range(WIDTH):
            if start + t < length[lane]:
                frame = np.uint64(first[lane] + start + t)
                for k in range(states):
                    target[frame, k] = in_lane(found[t, k], lane)


@inlined
def _add_out(found: np.ndarray, first: int, frames: int, states: int, target: np.ndarray) -> None:
    for t in range(frames):
        for k in range(states):
            target[np.uint64(first + t), k] += total_of(found[t, k])


@inlined
def _fetch_rows(array: np.ndarray, row: int, width: int) -> None:
    for place in range(row * width, (row + WIDTH) * width, NUMBERS_IN_LINE):
        prefetch(array, place)


@inlined
def _fetch_ahead(
    coming: np.ndarray, traces: Traces, models: Parameters, sums: Sums, states: int
) -> None:
    """Ask for the memory of the next traces. Short ones end before the processor sees a pattern
    in their reads, and waiting for memory then takes as long as all the arithmetic."""
    width = 1 if traces.values.ndim == 1 else states
    if traces.values.ndim < 3:  # Prepared evidence lies in the order in which it is read.
        for trace in coming:
            first = traces.first[trace] * width
            count = min(traces.length[trace], FETCHED_FRAMES) * width
            for place in range(first, first + count + NUMBERS_IN_LINE - 1, NUMBERS_IN_LINE):
                prefetch(traces.values, place)
    trace = coming[0]  # The posterior's traces come in the order of their rows.
    if traces.values.ndim == 1:
        for array in models.mean, models.sd, sums.ending:
            _fetch_rows(array, trace, states)
        _fetch_rows(sums.moments, trace, 3 * states)
    _fetch_rows(models.initial, trace, states)
    _fetch_rows(sums.initial_slope, trace, states)
    _fetch_rows(models.transition, trace, states * states)
    _fetch_rows(sums.transition_slope, trace, states * states)


@kernel
def forward_backward(
    chosen: np.ndarray,  # the traces to run; fastest when neighbours have like lengths
    traces: Traces,  # of ratings or of evidence; see `read_relative`
    models: Parameters,  # a row for each trace
    power: np.ndarray,  # (traces,) the Gaussians' densities are raised to this
    steps: Steps | None,
    each: tuple[int, ...],  # as long as there are states, so that the compiler knows how many
    closing: np.ndarray,  # (traces, states) beta at the last frame, on any scale; or empty for 1
    sums: Sums,
    probabilities: np.ndarray,  # (frames, states) to fill, or empty
    wanted: int,  # which of them
) -> None:
    states, longest = len(each), longest_of(traces.length, chosen)
    size = min(longest, BLOCK)
    matrices = empty((0 if steps is None else size, states, states))
    block = Block(empty((size,)), empty((size, states)), empty((size, states)), matrices)
    room = None if steps is None else steps.room(states)
    checkpoints = empty((longest // size + 1, states))
    group = empty_group(each)
    predicted, ending, last_beta, weight = local(each), local(each), local(each), local(each)
    moments, slopes = local((0, 1, 2), each), local(each, each)

    for base in range(0, len(chosen), WIDTH):
        longest, rows = load(group, traces, models, power, chosen[base:]), group.rows
        if base + WIDTH < len(chosen):
            _fetch_ahead(chosen[base + WIDTH : base + 2 * WIDTH], traces, models, sums, states)
        if steps is not None:
            steps.load(room, group)
        digits, scale = fill(1.0), fill(0.0)
        for i in range(states):
            predicted[i] = ending[i] = group.initial[i]
            last_beta[i] = gather(closing, rows, (i,)) if len(closing) else fill(1.0)
            weight[i] = moments[0, i] = moments[1, i] = moments[2, i] = fill(0.0)
            for j in range(states):
                slopes[i, j] = fill(0.0)

        # Visit the blocks forwards, then backwards; the last is visited once.
        last = (longest - 1) // size
        for visit in range(2 * last + 1):
            number = min(visit, 2 * last - visit)
            start = number * size
            frames = min(size, longest - start)
            for k in range(states):
                if visit <= last:
                    checkpoints[number, k] = predicted[k]
                predicted[k] = checkpoints[number, k]
            digits, scale = _forward(
                traces.values,
                steps,
                room,
                group,
                start,
                frames,
                block,
                predicted,
                digits,
                scale,
                each,
            )
            for lane in range(WIDTH if len(sums.ending) else 0):
                t = group.length[lane] - start - 1
                if 0 <= t < frames:
                    for k in range(states):
                        ending[k] = with_lane(ending[k], lane, in_lane(block.alpha[t, k], lane))
            if visit < last:
                continue
            if visit == last:
                scatter(sums.log_likelihood, rows, (), (log2(digits) + scale) * math.log(2))
            if visit == last and len(closing):
                total = fill(0.0)
                for k in range(states):
                    total += ending[k] * last_beta[k]
                for k in range(states):
                    last_beta[k] = last_beta[k] / total
            remaining = group.end[0] - start
            _backward(
                traces.values,
                steps,
                room,
                group,
                start,
                remaining,
                frames,
                block,
                last_beta,
                weight,
                moments,
                slopes,
                each,
            )
            if wanted == SUMMED:
                _add_out(block.ratio, group.first[0] + start, frames, states, probabilities)
            elif len(probabilities):
                found = block.alpha if wanted == FILTERED else block.ratio
                _copy_out(found, group, start, frames, states, probabilities)

        if steps is not None:
            steps.store(room, group, slopes)
        for i in range(states):
            scatter(sums.initial_slope, rows, (i,), weight[i])
            if len(sums.ending):
                scatter(sums.ending, rows, (i,), ending[i])
            for order in range(3 if traces.values.ndim == 1 else 0):
                scatter(sums.moments, rows, (order, i), moments[order, i])
            for j in range(states):
                scatter(sums.transition_slope, rows, (i, j), slopes[i, j])
