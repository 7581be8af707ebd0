"""The levels of all raters together, on their common scale."""

from typing import NamedTuple

import numpy as np

from bayesord.em.clusters import cluster_means
from bayesord.em.sample import Sample
from bayesord.em.tied import PINNED_GAP, Anchor, earliest_best, fit_tied
from bayesord.hmm import Parameters, expectations
from bayesord.hmm.chains import normalised, sticky

MOST_FRAMES = 40_000  # Enough to place a handful of levels.
PIECE = 256  # Frames. Short pieces fill the kernel's lanes, and can be sampled evenly.
FARTHEST = 5.0  # SDs. Keeps a nearly flat rater's one twitch from claiming a level.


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


def with_means(model: Parameters, means: np.ndarray) -> Parameters:
    return model.take(np.zeros(len(means), int))._replace(mean=means)


def fit_pooled(
    sample: Sample, pins: np.ndarray, starts: int, rng: np.random.Generator
) -> tuple[Parameters, np.ndarray, np.ndarray]:
    """One HMM for all traces: it, the share of each state, and each trace's log-likelihood."""
    states, pinned = len(pins), ~np.isnan(pins)
    limit = np.inf if pinned.all() else FARTHEST
    clipped = sample.traces._replace(values=sample.traces.values.clip(-limit, limit))
    pieces, _ = clipped.in_pieces(PIECE)
    shuffled = rng.permutation(len(pieces.first))
    pieces = pieces.take(np.sort(shuffled[np.cumsum(pieces.length[shuffled]) <= MOST_FRAMES]))

    ordered = np.sort(clipped.values[~np.isnan(clipped.values)])
    low, high = np.quantile(ordered, [0.005, 0.995])
    middles = (np.arange(states) + 0.5) / states
    clusters = cluster_means(ordered, states)
    if len(clusters) < states:
        clusters = np.linspace(ordered[0], ordered[-1], states)
    candidates = [clusters, np.quantile(ordered, middles), low + (high - low) * middles]
    candidates += list(np.sort(rng.uniform(low, high, (max(starts - 3, 0), states))))
    means = np.array(candidates[:starts]) + 0.01 * (middles - 0.5)
    if pinned.any():
        side = np.arange(states) - pinned.argmax()
        means = np.where(
            pinned, pins, np.sign(side) * np.maximum(means * np.sign(side), abs(side) * PINNED_GAP)
        )

    leave = np.clip(sample.step / 10, 1e-4, 0.3)
    flat = np.full((1, states), 1 / states)
    guess = Parameters(means[:1], flat, sticky(states, leave)[None], flat)
    anchor = Anchor(guess, np.full((1, states), 1e-3), pinned)
    outcome = fit_tied(
        pieces, np.zeros(len(pieces.first), int), with_means(guess, means), anchor, 1e-5
    )
    best = outcome.parameters.take(earliest_best(outcome.totals.log_likelihood[:, None]))
    found = expectations(sample.traces, best.take(np.zeros(len(sample.rater), int)))
    opening = normalised(found.opening.sum(0) + 1)[None]
    return best._replace(initial=opening), normalised(found.visits.sum(0)), found.log_likelihood
