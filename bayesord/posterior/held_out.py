"""How well a model predicts recordings whose ratings it was not sampled with."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.special import logsumexp

from bayesord.errors import InputError
from bayesord.fitted.sampled import Sampler
from bayesord.posterior.arrays import ModelArrays
from bayesord.posterior.distribution import hidden_markov_variables
from bayesord.posterior.nuts import Recorded, sample_model


def held_out_scores(
    model: pm.Model, arrays: ModelArrays, fold: np.ndarray, sampler: Sampler, seed: int
) -> np.ndarray:
    """Each trace's log predictive density in the ratings' units, given its fold.

    `fold` and the result are in the ratings' order. Held-out traces stay in the model with no
    weight, so their groups and covariates apply, and their own effects come from the prior.
    """
    variables = [*model.basic_RVs, *model.potentials]
    terms: Any = model.logp(variables, sum=False)
    traces = [rv for rv in hidden_markov_variables(model) if rv.ndim == 2]
    if len(traces) != 1:
        raise InputError("Each model needs one HiddenMarkov variable with observed=arrays.values.")
    by_trace = terms.pop(variables.index(traces[0]))
    rest = sum(term.sum() for term in terms)
    fold, scores = fold[arrays.order], np.empty(len(fold))
    for number in np.unique(fold):
        held = fold == number
        logp = rest + (by_trace * ~held).sum()
        densities = _at_draws(model, logp, by_trace[np.flatnonzero(held)], sampler, seed)
        scores[held] = logsumexp(densities, axis=0) - np.log(len(densities))
    # The density of a rating is that of the common scale divided by the gain.
    scores -= arrays.rated.sum(1) * np.log(arrays.gain)
    return scores[np.argsort(arrays.order)]


def _at_draws(model: pm.Model, logp: Any, tensor: Any, sampler: Sampler, seed: int) -> np.ndarray:
    """(draws, ...) the tensor at each draw from `logp`."""
    found: dict[tuple[int, int], np.ndarray] = {}

    def take(chain: int, draw: int, values: list[np.ndarray]) -> None:
        found[chain, draw] = values[0].copy()

    jitter, also = getattr(model, "jitter", None), Recorded([tensor], take)
    sample_model(model, sampler, seed, jitter=jitter, keep=[], also=also, logp=logp)
    return np.array([found[place] for place in sorted(found)])
