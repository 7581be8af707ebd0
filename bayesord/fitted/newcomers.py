"""Parameters for raters whom a fit has not met. They start from the population's."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayesord import dims
from bayesord.em.data import DimensionData
from bayesord.em.levels import LEVEL_SPREAD, Levels, fit_newcomers
from bayesord.em.uncertainty import resample
from bayesord.fitted.estimates import Estimates, Populations, of_raters
from bayesord.hmm import expectations
from bayesord.hmm.chains import normalised
from bayesord.ratings import Ratings

LEAST_SCALE = 1e-6  # Raters who differ by this little are alike, and 1 / scale**2 is still finite.
LEAST_RATE = 1e-12  # A gamma draw can underflow to 0, whose logarithm comparisons would take.


def fit(
    ratings: Ratings,
    earlier: Ratings | None,
    estimates: Estimates,
    populations: Populations,
    seed: int,
) -> dict[str, Levels]:
    """For each dimension, EM's fit of the raters who have no row in `estimates`."""
    rows = np.flatnonzero(estimates.rows_of(ratings) < 0)
    if not len(rows):
        return {}
    new, fits = ratings.take(rows), {}
    sources = [ratings] if earlier is None else [ratings, earlier]
    for dimension in new.dimensions:
        data = DimensionData.of(new, dimension).at_step(estimates.step)
        known = _known_traces(estimates, sources, dimension, set(data.recording))
        fits[dimension] = fit_newcomers(data, populations[dimension], known, seed)
    return fits


def _known_traces(
    estimates: Estimates, sources: list[Ratings], dimension: str, recordings: set[str]
) -> DimensionData | None:
    """Known raters' traces of these recordings on the common scale, from the first source
    that has any."""
    for source in sources:
        traces = source.traces
        wanted = (traces[dims.DIMENSION] == dimension) & traces[dims.RECORDING].isin(recordings)
        if len(chosen := np.flatnonzero(wanted & (estimates.rows_of(source) >= 0))):
            known = source.take(chosen)
            data = DimensionData.of(known, dimension)
            rows = estimates.rows_of(known)[np.unique(data.rater, return_index=True)[1]]
            return data.rescaled(estimates.offset[rows], estimates.gain[rows])
    return None


def added(estimates: Estimates, fits: dict[str, Levels]) -> Estimates:
    """The estimates with a row for each new rater."""
    if not fits:
        return estimates
    new = of_raters(fits)
    parameters = new.parameters
    if next(iter(fits.values())).data.spans is None:
        parameters = parameters.restepped(estimates.step / new.step)
    return estimates.joined(replace(new, parameters=parameters, status="new rater: " + new.status))


def with_draws(
    posterior: xr.Dataset, fits: dict[str, Levels], step: float, seed: int
) -> xr.Dataset:
    """The posterior with draws for new raters: the population's, updated by their own data."""
    if not fits:
        return posterior
    new = (rater for levels in fits.values() for rater in levels.data.raters)
    raters = dict.fromkeys([*posterior[dims.RATER].to_numpy().tolist(), *new])
    posterior = posterior.reindex({dims.RATER: list(raters)}).copy(deep=True)
    for dimension, levels in fits.items():
        rng, population = np.random.default_rng(seed), posterior.sel({dims.DIMENSION: dimension})
        at = {dims.DIMENSION: dimension, dims.RATER: levels.data.raters}
        mean, sd = _level_draws(population, levels, rng, seed)
        posterior["level_mean"].loc[at] = levels.offset[:, None] + levels.gain[:, None] * mean
        posterior["level_sd"].loc[at] = levels.gain[:, None] * sd
        posterior["transition"].loc[at] = _transition_draws(population, levels, step, rng)
    return posterior


def _level_draws(
    population: xr.Dataset, levels: Levels, rng: np.random.Generator, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Means and SDs on the common scale, by the normal update of a population's level.

    With w = spread**2 / (spread**2 + error**2), a level is drawn from
    Normal(usual + w * (estimate - usual), sqrt(w) * error).
    """
    estimate, errors = levels.parameters, resample(levels, seed)
    typical = population["population_level"].to_numpy()[:, :, None]
    usual = (typical - levels.population.offset) / levels.population.gain
    weight = LEVEL_SPREAD**2 / (LEVEL_SPREAD**2 + errors.mean_error**2)
    mean = rng.normal(usual + weight * (estimate.mean - usual), np.sqrt(weight) * errors.mean_error)
    mean = np.sort(np.where(levels.population.pinned, estimate.mean, mean))
    return mean, estimate.sd * np.exp(rng.normal(size=(*mean.shape[:-1], 1)) * errors.log_sd_error)


def _transition_draws(
    population: xr.Dataset, levels: Levels, step: float, rng: np.random.Generator
) -> np.ndarray:
    """Matrices by the gamma update of each move's odds against staying.

    The prior has the population's odds as its mean and shape a = 1 / rater_scale**2, so the
    odds are drawn from Gamma(shape a + moves, rate a / usual odds + stays).
    """
    data, estimate = levels.data, levels.parameters
    moves = np.zeros(estimate.transition.shape)
    np.add.at(moves, data.rater, expectations(data.traces, estimate.take(data.rater)).moves)
    in_model_steps = data.step / step if data.spans is None else 1
    stays = np.einsum("rii->ri", moves)[..., None] * in_model_steps
    typical = population["population_transition"].to_numpy()[:, :, None]
    usual = typical / np.einsum("...ii->...i", typical)[..., None]
    scale = population["rater_scale"].to_numpy()[..., None, None, None]
    shape = np.maximum(scale, LEAST_SCALE) ** -2.0
    odds = rng.gamma(shape + moves, 1 / (shape / usual + stays)) + LEAST_RATE
    return normalised(np.where(np.eye(moves.shape[-1], dtype=bool), 1, odds))
