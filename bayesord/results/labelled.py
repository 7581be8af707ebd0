"""What a fit holds. The modules that make its tables take this; `Fit` adds the user's methods."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from bayesord.errors import InputError
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.model import FittedModel
from bayesord.ratings import Ratings
from bayesord.results.training import Training


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Labelled:
    fitted: FittedModel  # with every rater and dimension that it has ever met
    training: Training
    labelling: Labelling | None  # None after save(ratings=False)
    versions: dict[str, str]  # of the software that fitted it
    origin: tuple[Path, ...] = ()  # the file that it was loaded from

    @property
    def has_ratings(self) -> bool:
        return self.labelling is not None

    @property
    def labelled(self) -> Labelling:
        """The labelling, or an error that says why there is none."""
        if self.labelling is None:
            raise InputError(
                "This fit was saved with ratings=False, so it holds no ratings or labels. "
                "Label your own ratings with predict (--using), and use the result."
            )
        return self.labelling

    @cached_property
    def model(self) -> FittedModel:
        """The fitted model, for the raters and dimensions of these ratings."""
        return self.fitted.used_by(self.ratings) if self.has_ratings else self.fitted

    @property
    def ratings(self) -> Ratings:
        return self.labelled.ratings

    @property
    def state(self) -> np.ndarray:
        """For each frame; -1 where unrated."""
        return self.labelled.state

    @property
    def probabilities(self) -> np.ndarray:
        """(frames, states)"""
        return self.labelled.probabilities

    @property
    def names(self) -> Names:
        """Each dimension's labels, lowest first."""
        return (self.labelling or self.training).names

    @property
    def method(self) -> str:
        return self.fitted.method

    @property
    def states(self) -> int:
        return self.fitted.states

    @property
    def step(self) -> float:
        """The model's time step in seconds; for segment ratings, the median segment."""
        return self.fitted.step

    def of_traces(self, kept: np.ndarray) -> Self:
        """Only the traces for which `kept` is true, with their labels as they are."""
        fitted = self.fitted.of_traces(self.ratings, kept)
        return replace(self, fitted=fitted, labelling=self.labelled.of_traces(kept))
