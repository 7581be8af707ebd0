"""The levels of all raters together, on their common scale."""

from typing import NamedTuple

import numpy as np

from bayesord.em import spare
from bayesord.em.clusters import cluster_means
from bayesord.em.data import DimensionData
from bayesord.em.tied import PINNED_GAP, SEARCH_TOLERANCE, Anchor, earliest_best, fit_tied
from bayesord.hmm import Parameters, Traces, expectations
from bayesord.hmm.chains import normalised, sticky

MOST_FRAMES = 40_000  # Enough to place a handful of levels.
PIECE = 256  # Frames. Short pieces fill the kernel's lanes, and can be sampled evenly.
FARTHEST = 5.0  # SDs. Keeps a nearly flat rater's one twitch from claiming a level.
TAIL = 0.005  # Of the values at each end, where no start puts a level.
NUDGE = 0.01  # SDs. Parts starting levels that coincide, which EM alone never would.
FIRST_STAY = 10.0  # Seconds in a state, at the start. Ratings change every few seconds.
FIRST_LEAVE = (1e-4, 0.3)  # Its bounds for each step, from which EM can still move either way.
FAINT_ANCHOR = 1e-3  # Frames. Only keeps an unvisited state's mean defined.


class Population(NamedTuple):
    parameters: Parameters  # one row
    share: np.ndarray  # (states,) of all frames
    pinned: np.ndarray  # (states,)
    step: float
    # A typical rater's value is offset + gain * common scale.
    offset: float
    gain: float
    offset_spread: float  # between raters, in gains
    gain_spread: float  # of the logarithm


class Pooled(NamedTuple):
    """One HMM for all traces."""

    parameters: Parameters  # one row
    share: np.ndarray  # (states,) of all frames
    log_likelihood: np.ndarray  # (traces,)


class PooledSearch:
    """The likeliest HMM for a random part of all traces, from several starts.

    `given` holds the levels that are given, and NaN for the rest.
    """

    def __init__(self, data: DimensionData, given: np.ndarray, starts: int, seed: int) -> None:
        rng, pinned = np.random.default_rng(seed), ~np.isnan(given)
        limit = np.inf if pinned.all() else FARTHEST
        clipped = data.traces._replace(values=data.traces.values.clip(-limit, limit))
        self.data, self.pieces = data, _some_pieces(clipped, rng)
        self.ordered = np.sort(clipped.values[~np.isnan(clipped.values)])
        means, states = _starting_means(self.ordered, given, starts, rng), len(given)
        leave = np.clip(data.step / FIRST_STAY, *FIRST_LEAVE)
        flat = np.full((1, states), 1 / states)
        guess = Parameters(means[:1], flat, sticky(states, leave)[None], flat)
        self.best = self._fit(guess.take(np.zeros(len(means), int))._replace(mean=means), pinned)
        self.found = self._on_all_traces(self.best.parameters)

    def _fit(self, starts: Parameters, pinned: np.ndarray) -> spare.Candidate:
        first = starts.take(np.zeros(1, int))
        anchor = Anchor(first, np.full(first.mean.shape, FAINT_ANCHOR), pinned)
        owner = np.zeros(len(self.pieces.first), int)
        outcome = fit_tied(self.pieces, owner, starts, anchor, SEARCH_TOLERANCE)
        totals = outcome.totals
        best = earliest_best(totals.log_likelihood[:, None])
        return spare.Candidate(
            outcome.parameters.take(best),
            pinned,
            totals.visits[best[0]],
            totals.log_likelihood[best[0]],
        )

    def _on_all_traces(self, model: Parameters) -> Pooled:
        traces = self.data.traces
        found = expectations(traces, model.take(np.zeros(len(traces.first), int)))
        opening = normalised(found.opening.sum(0) + 1)[None]
        share = normalised(found.visits.sum(0))
        return Pooled(model._replace(initial=opening), share, found.log_likelihood)

    def without_split_levels(self, low: float, high: float) -> Pooled:
        """What was found, with states left empty if there are fewer levels. The rating scale
        runs from `low` to `high`."""
        if self.best.pinned.all():
            return self.found
        fewer = spare.true_levels(self.best, self.ordered, self._fit)
        if fewer is self.best:
            return self.found
        fewer = fewer._replace(parameters=self._on_all_traces(fewer.parameters).parameters)
        model = spare.with_spare_states(fewer, len(self.best.frames), low, high)
        return self._on_all_traces(model)._replace(parameters=model)


def _some_pieces(traces: Traces, rng: np.random.Generator) -> Traces:
    pieces, _ = traces.in_pieces(PIECE)
    shuffled = rng.permutation(len(pieces.first))
    return pieces.take(np.sort(shuffled[np.cumsum(pieces.length[shuffled]) <= MOST_FRAMES]))


def _starting_means(
    ordered: np.ndarray, given: np.ndarray, starts: int, rng: np.random.Generator
) -> np.ndarray:
    """A row for each start: k-means, equal shares, equal widths, and then random levels."""
    states, pinned = len(given), ~np.isnan(given)
    low, high = np.quantile(ordered, [TAIL, 1 - TAIL])
    middles = (np.arange(states) + 0.5) / states
    clusters = cluster_means(ordered, states)
    if len(clusters) < states:
        clusters = np.linspace(ordered[0], ordered[-1], states)
    candidates = [clusters, np.quantile(ordered, middles), low + (high - low) * middles]
    candidates += list(np.sort(rng.uniform(low, high, (max(starts - len(candidates), 0), states))))
    means = np.array(candidates[:starts]) + NUDGE * (middles - 0.5)
    if not pinned.any():
        return means
    side = np.arange(states) - pinned.argmax()
    outward = np.maximum(means * np.sign(side), abs(side) * PINNED_GAP)
    return np.where(pinned, given, np.sign(side) * outward)
