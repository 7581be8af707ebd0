"""The posterior of a model that the user wrote. It holds arrays, and so outlives that model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import softmax

from bayesord import dims
from bayesord.errors import InputError
from bayesord.fitted import checks, predictive
from bayesord.fitted.checks import Check
from bayesord.fitted.decoding import evidence_power, labels_from, settle_path
from bayesord.fitted.distinct import distinct_levels
from bayesord.fitted.evidence import Evidence
from bayesord.fitted.labelling import Labelling
from bayesord.fitted.model import Datasets
from bayesord.fitted.sampled import SampledModel
from bayesord.ratings import Ratings


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomPosterior(SampledModel):
    kind = "custom"
    description = "the posterior of a custom model"
    cannot_predict = (
        "A model of your own labels only the ratings that it is built on. Build it on the new "
        "ratings' model_arrays, with the same fixed scaling= as before, and give that model and "
        "the same draws to from_draws."
    )

    summaries: xr.Dataset  # draws of the REPORTED variables, apart from the user's own names
    evidence: Evidence  # its posterior mean
    simulated: np.ndarray  # (replicates, steps) drawn by the model itself, in the ratings' units
    emission: str  # the distribution's name
    free: tuple[str, ...]  # the names of the variables that were sampled

    @property
    def reported(self) -> xr.Dataset:
        return self.summaries

    @property
    def monitored(self) -> list[xr.DataArray]:
        reported = [self.summaries[name] for name in ("level_mean", "transition")]
        return reported + [self.posterior[name] for name in self.free]

    def _power(self, ratings: Ratings) -> np.ndarray:
        return evidence_power(self.estimates.memory, ratings)[self.estimates.rows_of(ratings)]

    def by_thresholds(self, labelling: Labelling) -> Labelling:
        alone = softmax(self.evidence.log_evidence, axis=1)
        state, probabilities = labels_from(labelling.ratings, alone)
        return replace(labelling, state=state, probabilities=probabilities, rule="threshold")

    def paths(self, labelling: Labelling, count: int, seed: int) -> Iterator[np.ndarray]:
        ratings, rng = labelling.ratings, np.random.default_rng(seed)
        power = self._power(ratings)
        for _ in range(count):
            path = self.evidence.path(ratings, self.step, power, rng)
            settle_path(ratings, path, self.states, rng)
            yield path

    def of_traces(self, ratings: Ratings, kept: np.ndarray) -> Self:
        return replace(
            self,
            evidence=self.evidence.of_traces(ratings, kept),
            simulated=self.simulated[:, kept.repeat(self.evidence.steps)],
            log_likelihood=None,
        )

    @property
    def most_replicates(self) -> int:
        return len(self.simulated)

    def replicates(self, seen: Ratings, count: int, seed: int) -> Iterator[np.ndarray]:
        if count > len(self.simulated):
            raise InputError(
                f"A fit of your own model keeps {len(self.simulated)} simulations, not {count}. "
                "For more, call pm.sample_posterior_predictive on that model."
            )
        chosen = np.random.default_rng(seed).permutation(len(self.simulated))[:count]
        return iter(self.simulated[chosen].astype(float))

    def checks(self, labelling: Labelling | None) -> Iterator[Check]:
        yield from super().checks(labelling)
        yield checks.rater_apart(self.estimates)
        if labelling is None:
            return
        yield distinct_levels(labelling, self.estimates)
        ratings, rng = labelling.ratings, np.random.default_rng(0)
        seen, power = predictive.at_step(ratings, self.step), self._power(ratings)
        firsts = self.evidence.first_frames(ratings, self.step)
        pairs = (
            predictive.PathPair(
                given_ratings=self.evidence.path(ratings, self.step, power, rng)[firsts],
                from_model=self.evidence.path(ratings, self.step, 0 * power, rng)[firsts],
            )
            for _ in range(predictive.CHECKED_DRAWS)
        )
        yield from predictive.checks(seen, labelling.names, self.states, pairs)

    def _form(self) -> str:
        transitions = "vary in time" if self.evidence.varies else "are fixed in time"
        return f"{self.emission} emissions and transitions that {transitions}"

    def summary_lines(self) -> list[str]:
        return [self._form()]

    def methods(self, labelling: Labelling) -> list[str]:
        return [
            f"The hidden Markov model was written in PyMC, with a step of "
            f"{self.step_in_words(labelling)}, {self._form()}.",
            self.how_sampled(),
            "Each frame took its most probable state under that model.",
        ]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"emission": self.emission, "free": list(self.free)}

    def to_datasets(self) -> Datasets:
        return super().to_datasets() | {
            "summaries": self.summaries,
            "evidence": self.evidence.to_dataset(),
            "simulated": xr.Dataset({"value": ((dims.DRAW, dims.TIME), self.simulated)}),
        }

    @classmethod
    def saved_fields(cls, datasets: Datasets, settings: Mapping[str, Any]) -> dict[str, Any]:
        return super().saved_fields(datasets, settings) | {
            "summaries": datasets["summaries"],
            "evidence": Evidence.from_dataset(datasets["evidence"]),
            "simulated": datasets["simulated"]["value"].to_numpy(),
            "emission": settings["emission"],
            "free": tuple(settings["free"]),
        }
