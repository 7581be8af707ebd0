"""The datasets of fitted parameters: a row for each model, and one for each population."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesord.em.baum_welch import why_stopped
from bayesord.em.levels import Levels
from bayesord.em.memory import autocorrelation_time
from bayesord.em.population import Population
from bayesord.hmm import Parameters, Traces
from bayesord.hmm.chains import restep
from bayesord.ratings import KEYS, Ratings

MATRIX = ("from_state", "to_state")
PARAMETERS = {
    "level_mean": ("state",),
    "level_sd": ("state",),
    "transition": MATRIX,
    "initial": ("state",),
}
DRAWS = 128  # That state probabilities average over.
POPULATION_SCALARS = ("step", "offset", "gain", "offset_spread", "gain_spread")


def _variables(axis: str, parameters: Parameters) -> dict[str, tuple]:
    pairs = zip(PARAMETERS.items(), parameters, strict=True)
    return {name: ((axis, *dims), values) for (name, dims), values in pairs}


def parameters_of(dataset: xr.Dataset) -> Parameters:
    return Parameters(*(dataset[name].to_numpy() for name in PARAMETERS))


def models_dataset(table: pd.DataFrame, parameters: Parameters, step: float) -> xr.Dataset:
    """`table` names each model and says how its fit went; parameters are in the user's units."""
    columns = {name: ("model", column.to_numpy()) for name, column in table.items()}
    return xr.Dataset(columns | _variables("model", parameters), attrs={"step": step})


def model_keys(estimates: xr.Dataset) -> pd.DataFrame:
    return pd.DataFrame({key: estimates[key].to_numpy() for key in KEYS if key in estimates})


def model_of_trace(estimates: xr.Dataset, ratings: Ratings) -> np.ndarray:
    """Each trace's row of `estimates`; -1 if it has none."""
    keys = model_keys(estimates)
    traces = pd.MultiIndex.from_frame(ratings.traces[keys.columns])
    return pd.MultiIndex.from_frame(keys).get_indexer(traces)


def rater_models(fits: dict[str, Levels]) -> xr.Dataset:
    tables, parameters = [], []
    for dimension, levels in fits.items():
        sample = levels.sample
        rated = np.add.reduceat(1.0 * ~np.isnan(sample.traces.values), sample.traces.first)
        lowest, highest = np.full((2, len(sample.raters)), np.nan)
        np.fmin.at(
            lowest, sample.rater, np.fmin.reduceat(sample.traces.values, sample.traces.first)
        )
        np.fmax.at(
            highest, sample.rater, np.fmax.reduceat(sample.traces.values, sample.traces.first)
        )
        reasons = {
            "levels are the distinct values": np.full(len(lowest), levels.population.pinned.all()),
            "never moves: placed by the population's levels": lowest == highest,
            "fitted; no shared recording links this rater to the others": ~levels.linked
            & (len(lowest) > 1),
            "fitted; a level that their recordings hardly reach is the population's": (
                levels.anchor.frames > 1
            ).any(1),
        }
        table = {
            "rater": sample.raters,
            "dimension": dimension,
            "status": np.select(list(reasons.values()), list(reasons), "fitted"),
            "stopped": why_stopped(levels.converged),
            "iterations": levels.iterations,
            "log_likelihood": levels.log_likelihood
            - np.bincount(sample.rater, rated) * np.log(levels.gain),
            "memory": in_seconds(levels.memory, sample.step),
            "offset": levels.offset,
            "gain": levels.gain,
            "rival_margin": levels.rival_margin,
        }
        tables.append(pd.DataFrame(table))
        parameters.append(levels.in_own_units())
    stacked = Parameters.stacked(parameters)
    return models_dataset(pd.concat(tables), stacked, sample.step)


def populations_dataset(fits: dict[str, Levels]) -> xr.Dataset:
    each = [levels.population for levels in fits.values()]
    stacked = Parameters.stacked(p.parameters for p in each)
    variables = _variables("dimension", stacked)
    for name in "share", "pinned":
        variables[name] = ("dimension", "state"), np.array([getattr(p, name) for p in each], float)
    for name in POPULATION_SCALARS:
        variables[name] = "dimension", np.array([getattr(p, name) for p in each])
    return xr.Dataset(variables, {"dimension": list(fits)})


def population_of(populations: xr.Dataset, dimension: str) -> Population:
    row = populations.sel(dimension=[dimension])
    return Population(
        parameters_of(row),
        row["share"].to_numpy()[0],
        row["pinned"].to_numpy()[0] > 0,
        *(row[name].item() for name in POPULATION_SCALARS),
    )


def draws_of(posterior: xr.Dataset, estimates: xr.Dataset, name: str) -> np.ndarray:
    """(draws, models, ...) of one posterior variable."""
    variable = posterior[name]
    where = {
        key: xr.DataArray(estimates[key].to_numpy(), dims="model") for key in ("dimension", "rater")
    }
    chosen = variable.sel({key: at for key, at in where.items() if key in variable.dims})
    values = chosen.transpose("chain", "draw", "model", ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def representative_draws(posterior: xr.Dataset, estimates: xr.Dataset) -> Parameters:
    """Evenly thinned draws, moved so that their mean levels are those of all the draws."""
    every = Parameters(*(draws_of(posterior, estimates, name) for name in PARAMETERS))
    total = len(every.mean)
    some = every.take(np.linspace(0, total - 1, min(DRAWS, total)).astype(int))
    return some._replace(mean=np.sort(some.mean + every.mean.mean(0) - some.mean.mean(0)))


def in_seconds(memory: np.ndarray, step: float) -> np.ndarray:
    """Noise that is nearly white has no memory, at any rate."""
    return np.where(memory > 1.2, memory * step, 0)


def memory_of(ratings: Ratings, estimates: xr.Dataset) -> np.ndarray:
    """Each model's autocorrelation time in seconds, measured at the ratings' own rate."""
    models = parameters_of(estimates)
    if ratings.spans is None:
        models = models._replace(
            transition=restep(models.transition, ratings.step / estimates.step)
        )
    traces = Traces.packed(ratings.comparable, ratings.length)
    return in_seconds(
        autocorrelation_time(traces, model_of_trace(estimates, ratings), models), ratings.step
    )
