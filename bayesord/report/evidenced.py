"""The part of a fitted model that ratings bear out, which is all that figures may show.

A model gives every rater every level and every move, also where they gave no such rating.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.results.fit import Fit
from bayesord.results.tables import at_step

BINS = 41  # Odd, so that the middle of the scale, where sticks rest, is the middle of a bin.
CURVE_POINTS = 220
MOST_TRACES = 200  # Behind one histogram; more would not change its shape.


class Densities(NamedTuple):
    """Heights are shares of the frames in a bin."""

    edges: np.ndarray  # (BINS + 1,)
    histogram: np.ndarray  # (BINS,), with a resting stick's tall bar cut so that the rest shows
    x: np.ndarray  # (points,)
    curves: np.ndarray  # (states, points)


@dataclass(frozen=True, eq=False)
class Evidenced:
    fit: Fit

    @cached_property
    def rows(self) -> np.ndarray:
        """Each trace's HMM, as a row of the estimates."""
        return self.fit.model.estimates.rows_of(self.fit.ratings)

    @cached_property
    def counts(self) -> np.ndarray:
        """(traces, states): the frames that have each label."""
        state, first = self.fit.state, self.fit.ratings.first
        each = [np.add.reduceat(state == k, first, dtype=np.int32) for k in range(self.fit.states)]
        return np.column_stack(each)

    @cached_property
    def given(self) -> np.ndarray:
        """(HMMs, states): whether a rater who moved ever rated at that level."""
        fit, ratings, size = self.fit, self.fit.ratings, len(self.fit.model.estimates.keys)
        used = np.zeros((size, fit.states), bool)
        np.logical_or.at(used, self.rows, (self.counts > 0) & ~self._placeless[:, None])
        ends = pd.DataFrame(np.transpose(ratings.extremes)).groupby(self.rows)
        return used & (ends[1].max() > ends[0].min()).to_numpy()[:, None]

    @property
    def _placeless(self) -> np.ndarray:
        """A relative trace that never moves has no place on any scale."""
        return self.fit.ratings.flat & self.fit.ratings.relative

    def has_levels(self, dimension: str) -> bool:
        """Where the scale's own points are the labels, levels would only repeat them."""
        fit = self.fit
        own = self.given[fit.model.estimates.keys["dimension"] == dimension]
        return not fit.ratings.keeps_categories(dimension, fit.states) and bool(own.any())

    @cached_property
    def levels(self) -> np.ndarray:
        """(HMMs, states) on the scale of `ratings.comparable`; NaN where not given."""
        return np.where(self.given, self.fit.model.estimates.parameters.mean, np.nan)

    @cached_property
    def trace_levels(self) -> np.ndarray:
        """(traces, states) in each trace's own units."""
        zero, unit = (part[:, None] for part in self.fit.ratings.stretch)
        return np.where(self._placeless[:, None], np.nan, zero + unit * self.levels[self.rows])

    @cached_property
    def stays(self) -> np.ndarray:
        """(HMMs, states): the mean stay in seconds; NaN for a state not entered or never left."""
        keys = self.fit.model.estimates.keys
        sizes = keys["dimension"].map({name: len(own) for name, own in self.fit.names.items()})
        seconds = np.full(self.given.shape, np.nan)
        named = np.arange(self.fit.states) < sizes.to_numpy()[:, None]
        seconds[named] = self.fit.dwell_times()["seconds"]
        return np.where(self.given, seconds, np.nan)

    def by_rater(self, by_model: np.ndarray, dimension: str) -> pd.DataFrame:
        """A row for each rater and a column for each label. With an HMM for each trace, medians."""
        keys, names = self.fit.model.estimates.keys, self.fit.names[dimension]
        own = (keys["dimension"] == dimension).to_numpy()
        table = pd.DataFrame(by_model[own, : len(names)], columns=names)
        medians = table.groupby(keys["rater"].to_numpy()[own]).median()
        return medians.loc[[name for name in self.fit.ratings.raters if name in medians.index]]

    def transitions(
        self, dimension: str, rater: str | None = None, step: float | None = None
    ) -> tuple[np.ndarray, str]:
        """The mean matrix of the raters who were in each state, and the time that it spans."""
        fit, states = self.fit, len(self.fit.names[dimension])
        keys, step = fit.model.estimates.keys, step or readable_step(fit)
        rows = (keys["dimension"] == dimension) & ((keys["rater"] == rater) | (rater is None))
        matrices, _ = at_step(fit, fit.model.estimates.parameters.transition[rows], step)
        given = self.given[rows][..., None]
        with np.errstate(invalid="ignore"):
            mean = (matrices * given).sum(0) / given.sum(0)
        return mean[:states, :states], within(fit, step)

    def densities(self, dimension: str, traces: np.ndarray) -> Densities:
        """These traces' fitted Gaussians, weighted by use, and the histogram of their ratings."""
        ratings, states = self.fit.ratings, len(self.fit.names[dimension])
        low, high = ratings.comparable_scale(dimension)
        width = (high - low) / (BINS - 1) or 1 / (BINS - 1)
        edges = low + width * (np.arange(BINS + 1) - 0.5)
        x = np.linspace(edges[0] - width, edges[-1] + width, CURVE_POINTS)
        traces = traces[~self._placeless[traces]]
        traces = traces[:: len(traces) // MOST_TRACES + 1]
        values = np.concatenate([[], *(ratings.comparable[ratings.frames(t)] for t in traces)])
        counts = np.histogram(values, BINS, (edges[0], edges[-1]))[0]
        models = self.fit.model.estimates.parameters.take(self.rows[traces])
        # A narrower density would fall between the points drawn.
        mean, sd = models.mean[..., None], np.maximum(models.sd[..., None], width / 2)
        used = (self.counts[traces] * self.given[self.rows[traces]])[..., None]
        bells = np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
        curves, total = (used * width * bells).sum(0)[:states], max(counts.sum(), 1)
        histogram = np.minimum(counts, 1.5 * curves.max() or np.inf)
        return Densities(edges, histogram / total, x, curves / total)


def readable_step(fit: Fit) -> float | None:
    """Chances of a move are shown for a second or, for segment ratings, for the model's step."""
    return max(1.0, fit.step) if fit.ratings.spans is None else None


def within(fit: Fit, step: float | None) -> str:
    return "within one segment" if step is None else f"within {step:g} s"
