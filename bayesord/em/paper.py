"""Wu et al.'s method: a Gaussian mixture, then Baum-Welch, for each trace alone.

Values are on the paper's scale of -100 to 100, for which its toolbox's constants were set.
"""

import numpy as np

from bayesord.em.baum_welch import Outcome, baum_welch, gain_for_each_frame, in_order
from bayesord.em.clusters import place_on_scale, summarise
from bayesord.hmm import Expectations, Parameters, Traces
from bayesord.hmm.chains import normalised, sticky
from bayesord.threads import in_threads

ITERATIONS = 10
ADDED_VARIANCE = 0.01
LEAVE = 0.1
MIXTURE_VARIANCE = 1e-6
MIXTURE_TOLERANCE = 1e-3
FAR_LIKELIER = 0.5  # In log-likelihood for each frame.
QUANTILES = 24  # For each state.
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


def _fit_mixtures(traces: Traces, start: Parameters) -> Outcome:
    def maximise(totals: Expectations, old: Parameters, _: np.ndarray) -> Parameters:
        return _as_mixture(*_moments(totals, old, MIXTURE_VARIANCE), normalised(totals.visits))

    rule = gain_for_each_frame(MIXTURE_TOLERANCE)
    return baum_welch(traces, np.arange(len(traces.first)), start, maximise, rule, 100)


def _keeps_order(mixture: Parameters, ordered: np.ndarray) -> np.ndarray:
    """Whether higher values always belong to components with higher means."""
    mean, sd, _, weights = (field[:, None] for field in in_order(mixture))
    density = np.log(weights / sd + 1e-300) - ((ordered[..., None] - mean) / sd) ** 2 / 2
    return (np.diff(density.argmax(-1)) >= 0).all(1)


def mixtures(traces: Traces, states: int) -> tuple[Parameters, np.ndarray]:
    """Each trace's mixture, sorted by mean, and its number of distinct values up to `states`.

    The search runs on each trace's quantiles. It starts from k-means, and again from equal
    shares; the second wins if it is likelier and its components do not nest, or if far likelier.
    """
    count, size = len(traces.first), QUANTILES * states
    found, quantiles = np.zeros((count, 3, states)), np.empty((count, size))
    distinct = np.zeros(count, int)

    def sketch(rows: np.ndarray) -> None:
        ordered = [
            np.sort(traces.values[f : f + n]) for f, n in zip(*traces.take(rows)[1:], strict=True)
        ]
        piece = slice(rows[0], rows[-1] + 1)
        distinct[piece] = summarise(
            np.concatenate(ordered), traces.length[rows], found[piece], quantiles[piece]
        )

    pieces = min(traces.length.sum() // 200_000 + 1, count)
    list(in_threads(sketch, np.array_split(np.arange(count), pieces)))
    shares = quantiles.reshape(count, states, -1)
    even = np.stack([np.full((count, states), 1 / states), shares.mean(-1), shares.var(-1)], 1)
    few = np.flatnonzero(distinct < states)
    for row in few.tolist():
        levels = place_on_scale(found[row, 1, : distinct[row]], states, -100, 100)
        found[row] = even[row] = np.full(states, 1 / states), levels, np.zeros(states)
    weights, mean, variance = np.concatenate([found, even]).swapaxes(0, 1)
    starts = _as_mixture(mean, np.sqrt(variance + MIXTURE_VARIANCE), weights)

    summaries = Traces.packed(quantiles.ravel(), np.full(count, size))
    race = _fit_mixtures(summaries.take(np.tile(np.arange(count), 2)), starts)
    first, second = race.totals.log_likelihood.reshape(2, count)
    better = np.flatnonzero(second > first + 1e-3)
    ordered = _keeps_order(race.parameters.take(count + better), quantiles[better])
    better = better[ordered | ((second - first)[better] > FAR_LIKELIER * size)]
    best = race.parameters.take(np.arange(count))
    best.put(better, race.parameters.take(count + better))
    # The summary may have missed a rare value, so no component starts with no weight at all.
    best = _as_mixture(best.mean, best.sd, normalised(best.initial + 1e-6))
    return in_order(_fit_mixtures(traces, best).parameters), distinct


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
