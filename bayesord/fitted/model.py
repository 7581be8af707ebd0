"""What every fitted model can do, so that nothing above asks which method made it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from bayesord.errors import InputError
from bayesord.fitted import checks
from bayesord.fitted.checks import Check
from bayesord.fitted.decoding import Decoder
from bayesord.fitted.estimates import Estimates
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.study import Study
from bayesord.hmm import Parameters
from bayesord.ratings import Ratings

type Datasets = dict[str, xr.Dataset]  # the groups of a DataTree

BAR_PROBABILITY = 0.9  # The same as the tables' default interval.


def interval(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    """The central interval over the first axis, as the columns `lower` and `upper`."""
    if not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, not {prob}.")
    lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return {"lower": lower, "upper": upper}


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(ABC):
    """A set of HMMs, one for each row of `estimates`."""

    kind: ClassVar[str]  # names the class in a saved fit
    method: ClassVar[str]  # "em", "paper" or "posterior"
    description: ClassVar[str]  # follows "Fit by"
    bars_show: ClassVar[str]  # what `level_bars` spans
    caveats: ClassVar[tuple[str, ...]] = ()  # for anyone who reads the labels
    cannot_predict: ClassVar[str] = ""  # why not; the others override the methods of prediction

    estimates: Estimates
    groups: dict[str, str] = field(default_factory=dict)  # of the recordings that were fitted
    study: Study | None = None  # the design behind the transitions, if it is known

    @property
    def step(self) -> float:
        return self.estimates.step

    @property
    def states(self) -> int:
        return self.estimates.parameters.mean.shape[1]

    @property
    def draws(self) -> Parameters:
        """(draws, rows, ...) in the ratings' units. A point estimate is one draw."""
        return Parameters(*(values[None] for values in self.estimates.parameters))

    def interval(self, draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
        """The columns `lower` and `upper` for a function of the draws, if they mean anything."""
        return {}

    def level_bars(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """The two ends of a bar for each level of the rater who has these rows."""
        means = self.draws.mean[:, rows].reshape(-1, self.states)
        return tuple(interval(means, BAR_PROBABILITY).values())

    def used_by(self, ratings: Ratings) -> Self:
        """Without the rows of raters and dimensions that these ratings lack."""
        rows = np.unique(self.estimates.rows_of(ratings))
        whole = len(rows) == len(self.estimates.keys)
        return self if whole else replace(self, estimates=self.estimates.take(rows))

    def of_traces(self, ratings: Ratings, kept: np.ndarray) -> Self:
        """With whatever it holds for each of the ratings' traces cut down to those `kept`."""
        return self

    # Labelling

    def decoder(self, ratings: Ratings, sharpening: np.ndarray | float = 1.0) -> Decoder:
        return Decoder.of(ratings, self.estimates, self.draws, sharpening)

    def by_thresholds(self, labelling: Labelling) -> Labelling:
        """The same ratings labelled by the levels alone, with transitions ignored."""
        state, probabilities = self.decoder(labelling.ratings).decode("threshold")
        return replace(labelling, state=state, probabilities=probabilities, rule="threshold")

    def paths(self, labelling: Labelling, count: int, seed: int) -> Iterator[np.ndarray]:
        """Joint draws of every frame's state."""
        return self.decoder(labelling.ratings, labelling.sharpening).paths(count, seed)

    # Prediction

    def require_prediction(self) -> None:
        if self.cannot_predict:
            raise InputError(self.cannot_predict)

    def predict(
        self, ratings: Ratings, names: Names, earlier: Ratings | None
    ) -> tuple[Self, Labelling]:
        """The model with any new raters added, and its labels for these ratings.

        `earlier` ratings by known raters may link new ones to the common scale.
        """
        raise InputError(self.cannot_predict)

    def for_unseen(self, ratings: Ratings) -> Parameters:
        """Each trace's HMM for one frame, with nothing learnt from these ratings."""
        raise InputError(self.cannot_predict)

    def for_sharing(self) -> Self:
        """Only what prediction needs: nothing about any one recording."""
        raise InputError(f"Without its ratings this fit could do nothing. {self.cannot_predict}")

    # Description

    def checks(self, labelling: Labelling | None) -> Iterator[Check]:
        """With no labelling, those that need no ratings."""
        if labelling is not None:
            yield checks.empty_states(labelling)
        yield checks.overlapping_states(self.estimates)

    def summary_lines(self) -> list[str]:
        return []

    @abstractmethod
    def methods(self, labelling: Labelling) -> list[str]:
        """Sentences for a paper's methods section."""

    # Saving

    def settings(self) -> dict[str, Any]:
        """The arguments that it was fitted with, as JSON."""
        return {}

    def to_datasets(self) -> Datasets:
        return {"estimates": self.estimates.to_dataset()}

    @classmethod
    def saved_fields(cls, datasets: Datasets, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor's arguments, from what `to_datasets` and `settings` gave."""
        return {"estimates": Estimates.from_dataset(datasets["estimates"])}
