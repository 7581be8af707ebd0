"""From Ratings to a Fit: the three methods, and the steps of the posterior one by one."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayesord.em import paper
from bayesord.em.levels import STARTS, Levels, fit_levels
from bayesord.errors import InputError, require_choice, require_positive, require_seed
from bayesord.fitted import estimates
from bayesord.fitted.decoding import RULES
from bayesord.fitted.em import EMModel
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.model import FittedModel
from bayesord.fitted.paper import PaperModel
from bayesord.fitted.sampled import USUAL_SAMPLER, Sampler
from bayesord.limits import require_few_draws, require_room
from bayesord.priors import Prior, with_defaults
from bayesord.progress import progress
from bayesord.ratings import Ratings
from bayesord.results.fit import Fit
from bayesord.results.states import state_count, state_names
from bayesord.results.training import Training, require_ratings
from bayesord.study.covariates import Source
from bayesord.study.matrix import Request
from bayesord.threads import in_threads

# PyMC takes seconds to import, so posterior/ is imported only by the functions that need it.
if TYPE_CHECKING:
    import pymc as pm

    from bayesord.posterior.arrays import ModelArrays
    from bayesord.posterior.model import HierarchicalModel
    from bayesord.posterior.samples import Draws

type Labels = Sequence[str] | None

USUAL_STEP = 1.0  # Seconds. Faster frames add little, because a hand takes that long to move.
# Errors add up over parameters, so with many of them even the lower rate means small steps,
# and the higher one only doubles their number.
ACCEPT_FOR_MANY, MANY_PARAMETERS = 0.8, 10_000
# Each rater adds R-hats to check, and the largest of thousands would pass its limit by chance.
DRAWS_FOR_CROWD, CROWD = 1500, 100  # raters times dimensions


class CheckWarning(UserWarning):
    """A posterior failed some of its checks."""


def _named(ratings: Ratings, states: int, names: Labels, seed: int = 0) -> Names:
    """Each dimension's labels, once the arguments that all methods share have been checked."""
    require_ratings(ratings)
    require_seed(seed)
    named = state_names(ratings, states, names)
    require_room(len(ratings.values), states)
    return named


def _as_fit(model: FittedModel, labelling: Labelling, *libraries: str) -> Fit:
    return Fit(
        fitted=model,
        training=Training.of(labelling.ratings, labelling.names),
        labelling=labelling,
        versions={name: version(name) for name in ("bayesord", "numpy", "numba", *libraries)},
    )


def _levels(
    ratings: Ratings, states: int, starts: int, seed: int, step: float = 0
) -> dict[str, Levels]:
    def fit(dimension: str) -> Levels:
        return fit_levels(ratings, dimension, states, starts, seed, step)

    with progress("Finding levels"):
        return dict(zip(ratings.dimensions, in_threads(fit, ratings.dimensions), strict=True))


def fit_em(
    ratings: Ratings, states: int = 3, *, names: Labels = None, starts: int = STARTS, seed: int = 0
) -> Fit:
    """Each rater's ordered levels over all their recordings, the best of several `starts`."""
    named = _named(ratings, states, names, seed)
    require_positive("starts", starts)
    fits = _levels(ratings, state_count(named), starts, seed)
    model = EMModel(
        estimates=estimates.of_raters(fits),
        populations=estimates.populations_of(fits),
        starts=starts,
        seed=seed,
    )
    return _as_fit(model, model.label(ratings, named))


def fit_paper(
    ratings: Ratings,
    states: int = 3,
    *,
    names: Labels = None,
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
    require_choice("decoder", decoder, RULES)
    states = state_count(named)
    given = None
    if start_means is not None or start_variances is not None:
        given = _given_start(start_means, start_variances, (len(ratings.traces), states))
    model = PaperModel.of(*paper.fit_traces(ratings, states, given), ratings.step)
    return _as_fit(model, model.label(ratings, named, decoder))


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


def model_arrays(
    ratings: Ratings,
    states: int = 3,
    *,
    groups: Mapping[str, str] | None = None,
    step: float | None = None,
    sd: str = "shared",
    scaling: tuple[float, float] | None = None,
    seed: int = 0,
) -> "ModelArrays":
    """Padded values, their mask, indices and EM's starts, for a model of your own.

    Arguments are those of `fit_posterior`; `scaling=(0, 1)` leaves values in the ratings' units.
    """
    states = state_count(_named(ratings, states, None, seed))
    require_choice("sd", sd, ["shared", "state"])
    require_positive("The step", USUAL_STEP if step is None else step)
    groups = {str(name): str(group) for name, group in ({} if groups is None else groups).items()}
    ratings.groups(groups)
    fits = _levels(ratings, states, STARTS, seed, step or USUAL_STEP)
    if sd == "state":
        fits = {name: levels.with_own_sds() for name, levels in fits.items()}
    if scaling is not None:
        require_positive("The scaling's unit", scaling[1])
        fits = {name: levels.on_scale(*scaling) for name, levels in fits.items()}

    from bayesord.posterior.arrays import ModelArrays

    return ModelArrays.of(ratings, groups, fits)


def build_model(
    ratings: Ratings,
    states: int = 3,
    *,
    groups: Mapping[str, str] | None = None,
    rater_groups: Mapping[str, str] | None = None,
    transitions: str | None = None,
    covariates: Source | Sequence[Source] | None = None,
    step: float | None = None,
    priors: Mapping[str, Prior] | None = None,
    sd: str = "shared",
    adjust: bool = True,
    scaling: tuple[float, float] | None = None,
    seed: int = 0,
) -> "HierarchicalModel":
    """The hierarchical HMM as an ordinary PyMC model, which starts from EM's estimates.

    Arguments are those of `fit_posterior`. Add to it if you wish, sample it, and call `from_draws`.
    """
    chosen, asked = with_defaults(priors), Request.of(transitions, covariates, rater_groups)
    arrays = model_arrays(
        ratings, states, groups=groups, step=step, sd=sd, scaling=scaling, seed=seed
    )

    from bayesord.posterior.design import Design
    from bayesord.posterior.model import HierarchicalModel, Options

    with progress("Measuring the levels' errors"):
        design = Design.of(arrays, asked, chosen, adjust, seed)
    options = Options(priors=chosen, sd=sd, adjust=adjust, scaling=scaling, seed=seed)
    return HierarchicalModel(arrays, design, options)


def from_draws(
    model: "pm.Model",
    draws: "Draws",
    *,
    names: Labels = None,
    arrays: "ModelArrays | None" = None,
    sampler: Sampler | None = None,
) -> Fit:
    """A whole Fit from any sampler's draws. Failed checks raise a CheckWarning.

    Args:
        model: from `build_model`, with or without additions; or your own, in which one
            `HiddenMarkov` variable observes the values of `model_arrays`.
        draws: what `pm.sample` returns, or a Dataset or dict of (chain, draw, ...) arrays that
            has each free variable.
        arrays: needed only if the model came from neither `build_model` nor `arrays.model()`.
        sampler: how `fit_posterior` drew them, for the record.
    """
    from bayesord.posterior.draws import arrays_of, fitted_model

    arrays = arrays_of(model, arrays)
    named = _named(arrays.ratings, arrays.states, names)
    fitted, labelling = fitted_model(model, arrays, draws, named, sampler)
    fit = _as_fit(fitted, labelling, "pymc", "pytensor", *["nutpie"] * (sampler is not None))
    checks = fit.checks()
    if len(failed := checks[~checks["passed"] & ~checks["finding"]]):
        lines = (failed["check"] + ": " + failed["message"] + " " + failed["advice"]).tolist()
        warnings.warn(
            "\n".join(["Some checks failed.", *lines]),
            CheckWarning,
            skip_file_prefixes=(str(Path(__file__).parent),),
        )
    return fit


def fit_posterior(
    ratings: Ratings,
    states: int = 3,
    *,
    names: Labels = None,
    groups: Mapping[str, str] | None = None,
    rater_groups: Mapping[str, str] | None = None,
    transitions: str | None = None,
    covariates: Source | Sequence[Source] | None = None,
    step: float | None = None,
    priors: Mapping[str, Prior] | None = None,
    sd: str = "shared",
    adjust: bool = True,
    scaling: tuple[float, float] | None = None,
    draws: int | None = None,
    tune: int = USUAL_SAMPLER.tune,
    chains: int = USUAL_SAMPLER.chains,
    target_accept: float | None = None,
    max_depth: int = USUAL_SAMPLER.max_depth,
    seed: int = 0,
) -> Fit:
    """Sample the hierarchical HMM. Failed checks raise a CheckWarning.

    Args:
        groups: a group for each recording, or for the source of its turns.
        rater_groups: a group for each rater.
        transitions: a formula for the log odds of each move, such as "~ condition * loudness".
            It can name `group`, `rater_group`, `time` and any column of the covariates.
        covariates: DataFrames or files. Each one's key columns say what it varies over:
            `recording`, `rater`, both, or either with `time` in seconds.
        step: the model's time step in seconds; 1, or the data's own if that is longer.
        priors: replacements for any of `default_priors()`, by name.
        sd: "shared", one SD for each rater, or "state", one for each of their states.
        adjust: allow for frames not being independent. False gives the plain posterior.
        scaling: a fixed centre and unit for all raters, in place of those found from the data.
        draws: for each chain; 1,000, or 1,500 if raters times dimensions is over 100.
        target_accept: as in PyMC; 0.9, or 0.8 for a model of over 10,000 parameters.
    """
    named = _named(ratings, states, names, seed)
    if draws is None:
        crowd = len(ratings.raters) * len(ratings.dimensions) > CROWD
        draws = DRAWS_FOR_CROWD if crowd else USUAL_SAMPLER.draws
    accept = USUAL_SAMPLER.target_accept if target_accept is None else target_accept
    sampler = Sampler(draws, tune, chains, accept, max_depth).checked()
    require_few_draws(chains, draws, tune)
    model = build_model(
        ratings,
        states,
        groups=groups,
        rater_groups=rater_groups,
        transitions=transitions,
        covariates=covariates,
        step=step,
        priors=priors,
        sd=sd,
        adjust=adjust,
        scaling=scaling,
        seed=seed,
    )

    from bayesord.posterior.sampling import sample

    if target_accept is None and model.design.transitions.size > MANY_PARAMETERS:
        sampler = sampler._replace(target_accept=ACCEPT_FOR_MANY)
    # Where every dimension keeps its categories as labels, there may be fewer states than names.
    names = names if state_count(named) == states else None
    return from_draws(model, sample(model, sampler, seed), names=names, sampler=sampler)
