"""States from any emission: each frame's log-evidence, and transitions that may vary in time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from bayesord import dims, hmm
from bayesord.fitted.decoding import DECODED_AT_ONCE
from bayesord.hmm.chains import restep
from bayesord.ragged import positions
from bayesord.ratings import Ratings


def step_of_frames(ratings: Ratings, steps: np.ndarray, step: float) -> np.ndarray:
    """For each frame, which of the model's steps it is in, given each trace's count of them."""
    middle = (positions(ratings.length) + 0.5) * ratings.step / step
    within = np.minimum(middle.astype(np.int64), steps.repeat(ratings.length) - 1)
    return (np.cumsum(steps) - steps).repeat(ratings.length) + within


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """For one set of ratings, in their order."""

    log_evidence: np.ndarray  # (frames, states), 0 where unrated
    # (traces, states, states); or, if it varies in time, a matrix for each step of each trace
    transition: np.ndarray
    initial: np.ndarray  # (traces, states)
    steps: np.ndarray  # (traces,) how many of the model's steps each has

    @property
    def varies(self) -> bool:
        return len(self.transition) != len(self.steps)

    def first_frames(self, ratings: Ratings, step: float) -> np.ndarray:
        """The frame with which each of the model's steps begins."""
        return np.searchsorted(
            step_of_frames(ratings, self.steps, step), np.arange(self.steps.sum())
        )

    def _batches(self, ratings: Ratings, step: float) -> Iterator[tuple[np.ndarray, hmm.Chains]]:
        """Traces of like length padded side by side, with their rows of `ratings.traces`."""
        matrices = restep(self.transition, ratings.step / step)
        step_of = step_of_frames(ratings, self.steps, step)
        order = np.argsort(-ratings.length, kind="stable")
        while len(order):
            longest = ratings.length[order[0]]
            rows, order = np.split(order, [DECODED_AT_ONCE // longest + 1])
            length = ratings.length[rows]
            frame = ratings.first[rows, None] + np.minimum(np.arange(longest), length[:, None] - 1)
            chains = hmm.Chains(
                log_evidence=self.log_evidence[frame],
                transition=matrices[step_of[frame] if self.varies else rows],
                initial=self.initial[rows],
                length=length,
            )
            yield rows, chains

    def probabilities(self, ratings: Ratings, step: float, power: np.ndarray) -> np.ndarray:
        """(frames, states), with each trace's evidence raised to its `power`."""
        found = np.empty(self.log_evidence.shape)
        for rows, chains in self._batches(ratings, step):
            _unpad(hmm.smooth(chains, power[rows]).probabilities, ratings, rows, found)
        return found

    def path(
        self, ratings: Ratings, step: float, power: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One joint draw of every frame's state. A power of 0 gives a draw from the chain alone."""
        path = np.empty(len(self.log_evidence), np.int8)
        for rows, chains in self._batches(ratings, step):
            _unpad(hmm.draw_states(chains, rng, power[rows]), ratings, rows, path)
        return path

    def of_traces(self, ratings: Ratings, kept: np.ndarray) -> Self:
        return type(self)(
            log_evidence=self.log_evidence[kept.repeat(ratings.length)],
            transition=self.transition[kept.repeat(self.steps) if self.varies else kept],
            initial=self.initial[kept],
            steps=self.steps[kept],
        )

    def to_dataset(self) -> xr.Dataset:
        rows = dims.TIME if self.varies else dims.TRACE
        return xr.Dataset(
            {
                "log_evidence": ((dims.FRAME, dims.STATE), self.log_evidence),
                "transition": ((rows, *dims.MATRIX), self.transition),
                "initial": ((dims.TRACE, dims.STATE), self.initial),
                "steps": (dims.TRACE, self.steps),
            }
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        return cls(**{str(name): variable.to_numpy() for name, variable in dataset.items()})


def _unpad(padded: np.ndarray, ratings: Ratings, rows: np.ndarray, target: np.ndarray) -> None:
    length = ratings.length[rows]
    frames = ratings.first[rows].repeat(length) + positions(length)
    target[frames] = padded[np.arange(padded.shape[1]) < length[:, None]]
