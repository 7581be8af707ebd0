"""Kernels for whole state paths: the likeliest one, and random draws."""

import math

import numpy as np

from bayesord.hmm.forward_backward import FLOOR
from bayesord.hmm.jit import kernel


@kernel
def likeliest_paths(
    values: np.ndarray,
    first: np.ndarray,
    length: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
    transition: np.ndarray,
    initial: np.ndarray,
    power: np.ndarray,
    path: np.ndarray,  # (frames,) to fill
) -> None:
    """Viterbi's algorithm; shapes as in `forward_backward`. Ties go to the lower state."""
    traces, states = mean.shape
    arrival = np.empty((states, states))
    score, previous = np.empty(states), np.empty(states)
    height, curve = np.empty(states), np.empty(states)
    for trace in range(traces):
        frames = length[trace]
        if frames == 0:
            continue
        source, target = values[first[trace] :], path[first[trace] :]
        came_from = np.empty((frames, states), np.int8)
        for j in range(states):
            height[j] = -power[trace] * math.log(sd[trace, j])
            curve[j] = power[trace] * 0.5 / (sd[trace, j] * sd[trace, j])
            score[j] = math.log(max(initial[trace, j], FLOOR))
            for i in range(states):
                arrival[j, i] = math.log(max(transition[trace, i, j], FLOOR))
        for t in range(frames):
            value = source[t]
            for j in range(states):
                previous[j] = score[j]
                if not math.isnan(value):
                    error = value - mean[trace, j]
                    previous[j] += height[j] - curve[j] * error * error
            for j in range(states):
                best, origin = previous[0] + arrival[j, 0], 0
                for i in range(1, states):
                    candidate = previous[i] + arrival[j, i]
                    if candidate > best:
                        best, origin = candidate, i
                score[j] = best
                came_from[t, j] = origin
        state = 0
        for k in range(1, states):
            if previous[k] > previous[state]:
                state = k
        target[frames - 1] = state
        for t in range(frames - 2, -1, -1):
            state = int(came_from[t, state])
            target[t] = state


@kernel
def walk(
    evidence: np.ndarray,  # (frames, states), or empty for none
    first: np.ndarray,
    length: np.ndarray,
    links: np.ndarray,  # (traces, states, states)
    opening: np.ndarray,  # (traces, states)
    uniforms: np.ndarray,  # (frames,)
    backwards: bool,
    path: np.ndarray,  # (frames,) to fill
) -> None:
    """Draw each state in proportion to evidence[t] * links[the state drawn just before]."""
    traces, states = opening.shape
    cumulative = np.empty(states)
    for trace in range(traces):
        state = -1
        for step in range(length[trace]):
            t = first[trace] + (length[trace] - 1 - step if backwards else step)
            total = 0.0
            for k in range(states):
                weight = opening[trace, k] if step == 0 else links[trace, state, k]
                total += max(weight, FLOOR) * (evidence[t, k] if len(evidence) else 1.0)
                cumulative[k] = total
            state = 0
            while state < states - 1 and cumulative[state] <= uniforms[t] * total:
                state += 1
            path[t] = state
