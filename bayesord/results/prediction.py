"""Parameters for other ratings: known raters keep theirs, new ones start from the population."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayesord.em.levels import LEVEL_SPREAD, Levels, fit_newcomers
from bayesord.em.sample import Sample
from bayesord.errors import InputError, listed, require_choice
from bayesord.hmm import expectations
from bayesord.hmm.chains import normalised, restep
from bayesord.ratings import Ratings
from bayesord.results.estimates import model_keys, model_of_trace, population_of, rater_models

if TYPE_CHECKING:
    from bayesord.results.fit import Fit

CARRIED = ("population", "posterior", "sample_stats")


def extend(fit: Fit, ratings: Ratings) -> tuple[Ratings, dict[str, xr.Dataset]]:
    """The ratings in the fit's terms, and the parts of a Fit for them."""
    if fit.method == "paper":
        raise InputError(
            "The paper's method has a model for each trace: call fit_paper on the new ratings."
        )
    ratings = _in_terms_of(fit, ratings)
    estimates, seed = fit.parts["estimates"], fit.settings["seed"]
    model = model_of_trace(estimates, ratings)
    parts = {name: fit.parts[name] for name in CARRIED if name in fit.parts}
    pieces = [estimates.isel(model=np.unique(model[model >= 0]))]
    newcomers = {}
    if (model < 0).any():
        new = ratings.take(np.flatnonzero(model < 0))
        for dimension in new.dimensions:
            sample = Sample.of(new, dimension).at_step(fit.step)
            known = _known_traces(fit, ratings, dimension, set(sample.recording))
            population = population_of(parts["population"], dimension)
            newcomers[dimension] = fit_newcomers(sample, population, known, seed)
        added = rater_models(newcomers)
        if ratings.spans is None:
            added["transition"].values = restep(added["transition"].values, fit.step / added.step)
        pieces.append(added.assign(status="new rater: " + added["status"].astype(object)))
    parts["estimates"] = xr.concat(pieces, "model")
    if "posterior" in parts:
        posterior = parts["posterior"].reindex(rater=ratings.raters).copy(deep=True)
        for dimension, levels in newcomers.items():
            _draw_newcomers(posterior, dimension, levels, fit.step, seed)
        parts["posterior"] = posterior.dropna("rater", how="all", subset=["level_mean"])
    return ratings, parts


def _in_terms_of(fit: Fit, ratings: Ratings) -> Ratings:
    if not isinstance(ratings, Ratings):
        raise InputError(f"Expected Ratings, from read_ratings, not {type(ratings).__name__}.")
    old = fit.ratings
    if (ratings.spans is None, ratings.relative) != (old.spans is None, old.relative):
        raise InputError(
            "The fit and the new ratings must be of one kind: traces, relative traces or segments."
        )
    values, scales, categories = ratings.values, dict(ratings.scales), dict(ratings.categories)
    for dimension in ratings.dimensions:
        require_choice("fitted dimension", dimension, fit.names)
        if (
            dimension in old.stated
            and dimension in ratings.stated
            and old.scales[dimension] != ratings.scales[dimension]
        ):
            raise InputError(
                f"The fit's {dimension} has the scale {old.scales[dimension]}, and these "
                f"ratings have {ratings.scales[dimension]}."
            )
        known = [word.casefold() for word in old.categories.get(dimension, ())]
        words = [word.casefold() for word in ratings.categories.get(dimension, ())]
        numbered = [word.lstrip("-").isdigit() for word in known + words]
        if old.keeps_categories(dimension, fit.states) or not all(numbered):
            if not words or not set(words) <= set(known):
                raise InputError(
                    f"The fit's {dimension} has the categories {listed(known) or 'none'}, "
                    f"not {listed(words) or 'numbers'}."
                )
            frames = ratings.dimension_rows(dimension)[1]
            ranks = old.scales[dimension][0] + np.array([*map(known.index, words), np.nan])
            code = np.nan_to_num(values[frames] - ratings.scales[dimension][0], nan=-1).astype(int)
            values = np.concatenate([values[: frames.start], ranks[code], values[frames.stop :]])
            scales[dimension], categories[dimension] = (
                old.scales[dimension],
                old.categories[dimension],
            )
        else:
            ends = (*scales[dimension], *old.scales[dimension])
            scales[dimension] = min(ends), max(ends)
            categories.pop(dimension, None)
    return replace(ratings, values=values, scales=scales, categories=categories)


def _known_traces(
    fit: Fit, ratings: Ratings, dimension: str, recordings: set[str]
) -> Sample | None:
    """Known raters' traces of these recordings on the common scale, from the new
    ratings or the fit's."""
    estimates = fit.parts["estimates"]
    for source in ratings, fit.ratings:
        traces = source.traces
        wanted = (traces["dimension"] == dimension) & traces["recording"].isin(recordings)
        if len(rows := np.flatnonzero(wanted & (model_of_trace(estimates, source) >= 0))):
            sample = Sample.of(source.take(rows), dimension)
            scaling = model_keys(estimates).assign(
                offset=estimates["offset"], gain=estimates["gain"]
            )
            own = scaling[scaling["dimension"] == dimension].set_index("rater").loc[sample.raters]
            return sample.rescaled(own["offset"].to_numpy(), own["gain"].to_numpy())
    return None


def _draw_newcomers(
    posterior: xr.Dataset, dimension: str, levels: Levels, step: float, seed: int
) -> None:
    """Fill in new raters' draws: the population's draws, each updated by their own data."""
    from bayesord.em.uncertainty import standard_errors

    rng, sample, estimate = np.random.default_rng(seed), levels.sample, levels.parameters
    errors, own = standard_errors(levels, seed), posterior.sel(dimension=dimension)
    shape = (posterior.sizes["chain"], posterior.sizes["draw"], *estimate.mean.shape)
    usual = own["population_level"].to_numpy()[:, :, None]
    trust = LEVEL_SPREAD**2 / (LEVEL_SPREAD**2 + errors.mean**2)
    mean = rng.normal(usual + trust * (estimate.mean - usual), np.sqrt(trust) * errors.mean)
    mean = np.sort(np.where(levels.population.pinned, estimate.mean, mean))
    sd = estimate.sd * np.exp(rng.normal(size=(*shape[:-1], 1)) * errors.log_sd)

    # Each rate has a gamma prior with the population's mean and the raters' spread.
    moves = np.zeros(estimate.transition.shape)
    np.add.at(moves, sample.rater, expectations(sample.traces, estimate.take(sample.rater)).moves)
    stays = np.einsum("rii->ri", moves)[..., None] * (
        sample.step / step if sample.spans is None else 1
    )
    typical = own["population_transition"].to_numpy()[:, :, None]
    odds = typical / np.einsum("...ii->...i", typical)[..., None]
    strength = own["rater_scale"].to_numpy()[..., None, None, None] ** -2.0
    rates = rng.gamma(strength + moves, 1 / (strength / odds + stays)) + 1e-12
    at = {"dimension": dimension, "rater": sample.raters}
    posterior["transition"].loc[at] = normalised(np.where(np.eye(shape[-1], dtype=bool), 1, rates))
    posterior["level_mean"].loc[at] = levels.offset[:, None] + levels.gain[:, None] * mean
    posterior["level_sd"].loc[at] = levels.gain[:, None] * sd
