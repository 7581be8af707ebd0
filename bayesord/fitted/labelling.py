"""Ratings with a label for each frame."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesord.ratings import Ratings

type Names = dict[str, list[str]]  # each dimension's labels, lowest first


@dataclass(frozen=True, eq=False, kw_only=True)
class Labelling:
    ratings: Ratings
    names: Names
    state: np.ndarray  # (frames,), -1 where unrated
    probabilities: np.ndarray  # (frames, states)
    sharpening: np.ndarray  # (traces,) extra weight on the values; see ordering.py
    rule: str = "marginal"  # one of decoding.RULES
    predicted: bool = False  # the model was fitted to other ratings

    def shares(self, dimension: str) -> np.ndarray:
        """The share of a dimension's rated frames that have each label."""
        state = self.state[self.ratings.dimension_rows(dimension)[1]]
        counts = np.array([np.count_nonzero(state == k) for k in range(len(self.names[dimension]))])
        return counts / counts.sum()

    def of_traces(self, kept: np.ndarray) -> Self:
        """Only the traces for which `kept` is true."""
        frames = kept.repeat(self.ratings.length)
        return replace(
            self,
            ratings=self.ratings.take(np.flatnonzero(kept)),
            state=self.state[frames],
            probabilities=self.probabilities[frames],
            sharpening=self.sharpening[kept],
        )
