"""Any sampler's output, checked against its model and labelled with the model's axes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from bayesord import dims
from bayesord.errors import InputError, listed
from bayesord.fitted.convergence import with_arviz_names
from bayesord.fitted.sampled import DECODED_DRAWS, evenly

type Draws = xr.DataTree | xr.Dataset | Mapping[str, ArrayLike]


class Samples(NamedTuple):
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    log_likelihood: xr.Dataset | None
    effects: xr.Dataset | None  # from our own sampler, which keeps no recording's own draws
    prior: xr.Dataset | None


def samples_of(model: pm.Model, draws: Draws) -> Samples:
    groups: dict[str, xr.Dataset] = {}
    variables: Mapping = {}
    if isinstance(draws, xr.DataTree):
        groups = {name: node.to_dataset() for name, node in draws.children.items()}
        variables = groups.pop("posterior", draws.to_dataset())
        groups = {name: group.drop_attrs() for name, group in groups.items()}
    elif isinstance(draws, Mapping):
        variables = draws
    labelled = {
        name: _labelled(model, name, variables[name])
        for name in map(str, variables)
        if name in model.named_vars
    }
    if len({variable.shape[:2] for variable in labelled.values()}) != 1:
        raise InputError(
            "from_draws needs this model's posterior: what pm.sample returns, or arrays by "
            "variable name that all begin with the same axes of (chain, draw)."
        )
    stats = with_arviz_names(groups.get("sample_stats", xr.Dataset()))
    numbers = [n for n, v in stats.items() if v.dims == dims.SAMPLE and v.dtype.kind in "biuf"]
    return Samples(
        xr.Dataset(labelled),
        stats[numbers],
        *map(groups.get, ("log_likelihood", "effects", "prior")),
    )


def _labelled(model: pm.Model, name: str, given: ArrayLike) -> xr.DataArray:
    if isinstance(given, xr.DataArray) and set(dims.SAMPLE) <= set(given.dims):
        given = given.transpose(*dims.SAMPLE, ...)
    values, count = np.asarray(given), model[name].ndim
    stated = model.named_vars_to_dims.get(name, [None] * count)
    axes = [axis or f"{name}_dim_{at}" for at, axis in enumerate(stated)]
    coords = {axis: _savable(model.coords[axis]) for axis in axes if model.coords.get(axis)}
    if values.ndim != 2 + count or not all(values.shape[:2]):
        raise InputError(
            f"The draws of {name} have the shape {values.shape}, and need the axes "
            f"({', '.join([*dims.SAMPLE, *axes])})."
        )
    for axis, names in coords.items():
        theirs = given.indexes.get(axis) if isinstance(given, xr.DataArray) else None
        renamed = theirs is not None and theirs.inferred_type == "string" and [*theirs] != [*names]
        if renamed or values.shape[2 + axes.index(axis)] != len(names):
            raise InputError(
                f"The draws of {name} are not from this model, whose {axis} is {listed(names)}."
            )
    numbering = dict(zip(dims.SAMPLE, map(np.arange, values.shape), strict=False))
    return xr.DataArray(values, numbering | coords, (*dims.SAMPLE, *axes))


def _savable(names: tuple) -> np.ndarray:
    """netCDF holds numbers and text, so other coordinates become text."""
    array = np.array(names)
    return array if array.ndim == 1 and array.dtype.kind != "O" else np.array([*map(str, names)])


def require_free_variables(model: pm.Model, posterior: xr.Dataset) -> None:
    """The model can be evaluated at these draws."""
    if lacking := [rv.name for rv in model.free_RVs if rv.name not in posterior]:
        raise InputError(f"The draws lack these variables of the model: {listed(lacking)}.")
    shapes = model.eval_rv_shapes()
    for name in (rv.name for rv in model.free_RVs):
        if posterior[name].shape[2:] != (shape := tuple(map(int, shapes[name]))):
            raise InputError(
                f"Each draw of {name} has the shape {posterior[name].shape[2:]}, and the "
                f"model's has {shape}."
            )
        if not np.isfinite(posterior[name]).all():
            raise InputError(f"Some draws of {name} are not finite numbers.")


def thinned(posterior: xr.Dataset, count: int) -> xr.Dataset:
    """`count` evenly spaced draws from all the chains, as one chain."""
    length = posterior.sizes[dims.DRAW]
    places = np.divmod(evenly(posterior.sizes[dims.CHAIN] * length, count), length)
    chosen = {
        axis: xr.DataArray(at, dims=dims.DRAW) for axis, at in zip(dims.SAMPLE, places, strict=True)
    }
    one_chain = posterior.drop_vars(dims.SAMPLE).isel(chosen).expand_dims({dims.CHAIN: [0]})
    return one_chain.assign_coords({dims.DRAW: np.arange(count)})


def decoded_draws(posterior: xr.Dataset) -> xr.Dataset:
    """The draws that labels average over."""
    total = posterior.sizes[dims.CHAIN] * posterior.sizes[dims.DRAW]
    return thinned(posterior, min(total, DECODED_DRAWS))
