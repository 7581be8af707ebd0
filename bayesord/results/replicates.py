"""Ratings simulated from a posterior."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from bayesord import dims
from bayesord.fitted import predictive
from bayesord.fitted.sampled import SampledModel, as_sampled
from bayesord.ratings import Ratings
from bayesord.results.labelled import Labelled


def as_ratings(
    fit: Labelled, draws: int, seed: int, model: SampledModel | None = None
) -> Iterator[Ratings]:
    """From the fit's own model, or from another that is of the same ratings."""
    model = model or as_sampled(fit.model, "Predictive drawing")
    seen = predictive.at_step(fit.ratings, fit.step)
    gaps = np.isnan(seen.values)
    return (
        replace(seen, values=np.where(gaps, np.nan, values))
        for values in model.replicates(seen, draws, seed)
    )


def as_tree(fit: Labelled, draws: int, seed: int, model: SampledModel | None = None) -> xr.DataTree:
    made = np.array([ratings.values for ratings in as_ratings(fit, draws, seed, model)])
    seen, observed, simulated = predictive.at_step(fit.ratings, fit.step), {}, {}
    for number, dimension in enumerate(seen.dimensions):
        frames = seen.dimension_rows(dimension)[1]
        rated = frames.start + np.flatnonzero(~np.isnan(seen.values[frames]))
        name, axis = dimension.replace("/", "_"), f"step_{number}"
        observed[name] = axis, seen.values[rated]
        simulated[name] = (*dims.SAMPLE, axis), made[None, :, rated]
    numbering = {dims.CHAIN: [0], dims.DRAW: np.arange(draws)}
    return xr.DataTree.from_dict(
        {
            "observed_data": xr.Dataset(observed),
            "posterior_predictive": xr.Dataset(simulated, numbering),
        }
    )
