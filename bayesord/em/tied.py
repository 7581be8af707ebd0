"""EM for an HMM whose states share one SD, from several starts. Values have an SD near 1.

With an SD of its own, a state collapses on a plateau while a wide one takes both tails, and
labels stop following the ratings' order. One SD for all states rules that out.
"""

from typing import NamedTuple

import numpy as np

from bayesord.em.baum_welch import Outcome, baum_welch, gain_for_each_frame, in_order
from bayesord.hmm import Expectations, Parameters, Traces
from bayesord.hmm.chains import normalised

LEAST_SD = 0.01
LEAST_SD_SHARE = 0.25  # Of the shared SD, where states have their own.
LEAST_GAP = 1e-3
PINNED_GAP = 0.25  # A free state stays this far from a pinned one.
ITERATIONS = 200


class Anchor(NamedTuple):
    """What each model falls back on where its data say little."""

    parameters: Parameters  # transitions and first states count as one observation
    frames: np.ndarray  # (models, states) made-up frames at the anchor's means
    pinned: np.ndarray  # (states,) means that stay at the anchor's
    shared_sd: bool = True

    def take(self, index: np.ndarray) -> "Anchor":
        return Anchor(self.parameters.take(index), self.frames[index], *self[2:])


def fit_tied(
    traces: Traces,
    owner: np.ndarray,
    start: Parameters,
    anchor: Anchor,
    tolerance: float,
    weight: np.ndarray | None = None,
) -> Outcome:
    """`start` may hold several starts for all the anchor's models, one after the other."""
    models, states = anchor.frames.shape
    starts = len(start.mean) // models
    gaps = np.arange(states) - np.argmax(anchor.pinned)

    def maximise(totals: Expectations, old: Parameters, running: np.ndarray) -> Parameters:
        prior, frames, pinned, shared_sd = anchor.take(running % models)
        pull = frames * (prior.mean - old.mean)
        mean = old.mean + (totals.error + pull) / (totals.visits + frames)
        if pinned.any():
            edge = prior.mean[:, [pinned.argmax()]] + PINNED_GAP * np.sign(gaps)
            mean = np.where(gaps < 0, np.minimum(mean, edge), np.maximum(mean, edge))
            mean = np.where(pinned, prior.mean, mean)
        shift = mean - old.mean
        squares = totals.squares - 2 * shift * totals.error + shift**2 * totals.visits
        variance = squares.sum(1) / np.maximum(totals.visits.sum(1), 1e-300)
        sd = np.sqrt(np.maximum(variance, LEAST_SD**2))[:, None].repeat(states, 1)
        if not shared_sd:
            own = np.sqrt(np.maximum(squares + sd**2, 0) / (totals.visits + 1))
            sd = np.maximum(own, LEAST_SD_SHARE * sd)
        transition = normalised(totals.moves + prior.transition)
        return Parameters(mean, sd, transition, normalised(totals.opening + prior.initial))

    outcome = baum_welch(
        traces.take(np.tile(np.arange(len(owner)), starts)),
        (np.arange(starts)[:, None] * models + owner).ravel(),
        start,
        maximise,
        gain_for_each_frame(tolerance),
        ITERATIONS,
        None if weight is None else weight.ravel(),
    )
    ordered = in_order(outcome.parameters)
    for state in range(1, states):
        ordered.mean[:, state] = np.maximum(
            ordered.mean[:, state], ordered.mean[:, state - 1] + LEAST_GAP
        )
    return outcome._replace(parameters=ordered)


def earliest_best(scores: np.ndarray) -> np.ndarray:
    """The row with the best score in each column. Near ties go to the earliest start."""
    return (scores >= scores.max(0) - 1e-3).argmax(0)
