"""Checks of a sampler, on whatever statistics it recorded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesord import dims
from bayesord.fitted.checks import Check

# The limits that Vehtari et al. recommend for rank-normalised R-hat and bulk ESS.
LARGEST_R_HAT = 1.01
LEAST_ESS = 400
FEWEST_DRAWS = 4  # Both statistics split each chain in two, and need a variance of each half.
MOST_AT_DEPTH_LIMIT = 0.01  # A few long trajectories cost time, but do no harm.
CONSTANT = 1e-10  # A relative SD that is only rounding error.

# From nutpie's names for the sampler's statistics.
ARVIZ_NAMES = {
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
}


class Convergence(NamedTuple):
    largest_r_hat: float
    smallest_ess: float


def with_arviz_names(stats: xr.Dataset) -> xr.Dataset:
    pairs = ARVIZ_NAMES.items()
    return stats.rename({old: new for old, new in pairs if old in stats and new not in stats})


def varies(draws: np.ndarray) -> np.ndarray:
    """For (..., chain, draw), whether each quantity was sampled rather than fixed or absent."""
    return draws.std((-2, -1)) > CONSTANT * abs(draws).max((-2, -1))


def within_solutions(draws: xr.DataArray, solution: np.ndarray) -> xr.DataArray:
    """The draws with every solution's mean made the same, given each (chain, draw)'s solution.

    Solutions are dealt to the draws at random, which would make any chain seem to mix well.
    """
    draws = draws.transpose(*dims.SAMPLE, ...)
    values = draws.to_numpy().astype(float)
    overall = values.mean((0, 1))
    for number in np.unique(solution):
        values[solution == number] += overall - values[solution == number].mean(0)
    return draws.copy(data=values)


def measure(variables: list[xr.DataArray]) -> Convergence:
    from arviz_stats.base import array_stats

    chains, length = (variables[0].sizes[axis] for axis in dims.SAMPLE)
    arrays = (variable.transpose(..., *dims.SAMPLE).to_numpy() for variable in variables)
    draws = np.concatenate([array.reshape(-1, chains, length) for array in arrays], dtype=float)
    draws = draws[varies(draws)]
    if length < FEWEST_DRAWS or not np.ptp(draws, axis=-1).any():  # R-hat needs chains that move.
        return Convergence(np.inf, 0.0)
    r_hat = float(array_stats.rhat(draws).max()) if chains > 1 else np.inf
    return Convergence(r_hat, float(array_stats.ess(draws).min()))


def checks(variables: list[xr.DataArray], stats: xr.Dataset) -> Iterator[Check]:
    r_hat, ess = measure(variables)
    longer = "Sample again with more draws and tune, and at least 2 chains."
    text = f"The largest R-hat is {r_hat:.3f}; chains that agree give at most {LARGEST_R_HAT}."
    chains, length = (variables[0].sizes[axis] for axis in dims.SAMPLE)
    if chains < 2 or length < FEWEST_DRAWS:
        text = f"R-hat needs 2 chains of at least {FEWEST_DRAWS} draws."
    elif r_hat == np.inf:
        text = "The chains are stuck, so R-hat cannot be worked out."
    yield Check("r_hat", r_hat <= LARGEST_R_HAT, r_hat, text, longer)
    text = f"The smallest effective sample size is {ess:.0f}; intervals need {LEAST_ESS}."
    yield Check("effective_sample_size", ess >= LEAST_ESS, ess, text, longer)
    if "diverging" in stats:
        count = int(stats["diverging"].sum())
        advice = "Raise target_accept to 0.95, or use fewer states."
        yield Check("divergences", count == 0, count, f"{count} draws diverged.", advice)
    if "reached_max_treedepth" in stats:
        share = float(stats["reached_max_treedepth"].mean())
        text = f"{share:.1%} of draws stopped at the sampler's greatest tree depth."
        advice = "Raise max_depth, tune for longer, or use fewer states."
        yield Check("tree_depth", share <= MOST_AT_DEPTH_LIMIT, share, text, advice)
