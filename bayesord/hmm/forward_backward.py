"""The forward-backward kernel behind EM, the posterior's gradient and decoding.

With b the Gaussian densities, A the transition matrix and c the sum that normalises alpha:

    alpha[t] = (alpha[t-1] @ A) * b[t] / c[t]        log-likelihood = sum(log c[t])
    beta[t-1] = A @ (b[t] * beta[t] / c[t])          P(state at t) = alpha[t] * beta[t]

A NaN value is a frame with no rating: b is 1 there.
"""

import math

import numba
import numpy as np

from bayesord.hmm.jit import kernel
from bayesord.hmm.lanes import WIDTH, exp2, exponent, fill, if_above, load, mantissa, store

# Longer traces are redone block by block on the way back, so memory does not grow with them.
BLOCK = 2048
# Probabilities and relative densities stop at 2**-332, or 1e-100, so that c is never zero.
FLOOR_LOG2 = -332.0
FLOOR = 2.0**FLOOR_LOG2
LOG2_E = math.log2(math.e)

# Rows of the kernel's working array; each has shape (states, WIDTH).
MEAN, CURVE, HEIGHT, PREDICTED, BETA, WEIGHT, COUNT, SUM, SQUARES = range(9)


@numba.njit(inline="always")
def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty array in which no row of lanes straddles two cache lines."""
    size = 1
    for extent in shape:
        size *= extent
    room = np.empty(size + 8)
    skip = (64 - np.int64(room.ctypes.data) % 64) // 8
    return room[skip : skip + size].reshape(shape)


@numba.njit(inline="always")
def _forward(
    states: int,
    frames: int,
    values: np.ndarray,
    work: np.ndarray,
    moves: np.ndarray,
    alpha: np.ndarray,
    ratio: np.ndarray,
    likelihood: np.ndarray,
) -> None:
    """Filter one block from work[PREDICTED], leaving alpha and ratio = b / c.

    The likelihood is multiplied into likelihood[0] * 2 ** likelihood[1], which saves
    taking a logarithm at each frame.
    """
    digits, power = load(likelihood, (0,)), load(likelihood, (1,))
    for t in range(frames):
        value = load(values, (t,))
        top = fill(-np.inf)
        for k in range(states):
            error = value - load(work, (MEAN, k))
            density = load(work, (HEIGHT, k)) - load(work, (CURVE, k)) * error * error
            density = if_above(value, -np.inf, density, 0.0)
            top = if_above(density, top, density, top)
            store(ratio, (t, k), density)
        power += top
        total = fill(0.0)
        for k in range(states):
            relative = load(ratio, (t, k)) - top
            density = exp2(if_above(relative, FLOOR_LOG2, relative, FLOOR_LOG2))
            joint = load(work, (PREDICTED, k)) * density
            store(ratio, (t, k), density)
            store(alpha, (t, k), joint)
            total += joint
        inverse = 1.0 / total
        for j in range(states):
            predicted = fill(0.0)
            for i in range(states):
                predicted += load(alpha, (t, i)) * load(moves, (i, j))
            store(work, (PREDICTED, j), predicted * inverse)
        for k in range(states):
            store(alpha, (t, k), load(alpha, (t, k)) * inverse)
            store(ratio, (t, k), load(ratio, (t, k)) * inverse)
        # Frames with no rating must add exactly nothing, whatever the other lanes' lengths.
        product = digits * if_above(value, -np.inf, total, 1.0)
        power += exponent(product)
        digits = mantissa(product)
    store(likelihood, (0,), digits)
    store(likelihood, (1,), power)


@numba.njit(inline="always")
def _backward(
    states: int,
    frames: int,
    remaining: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
    moves: np.ndarray,
    alpha: np.ndarray,
    ratio: np.ndarray,
    move_slopes: np.ndarray,
) -> None:
    """Smooth one block from work[WEIGHT], adding to the sums and leaving P(state) in ratio."""
    length = load(remaining, (0,))
    for t in range(frames - 1, -1, -1):
        value = load(values, (t,))
        for i in range(states):
            filtered = load(alpha, (t, i))
            leaving = if_above(length, t + 1, filtered, 0.0)
            beta = fill(0.0)
            for j in range(states):
                weight = load(work, (WEIGHT, j))
                beta += load(moves, (i, j)) * weight
                store(move_slopes, (i, j), load(move_slopes, (i, j)) + leaving * weight)
            store(work, (BETA, i), if_above(length, t + 1, beta, 1.0))
        for k in range(states):
            beta = load(work, (BETA, k))
            store(work, (WEIGHT, k), load(ratio, (t, k)) * beta)
            probability = load(alpha, (t, k)) * beta
            store(ratio, (t, k), probability)
            share = if_above(value, -np.inf, probability, 0.0)
            error = if_above(value, -np.inf, value - load(work, (MEAN, k)), 0.0)
            store(work, (COUNT, k), load(work, (COUNT, k)) + share)
            store(work, (SUM, k), load(work, (SUM, k)) + share * error)
            store(work, (SQUARES, k), load(work, (SQUARES, k)) + share * error * error)


@kernel
def forward_backward(
    values: np.ndarray,  # (frames,)
    first: np.ndarray,  # (traces,) where each trace starts in values
    length: np.ndarray,  # (traces,) fastest when neighbours have like lengths
    mean: np.ndarray,  # (traces, states)
    sd: np.ndarray,  # (traces, states)
    transition: np.ndarray,  # (traces, states, states)
    initial: np.ndarray,  # (traces, states)
    power: np.ndarray,  # (traces,) densities are raised to this
    probabilities: np.ndarray,  # (frames, states) to add to, or empty
    filtered: bool,  # add P(state | past) instead of P(state | whole trace)
    each_state: tuple[int, ...],  # its length tells the compiler how many, to unroll the loops
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each trace's log-likelihood, its moments, and its slopes in transition and initial.

    moments[trace, n, state] sums P(state) * (value - mean) ** n over the rated frames.
    """
    traces, states = len(mean), len(each_state)
    log_likelihood = np.empty(traces)
    moments = np.empty((traces, 3, states))
    transition_slope = np.empty((traces, states, states))
    initial_slope = np.empty((traces, states))

    longest = 1
    for trace in range(traces):
        longest = max(longest, length[trace])
    size = min(longest, BLOCK)
    block_values = _aligned((size, WIDTH))
    alpha = _aligned((size, states, WIDTH))
    ratio = _aligned((size, states, WIDTH))
    checkpoints = _aligned((longest // size + 1, states, WIDTH))
    work = _aligned((SQUARES + 1, states, WIDTH))
    moves = _aligned((states, states, WIDTH))
    move_slopes = _aligned((states, states, WIDTH))
    likelihood = _aligned((2, WIDTH))
    remaining = _aligned((1, WIDTH))

    for base in range(0, traces, WIDTH):
        used = min(WIDTH, traces - base)
        longest = 1
        for lane in range(WIDTH):
            trace = base + min(lane, used - 1)
            longest = max(longest, length[trace])
            likelihood[0, lane], likelihood[1, lane] = 1.0, 0.0
            height = 0.0
            for i in range(states):
                spread = sd[trace, i]
                if i == 0 or spread != sd[trace, i - 1]:
                    height = -power[trace] * LOG2_E * math.log(spread * math.sqrt(2 * math.pi))
                work[MEAN, i, lane] = mean[trace, i]
                work[CURVE, i, lane] = power[trace] * LOG2_E * 0.5 / (spread * spread)
                work[HEIGHT, i, lane] = height
                work[PREDICTED, i, lane] = max(initial[trace, i], FLOOR)
                for row in range(BETA, SQUARES + 1):
                    work[row, i, lane] = 0.0
                for j in range(states):
                    moves[i, j, lane] = max(transition[trace, i, j], FLOOR)
                    move_slopes[i, j, lane] = 0.0

        # Visit the blocks forwards, then backwards; the last is visited once.
        last = (longest - 1) // size
        for visit in range(2 * last + 1):
            block = min(visit, 2 * last - visit)
            start = block * size
            frames = min(size, longest - start)
            for k in range(states):
                if visit <= last:
                    store(checkpoints, (block, k), load(work, (PREDICTED, k)))
                else:
                    store(work, (PREDICTED, k), load(checkpoints, (block, k)))
            for t in range(frames):
                store(block_values, (t,), fill(np.nan))
            for lane in range(WIDTH):
                remaining[0, lane] = length[base + lane] - start if lane < used else 0
            for lane in range(used):
                source = values[first[base + lane] + start :]
                for t in range(min(frames, length[base + lane] - start)):
                    block_values[t, lane] = source[t]

            _forward(states, frames, block_values, work, moves, alpha, ratio, likelihood)
            if visit < last:
                continue
            if visit == last:
                for lane in range(used):
                    total = math.log(likelihood[0, lane]) + likelihood[1, lane] / LOG2_E
                    log_likelihood[base + lane] = total
            _backward(
                states, frames, remaining, block_values, work, moves, alpha, ratio, move_slopes
            )

            if len(probabilities):
                found = alpha if filtered else ratio
                for lane in range(used):
                    target = probabilities[first[base + lane] + start :]
                    for t in range(min(frames, length[base + lane] - start)):
                        for k in range(states):
                            target[t, k] += found[t, k, lane]

        for lane in range(used):
            for i in range(states):
                initial_slope[base + lane, i] = work[WEIGHT, i, lane]
                for order in range(3):
                    moments[base + lane, order, i] = work[COUNT + order, i, lane]
                for j in range(states):
                    transition_slope[base + lane, i, j] = move_slopes[i, j, lane]

    return log_likelihood, moments, transition_slope, initial_slope
