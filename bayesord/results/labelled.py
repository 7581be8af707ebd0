"""What a fit holds. The modules that make its tables take this; `Fit` adds the user's methods."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from bayesord.consensus.track import ConsensusModel, Track
from bayesord.errors import InputError
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.model import FittedModel
from bayesord.progress import progress
from bayesord.ratings import Ratings
from bayesord.results.training import Training
from bayesord.threads import in_threads


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Labelled:
    fitted: FittedModel  # with every rater and dimension that it has ever met
    training: Training
    labelling: Labelling | None  # None after save(ratings=False)
    versions: dict[str, str]  # of the software that fitted it
    origin: tuple[Path, ...] = ()  # the file that it was loaded from
    # The consensus as far as it was loaded, or fitted to other ratings. `tracks` does the rest.
    given_models: dict[str, ConsensusModel] = field(default_factory=dict)
    given_tracks: dict[str, Track] = field(default_factory=dict)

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

    @cached_property
    def tracks(self) -> dict[str, Track]:
        """Each dimension's consensus, made when it is first needed."""
        ratings, seed = self.ratings, self.fitted.settings().get("seed", 0)

        def track(name: str) -> Track:
            known = self.given_models.get(name)
            return self.given_tracks.get(name) or Track.of(ratings, name, self.states, seed, known)

        with progress("Fusing the raters"):
            return dict(zip(ratings.dimensions, in_threads(track, ratings.dimensions), strict=True))

    @property
    def consensus_models(self) -> dict[str, ConsensusModel]:
        """For every dimension that the fit has met."""
        tracks = self.tracks if self.has_ratings else {}
        return self.given_models | {name: track.model for name, track in tracks.items()}

    def votes(self, dimension: str) -> bool:
        """Whether the consensus's label is the raters' vote, rather than the fused rating's level.

        It is where labels mean something else in each trace, or are words with no distances.
        """
        words = self.ratings.categories.get(dimension, ())
        return self.method == "paper" or not all(w.lstrip("-").isdigit() for w in words)

    def of_traces(self, kept: np.ndarray) -> Self:
        """Only the traces for which `kept` is true, with their labels as they are."""
        fitted = self.fitted.of_traces(self.ratings, kept)
        return self.relabelled(fitted, self.labelled.of_traces(kept))

    def relabelled(self, fitted: FittedModel, labelling: Labelling | None) -> Self:
        """With other ratings or none, whose consensus takes this one's weights and levels."""
        models = self.consensus_models
        return replace(
            self, fitted=fitted, labelling=labelling, given_models=models, given_tracks={}
        )
