"""Kernels for whole state paths: the likeliest one, and random draws."""

import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.group import FLOOR, empty_group, load, longest_of, read_frame, seek
from bayesord.hmm.jit import kernel
from bayesord.hmm.lanes import WIDTH, at_least, fill, if_above, local, log2, store_row
from bayesord.hmm.steps import Matrices


@kernel
def likeliest_paths(
    chosen: np.ndarray,
    traces: Traces,
    models: Parameters,
    power: np.ndarray,
    steps: Matrices | None,
    each: tuple[int, ...],
    path: np.ndarray,  # (frames,) to fill
) -> None:
    """Viterbi's algorithm; arguments as in `forward_backward`. Ties go to the lower state."""
    states, group = len(each), empty_group(each)
    first, length, moves = group.first, group.length, group.moves
    came_from = np.empty((longest_of(traces.length, chosen), states, WIDTH), np.int8)
    values, state = traces.values, np.zeros(WIDTH, np.uint8)
    score, previous, cost = local(each), local(each), local(each, each)
    for base in range(0, len(chosen), WIDTH):
        longest = load(group, traces, models, power, chosen[base:])
        remaining = group.end[0]
        for i in range(states):
            score[i] = log2(group.initial[i])
            for j in range(states):
                cost[i, j] = log2(moves[i, j])
        for t in range(longest):
            read_frame(values, group, t, previous, each)
            remaining = remaining - 1
            for k in range(states):
                previous[k] += score[k]
            if steps is not None:
                seek(group, t)
                steps.set_moves(None, group, each)
                for i in range(states):
                    for j in range(states):
                        cost[i, j] = log2(moves[i, j])
            # Moves past a trace's end are free, so every state there comes from its best last one.
            for j in range(states):
                best, origin = previous[0] + if_above(remaining, 0, cost[0, j], 0), fill(0)
                for i in range(1, states):
                    candidate = previous[i] + if_above(remaining, 0, cost[i, j], 0)
                    origin = if_above(candidate, best, i, origin)
                    best = at_least(candidate, best)
                score[j] = best
                store_row(came_from, (t, j), origin)
        for back in range(longest):
            t = longest - 1 - back
            for lane in range(WIDTH):
                state[lane] = came_from[np.uint64(t), state[lane], lane]
                if t < length[lane]:
                    path[np.uint64(first[lane] + t)] = state[lane]


@kernel
def walk(
    evidence: np.ndarray,  # (frames, states), or empty for none
    first: np.ndarray,
    length: np.ndarray,
    links: np.ndarray,  # (traces, 1 or steps, states, states); step t joins frames t and t + 1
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
            place = length[trace] - 1 - step if backwards else step
            t, total = first[trace] + place, 0.0
            link = min(place if backwards else place - 1, links.shape[1] - 1)
            for k in range(states):
                weight = opening[trace, k] if step == 0 else links[trace, link, state, k]
                total += max(weight, FLOOR) * (evidence[t, k] if len(evidence) else 1.0)
                cumulative[k] = total
            state = 0
            while state < states - 1 and cumulative[state] <= uniforms[t] * total:
                state += 1
            path[t] = state
