"""EM for an HMM whose states share one SD, from several starts. Values have an SD near 1.

With an SD of its own, a state collapses on a plateau while a wide one takes both tails, and
labels stop following the ratings' order. One SD for all states rules that out.
"""

from typing import NamedTuple

import numpy as np

from bayesord.em.baum_welch import Outcome, baum_welch, gain_for_each_frame, in_order
from bayesord.hmm import Expectations, Parameters, Traces
from bayesord.hmm.chains import normalised

LEAST_SD = 0.01  # Keeps the likelihood finite for a rater who uses only a few exact values.
LEAST_SD_SHARE = 0.25  # Of the shared SD, where states have their own: none collapses on a plateau.
LEAST_GAP = 1e-3  # Between levels, so that their order is strict.
PINNED_GAP = 0.25  # From a pinned state, so that no free one takes the resting frames from it.
ITERATIONS = 200  # A bound on the time. A fit that reaches it says so in its status.
# EM stops at this gain in log-likelihood for each frame. Starts need only be ranked.
SEARCH_TOLERANCE, FINAL_TOLERANCE = 1e-5, 1e-6
NEAR_TIE = 1e-3  # In log-likelihood. Rounding must not choose between starts.


class Anchor(NamedTuple):
    """What each model falls back on where its data say little."""

    parameters: Parameters  # transitions and first states count as one observation
    frames: np.ndarray  # (models, states) made-up frames at the anchor's means
    pinned: np.ndarray  # (states,) means that stay at the anchor's
    shared_sd: bool = True
    spare: np.ndarray | None = None  # (states,) left empty: entered only as the anchor enters them


def fit_tied(
    traces: Traces,
    owner: np.ndarray,
    start: Parameters,
    anchor: Anchor,
    tolerance: float,
    weight: np.ndarray | None = None,
) -> Outcome:
    """Run EM. `start` may hold several starts for all the anchor's models, one after the other.

    With g[t, k] the chance of state k at frame t, n[j, k] the expected moves from j to k, and
    the anchor's means m, frames a and transitions P, each step sets

        mean[k] = (sum_t g[t, k] y[t] + a[k] m[k]) / (sum_t g[t, k] + a[k])
        sd ** 2 = sum_t,k g[t, k] (y[t] - mean[k]) ** 2 / sum_t,k g[t, k]
        transition[j, k] in proportion to n[j, k] + P[j, k]
    """
    models, states = anchor.frames.shape
    starts = len(start.mean) // models
    pinned, spare = anchor.pinned, False if anchor.spare is None else anchor.spare
    side = np.sign(np.arange(states) - np.argmax(pinned))

    def maximise(totals: Expectations, old: Parameters, running: np.ndarray) -> Parameters:
        prior, frames = anchor.parameters.take(running % models), anchor.frames[running % models]
        pull = frames * (prior.mean - old.mean)
        mean = old.mean + (totals.error + pull) / (totals.visits + frames)
        if pinned.any():
            edge = prior.mean[:, [pinned.argmax()]] + PINNED_GAP * side
            mean = np.where(side < 0, np.minimum(mean, edge), np.maximum(mean, edge))
        mean = np.where(pinned | spare, prior.mean, mean)
        shift = mean - old.mean
        squares = totals.squares - 2 * shift * totals.error + shift**2 * totals.visits
        variance = squares.sum(1) / np.maximum(totals.visits.sum(1), 1e-300)
        sd = np.sqrt(np.maximum(variance, LEAST_SD**2))[:, None].repeat(states, 1)
        if not anchor.shared_sd:
            own = np.sqrt(np.maximum(squares + sd**2, 0) / (totals.visits + 1))
            sd = np.maximum(own, LEAST_SD_SHARE * sd)
        transition = normalised(np.where(spare, 0, totals.moves) + prior.transition)
        initial = normalised(np.where(spare, 0, totals.opening) + prior.initial)
        return Parameters(mean, sd, transition, initial)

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
    return (scores >= scores.max(0) - NEAR_TIE).argmax(0)
