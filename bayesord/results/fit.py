"""Fit: the result of any of the three methods."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesord.errors import InputError
from bayesord.ratings import Ratings
from bayesord.results import (
    checks,
    comparisons,
    prediction,
    predictive,
    storage,
    summary,
    tables,
    targets,
    windowed,
)
from bayesord.results.decoding import Decoder
from bayesord.results.ordering import label_in_order
from bayesord.results.states import state_count

type Windows = pd.DataFrame | float

PAIR_SECONDS = 5.0


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Labels, levels and transitions. Made by fit_em, fit_paper, fit_posterior or load."""

    method: str
    ratings: Ratings
    names: dict[str, list[str]]  # each dimension's labels, lowest first
    settings: dict[str, Any]
    parts: dict[str, xr.Dataset]  # the groups of `tree`, less ratings and labels
    state: np.ndarray  # (frames,), -1 where unrated
    probabilities: np.ndarray  # (frames, states)

    @property
    def states(self) -> int:
        return state_count(self.names)

    @property
    def step(self) -> float:
        """The model's time step in seconds; for segment ratings, the median segment."""
        return float(self.parts["estimates"].attrs["step"])

    @cached_property
    def tree(self) -> xr.DataTree:
        """Everything in the fit. ArviZ takes a posterior's tree as it is."""
        return storage.to_tree(self)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder.of(self.ratings, self.parts)

    def posterior(self, purpose: str) -> xr.Dataset:
        """The draws, or an error saying that `purpose` needs them."""
        if "posterior" not in self.parts:
            raise InputError(
                f"{purpose} needs a posterior, and this is a fit by {self.method!r}. "
                "Use fit_posterior (--method posterior)."
            )
        return self.parts["posterior"]

    def labels(self, windows: Windows | None = None) -> pd.DataFrame:
        """Each rater's label and probabilities for each rated frame or segment.

        `windows`, a length in seconds or a table of `recording, start, end`, gives them for
        those stretches instead.
        """
        return tables.labels(self) if windows is None else windowed.labels(self, windows)

    def entropy(self) -> pd.Series:
        """How unsure each row of `labels()` is, in bits."""
        return pd.Series(tables.entropy(self.probabilities[self.state >= 0]), name="entropy")

    def paths(self, draws: int = 100, seed: int = 0) -> Iterator[np.ndarray]:
        """Joint draws of the state of each row of `labels()`, made one at a time."""
        rated = self.state >= 0
        return (path[rated] for path in self.decoder.paths(draws, seed))

    def baseline(self) -> Fit:
        """The paper's threshold baseline: the same levels, with transitions ignored."""
        state, probabilities = self.decoder.decode("threshold")
        settings = self.settings | {"decoder": "threshold"}
        return replace(self, settings=settings, state=state, probabilities=probabilities)

    def levels(self, prob: float = 0.9) -> pd.DataFrame:
        """Each state's mean and SD in the ratings' units, with intervals for a posterior."""
        return tables.levels(self, prob)

    def transitions(self, prob: float = 0.9, step: float | None = None) -> pd.DataFrame:
        """The chance of each move within `step` seconds; by default the model's own step."""
        return tables.transitions(self, prob, step)

    def dwell_times(self, prob: float = 0.9) -> pd.DataFrame:
        """The mean stay in each state in seconds, and its long-run share of the time."""
        return tables.dwell_times(self, prob)

    def status(self) -> pd.DataFrame:
        """For each trace, what was done and why EM stopped."""
        return tables.status(self)

    def consensus(self, windows: Windows | None = None) -> pd.DataFrame:
        """One soft and one hard label over raters, for each frame or each of `windows`.

        The soft label is the mean of the raters' probabilities, and the hard one its median.
        Its `entropy` is the sum of raters' `disagreement` and their own `uncertainty`, in bits.
        """
        return targets.consensus(self) if windows is None else windowed.consensus(self, windows)

    def runs(self, consensus: bool = False) -> pd.DataFrame:
        """Unbroken stretches of one label, as `start, end, label`."""
        return targets.runs(self, consensus)

    def pairs(
        self,
        windows: Windows = PAIR_SECONDS,
        within: float = 30.0,
        margin: float = 0.5,
        draws: int = 100,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Relative labels for windows of one recording that start at most `within` seconds apart.

        A rater says `up` if their mean state in the second window is higher by at least
        `margin`. For a posterior the probabilities come from `draws` joint state paths.
        """
        return windowed.pairs(self, windows, within, margin, draws, seed)

    def compare(
        self,
        first: str,
        second: str | None = None,
        by: str = "group",
        prob: float = 0.9,
        step: float | None = None,
    ) -> comparisons.Comparison:
        """Transitions, dwell times and time in each state of `first` minus those of `second`.

        `by` is "group" or "rater". With no `second`, the comparison is with the population.
        """
        return comparisons.compare(self, first, second, by, prob, step)

    def compare_transitions(
        self,
        first: str,
        second: str | None = None,
        by: str = "group",
        prob: float = 0.9,
        step: float | None = None,
    ) -> pd.DataFrame:
        """The table of cells from `compare`."""
        return self.compare(first, second, by, prob, step).transitions

    @cached_property
    def _checks(self) -> pd.DataFrame:
        return checks.run(self)

    def checks(self) -> pd.DataFrame:
        """One row for each check: whether it passed, a plain sentence, and what to do."""
        return self._checks.copy()

    def posterior_predictive(self, draws: int = 10, seed: int = 0) -> Iterator[Ratings]:
        """Ratings like these, simulated from the posterior at the model's step."""
        return predictive.replicated_ratings(self, draws, seed)

    def predictive_tree(self, draws: int = 30, seed: int = 0) -> xr.DataTree:
        """Such ratings beside the real ones, with a variable for each dimension, for ArviZ."""
        return predictive.as_tree(self, draws, seed)

    def predict(self, ratings: Ratings) -> Fit:
        """Label other recordings, by known raters or new ones, without refitting."""
        ratings, parts = prediction.extend(self, ratings)
        parts, state, probabilities = label_in_order(ratings, parts)
        names = {name: self.names[name] for name in ratings.dimensions}
        settings = self.settings | {"predicted": True, "groups": {}}
        return Fit(self.method, ratings, names, settings, parts, state, probabilities)

    def write_labels(self, path: str | os.PathLike[str], consensus: bool = False) -> None:
        """Write labels, or the consensus, by the path's suffix: .csv, .parquet, .eaf or .TextGrid.

        ELAN and Praat hold one recording in a file, so several go into a folder of that name.
        """
        storage.write_labels(self, path, consensus)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file that `load` reads back."""
        storage.save(self, path)

    def __repr__(self) -> str:
        return summary.describe(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote."""
    return Fit(*storage.read(path))
