"""Any tensor of a model, at each of its posterior draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayesord.errors import InputError, listed
from bayesord.posterior.tape import Runner, record


def at_draws(model: pm.Model, outputs: Sequence[Any], posterior: xr.Dataset) -> Iterator[list]:
    """The outputs at each draw in turn, chain by chain."""
    reached = set(ancestors(outputs, blockers=model.basic_RVs))
    free = [variable for variable in model.free_RVs if variable in reached]
    if absent := [variable.name for variable in free if variable.name not in posterior]:
        raise InputError(f"The draws lack these variables of the model: {listed(absent)}.")
    draws = {rv: posterior[rv.name].transpose("chain", "draw", ...).to_numpy() for rv in free}
    evaluate = Runner(record({rv: values[0, 0] for rv, values in draws.items()}, outputs))
    for place in np.ndindex(posterior.sizes["chain"], posterior.sizes["draw"]):
        found = evaluate(
            np.concatenate([[], *(values[place].ravel() for values in draws.values())])
        )
        yield [value.astype(output.dtype) for value, output in zip(found, outputs, strict=True)]


def over_draws(model: pm.Model, outputs: Sequence[Any], posterior: xr.Dataset) -> list[np.ndarray]:
    """The outputs with axes for chain and draw in front."""
    sizes = posterior.sizes["chain"], posterior.sizes["draw"]
    stacked = map(np.stack, zip(*at_draws(model, outputs, posterior), strict=True))
    return [array.reshape(*sizes, *array.shape[1:]) for array in stacked]
