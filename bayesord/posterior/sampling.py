"""Draws from the hierarchical model, as the groups of a DataTree."""

import numpy as np
import xarray as xr

from bayesord import dims
from bayesord.fitted.sampled import Sampler
from bayesord.posterior.graphs import building_graphs, plain_logp
from bayesord.posterior.model import HierarchicalModel
from bayesord.posterior.nuts import Recorded, sample_model
from bayesord.posterior.solutions import deal_solutions, shifts_of


@building_graphs()
def sample(model: HierarchicalModel, sampler: Sampler, seed: int) -> xr.DataTree:
    """The model's kept variables, the sampler's statistics, and each trace's mean matrix."""
    draws, chains = sampler.draws, sampler.chains
    matrix_sums: dict[int, np.ndarray] = {}  # By chain, since chains run at the same time.

    def take(chain: int, draw: int, values: list[np.ndarray]) -> None:
        matrix_sums[chain] = matrix_sums.get(chain, 0) + values[0]

    logp = plain_logp(model)
    shifts = shifts_of(model, model.solutions, logp)
    in_order = [shifts[rv.name] for rv in model.free_RVs if rv.name in shifts]
    by_solution = np.hstack([s.reshape(len(s), -1) for s in in_order]) if shifts else np.empty(0)

    def moved(chain: int, draw: int) -> np.ndarray:
        return by_solution[solution[chain, draw]]

    solution = deal_solutions(chains, draws, seed)
    tree = sample_model(
        model,
        sampler,
        seed,
        jitter=model.jitter,
        keep=model.kept,
        also=Recorded([model.trace_transition], take),
        moved=moved if shifts else None,
        logp=logp,
        check_bounds=False,
        starts_close=True,
    )
    if shifts:
        tree["sample_stats"][dims.SOLUTION] = xr.Variable(dims.SAMPLE, solution)
    back = np.argsort(model.arrays.order)
    mean_matrix = sum(matrix_sums[chain][back] for chain in range(chains)) / (chains * draws)
    tree["effects"] = xr.Dataset({"trace_transition": ((dims.TRACE, *dims.MATRIX), mean_matrix)})
    return tree
