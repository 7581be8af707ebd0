"""Point estimates: a row for each HMM of a fit, and one for each dimension's population."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesord import dims
from bayesord.em.autocorrelation import autocorrelation_time
from bayesord.em.baum_welch import why_stopped
from bayesord.em.levels import Levels
from bayesord.em.population import Population
from bayesord.hmm import Parameters, Traces
from bayesord.ratings import KEYS, Ratings

type Populations = dict[str, Population]

NEVER_MOVES = "never moves: placed by the population's levels"
WHITE_NOISE = 1.2  # Frames. Chance alone gives white noise an autocorrelation time up to this.
POPULATION_SCALARS = ("step", "offset", "gain", "offset_spread", "gain_spread")
COLUMNS = (
    "status", "stopped", "iterations", "log_likelihood", "memory", "offset", "gain", "rival_margin",
)  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates:
    """Each array has a row for each HMM: a rater's for one dimension, or a single trace's."""

    keys: pd.DataFrame  # rater and dimension; also recording, if each trace has its own HMM
    parameters: Parameters  # in the ratings' units; for a posterior, its means
    step: float  # the seconds that a transition spans
    status: np.ndarray  # what was done, in words
    stopped: np.ndarray  # why EM stopped
    iterations: np.ndarray
    log_likelihood: np.ndarray
    memory: np.ndarray  # the residuals' autocorrelation time, in seconds
    offset: np.ndarray  # a rating is offset + gain * the common scale
    gain: np.ndarray
    rival_margin: np.ndarray  # how much worse EM's next best mode scored; inf if there was none

    @property
    def by_trace(self) -> bool:
        return dims.RECORDING in self.keys

    @property
    def separation(self) -> np.ndarray:
        """Each row's least (mean[k + 1] - mean[k]) / sqrt((sd[k + 1]**2 + sd[k]**2) / 2)."""
        mean, sd = self.parameters.mean, self.parameters.sd
        return (np.diff(mean) / np.sqrt((sd[:, 1:] ** 2 + sd[:, :-1] ** 2) / 2)).min(1)

    def rows_of(self, ratings: Ratings) -> np.ndarray:
        """Each trace's row; -1 if it has none."""
        traces = pd.MultiIndex.from_frame(ratings.traces[self.keys.columns])
        return pd.MultiIndex.from_frame(self.keys).get_indexer(traces)

    def for_traces(self, ratings: Ratings) -> Parameters:
        return self.parameters.take(self.rows_of(ratings))

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            keys=self.keys.iloc[rows].reset_index(drop=True),
            parameters=self.parameters.take(rows),
            **{name: getattr(self, name)[rows] for name in COLUMNS},
        )

    def joined(self, other: Self) -> Self:
        """These rows and then the other's, which must have the same step."""
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in COLUMNS}
        columns: dict[str, Any] = {name: np.concatenate(pair) for name, pair in pairs.items()}
        return replace(
            self,
            keys=pd.concat([self.keys, other.keys], ignore_index=True),
            parameters=Parameters.stacked([self.parameters, other.parameters]),
            **columns,
        )

    def to_dataset(self) -> xr.Dataset:
        columns = {name: column.to_numpy() for name, column in self.keys.items()}
        columns |= {name: getattr(self, name) for name in COLUMNS}
        variables = {name: (dims.MODEL, column) for name, column in columns.items()}
        return xr.Dataset(
            variables | as_variables(self.parameters, dims.MODEL), attrs={"step": self.step}
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        return cls(
            keys=pd.DataFrame({key: dataset[key].to_numpy() for key in KEYS if key in dataset}),
            parameters=_parameters_in(dataset),
            step=float(dataset.attrs["step"]),
            **{name: dataset[name].to_numpy() for name in COLUMNS},
        )


def as_variables(parameters: Parameters, *leading: str) -> dict[str, tuple]:
    """Parameters as the variables of a Dataset, given the names of their leading axes."""
    pairs = zip(dims.PARAMETERS.items(), parameters, strict=True)
    return {name: ((*leading, *axes), values) for (name, axes), values in pairs}


def _parameters_in(dataset: xr.Dataset) -> Parameters:
    return Parameters(*(dataset[name].to_numpy() for name in dims.PARAMETERS))


def for_frames(parameters: Parameters, step: float, ratings: Ratings) -> Parameters:
    """Parameters for `step` seconds as those for one frame. A segment is always one step."""
    if ratings.spans is not None:
        return parameters
    return parameters.restepped(ratings.step / step)


def _status(levels: Levels) -> np.ndarray:
    data = levels.data
    values, first, _ = data.traces
    lowest, highest = np.full((2, len(data.raters)), np.nan)
    np.fmin.at(lowest, data.rater, np.fmin.reduceat(values, first))
    np.fmax.at(highest, data.rater, np.fmax.reduceat(values, first))
    unlinked, held = ~levels.linked & (len(lowest) > 1), (levels.anchor.frames > 1).any(1)
    reasons = {
        "levels are the distinct values": np.full(len(lowest), levels.population.pinned.all()),
        NEVER_MOVES: lowest == highest,
        "fitted; no shared recording links this rater to the others": unlinked,
        "fitted; a level that their recordings hardly reach is the population's": held,
    }
    return np.select(list(reasons.values()), list(reasons), "fitted").astype(object)


def _of_dimension(dimension: str, levels: Levels) -> Estimates:
    data = levels.data
    rated = np.add.reduceat(1.0 * ~np.isnan(data.traces.values), data.traces.first)
    # The density of a rating is that of the common scale divided by the gain.
    jacobian = np.bincount(data.rater, rated) * np.log(levels.gain)
    return Estimates(
        keys=pd.DataFrame({dims.RATER: data.raters, dims.DIMENSION: dimension}),
        parameters=levels.in_own_units(),
        step=data.step,
        status=_status(levels),
        stopped=why_stopped(levels.converged),
        iterations=levels.iterations,
        log_likelihood=levels.log_likelihood - jacobian,
        memory=_in_seconds(levels.memory, data.step),
        offset=levels.offset,
        gain=levels.gain,
        rival_margin=levels.rival_margin,
    )


def of_raters(fits: dict[str, Levels]) -> Estimates:
    """EM's results for each dimension as one table."""
    estimates, *rest = (_of_dimension(name, levels) for name, levels in fits.items())
    for more in rest:
        estimates = estimates.joined(more)
    return estimates


def populations_of(fits: dict[str, Levels]) -> Populations:
    return {dimension: levels.population for dimension, levels in fits.items()}


def populations_to_dataset(populations: Populations) -> xr.Dataset:
    each = populations.values()
    variables = as_variables(Parameters.stacked(p.parameters for p in each), dims.DIMENSION)
    for name in "share", "pinned":
        by_state = np.array([getattr(p, name) for p in each], float)
        variables[name] = (dims.DIMENSION, dims.STATE), by_state
    for name in POPULATION_SCALARS:
        variables[name] = dims.DIMENSION, np.array([getattr(p, name) for p in each])
    return xr.Dataset(variables, {dims.DIMENSION: list(populations)})


def populations_from_dataset(dataset: xr.Dataset) -> Populations:
    def population(row: xr.Dataset) -> Population:
        return Population(
            parameters=_parameters_in(row),
            share=row["share"].to_numpy()[0],
            pinned=row["pinned"].to_numpy()[0] > 0,
            **{name: row[name].item() for name in POPULATION_SCALARS},
        )

    names = dataset[dims.DIMENSION].to_numpy().tolist()
    return {name: population(dataset.sel({dims.DIMENSION: [name]})) for name in names}


def _in_seconds(memory: np.ndarray, step: float) -> np.ndarray:
    """Noise that is nearly white has no memory, at any rate."""
    return np.where(memory > WHITE_NOISE, memory * step, 0)


def memory_of(ratings: Ratings, estimates: Estimates) -> np.ndarray:
    """Each row's autocorrelation time in seconds, measured at the ratings' own rate."""
    models = for_frames(estimates.parameters, estimates.step, ratings)
    traces = Traces.packed(ratings.comparable, ratings.length)
    frames = autocorrelation_time(traces, estimates.rows_of(ratings), models)
    return _in_seconds(frames, ratings.step)
