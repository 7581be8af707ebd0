"""Wu et al.'s method: a Gaussian mixture, then Baum-Welch, for each trace alone.

Values are on the paper's scale of -100 to 100, for which its toolbox's constants were set.
"""

import numpy as np

from bayesord.em.baum_welch import Outcome, baum_welch, gain_for_each_frame, in_order
from bayesord.em.clusters import k_means, place_on_scale
from bayesord.hmm import Expectations, Parameters, Traces
from bayesord.hmm.chains import normalised, sticky

ITERATIONS = 10
ADDED_VARIANCE = 0.01
LEAVE = 0.1
MIXTURE_VARIANCE = 1e-6
MIXTURE_TOLERANCE = 7e-4
UNVISITED = 1e-60  # Expected frames; the kernel's own floor gives 1e-100 for each.


def _moments(totals: Expectations, old: Parameters, added: float) -> tuple[np.ndarray, np.ndarray]:
    visited = totals.visits > UNVISITED
    count = np.where(visited, totals.visits, 1)
    shift = np.where(visited, totals.error / count, 0)
    variance = np.maximum(totals.squares / count - shift**2, 0) + added
    return old.mean + shift, np.where(visited, np.sqrt(variance), old.sd)


def _as_mixture(mean: np.ndarray, sd: np.ndarray, weights: np.ndarray) -> Parameters:
    """A mixture is an HMM whose next state does not depend on the last."""
    return Parameters(mean, sd, weights[:, None].repeat(mean.shape[1], 1), weights)


def mixtures(traces: Traces, states: int) -> tuple[Parameters, np.ndarray]:
    """Each trace's mixture, sorted by mean, and its number of distinct values up to `states`."""
    found = np.zeros((len(traces.first), 3, states))
    distinct = np.zeros(len(found), int)
    for row, (first, length) in enumerate(zip(traces.first, traces.length, strict=True)):
        distinct[row] = k_means(np.sort(traces.values[first : first + length]), found[row])
        if distinct[row] < states:
            levels = place_on_scale(found[row, 1, : distinct[row]], states, -100, 100)
            found[row] = np.full(states, 1 / states), levels, np.zeros(states)
    start = _as_mixture(found[:, 1], np.sqrt(found[:, 2] + MIXTURE_VARIANCE), found[:, 0])

    def maximise(totals: Expectations, old: Parameters, _: np.ndarray) -> Parameters:
        return _as_mixture(*_moments(totals, old, MIXTURE_VARIANCE), normalised(totals.visits))

    rule = gain_for_each_frame(MIXTURE_TOLERANCE)
    outcome = baum_welch(traces, np.arange(len(found)), start, maximise, rule, 100)
    return in_order(outcome.parameters), distinct


def train(traces: Traces, mean: np.ndarray, sd: np.ndarray) -> Outcome:
    """Baum-Welch by the toolbox's rules, except that unvisited states keep their values."""
    count, states = mean.shape
    transition = np.broadcast_to(sticky(states, LEAVE), (count, states, states))
    start = Parameters(mean, sd, transition, np.full(mean.shape, 1 / states))

    def maximise(totals: Expectations, old: Parameters, _: np.ndarray) -> Parameters:
        left = totals.moves.sum(-1, keepdims=True) > UNVISITED
        transition = normalised(np.where(left, totals.moves, old.transition))
        return Parameters(
            *_moments(totals, old, ADDED_VARIANCE), transition, normalised(totals.opening)
        )

    def settled(new: np.ndarray, old: np.ndarray, _: Expectations) -> np.ndarray:
        return (new - old >= -1e-3) & (abs(new - old) < 1e-4 * (abs(new) + abs(old)) / 2)

    outcome = baum_welch(traces, np.arange(count), start, maximise, settled, ITERATIONS)
    return outcome._replace(parameters=in_order(outcome.parameters))
