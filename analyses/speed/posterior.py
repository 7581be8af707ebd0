"""The gradient, the sampler and start-up, against PyTensor's scan, JAX, NumPyro and plain PyMC."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt
from common import bo, case, green

from bayesord import hmm
from bayesord.hmm.chains import sticky
from bayesord.posterior.op import MarginalLikelihood, log_likelihood
from speed.harness import CORES, STATES, process, row, timed

sys.path.append(str(Path(__file__).resolve().parents[2]))
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"


def in_jax(values, rated, mean, sd, transition, initial):
    """The forward recursion for all traces at once; quicker than a vmap of dynamax's filter."""
    import jax
    import jax.numpy as jnp

    density = jnp.where(
        rated.T[..., None], jax.scipy.stats.norm.logpdf(values.T[..., None], mean, sd), 0
    )
    top = jax.lax.stop_gradient(density.max(-1, keepdims=True))

    def step(predicted, evidence):
        joint = predicted * evidence
        total = joint.sum(-1, keepdims=True)
        return ((joint / total)[..., None] * transition).sum(-2), total

    return (jnp.log(jax.lax.scan(step, initial, jnp.exp(density - top))[1]) + top).sum((0, 2))


def gradient():
    import jax

    from models import reference

    jax.config.update("jax_enable_x64", True)
    for states, traces, steps in [
        (3, 480, 160),
        (2, 480, 160),
        (5, 480, 160),
        (7, 480, 160),
        (3, 9000, 14),
        (3, 4, 10_000),
    ]:
        even = np.ones((traces, states))
        models = hmm.Parameters(
            even * np.arange(states),
            even * 0.4,
            np.tile(sticky(states, 0.1), (traces, 1, 1)),
            even / states,
        )
        values = hmm.draw_traces(np.full(traces, steps), models, np.random.default_rng(0))[
            1
        ].reshape(traces, -1)
        arrays = values, np.ones(values.shape, bool), *models

        def compiled(likelihood, arrays=arrays):
            inputs = [pt.tensor(dtype=array.dtype, shape=(None,) * array.ndim) for array in arrays]
            total = likelihood(*inputs).sum()
            function = pytensor.function(
                inputs, [total, *pytensor.grad(total, inputs[2:])], trust_input=True
            )
            return function(*arrays), function

        mine, ours = compiled(partial(log_likelihood, states))
        on_device = jax.device_put(arrays)
        slopes = jax.jit(jax.value_and_grad(lambda *a: in_jax(*a).sum(), (2, 3, 4, 5)))
        scan = compiled(reference.log_likelihood)[1]
        peers = {
            "PyTensor scan": (12, lambda f=scan, a=arrays: f(*a)),
            "JAX": (4, lambda f=slopes, a=on_device: jax.tree.leaves(jax.block_until_ready(f(*a)))),
        }
        seconds = timed(lambda f=ours, a=arrays: f(*a), 30)[0]
        for peer, (target, work) in peers.items():
            theirs, found = timed(work, 10)
            error = max(abs(a - b).max() / abs(b).max() for a, b in zip(found, mine, strict=True))
            yield row(
                "Log-probability and gradient",
                f"{traces:,} traces of {steps:,}, {states} states",
                peer,
                target,
                seconds,
                theirs,
                f"to {error:.0e}",
            )


def sampling():
    whole = case()
    yield _sampling("CASE, 3 states", whole, 3)
    for states in STATES[1:]:
        yield _sampling(
            f"4 raters of CASE, {states} states", whole.select(raters=whole.raters[:4]), states
        )
    yield _sampling("green, 3 states", green(), 3)


def _sampling(name, ratings, states):
    """Seconds for 1,000 effective draws of the slowest level or transition, tuning included."""
    import arviz as az
    import jax
    from numpyro.infer import MCMC, NUTS
    from pymc.sampling.jax import get_jaxified_graph
    from pytensor.link.jax.dispatch import jax_funcify

    jax.config.update("jax_enable_x64", True)
    jax_funcify.register(MarginalLikelihood)(
        lambda op, **_: lambda *arrays: (in_jax(*arrays), *arrays[2:])
    )
    names, settings = ["level_mean", "transition"], {"draws": 600, "tune": 400, "chains": CORES}
    bo.fit_posterior(ratings, states, draws=5, tune=5)
    ours, fit = timed(lambda: bo.fit_posterior(ratings, states, **settings))

    from pymc.model.transform.optimization import freeze_dims_and_data

    model = freeze_dims_and_data(bo.build_model(ratings, states))
    logp = get_jaxified_graph(model.value_vars, [model.logp()])
    outputs = get_jaxified_graph(
        model.value_vars, model.replace_rvs_by_values([model[name] for name in names])
    )
    start = model.initial_point() | {
        "seen_mean": model["mean_estimate"].eval(),
        "seen_log_sd": model["log_sd_estimate"].eval(),
    }
    start = [np.stack([start[variable.name]] * CORES) for variable in model.value_vars]

    def run(tune, draws):
        # Deep trees before its mass matrix is tuned would take most of the peer's time.
        kernel = NUTS(
            potential_fn=lambda point: -logp(*point)[0],
            target_accept_prob=0.9,
            max_tree_depth=(4, 10),
        )
        sampler = MCMC(
            kernel, num_warmup=tune, num_samples=draws, num_chains=CORES, progress_bar=False
        )
        sampler.run(jax.random.key(0), init_params=start)
        return jax.block_until_ready(sampler.get_samples(group_by_chain=True))

    compiling = timed(lambda: run(1, 1), 2)[0]
    theirs, points = timed(lambda: run(settings["tune"], settings["draws"]))
    peer = az.from_dict(
        {
            "posterior": dict(
                zip(names, map(np.array, jax.vmap(jax.vmap(outputs))(*points)), strict=True)
            )
        }
    )
    least = [
        min(az.ess(tree, var_names=names)[name].min().item() for name in names)
        for tree in (fit.tree, peer)
    ]
    mine, other = (tree["posterior"]["level_mean"].to_numpy() for tree in (fit.tree, peer))
    gap = (abs(mine.mean((0, 1)) - other.mean((0, 1))) / mine.std((0, 1))).max()
    return row(
        "Smallest ESS per second",
        name,
        "NumPyro",
        4,
        1000 * ours / least[0],
        1000 * (theirs - compiling) / least[1],
        f"levels to {gap:.2f} SD; ESS {least[0]:.0f} and {least[1]:.0f}",
    )


OPENING = """
import os, sys, nutpie, bayesord as bo
size, states = map(int, sys.argv[1:])
ratings = bo.simulate(size, states=states, seed=size).ratings
def then_exit(*arguments, sample=nutpie.sample, **options):
    sample(*arguments, **options | {"blocking": True, "progress_bar": False})
    os._exit(0)
nutpie.sample = then_exit
"""


def start_up():
    """The script exits at its first draw. The run that is timed has other data than the
    one before."""
    scripts = (
        "bo.fit_posterior(ratings, states, draws=1, tune=2, chains=1)",
        "import pymc as pm; pm.sample(1, tune=2, chains=1, model=bo.build_model(ratings, states))",
    )
    for states in STATES:
        ours, theirs = (
            [process(OPENING + script, size, states)[0] for size in (6, 9)][1] for script in scripts
        )
        yield row(
            "Process start to first draw",
            f"{states} states",
            "pm.sample",
            2,
            ours,
            theirs,
            "the same model",
        )
