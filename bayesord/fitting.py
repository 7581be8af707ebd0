"""The three methods, from Ratings to a Fit."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesord.em import paper
from bayesord.em.levels import STARTS, Levels, fit_levels
from bayesord.errors import InputError, require_choice, require_positive
from bayesord.posterior.priors import Prior, with_defaults
from bayesord.progress import progress
from bayesord.ratings import Ratings
from bayesord.results import estimates
from bayesord.results.decoding import DECODERS, Decoder
from bayesord.results.fit import Fit
from bayesord.results.ordering import label_in_order
from bayesord.results.states import state_count, state_names
from bayesord.threads import in_threads

if TYPE_CHECKING:
    import pymc as pm

    from bayesord.posterior.design import Design

type Names = Sequence[str] | None


class CheckWarning(UserWarning):
    """A posterior failed some of its checks."""


def _named(ratings: Ratings, states: int, names: Names, seed: int = 0) -> dict[str, list[str]]:
    if not isinstance(ratings, Ratings):
        raise InputError(f"Expected Ratings, from read_ratings, not {type(ratings).__name__}.")
    if not 0 <= seed < 2**63:
        raise InputError(f"The seed must be a whole number from 0, not {seed}.")
    return state_names(ratings, states, names)


def _finished(
    method: str,
    ratings: Ratings,
    names: dict[str, list[str]],
    parts: dict[str, xr.Dataset],
    **settings: Any,
) -> Fit:
    libraries = ["bayesord", "numpy", "numba"] + ["pymc", "pytensor", "nutpie"] * (
        "posterior" in parts
    )
    settings["versions"] = {name: version(name) for name in libraries}
    if method == "paper":
        state, probabilities = Decoder.of(ratings, parts).decode(settings["decoder"])
    else:
        parts, state, probabilities = label_in_order(ratings, parts)
    return Fit(method, ratings, names, settings, parts, state, probabilities)


def _levels(
    ratings: Ratings, states: int, starts: int, seed: int, step: float = 0
) -> dict[str, Levels]:
    def fit(dimension: str) -> Levels:
        return fit_levels(ratings, dimension, states, starts, seed, step)

    with progress("Finding levels"):
        return dict(zip(ratings.dimensions, in_threads(fit, ratings.dimensions), strict=True))


def fit_em(
    ratings: Ratings, states: int = 3, *, names: Names = None, starts: int = STARTS, seed: int = 0
) -> Fit:
    """Each rater's ordered levels over all their recordings, the best of several `starts`."""
    named = _named(ratings, states, names, seed)
    require_positive("starts", starts)
    fits = _levels(ratings, state_count(named), starts, seed)
    parts = {
        "estimates": estimates.rater_models(fits),
        "population": estimates.populations_dataset(fits),
    }
    return _finished("em", ratings, named, parts, starts=starts, seed=seed)


def fit_paper(
    ratings: Ratings,
    states: int = 3,
    *,
    names: Names = None,
    decoder: str = "viterbi",
    start_means: ArrayLike | None = None,
    start_variances: ArrayLike | None = None,
) -> Fit:
    """The method of Wu et al.: one HMM for each trace, started from a Gaussian mixture.

    Args:
        decoder: "viterbi"; "marginal", the best state for each frame (their Eq. 1); or
            "threshold", their baseline, which ignores transitions.
        start_means, start_variances: replace the mixture, in the ratings' units; one value
            for each state, or a row for each trace.
    """
    named = _named(ratings, states, names)
    require_choice("decoder", decoder, DECODERS)
    states = state_count(named)
    given = None
    if start_means is not None or start_variances is not None:
        given = _given_start(start_means, start_variances, (len(ratings.traces), states))
    found, table = paper.fit_traces(ratings, states, given)
    parts = {"estimates": estimates.models_dataset(table, found, ratings.step)}
    return _finished("paper", ratings, named, parts, decoder=decoder)


def _given_start(
    means: Any, variances: Any, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    try:
        mean, variance = (
            np.broadcast_to(np.asarray(part, float), shape) for part in (means, variances)
        )
        if np.isfinite(mean).all() and (variance > 0).all():
            return mean, np.sqrt(variance)
    except ValueError:
        pass
    raise InputError(f"Give both start_means and positive start_variances, {shape[1]} of each.")


def _design(
    ratings: Ratings,
    states: int,
    groups: Mapping[str, str] | None,
    step: float | None,
    sd: str,
    adjust: bool,
    scaling: tuple[float, float] | None,
    seed: int,
) -> "Design":
    from bayesord.posterior.design import Design

    require_choice("sd", sd, ["shared", "state"])
    require_positive("The step", 1.0 if step is None else step)
    group = ratings.groups(groups)
    fits = _levels(ratings, states, STARTS, seed, step or 1.0)
    if sd == "state":
        fits = {name: levels.with_own_sds() for name, levels in fits.items()}
    if scaling is not None:
        require_positive("The scaling's unit", scaling[1])
        fits = {name: levels.on_scale(*scaling) for name, levels in fits.items()}
    with progress("Measuring how firm the levels are"):
        return Design.of(ratings, fits, group, adjust, seed)


def build_model(
    ratings: Ratings,
    states: int = 3,
    *,
    groups: Mapping[str, str] | None = None,
    step: float | None = None,
    priors: Mapping[str, Prior] | None = None,
    sd: str = "shared",
    adjust: bool = True,
    scaling: tuple[float, float] | None = None,
    seed: int = 0,
) -> "pm.Model":
    """The hierarchical HMM as an ordinary PyMC model. Arguments are those of `fit_posterior`."""
    from bayesord.posterior.model import hierarchical_model

    states, chosen = state_count(_named(ratings, states, None, seed)), with_defaults(priors)
    return hierarchical_model(
        _design(ratings, states, groups, step, sd, adjust, scaling, seed), chosen
    )


def fit_posterior(
    ratings: Ratings,
    states: int = 3,
    *,
    names: Names = None,
    groups: Mapping[str, str] | None = None,
    step: float | None = None,
    priors: Mapping[str, Prior] | None = None,
    sd: str = "shared",
    adjust: bool = True,
    scaling: tuple[float, float] | None = None,
    draws: int = 1000,
    tune: int = 400,
    chains: int = 4,
    target_accept: float = 0.9,
    max_depth: int = 10,
    seed: int = 0,
) -> Fit:
    """Sample the hierarchical HMM. Failed checks raise a CheckWarning.

    Args:
        groups: a group for each recording, or for the source of its turns.
        step: the model's time step in seconds; 1, or the data's own if that is longer.
        priors: replacements for any of `default_priors()`, by name.
        sd: "shared", one SD for each rater, or "state", one for each of their states.
        adjust: allow for frames not being independent. False gives the plain posterior.
        scaling: a fixed centre and unit for all raters, in place of those found from the data.
    """
    named, chosen = _named(ratings, states, names, seed), with_defaults(priors)
    sampler = {
        "draws": draws,
        "tune": tune,
        "chains": chains,
        "target_accept": target_accept,
        "max_depth": max_depth,
    }
    for name, number in (sampler | {"1 - target_accept": 1 - target_accept}).items():
        require_positive(name, number)
    design = _design(ratings, state_count(named), groups, step, sd, adjust, scaling, seed)

    from bayesord.posterior.sampling import sample

    parts = sample(design, chosen, draws, tune, chains, target_accept, max_depth, seed)
    models = estimates.rater_models(design.fits)
    for name in estimates.PARAMETERS:
        models[name].values = estimates.draws_of(parts["posterior"], models, name).mean(0)
    # Labels are on the input's grid, so the noise's memory is measured there too.
    models["memory"] = "model", estimates.memory_of(ratings, models) * adjust
    parts |= {"estimates": models, "population": estimates.populations_dataset(design.fits)}
    fit = _finished(
        "posterior",
        ratings,
        named,
        parts,
        groups={
            str(name): str(group) for name, group in ({} if groups is None else groups).items()
        },
        priors={name: str(prior) for name, prior in chosen.items()},
        sd=sd,
        adjust=adjust,
        scaling=scaling and list(scaling),
        seed=seed,
        **sampler,
    )
    checks = fit.checks()
    if len(failed := checks[~checks["passed"]]):
        lines = (failed["check"] + ": " + failed["message"] + " " + failed["advice"]).tolist()
        warnings.warn("\n".join(["Some checks failed.", *lines]), CheckWarning, stacklevel=2)
    return fit
