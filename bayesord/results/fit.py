"""Fit: the result of any method."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesord.consensus.agreement import GOOD
from bayesord.fitted import checks
from bayesord.limits import require_room
from bayesord.ratings import Ratings
from bayesord.results import (
    arviz_tree,
    changes,
    comparisons,
    effects,
    label_files,
    panel,
    replicates,
    storage,
    summary,
    tables,
    targets,
    windowed,
)
from bayesord.results.effects import Profile
from bayesord.results.labelled import Labelled
from bayesord.results.training import in_terms_of
from bayesord.results.windowed import Windows
from bayesord.study.coding import Setting

CHANGE_SECONDS = 3.0  # Long enough for raters with different lags all to have moved.
PAIR_SECONDS = 5.0  # About an utterance, and longer than raters' usual lag.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Labelled):
    """Labels, levels and transitions. Made by the fit_ functions, from_draws or load."""

    @property
    def settings(self) -> dict[str, Any]:
        """How it was made: the method's arguments, and the versions of the software."""
        settings = self.fitted.settings() | {"versions": self.versions}
        if self.labelling is not None:
            settings |= {"decoder": self.labelling.rule, "predicted": self.labelling.predicted}
        return settings

    @cached_property
    def tree(self) -> xr.DataTree:
        """Everything in the fit. ArviZ takes a posterior's tree as it is."""
        return arviz_tree.tree_of(self)

    def labels(self, windows: Windows | None = None, hop: float | None = None) -> pd.DataFrame:
        """Each rater's label and probabilities for each rated frame or segment.

        `windows` and `hop` give them for stretches of time instead, as in `consensus`.
        """
        if windows is None and hop is None:
            return tables.labels(self)
        return windowed.labels(self, windowed.asked(self.ratings, windows, hop))

    def entropy(self) -> pd.Series:
        """How unsure each row of `labels()` is, in bits."""
        return pd.Series(tables.entropy(self.probabilities[self.state >= 0]), name="entropy")

    def paths(self, draws: int = 100, seed: int = 0) -> Iterator[np.ndarray]:
        """Joint draws of the state of each row of `labels()`, made one at a time."""
        rated = self.state >= 0
        return (path[rated] for path in self.model.paths(self.labelled, draws, seed))

    def baseline(self) -> Self:
        """The paper's threshold baseline: the same levels, with transitions ignored."""
        return replace(self, labelling=self.model.by_thresholds(self.labelled))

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

    def consensus(
        self,
        windows: Windows | None = None,
        hop: float | None = None,
        at: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """What an endless panel of such raters would say, for each rated frame or segment.

        `value` and `sd` are its rating and that rating's error, `label` is the rating's level,
        and `p_<name>` is the chance of each label. `share_<name>` is how these raters' own labels
        divide; its `entropy` is their `disagreement` plus their own `uncertainty`, in bits.

        Args:
            windows: a length in seconds, or a table of `recording, start, end`.
            hop: the seconds between the starts of windows of one length.
            at: a table of `recording, time`.

        Each dimension gets one row for each window or time, in the order given. One that nobody
        rated has `raters` 0, `state` -1 and no label.
        """
        if windows is None and hop is None and at is None:
            return targets.consensus(self)
        return windowed.consensus(self, windowed.asked(self.ratings, windows, hop, at))

    def reliability(self, target: float = GOOD, prob: float = 0.9) -> pd.DataFrame:
        """How well a second panel of this size would correlate with each dimension's consensus.

        `needed` is the number of raters that would reach the reliability `target`.
        """
        return panel.reliability(self, target, prob)

    def raters(self, best: int = 4) -> pd.DataFrame:
        """Each rater's weight in the consensus, agreement with the rest, and lag in seconds.

        `advice` is keep, flat, copy, reversed, noisy or late, and `hire` marks the `best` few.
        """
        return panel.raters(self, best)

    def changes(
        self, over: float = CHANGE_SECONDS, hop: float | None = None, margin: float | None = None
    ) -> pd.DataFrame:
        """Whether the fused rating goes up, goes down or stays the same within `over` seconds.

        Stretches start `hop` seconds apart, or else end to end. A change counts from `margin`
        times the gap between levels, by default a tenth.
        """
        return changes.changes(self, over, hop, margin)

    def runs(self, consensus: bool = False) -> pd.DataFrame:
        """Unbroken stretches of one label, as `start, end, label`."""
        return targets.runs(self, consensus)

    def pairs(
        self,
        windows: Windows = PAIR_SECONDS,
        within: float = 30.0,
        margin: float | None = None,
        draws: int = 100,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Relative labels for windows of one recording that start at most `within` seconds apart.

        It is `up` if the fused rating is higher in the second by `margin` times the gap between
        levels, by default a tenth. `support` is the share of raters whose own rating agrees.

        Where the consensus is a vote, each rater's mean state must rise by `margin`, by default a
        half, and a posterior's probabilities come from `draws` joint state paths.
        """
        return changes.pairs(self, windows, within, margin, draws, seed)

    def compare(
        self,
        first: Any,
        second: Any = None,
        by: str = "group",
        prob: float = 0.9,
        step: float | None = None,
        *,
        at: Setting | None = None,
        raters: str = "all",
    ) -> comparisons.Comparison:
        """Transitions, dwell times and time in each state of `first` minus those of `second`.

        Args:
            first, second: values of `by`, lists of them to average, or dicts that set several
                covariates. With no `second`, the comparison is with the population.
            by: "group", "rater_group", "rater" or any covariate of the formula. Groups of raters
                are compared in their levels too.
            at: values for other covariates, which otherwise stand at their averages.
            raters: "all" for a conclusion about raters in general, or "these" for this panel.
        """
        return comparisons.compare(self, first, second, by, prob, step, at, raters)

    def effects(
        self, prob: float = 0.9, *, reference: Setting | None = None, raters: str = "all"
    ) -> pd.DataFrame:
        """How much each term of the formula adds to the log odds of each move against staying.

        A number's effect is per unit of the covariate as you gave it. A factor's is for each level
        against the first, or against `reference={"factor": "level"}`. Other covariates stand at
        their averages. `raters` is as in `compare`.
        """
        return effects.effects(self, prob, reference, raters)

    def effect_tests(self, *, raters: str = "all") -> pd.DataFrame:
        """One test for each term, over all its levels and moves; read it like a p-value."""
        return effects.tests(self, raters)

    def along(
        self,
        covariate: str,
        values: Sequence[Any] | None = None,
        prob: float = 0.9,
        step: float | None = None,
        *,
        at: Setting | None = None,
        raters: str = "all",
    ) -> Profile:
        """Predicted transitions, dwell times and time in each state at each of `values`.

        By default those span a number's range, or are a factor's levels. See also `compare`.
        """
        return effects.along(self, covariate, values, at, prob, step, raters)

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
        return checks.table(self.model.checks(self.labelling))

    def checks(self) -> pd.DataFrame:
        """One row for each check: whether it passed, a plain sentence, and what to do."""
        return self._checks.copy()

    def posterior_predictive(self, draws: int = 10, seed: int = 0) -> Iterator[Ratings]:
        """Ratings like these, simulated from the posterior at the model's step."""
        return replicates.as_ratings(self, draws, seed)

    def predictive_tree(self, draws: int = 30, seed: int = 0) -> xr.DataTree:
        """Such ratings beside the real ones, with a variable for each dimension, for ArviZ."""
        return replicates.as_tree(self, draws, seed)

    def predict(self, ratings: Ratings) -> Self:
        """Label other recordings, by known raters or new ones, without refitting.

        The fit's preparation is repeated on them. Ratings that were prepared otherwise, or are
        plainly on another scale, are refused.
        """
        self.fitted.require_prediction()
        ratings = in_terms_of(self.training, self.fitted.estimates, ratings)
        require_room(len(ratings.values), self.states)
        ratings = replace(ratings, files=(*ratings.files, *self.origin))
        names = {name: self.training.names[name] for name in ratings.dimensions}
        earlier = self.ratings if self.has_ratings else None
        fitted, labelling = self.fitted.predict(ratings, names, earlier)
        return self.relabelled(fitted, labelling)

    def write_labels(self, path: str | os.PathLike[str], consensus: bool = False) -> None:
        """Write labels, or the consensus, by the path's suffix: .csv, .parquet, .eaf or .TextGrid.

        ELAN and Praat hold one recording in a file, so several go into a folder of that name.
        """
        label_files.write_labels(self, path, consensus)

    def save(self, path: str | os.PathLike[str], ratings: bool = True) -> None:
        """Write one netCDF file that `load` reads back.

        With `ratings=False` it holds what `predict` needs, and no rating, label or name of a
        recording. Raters' names and parameters remain.
        """
        storage.save(self, path, ratings)

    def __repr__(self) -> str:
        return summary.describe(self, self._checks)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote."""
    return storage.read(path, Fit)
