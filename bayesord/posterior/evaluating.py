"""Any tensor of a model, at each of its posterior draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayesord.errors import InputError, listed
from bayesord.posterior.graphs import walk


def at_draws(model: pm.Model, outputs: Sequence[Any], posterior: xr.Dataset) -> Iterator[list]:
    """The outputs at each draw in turn, chain by chain."""
    reached = set(ancestors(outputs, blockers=model.basic_RVs))
    free = [variable for variable in model.free_RVs if variable in reached]
    if absent := [variable.name for variable in free if variable.name not in posterior]:
        raise InputError(f"The draws lack these variables of the model: {listed(absent)}.")
    draws = {rv: posterior[rv.name].transpose("chain", "draw", ...).to_numpy() for rv in free}
    for place in np.ndindex(posterior.sizes["chain"], posterior.sizes["draw"]):
        yield walk(outputs, {rv: np.asarray(values[place]) for rv, values in draws.items()})


def over_draws(model: pm.Model, outputs: Sequence[Any], posterior: xr.Dataset) -> list[np.ndarray]:
    """The outputs with axes for chain and draw in front."""
    sizes = posterior.sizes["chain"], posterior.sizes["draw"]
    stacked = map(np.stack, zip(*at_draws(model, outputs, posterior), strict=True))
    return [array.reshape(*sizes, *array.shape[1:]) for array in stacked]
