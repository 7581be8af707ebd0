"""Draws from a model's prior, for setting beside its posterior."""

import pymc as pm
import xarray as xr

from bayesord.fitted.deferred import Deferred
from bayesord.posterior.samples import Samples, samples_of

PRIOR_DRAWS = 200  # Enough for a density beside the posterior's.


def prior_of(model: pm.Model, samples: Samples, posterior: xr.Dataset) -> Deferred:
    """The prior draws that came with the samples, or else new ones of the posterior's variables."""
    names, given = [*map(str, posterior)], samples.prior

    def draw() -> xr.Dataset | None:
        if given is not None:
            return given
        try:
            found = pm.draw([model[name] for name in names], PRIOR_DRAWS, 0, mode="FAST_COMPILE")
        except NotImplementedError:  # A flat prior has no draws.
            return None
        one_chain = {name: values[None] for name, values in zip(names, found, strict=True)}
        return samples_of(model, one_chain).posterior

    return Deferred(draw)
