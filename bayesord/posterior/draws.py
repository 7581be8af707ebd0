"""From a PyMC model and any sampler's draws to a fitted model."""

from collections.abc import Mapping
from dataclasses import replace

import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from bayesord.errors import InputError
from bayesord.fitted.estimates import memory_of, populations_of
from bayesord.fitted.hierarchical import HierarchicalPosterior
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.sampled import SampledModel, Sampler, draws_for
from bayesord.hmm import Parameters
from bayesord.posterior.arrays import ModelArrays, RatingsModel
from bayesord.posterior.model import HierarchicalModel

type Draws = xr.DataTree | xr.Dataset | Mapping[str, ArrayLike]


def arrays_of(model: pm.Model, given: ModelArrays | None) -> ModelArrays:
    if isinstance(model, RatingsModel):
        return model.arrays
    raise InputError("x")


def fitted_model(
    model: pm.Model, arrays: ModelArrays, draws: Draws, names: Names, sampler: Sampler | None
) -> tuple[SampledModel, Labelling]:
    assert isinstance(model, HierarchicalModel) and isinstance(draws, xr.DataTree)
    groups = {name: node.to_dataset() for name, node in draws.children.items()}
    options, posterior = model.options, groups["posterior"]
    means = Parameters(*(field.mean(0) for field in draws_for(posterior, arrays.estimates.keys)))
    estimates = replace(arrays.estimates, parameters=means)
    # Labels are on the input's grid, so the noise's memory is measured there too.
    estimates = replace(estimates, memory=memory_of(arrays.ratings, estimates) * options.adjust)
    fitted = HierarchicalPosterior(
        estimates=estimates,
        populations=populations_of(arrays.em),
        groups=arrays.groups,
        posterior=posterior,
        sample_stats=groups["sample_stats"],
        log_likelihood=groups.get("log_likelihood"),
        trace_transition=groups["effects"]["trace_transition"].to_numpy(),
        sampler=sampler,
        additions=model.additions,
        priors={name: str(prior) for name, prior in options.priors.items()},
        sd=options.sd,
        adjust=options.adjust,
        scaling=options.scaling,
        seed=options.seed,
    )
    return fitted, fitted.label(arrays.ratings, names)
