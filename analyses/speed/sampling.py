"""Effective draws per second, against NumPyro on the same model."""

from functools import partial

import numpy as np
from common import bo, case, green

from bayesord import dims
from bayesord.fitted.convergence import within_solutions
from bayesord.fitted.sampled import USUAL_SAMPLER
from bayesord.posterior.graphs import initial_point, walk
from bayesord.posterior.op import Inputs, MarginalLikelihood, Outputs
from speed.harness import CORES, STATES, among, loudness, row, timed
from speed.posterior import in_jax

DRAWS, TUNE = 600, 400
MEASURED = ["level_mean", "transition", "coefficient"]


def _op_in_jax(*arrays):
    """JAX differentiates the first output itself, and uses no other."""
    import jax.numpy as jnp

    given = Inputs(*arrays)
    transition = given.transition
    if given.steps.ndim == 3:
        odds = transition * jnp.exp(jnp.einsum("ntc,ncij->tnij", given.steps, given.effects))
        transition = odds / odds.sum(-1, keepdims=True)
    found = in_jax(given.values, given.mean, given.sd, transition, given.initial)
    return [found] * len(Outputs._fields)


def _four_raters():
    whole = case()
    return whole.select(raters=whole.raters[:4])


def sampling(only=""):
    cases = [
        ("CASE, 3 states", case, 3),
        *((f"4 raters of CASE, {states} states", _four_raters, states) for states in STATES[1:]),
        ("green, 3 states", green, 3),
    ]
    for name, make, states in among(cases, only):
        yield _against_numpyro("Smallest ESS per second", name, make(), states=states)


def covariate(only=""):
    cases = [("4 raters of CASE, 3 states", _four_raters), ("CASE, 3 states", case)]
    for name, make in among(cases, only):
        ratings = make()
        formula = {"transitions": "~ loudness", "covariates": loudness(ratings)}
        yield _against_numpyro("The same with a covariate in time", name, ratings, **formula)


def _by_numpyro(model):
    """Its seconds, those of them that go to compiling at every call, and its draws."""
    import jax
    from numpyro.infer import MCMC, NUTS
    from pymc.model.transform.optimization import freeze_dims_and_data
    from pymc.sampling.jax import get_jaxified_graph
    from pytensor.link.jax.dispatch import jax_funcify

    jax.config.update("jax_enable_x64", True)
    jax_funcify.register(MarginalLikelihood)(lambda op, **_: _op_in_jax)
    start = initial_point(model)
    own_logp = walk([model.logp()], start)[0]
    for variable in model.free_RVs:  # PyMC will not copy a model that has initial values.
        model.set_initval(variable, None)
    model = freeze_dims_and_data(model)
    logp = get_jaxified_graph(model.value_vars, [model.logp()])
    outputs = get_jaxified_graph(
        model.value_vars, model.replace_rvs_by_values([model[name] for name in MEASURED])
    )
    by_name = {variable.name: value for variable, value in start.items()}
    start = [by_name[variable.name] for variable in model.value_vars]
    assert np.isclose(logp(*start)[0], own_logp, rtol=1e-9), "The peer has another model."
    start = [np.stack([value] * CORES) for value in start]

    def run(tune, draws):
        # Deep trees before its mass matrix is tuned would take most of the peer's time.
        kernel = NUTS(
            potential_fn=lambda point: -logp(*point)[0],
            target_accept_prob=USUAL_SAMPLER.target_accept,
            max_tree_depth=(4, 10),
        )
        sampler = MCMC(
            kernel, num_warmup=tune, num_samples=draws, num_chains=CORES, progress_bar=False
        )
        sampler.run(jax.random.key(0), init_params=start)
        return jax.block_until_ready(sampler.get_samples(group_by_chain=True))

    compiling = timed(partial(run, 1, 1), 2)[0]
    seconds, points = timed(partial(run, TUNE, DRAWS))
    draws = map(np.array, jax.vmap(jax.vmap(outputs))(*points))
    return seconds, compiling, dict(zip(MEASURED, draws, strict=True))


def _own_draws(fit):
    """Without the shifts of other solutions, which are independent and would flatter the ESS."""
    draws, stats = fit.model.posterior[MEASURED], fit.model.sample_stats
    if dims.SOLUTION in stats:
        draws["transition"] = np.log(draws["transition"])
        for name in MEASURED[1:]:
            draws[name] = within_solutions(draws[name], stats[dims.SOLUTION].to_numpy())
    return {name: draws[name].to_numpy() for name in MEASURED}


def _against_numpyro(work, name, ratings, **options):
    """Seconds for 1,000 effective draws of the slowest quantity, tuning included."""
    import arviz as az

    bo.fit_posterior(ratings, draws=5, tune=5, **options)
    ours, fit = timed(
        lambda: bo.fit_posterior(ratings, draws=DRAWS, tune=TUNE, chains=CORES, **options)
    )
    theirs, compiling, peer = _by_numpyro(bo.build_model(ratings, **options))
    own = _own_draws(fit)
    least = [
        min(ess.min().item() for ess in az.ess(az.from_dict({"posterior": draws})).values())
        for draws in (own, peer)
    ]
    gap = max(
        np.max(abs((own[each] - peer[each]).mean((0, 1))) / own[each].std((0, 1)).clip(1e-6))
        for each in ("level_mean", "coefficient")
    )
    return row(
        work,
        name,
        "NumPyro",
        4,
        1000 * ours / least[0],
        1000 * (theirs - compiling) / least[1],
        f"means to {gap:.2f} SD; ESS {least[0]:.0f} in {ours:.1f} s, "
        f"against {least[1]:.0f} in {theirs - compiling:.1f} s; "
        f"ratio {theirs / least[1] * least[0] / ours:.1f} with the peer's compiling",
    )
