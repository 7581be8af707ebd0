"""The E-step, decoding and draws, for many traces at once.

Each trace's result is computed on its own, so none depends on the number of threads.
"""

from collections.abc import Callable
from functools import reduce
from itertools import batched
from typing import NamedTuple

import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.forward_backward import BLOCK, FILTERED, SMOOTHED, SUMMED
from bayesord.hmm.lanes import WIDTH
from bayesord.hmm.paths import likeliest_paths, walk
from bayesord.hmm.running import SMALLEST_SHARE, Batch
from bayesord.hmm.seams import smooth_in_pieces
from bayesord.threads import in_threads, thread_count


class Expectations(NamedTuple):
    """What an E-step yields, one row for each trace."""

    log_likelihood: np.ndarray
    visits: np.ndarray  # (traces, states) rated frames
    error: np.ndarray  # (traces, states) sum of value - mean
    squares: np.ndarray  # (traces, states) sum of (value - mean) ** 2
    moves: np.ndarray  # (traces, states, states)
    opening: np.ndarray  # (traces, states) P(first state)


def expectations(
    traces: Traces,
    parameters: Parameters,
    power: np.ndarray | float = 1.0,
    probabilities: np.ndarray | None = None,
    filtered: bool = False,
) -> Expectations:
    """The E-step. `probabilities`, if given, is filled with each frame's."""
    smooth = smooth_in_pieces if traces.length.max(initial=0) > BLOCK else Batch.smooth
    wanted = FILTERED if filtered else SMOOTHED
    sums = smooth(Batch.of(traces, parameters, power), probabilities, wanted)
    return Expectations(
        sums.log_likelihood,
        sums.moments[:, 0],
        sums.moments[:, 1],
        sums.moments[:, 2],
        sums.transition_slope * parameters.transition,
        sums.initial_slope * parameters.initial,
    )


def state_probabilities(
    traces: Traces, parameters: Parameters, power: np.ndarray | float = 1.0, filtered: bool = False
) -> np.ndarray:
    """(frames, states): P(state | whole trace), or P(state | past) if `filtered`.

    The traces must cover all the values.
    """
    probabilities = np.empty((len(traces.values), parameters.mean.shape[1]))
    expectations(traces, parameters, power, probabilities, filtered)
    return probabilities


def summed_probabilities(
    traces: Traces, draw: Callable[[int], Parameters], draws: int, power: np.ndarray
) -> np.ndarray:
    """`state_probabilities`, added up over the models that `draw` gives for each number.

    Draws fill the lanes, so that a long trace needs no seams.
    """
    odd, trace = draws % WIDTH, np.arange(len(power)).repeat(WIDTH)
    alone = (state_probabilities(traces, draw(number), power) for number in range(odd))
    total = reduce(np.add, alone) if odd else np.zeros((len(traces.values), draw(0).mean.shape[1]))
    for numbers in batched(range(odd, draws), WIDTH):
        by_trace = (np.stack(field, axis=1) for field in zip(*map(draw, numbers), strict=True))
        models = Parameters(*(field.reshape(-1, *field.shape[2:]) for field in by_trace))
        Batch.of(traces.take(trace), models, power[trace]).smooth(total, SUMMED)
    return total


def viterbi(traces: Traces, parameters: Parameters, power: np.ndarray | float = 1.0) -> np.ndarray:
    path = np.zeros(len(traces.values), np.int8)
    Batch.of(traces, parameters, power).run(likeliest_paths, path)
    return path


def draw_paths(
    traces: Traces,
    parameters: Parameters,
    rng: np.random.Generator,
    power: np.ndarray | float = 1.0,
) -> np.ndarray:
    """One joint draw of every trace's states given its values: filter, then walk back."""
    filtered = state_probabilities(traces, parameters, power, filtered=True)
    return walk_back(filtered, traces, parameters.transition[:, None], rng)


def walk_back(
    filtered: np.ndarray, traces: Traces, transition: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Paths from P(state | past) and transitions of shape (traces, 1 or steps, states, states)."""
    links = np.ascontiguousarray(transition.swapaxes(2, 3))
    opening = np.ones((len(links), filtered.shape[1]))
    path = np.zeros(len(filtered), np.int8)
    uniforms = rng.random(len(path))

    def work(rows: np.ndarray) -> None:
        spans = traces.first[rows], traces.length[rows]
        walk(filtered, *spans, links[rows], opening[rows], uniforms, True, path)

    pieces = min(len(path) // SMALLEST_SHARE + 1, thread_count())
    list(in_threads(work, np.array_split(np.arange(len(opening)), pieces)))
    return path


def draw_traces(
    length: np.ndarray, parameters: Parameters, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """States and values drawn from the models, packed end to end."""
    path = np.zeros(length.sum(), np.int8)
    links, opening = (np.array(field, float, order="C") for field in parameters[2:])
    first = np.cumsum(length) - length
    walk(
        np.empty((0, 0)),
        first,
        np.array(length),
        links[:, None].copy(),
        opening,
        rng.random(len(path)),
        False,
        path,
    )
    trace = np.repeat(np.arange(len(length)), length)
    return path, rng.normal(parameters.mean[trace, path], parameters.sd[trace, path])
