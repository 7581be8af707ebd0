"""Models with posterior draws, from any sampler."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesord import dims
from bayesord.errors import InputError, require_positive
from bayesord.fitted import convergence
from bayesord.fitted.checks import Check
from bayesord.fitted.deferred import Deferred
from bayesord.fitted.estimates import Estimates
from bayesord.fitted.labelling import Labelling
from bayesord.fitted.model import Datasets, FittedModel, interval
from bayesord.hmm import Parameters
from bayesord.ratings import Ratings

# The variables behind the tables and comparisons, with their axes after chain and draw.
REPORTED: dict[str, tuple[str, ...]] = {
    "level_mean": (*dims.BY_RATER, dims.STATE),
    "level_sd": (*dims.BY_RATER, dims.STATE),
    "transition": (*dims.BY_RATER, *dims.MATRIX),
    "initial": (dims.DIMENSION, dims.STATE),
    "group_transition": (dims.DIMENSION, dims.GROUP, *dims.MATRIX),
    "population_transition": (dims.DIMENSION, *dims.MATRIX),
}
DECODED_DRAWS = 128  # Labels average over these: a Monte Carlo error of at most 0.5 / sqrt(128).


class Sampler(NamedTuple):
    """The settings of our own NUTS run."""

    draws: int
    tune: int
    chains: int
    target_accept: float
    max_depth: int

    def checked(self) -> Self:
        room_to_reject = {"1 - target_accept": 1 - self.target_accept}
        for name, number in (self._asdict() | room_to_reject).items():
            require_positive(name, number)
            if "accept" not in name and not isinstance(number, Integral):
                raise InputError(f"{name} must be a whole number, not {number}.")
        return self


USUAL_SAMPLER = Sampler(draws=1000, tune=400, chains=4, target_accept=0.9, max_depth=10)


def evenly(total: int, count: int) -> np.ndarray:
    """The positions of `count` evenly spaced draws among `total`."""
    return np.linspace(0, total - 1, count).astype(int)


def draws_for(reported: xr.Dataset, keys: pd.DataFrame) -> Parameters:
    """(draws, rows, ...) for the raters and dimensions in `keys`, with chains end to end."""
    where = {key: xr.DataArray(keys[key].to_numpy(), dims=dims.MODEL) for key in dims.BY_RATER}

    def one(variable: xr.DataArray) -> np.ndarray:
        chosen = variable.sel({key: at for key, at in where.items() if key in variable.dims})
        values = chosen.transpose(*dims.SAMPLE, dims.MODEL, ...).to_numpy()
        return values.reshape(-1, *values.shape[2:])

    return Parameters(*(one(reported[name]) for name in dims.PARAMETERS))


def with_means_of(estimates: Estimates, reported: xr.Dataset) -> Estimates:
    """The estimates with posterior means as their parameters."""
    means = (draws.mean(0) for draws in draws_for(reported, estimates.keys))
    return replace(estimates, parameters=Parameters(*means))


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledModel(FittedModel):
    method = "posterior"
    bars_show = "90% intervals"

    posterior: xr.Dataset
    sample_stats: xr.Dataset  # whatever the sampler recorded, which may be nothing
    log_likelihood: xr.Dataset | None = None  # only what came with a user's draws, or in format 1
    prior: Deferred[xr.Dataset | None] | None = None  # draws of the posterior's variables
    sampler: Sampler | None = None  # None if the user drew the sample

    @property
    def reported(self) -> xr.Dataset:
        """Draws of the REPORTED variables."""
        return self.posterior

    @property
    @abstractmethod
    def monitored(self) -> list[xr.DataArray]:
        """The draws whose convergence is checked."""

    @abstractmethod
    def replicates(self, seen: Ratings, count: int, seed: int) -> Iterator[np.ndarray]:
        """Values simulated for the frames of `seen`, the ratings at the model's step."""

    @property
    def most_replicates(self) -> int | None:
        """How many simulations it has, if it cannot make more."""
        return None

    def under_prior(self) -> Self | None:
        """The same model with its prior's draws, if it can simulate from them."""
        return None

    @cached_property
    def draws(self) -> Parameters:
        return draws_for(self.reported, self.estimates.keys)

    def interval(self, draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
        return interval(draws, prob)

    def checks(self, labelling: Labelling | None) -> Iterator[Check]:
        yield from convergence.checks(self.monitored, self.sample_stats)
        yield from super().checks(labelling)

    def step_in_words(self, labelling: Labelling) -> str:
        return "one segment" if labelling.ratings.spans is not None else f"{self.step:g} s"

    def how_sampled(self, seed: int | None = None) -> str:
        chains, draws = (self.posterior.sizes[axis] for axis in dims.SAMPLE)
        if self.sampler is None:
            return f"The posterior sample has {chains} chains of {draws} draws."
        return (
            f"It was sampled by NUTS ({chains} chains of {draws} draws after "
            f"{self.sampler.tune} for tuning, seed {seed})."
        )

    def settings(self) -> dict[str, Any]:
        sizes = {f"{axis}s": self.posterior.sizes[axis] for axis in dims.SAMPLE}
        sampler = self.sampler._asdict() if self.sampler else sizes
        return super().settings() | {"groups": self.groups} | sampler

    def to_datasets(self) -> Datasets:
        datasets = {"posterior": self.posterior, "sample_stats": self.sample_stats}
        if self.log_likelihood is not None:
            datasets["log_likelihood"] = self.log_likelihood
        if self.prior and self.prior.value is not None:
            datasets["prior"] = self.prior.value
        return datasets | super().to_datasets()

    @classmethod
    def saved_fields(cls, datasets: Datasets, settings: Mapping[str, Any]) -> dict[str, Any]:
        ours = "tune" in settings
        return super().saved_fields(datasets, settings) | {
            "posterior": datasets["posterior"],
            "sample_stats": datasets["sample_stats"],
            "log_likelihood": datasets.get("log_likelihood"),
            "prior": Deferred(partial(datasets.get, "prior")),
            "groups": settings["groups"],
            "sampler": Sampler(*(settings[name] for name in Sampler._fields)) if ours else None,
        }


def as_sampled(model: FittedModel, purpose: str) -> SampledModel:
    """The model, or an error saying that `purpose` needs draws."""
    if not isinstance(model, SampledModel):
        raise InputError(
            f"{purpose} needs a posterior, and this is a fit by {model.method!r}. "
            "Use fit_posterior (--method posterior)."
        )
    return model
