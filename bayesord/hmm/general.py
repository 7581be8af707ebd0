"""Any emission, and transitions that may change at each step, on padded arrays."""

from typing import NamedTuple

import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.batch import walk_back
from bayesord.hmm.forward_backward import FILTERED
from bayesord.hmm.paths import likeliest_paths
from bayesord.hmm.running import Batch
from bayesord.hmm.steps import Matrices


class Chains(NamedTuple):
    """HMMs with their data, one in each row. Step t leads from frame t to frame t + 1."""

    log_evidence: np.ndarray  # (traces, frames, states) log P(rating | state); 0 for no rating
    transition: np.ndarray  # (traces, states, states), or (traces, frames, states, states)
    initial: np.ndarray  # (traces, states)
    length: np.ndarray  # (traces,) the frames past this are padding


class Smoothed(NamedTuple):
    log_likelihood: np.ndarray  # (traces,)
    probabilities: np.ndarray  # (traces, frames, states); 0 in padding
    moves: np.ndarray  # the expected count of each, in the shape of `transition`
    opening: np.ndarray  # (traces, states) P(first state)


def smooth(chains: Chains, power: np.ndarray | float = 1.0) -> Smoothed:
    """Forward-backward, with each trace's evidence raised to `power`."""
    batch = _batch(chains, power)
    probabilities = np.zeros(batch.traces.values.shape)
    sums = batch.smooth(probabilities)
    slope = sums.transition_slope if batch.steps is None else batch.steps.slope
    return Smoothed(
        sums.log_likelihood,
        probabilities.reshape(chains.log_evidence.shape),
        slope.reshape(chains.transition.shape) * chains.transition,
        sums.initial_slope * chains.initial,
    )


def likeliest_states(chains: Chains, power: np.ndarray | float = 1.0) -> np.ndarray:
    """(traces, frames): each trace's likeliest path."""
    path = np.zeros(chains.log_evidence.shape[:2], np.int8)
    _batch(chains, power).run(likeliest_paths, path.reshape(-1))
    return path


def draw_states(
    chains: Chains, rng: np.random.Generator, power: np.ndarray | float = 1.0
) -> np.ndarray:
    """(traces, frames): one joint draw of each trace's states given its evidence."""
    batch = _batch(chains, power)
    filtered = np.zeros(batch.traces.values.shape)
    batch.smooth(filtered, FILTERED)
    by_step = chains.transition[:, None] if batch.steps is None else chains.transition
    path = walk_back(filtered, batch.traces, np.asarray(by_step, float), rng)
    return path.reshape(chains.log_evidence.shape[:2])


def _batch(chains: Chains, power: np.ndarray | float) -> Batch:
    traces, frames, states = chains.log_evidence.shape
    length = np.array(chains.length, np.int64)
    # The kernels check no index.
    if (
        chains.transition.shape not in ((traces, states, states), (traces, frames, states, states))
        or chains.initial.shape != (traces, states)
        or length.shape != (traces,)
        or not frames
        or ((length < 0) | (length > frames)).any()
    ):
        shapes = ", ".join(f"{name} {np.shape(part)}" for name, part in chains._asdict().items())
        raise ValueError(f"These shapes or lengths do not describe the same traces: {shapes}.")
    evidence = np.multiply(
        chains.log_evidence, np.reshape(power, (-1, 1, 1)), dtype=float, order="C"
    )
    spans = Traces(evidence.reshape(-1, states), np.arange(traces) * frames, length)
    matrices = np.require(chains.transition, float, ["C", "W"]).reshape(-1, states, states)
    nothing, fixed = np.empty((0, states)), chains.transition.ndim == 3
    models = Parameters(nothing, nothing, matrices if fixed else matrices[:0], chains.initial)
    steps = None if fixed else Matrices(matrices, np.zeros(matrices.shape))
    return Batch.of(spans, models, 1.0)._replace(steps=steps)
