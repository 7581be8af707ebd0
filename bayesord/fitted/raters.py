"""Models with an HMM for each rater and a population behind them, which can therefore predict."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesord import dims
from bayesord.em.levels import Levels
from bayesord.fitted import checks, newcomers
from bayesord.fitted.checks import Check
from bayesord.fitted.distinct import distinct_levels
from bayesord.fitted.estimates import (
    NEVER_MOVES,
    Populations,
    for_frames,
    populations_from_dataset,
    populations_to_dataset,
)
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.model import Datasets, FittedModel
from bayesord.fitted.ordering import decode_in_order
from bayesord.hmm import Parameters
from bayesord.ratings import Ratings


@dataclass(frozen=True, eq=False, kw_only=True)
class RaterModel(FittedModel):
    populations: Populations
    seed: int

    def label(self, ratings: Ratings, names: Names) -> Labelling:
        return decode_in_order(self.decoder(ratings), names)

    def predict(
        self, ratings: Ratings, names: Names, earlier: Ratings | None
    ) -> tuple[Self, Labelling]:
        fits = newcomers.fit(ratings, earlier, self.estimates, self.populations, self.seed)
        model = self.with_newcomers(fits)
        return model, replace(model.used_by(ratings).label(ratings, names), predicted=True)

    def with_newcomers(self, fits: dict[str, Levels]) -> Self:
        """For other recordings than those fitted, with rows for these new raters."""
        return replace(self, estimates=newcomers.added(self.estimates, fits), groups={})

    def for_unseen(self, ratings: Ratings) -> Parameters:
        """A known rater has their own HMM, and a new one a typical rater's."""
        rows = self.estimates.rows_of(ratings)
        models = for_frames(self.estimates.parameters, self.step, ratings).take(rows)
        for dimension in ratings.dimensions:
            population = self.populations[dimension]
            typical = for_frames(population.parameters, population.step, ratings)
            typical = typical._replace(
                mean=population.offset + population.gain * typical.mean,
                sd=population.gain * typical.sd,
            )
            new = (rows < 0) & (ratings.keys[dims.DIMENSION] == dimension)
            models.put(np.flatnonzero(new), typical)
        return models

    def for_sharing(self) -> Self:
        # The level of a rater who never moved is their rating, so they are left to come as new.
        moves = np.array([NEVER_MOVES not in status for status in self.estimates.status])
        rows = np.flatnonzero(moves | ~moves.any())
        return replace(self, estimates=self.estimates.take(rows), groups={})

    def checks(self, labelling: Labelling | None) -> Iterator[Check]:
        yield from super().checks(labelling)
        fixed = all(population.pinned.any() for population in self.populations.values())
        yield checks.rival_mode(self.estimates, middle_is_fixed=fixed)
        yield checks.rater_apart(self.estimates)
        if labelling is not None:
            yield distinct_levels(labelling, self.estimates)

    def how_scaled(self) -> list[str]:
        own_values = all(population.pinned.all() for population in self.populations.values())
        if own_values or self.estimates.keys[dims.RATER].nunique() == 1:
            return []
        return [
            "Raters were put on a common scale, each by an offset and a gain that matched their "
            "mean and spread to all raters' on the same material, unless the raw scale fitted "
            "better."
        ]

    def methods(self, labelling: Labelling) -> list[str]:
        text = []
        if (self.estimates.memory > 0).any():
            text.append(
                "Each frame took its most probable state, with its evidence "
                "discounted for autocorrelation."
            )
        if sharpened := np.count_nonzero(labelling.sharpening > 1):
            text.append(
                f"In {sharpened} of {len(labelling.sharpening)} traces the ratings were given more "
                "weight, so that the labels kept their order."
            )
        for dimension in labelling.names:
            population, middle = self.populations[dimension], self.states // 2
            if population.pinned[middle] and not population.pinned.all():
                level = population.offset + population.gain * population.parameters.mean[0, middle]
                text.append(f"The middle level of {dimension} was fixed at {level:g}.")
        return text

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"seed": self.seed}

    def to_datasets(self) -> Datasets:
        return super().to_datasets() | {"population": populations_to_dataset(self.populations)}

    @classmethod
    def saved_fields(cls, datasets: Datasets, settings: Mapping[str, Any]) -> dict[str, Any]:
        return super().saved_fields(datasets, settings) | {
            "populations": populations_from_dataset(datasets["population"]),
            "seed": settings["seed"],
        }
