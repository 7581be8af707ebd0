"""Draws from the hierarchical model, as the groups of a DataTree."""

from typing import Any

import numpy as np
import xarray as xr

from bayesord.dims import MATRIX
from bayesord.fitted.sampled import Sampler
from bayesord.posterior.distribution import terms_of
from bayesord.posterior.model import HierarchicalModel
from bayesord.posterior.nuts import Recorded, sample_model
from bayesord.posterior.op import log_likelihood

MOST_LOG_LIKELIHOODS = 8_000_000  # Past this many numbers, that group is thinned.


def sample(model: HierarchicalModel, sampler: Sampler, seed: int) -> xr.DataTree:
    """The model's kept variables, the sampler's statistics, and two summaries of each trace."""
    draws, chains, states = sampler.draws, sampler.chains, model.design.states
    back = np.argsort(model.arrays.order)
    thinning = -(-chains * draws * len(back) // MOST_LOG_LIKELIHOODS)
    scores = np.empty((chains, -(-draws // thinning), len(back)), np.float32)
    matrix_sums: dict[int, np.ndarray] = {}  # By chain, since chains run at the same time.

    def take(chain: int, draw: int, values: list[np.ndarray]) -> None:
        each_trace, matrices = values
        if draw % thinning == 0:
            scores[chain, draw // thinning] = each_trace
        matrix_sums[chain] = matrix_sums.get(chain, 0) + matrices

    tree = sample_model(
        model,
        sampler,
        seed,
        jitter=model.jitter,
        keep=model.kept,
        also=Recorded([_plain_log_likelihood(model, states), model.trace_transition], take),
        check_bounds=False,
    )
    numbering = {"chain": np.arange(chains), "draw": np.arange(0, draws, thinning)}
    tree["log_likelihood"] = xr.Dataset(
        {"rating": (("chain", "draw", "trace"), scores[..., back])},
        numbering | {"trace": np.arange(len(back))},
    )
    mean_matrix = sum(matrix_sums[chain][back] for chain in range(chains)) / (chains * draws)
    tree["effects"] = xr.Dataset({"trace_transition": (("trace", *MATRIX), mean_matrix)})
    return tree


def _plain_log_likelihood(model: HierarchicalModel, states: int) -> Any:
    """Each trace's, at the reported levels and in the ratings' units."""
    terms, rater = terms_of(model, model["rating"]), model["trace_rater"]
    offset, gain = (model[name].ravel()[rater, None] for name in ("offset", "gain"))
    mean, sd = (model[name].reshape((-1, states))[rater] for name in ("level_mean", "level_sd"))
    values = offset + gain * model["values"]
    return log_likelihood(states, values, terms.rated, mean, sd, terms.transition, terms.initial)
