"""The HMM that cuts the fused rating into levels, and the chance of each level."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesord import hmm
from bayesord.consensus.timeline import Timeline
from bayesord.em.clusters import cluster_means
from bayesord.em.levels import STARTS, fit_levels
from bayesord.hmm.chains import restep
from bayesord.ratings import Ratings

FITTED_SECONDS = 0.5  # The fused rating is smooth, so closer frames would add nothing.
# The fused rating is already filtered, so the chain should pass over no more than a flicker across
# a boundary. A second of it counts as this many frames, at any rate.
LOOKS_A_SECOND = 16
MOST_OVERLAP = 0.4  # A state's SD, in gaps. Bands cut from a flat distribution have 0.29.
# The boundaries come from the same raters, and so stray too, by about half as far as the rating.
WITH_BOUNDARIES = np.hypot(1, 0.5)


@dataclass(frozen=True, eq=False)
class Levels:
    chain: hmm.Parameters  # one HMM, in the ratings' units
    step: float  # the seconds of one of its steps

    @classmethod
    def fitted_to(
        cls, value: np.ndarray, line: Timeline, ratings: Ratings, states: int, seed: int
    ) -> Self:
        traces = ratings.traces.iloc[line.first_trace].assign(
            rater="consensus", start=line.opening, length=np.diff(line.bounds)
        )
        dimension = traces["dimension"].iloc[0]
        fused = replace(ratings, traces=traces, values=value, spans=line.spans, relative=False)
        if ratings.relative:
            fused = replace(fused, neutral=None, rests={})
        found = fit_levels(fused, dimension, states, STARTS, seed, FITTED_SECONDS)
        chain = found.in_own_units()
        overlap = chain.sd[0, 0] > MOST_OVERLAP * np.diff(chain.mean[0]).mean()
        if overlap and not ratings.keeps_categories(dimension, states):
            rest = fused.middle_level(dimension, states)
            return cls(_by_values_alone(value, chain, rest), line.step)
        return cls(chain, found.data.step)

    @property
    def boundaries(self) -> np.ndarray:
        """Halfway between levels, where two states with one SD are equally likely."""
        return (self.chain.mean[0, 1:] + self.chain.mean[0, :-1]) / 2

    @property
    def gap(self) -> float:
        return float(np.diff(self.chain.mean[0]).mean())

    def states(self, value: np.ndarray, line: Timeline) -> np.ndarray:
        """Each slot's state on the likeliest path; -1 where nobody rated."""
        chain = self.chain
        if line.spans is None:
            chain = chain._replace(transition=restep(chain.transition, line.step / self.step))
        power = LOOKS_A_SECOND * line.step
        traces = hmm.Traces.packed(value, np.diff(line.bounds))
        state = hmm.viterbi(traces, chain.take(np.zeros(len(line.opening), int)), power)
        state[np.isnan(value)] = -1
        return state

    def probabilities(self, value: np.ndarray, error: np.ndarray, states: int) -> np.ndarray:
        """(rows, states): the chance that an endless panel's rating lies in each level's band."""
        return chances(value, WITH_BOUNDARIES * error, self.boundaries[: states - 1])


def _by_values_alone(
    value: np.ndarray, chain: hmm.Parameters, rest: float | None
) -> hmm.Parameters:
    """Levels by k-means, for a rating that does not stay anywhere for long enough to show any.

    An HMM then learns which recordings run high, which makes a poor label for a single frame.
    """
    states, ordered = chain.mean.shape[1], np.sort(value[~np.isnan(value)])
    if len(mean := cluster_means(ordered, states)) < states:
        return chain
    if rest is not None:
        mean[states // 2] = rest
    even = np.full((1, states), 1 / states)
    return hmm.Parameters(np.sort(mean)[None], chain.sd, np.tile(even, (1, states, 1)), even)


def chances(value: np.ndarray, sd: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """Of lying below, between and above the boundaries, with a logistic error.

    Its tails are heavier than a normal's, as raters' errors are.
    """
    scale = np.maximum(sd, 1e-30) * (2 * np.sqrt(3) / np.pi)
    below = np.zeros((len(boundaries) + 2, len(value)), np.float32)
    for row, boundary in enumerate(boundaries, 1):
        below[row] = np.tanh(((boundary - value) / scale).clip(-20, 20), dtype=np.float32)
    below[0], below[-1] = -1, 1
    return np.diff(below, axis=0).T / 2
