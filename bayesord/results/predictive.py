"""Ratings simulated from a posterior, with the plain HMM likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayesord import hmm
from bayesord.em.sample import Sample
from bayesord.hmm.chains import normalised
from bayesord.ratings import Ratings
from bayesord.results.estimates import model_of_trace, representative_draws

if TYPE_CHECKING:
    from bayesord.results.fit import Fit


def at_model_step(ratings: Ratings, step: float) -> Ratings:
    """The frames that a model with this step sees, in the units that it sees them in."""
    samples = [Sample.of(ratings, name).at_step(step) for name in ratings.dimensions]
    lengths = np.concatenate([sample.traces.length for sample in samples])
    return replace(
        ratings,
        traces=ratings.traces.assign(length=lengths),
        values=np.concatenate([sample.traces.values for sample in samples]),
        step=samples[0].step,
        scales={name: ratings.comparable_scale(name) for name in ratings.dimensions},
        relative=False,
    )


def trace_models(fit: Fit, draws: int) -> Iterator[hmm.Parameters]:
    """For some draws, each trace's model with its recording's effect at the posterior mean."""
    estimates = fit.parts["estimates"]
    every = representative_draws(fit.posterior("Predictive drawing"), estimates)
    model = model_of_trace(estimates, fit.ratings)
    effect = 1.0
    if "effects" in fit.parts:
        effect = (
            fit.parts["effects"]["trace_transition"].to_numpy() / every.transition.mean(0)[model]
        )
    for draw in np.linspace(0, len(every.mean) - 1, draws).astype(int):
        models = every.take(draw).take(model)
        yield models._replace(transition=normalised(models.transition * effect))


def replicated_ratings(fit: Fit, draws: int, seed: int) -> Iterator[Ratings]:
    fit.posterior("Predictive drawing")
    seen, rng = at_model_step(fit.ratings, fit.step), np.random.default_rng(seed)
    values = (hmm.draw_traces(seen.length, models, rng)[1] for models in trace_models(fit, draws))
    return (replace(seen, values=np.where(np.isnan(seen.values), np.nan, new)) for new in values)


def as_tree(fit: Fit, draws: int, seed: int) -> xr.DataTree:
    made = np.array([ratings.values for ratings in replicated_ratings(fit, draws, seed)])
    seen, observed, simulated = at_model_step(fit.ratings, fit.step), {}, {}
    for number, dimension in enumerate(seen.dimensions):
        frames = seen.dimension_rows(dimension)[1]
        rated = frames.start + np.flatnonzero(~np.isnan(seen.values[frames]))
        name, axis = dimension.replace("/", "_"), f"step_{number}"
        observed[name] = axis, seen.values[rated]
        simulated[name] = ("chain", "draw", axis), made[None, :, rated]
    numbering = {"chain": [0], "draw": np.arange(draws)}
    return xr.DataTree.from_dict(
        {
            "observed_data": xr.Dataset(observed),
            "posterior_predictive": xr.Dataset(simulated, numbering),
        }
    )
