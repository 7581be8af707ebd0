"""From a PyMC model and any sampler's draws to a fitted model."""

from dataclasses import replace

import numpy as np
import pymc as pm

from bayesord import dims
from bayesord.errors import InputError
from bayesord.fitted.estimates import memory_of, populations_of
from bayesord.fitted.hierarchical import HierarchicalPosterior
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.sampled import SampledModel, Sampler, with_means_of
from bayesord.posterior.arrays import ModelArrays, RatingsModel
from bayesord.posterior.custom import custom_posterior
from bayesord.posterior.evaluating import at_draws, over_draws
from bayesord.posterior.model import HierarchicalModel
from bayesord.posterior.prior import prior_of
from bayesord.posterior.samples import (
    Draws,
    Samples,
    decoded_draws,
    require_free_variables,
    samples_of,
)
from bayesord.posterior.solutions import deal_solutions, shifts_of


def arrays_of(model: pm.Model, given: ModelArrays | None) -> ModelArrays:
    if not isinstance(model, pm.Model):
        raise InputError(f"from_draws takes a PyMC model first, not {type(model).__name__}.")
    arrays = model.arrays if isinstance(model, RatingsModel) else given
    if not isinstance(arrays, ModelArrays):
        raise InputError(
            "This model does not say which ratings it is of. Build it inside `with "
            "model_arrays(ratings).model():`, or pass those arrays to from_draws as arrays=."
        )
    if given is not None and given is not arrays:
        raise InputError(
            "This model was built on other arrays than those given. Leave arrays= out."
        )
    return arrays


def fitted_model(
    model: pm.Model, arrays: ModelArrays, draws: Draws, names: Names, sampler: Sampler | None
) -> tuple[SampledModel, Labelling]:
    samples = samples_of(model, draws)
    if not isinstance(model, HierarchicalModel):
        return custom_posterior(model, arrays, samples, names)
    fitted = _hierarchical(model, samples, sampler)
    labelling = fitted.label(arrays.ratings, names)
    return replace(fitted, study=model.design.transitions.study(arrays, labelling)), labelling


def _hierarchical(
    model: HierarchicalModel, samples: Samples, sampler: Sampler | None
) -> HierarchicalPosterior:
    arrays, options, posterior = model.arrays, model.options, samples.posterior
    lacking = [name for name in model.kept if name not in posterior]
    if lacking or samples.effects is None:
        require_free_variables(model, posterior)
    stats = samples.sample_stats
    # Our own sampler, which alone gives `effects`, has moved its draws already.
    if samples.effects is None and (shifts := shifts_of(model, model.solutions)):
        chains, length = (posterior.sizes[axis] for axis in dims.SAMPLE)
        solution = deal_solutions(chains, length, options.seed)
        stats = stats.assign({dims.SOLUTION: (dims.SAMPLE, solution)})
        posterior = posterior.assign(
            {name: posterior[name] + shift[solution] for name, shift in shifts.items()}
        )
        stale = [term.name for term in model.deterministics if term.name in posterior]
        posterior, lacking = posterior.drop_vars(stale), [*lacking, *stale]
    if lacking:
        computed = over_draws(model, [model[name] for name in lacking], posterior)
        posterior = posterior.merge(
            samples_of(model, dict(zip(lacking, computed, strict=True))).posterior
        )
    if samples.effects is None:
        some = decoded_draws(posterior)
        total = sum(matrices for (matrices,) in at_draws(model, [model.trace_transition], some))
        trace_transition = np.asarray(total)[np.argsort(arrays.order)] / some.sizes[dims.DRAW]
    else:
        trace_transition = samples.effects["trace_transition"].to_numpy()
    estimates = with_means_of(arrays.estimates, posterior)
    # Labels are on the input's grid, so the noise's memory is measured there too.
    memory = memory_of(arrays.ratings, estimates) * options.adjust
    return HierarchicalPosterior(
        estimates=replace(estimates, memory=memory),
        populations=populations_of(arrays.em),
        groups=arrays.groups,
        posterior=posterior,
        sample_stats=stats,
        prior=prior_of(model, samples, posterior),
        trace_transition=trace_transition,
        sampler=sampler,
        additions=model.additions,
        priors={name: str(prior) for name, prior in options.priors.items()},
        sd=options.sd,
        adjust=options.adjust,
        scaling=options.scaling,
        seed=options.seed,
    )
