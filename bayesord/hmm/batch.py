"""The kernels over many traces at once, in threads.

Each trace's result is computed on its own, so none depends on the number of threads.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesord.hmm.forward_backward import forward_backward
from bayesord.hmm.lanes import WIDTH
from bayesord.hmm.paths import likeliest_paths, walk
from bayesord.threads import in_threads, thread_count

SMALLEST_PIECE = 100_000  # Frames. Less is done before a thread has started.
LARGEST_PIECE = 4_000_000  # Frames. More would keep Ctrl-C waiting.


class Traces(NamedTuple):
    """Trace i is values[first[i] : first[i] + length[i]]; NaN is a frame with no rating."""

    values: np.ndarray
    first: np.ndarray
    length: np.ndarray

    @classmethod
    def packed(cls, values: np.ndarray, length: np.ndarray) -> "Traces":
        return cls(values, np.cumsum(length) - length, length)

    def take(self, index: np.ndarray) -> "Traces":
        return Traces(self.values, self.first[index], self.length[index])


class Parameters(NamedTuple):
    """Gaussian HMMs, one in each row."""

    mean: np.ndarray  # (models, states)
    sd: np.ndarray  # (models, states)
    transition: np.ndarray  # (models, states, states)
    initial: np.ndarray  # (models, states)

    def take(self, index: np.ndarray | tuple) -> "Parameters":
        return Parameters(*(field[index] for field in self))

    def put(self, index: np.ndarray, rows: "Parameters") -> None:
        for field, new in zip(self, rows, strict=True):
            field[index] = new


class Expectations(NamedTuple):
    """What an E-step yields, one row for each trace."""

    log_likelihood: np.ndarray
    visits: np.ndarray  # (traces, states) rated frames
    error: np.ndarray  # (traces, states) sum of value - mean
    squares: np.ndarray  # (traces, states) sum of (value - mean) ** 2
    moves: np.ndarray  # (traces, states, states)
    opening: np.ndarray  # (traces, states) P(first state)


def _run[R](
    kernel: Callable[..., R],
    traces: Traces,
    parameters: Parameters,
    power: np.ndarray | float,
    *rest: object,
) -> list[tuple[np.ndarray, R]]:
    """Call a kernel on pieces of like-length traces; return each piece's rows and result."""
    order = np.argsort(-traces.length, kind="stable")
    done = np.cumsum(traces.length[order])
    total = done[-1] if len(done) else 0
    size = min(max(-(-total // thread_count()), SMALLEST_PIECE), LARGEST_PIECE)
    cuts = np.unique(np.searchsorted(done, np.arange(size, total, size)) // WIDTH + 1) * WIDTH
    powers = np.broadcast_to(np.asarray(power, float), order.shape)

    def work(rows: np.ndarray) -> tuple[np.ndarray, R]:
        fields = (np.ascontiguousarray(field[rows], float) for field in parameters)
        return rows, kernel(*traces.take(rows), *fields, powers[rows], *rest)

    return list(in_threads(work, np.split(order, cuts[cuts < len(order)])))


def expectations(
    traces: Traces,
    parameters: Parameters,
    power: np.ndarray | float = 1.0,
    probabilities: np.ndarray | None = None,
    filtered: bool = False,
) -> Expectations:
    """The E-step. Each frame's state probabilities are added to `probabilities`, if given."""
    count, states = parameters.mean.shape
    if probabilities is None:
        probabilities = np.empty((0, states))
    shapes = (count,), (count, 3, states), (count, states, states), (count, states)
    log_likelihood, moments, moves, opening = results = [np.empty(shape) for shape in shapes]
    rest = probabilities, filtered, tuple(range(states))
    for rows, parts in _run(forward_backward, traces, parameters, power, *rest):
        for result, part in zip(results, parts, strict=True):
            result[rows] = part
    return Expectations(
        log_likelihood,
        moments[:, 0],
        moments[:, 1],
        moments[:, 2],
        moves * parameters.transition,
        opening * parameters.initial,
    )


def state_probabilities(
    traces: Traces, parameters: Parameters, power: np.ndarray | float = 1.0, filtered: bool = False
) -> np.ndarray:
    """(frames, states): P(state | whole trace), or P(state | past) if `filtered`."""
    probabilities = np.zeros((len(traces.values), parameters.mean.shape[1]))
    expectations(traces, parameters, power, probabilities, filtered)
    return probabilities


def viterbi(traces: Traces, parameters: Parameters, power: np.ndarray | float = 1.0) -> np.ndarray:
    path = np.zeros(len(traces.values), np.int8)
    _run(likeliest_paths, traces, parameters, power, path)
    return path


def draw_paths(
    traces: Traces,
    parameters: Parameters,
    rng: np.random.Generator,
    power: np.ndarray | float = 1.0,
) -> np.ndarray:
    """One joint draw of every trace's states given its values: filter, then walk back."""
    filtered = state_probabilities(traces, parameters, power, filtered=True)
    links = np.ascontiguousarray(parameters.transition.swapaxes(1, 2))
    opening = np.ones(parameters.mean.shape)
    path = np.zeros(len(filtered), np.int8)
    uniforms = rng.random(len(path))

    def work(rows: np.ndarray) -> None:
        spans = traces.first[rows], traces.length[rows]
        walk(filtered, *spans, links[rows], opening[rows], uniforms, True, path)

    pieces = min(len(path) // SMALLEST_PIECE + 1, thread_count())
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
        links,
        opening,
        rng.random(len(path)),
        False,
        path,
    )
    trace = np.repeat(np.arange(len(length)), length)
    return path, rng.normal(parameters.mean[trace, path], parameters.sd[trace, path])
