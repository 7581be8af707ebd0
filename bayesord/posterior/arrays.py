"""Ratings as the padded arrays that a PyMC model needs, and a model that remembers them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm

from bayesord import dims
from bayesord.em.levels import Levels
from bayesord.errors import InputError
from bayesord.fitted import predictive
from bayesord.fitted.estimates import Estimates, for_frames, of_raters
from bayesord.hmm import Parameters
from bayesord.ratings import Ratings
from bayesord.ratings.names import categorical

MOST_CELLS = 100_000_000  # 0.8 GB for each padded array of numbers, and a model holds several.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelArrays:
    """A row for each trace, the longest first, and a column for each step. See `model_arrays`.

    Values and starts are on the raters' common scale: a rating is offset + gain * value.
    """

    ratings: Ratings
    groups: dict[str, str]
    em: dict[str, Levels]  # EM's fit of each dimension, at the model's step
    seen: Ratings  # the frames that the model sees
    order: np.ndarray  # (traces,) each row's place in ratings.traces

    @classmethod
    def of(cls, ratings: Ratings, groups: dict[str, str], em: dict[str, Levels]) -> Self:
        seen = predictive.at_step(ratings, next(iter(em.values())).data.step)
        if len(seen.length) * seen.length.max() > MOST_CELLS:
            raise InputError(
                f"{len(seen.length):,} traces of up to {seen.length.max():,} steps are past the "
                f"posterior's limit of {MOST_CELLS:,} cells. Use a longer step, or cut the "
                "longest recordings into turns."
            )
        # The kernel runs neighbouring traces side by side, so they should be of like length.
        order = np.argsort(-seen.length, kind="stable")
        return cls(ratings=ratings, groups=groups, em=em, seen=seen, order=order)

    @property
    def states(self) -> int:
        return self.estimates.parameters.mean.shape[1]

    @property
    def step(self) -> float:
        """Seconds between columns; for segment ratings a column is a segment."""
        return self.seen.step

    @property
    def traces(self) -> pd.DataFrame:
        """Each row's recording, rater, dimension, source, start and length in steps."""
        return self.seen.traces.iloc[self.order].reset_index(drop=True)

    def padded(self, by_frame: np.ndarray) -> np.ndarray:
        """(traces, time) from a number for each frame of `seen`, with NaN as padding."""
        inside = np.arange(self.seen.length.max()) < self.seen.length[:, None]
        rows = np.full(inside.shape, np.nan)
        rows[inside] = by_frame
        return rows[self.order]

    @cached_property
    def rated(self) -> np.ndarray:
        """(traces, time), False in gaps and in the padding after a short trace."""
        return ~np.isnan(self.padded(self.seen.values))

    @cached_property
    def values(self) -> np.ndarray:
        """(traces, time), and 0 where not rated."""
        ratings = self.padded(self.seen.values)
        return np.nan_to_num((ratings - self.offset[:, None]) / self.gain[:, None])

    @cached_property
    def time(self) -> np.ndarray:
        """(traces, time) seconds on the recording's clock. Padding repeats a trace's last time."""
        return np.fmax.accumulate(self.padded(self.seen.times()), axis=1)

    @cached_property
    def members(self) -> dict[str, pd.Categorical]:
        """For each of the ratings' traces: its recording, rater, dimension, source and group."""
        return self.ratings.keys | {dims.GROUP: categorical(self.ratings.groups(self.groups))}

    @property
    def coords(self) -> dict[str, Any]:
        """The names behind `rater`, `recording`, `dimension`, `source` and `group`; and states."""
        names = {axis: list(member.categories) for axis, member in self.members.items()}
        states = dict.fromkeys((dims.STATE, *dims.MATRIX), range(self.states))
        return names | states | {dims.TRACE: self.order}

    def index(self, axis: str) -> np.ndarray:
        """(traces,) each row's position in `coords[axis]`."""
        return self.members[axis].codes.astype(np.int64)[self.order]

    @property
    def rater(self) -> np.ndarray:
        return self.index(dims.RATER)

    @property
    def recording(self) -> np.ndarray:
        return self.index(dims.RECORDING)

    @property
    def source(self) -> np.ndarray:
        """The recording that a turn was cut from."""
        return self.index(dims.SOURCE)

    @property
    def dimension(self) -> np.ndarray:
        return self.index(dims.DIMENSION)

    @property
    def group(self) -> np.ndarray:
        return self.index(dims.GROUP)

    @cached_property
    def estimates(self) -> Estimates:
        """EM's results for each rater and dimension, in the ratings' units."""
        return of_raters(self.em)

    @cached_property
    def owner(self) -> np.ndarray:
        """(traces,) each row's row of `estimates`."""
        return self.estimates.rows_of(self.ratings)[self.order]

    @property
    def offset(self) -> np.ndarray:
        return self.estimates.offset[self.owner]

    @property
    def gain(self) -> np.ndarray:
        return self.estimates.gain[self.owner]

    @property
    def start(self) -> Parameters:
        """EM's mean, sd, transition and initial, with a row for each trace."""
        return Parameters.stacked(fit.parameters for fit in self.em.values()).take(self.owner)

    @property
    def typical(self) -> Parameters:
        """The same for all raters together, with a row for each dimension."""
        return Parameters.stacked(
            for_frames(fit.population.parameters, fit.population.step, self.seen)
            for fit in self.em.values()
        )

    def model(self) -> "RatingsModel":
        """An empty PyMC model with these `coords`, whose draws `from_draws` can use."""
        return RatingsModel(self, self.coords)

    def __repr__(self) -> str:
        traces, steps = self.rated.shape
        return f"ModelArrays: {traces} traces of up to {steps} steps of {self.step:g} s"


class RatingsModel(pm.Model):
    """An ordinary PyMC model that also knows which ratings it is of."""

    def __init__(self, arrays: ModelArrays, coords: dict[str, Any]) -> None:
        super().__init__(coords=coords)
        self.arrays = arrays
