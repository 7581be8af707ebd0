"""The gradient and start-up, against PyTensor's scan, JAX and plain PyMC."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy.stats import norm

from bayesord import hmm
from bayesord.hmm.chains import sticky
from bayesord.posterior.op import log_likelihood
from bayesord.posterior.tape import Runner, record
from speed.harness import CORES, STATES, among, in_turn, process, row

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"


def _evidence_in_jax(log_evidence, transition, initial):
    """The forward recursion for all traces at once; quicker than a vmap of dynamax's filter.

    Time is the first axis of the evidence, and of the transitions if they vary.
    """
    import jax
    import jax.numpy as jnp

    top = jax.lax.stop_gradient(log_evidence.max(-1, keepdims=True))

    def step(predicted, frame):
        evidence, matrix = frame
        joint = predicted * evidence
        total = joint.sum(-1, keepdims=True)
        return ((joint / total)[..., None] * (transition if matrix is None else matrix)).sum(
            -2
        ), total

    frames = jnp.exp(log_evidence - top), transition if transition.ndim == 4 else None
    return (jnp.log(jax.lax.scan(step, initial, frames)[1]) + top).sum((0, 2))


def in_jax(values, mean, sd, transition, initial):
    """For Gaussians. NaN is a frame with no rating."""
    import jax
    import jax.numpy as jnp

    values = values.T[..., None]
    density = jax.scipy.stats.norm.logpdf(jnp.nan_to_num(values), mean, sd)
    return _evidence_in_jax(jnp.where(jnp.isnan(values), 0, density), transition, initial)


def _simulated_cases(only):
    """Each case's name, values (traces, steps) and models."""
    sizes = [(states, 480, 160) for states in STATES] + [(3, 9000, 14), (3, 4, 10_000)]
    cases = [
        (f"{traces:,} traces of {steps:,}, {k} states", k, traces, steps)
        for k, traces, steps in sizes
    ]
    for name, states, traces, steps in among(cases, only):
        even = np.ones((traces, states))
        moves = np.tile(sticky(states, 0.1), (traces, 1, 1))
        models = hmm.Parameters(even * np.arange(states), even * 0.4, moves, even / states)
        values = hmm.draw_traces(np.full(traces, steps), models, np.random.default_rng(0))[1]
        yield name, values.reshape(traces, -1), models


def _value_and_slopes(likelihood, arrays):
    """Symbolic inputs, then the total and its slope in each."""
    inputs = [pt.tensor(shape=(None,) * array.ndim) for array in arrays]
    total = likelihood(*inputs).sum()
    return inputs, [total, *pytensor.grad(total, inputs)]


def _as_sampled(likelihood, arrays):
    """The function that our sampler would call, with its inputs in place as JAX's are."""
    inputs, outputs = _value_and_slopes(likelihood, arrays)
    runner = Runner(record(dict(zip(inputs, arrays, strict=True)), outputs))
    runner.inputs[:] = np.concatenate([array.ravel() for array in arrays])
    return runner


def _jitted(likelihood, arrays):
    import jax

    jax.config.update("jax_enable_x64", True)
    slopes = jax.jit(jax.value_and_grad(lambda parts: likelihood(*parts).sum()))
    on_device = jax.device_put(tuple(arrays))
    return lambda: jax.tree.leaves(jax.block_until_ready(slopes(on_device)))


def _gradient_row(work, name, peer, target, ours, theirs, our_layout=np.asarray):
    pairs = zip(map(our_layout, theirs()), ours(), strict=True)
    error = max(abs(found - mine).max() / abs(mine).max() for found, mine in pairs)
    return row(work, name, peer, target, *in_turn([ours, theirs], 20), f"to {error:.0e}")


def gradient(only=""):
    from plain_pymc import log_likelihood as in_scan

    for name, values, models in _simulated_cases(only):
        rated, states = np.ones(values.shape, bool), models.mean.shape[1]
        ours = _as_sampled(partial(log_likelihood, states, values, rated), models)
        graph = _value_and_slopes(partial(in_scan, *map(pytensor.shared, (values, rated))), models)
        peers = {
            "PyTensor scan": (12, partial(pytensor.function(*graph, trust_input=True), *models)),
            "JAX": (4, _jitted(partial(in_jax, values), models)),
        }
        for peer, (target, theirs) in peers.items():
            yield _gradient_row("Log-probability and gradient", name, peer, target, ours, theirs)


def general_gradient(only=""):
    """From log-evidence. Each side has its arrays in the order of axes that suits it."""

    def swapped(array):
        by_frame = array.ndim > 2 and array.shape[:2] in (values.shape, values.shape[::-1])
        return np.ascontiguousarray(array.swapaxes(0, 1)) if by_frame else np.asarray(array)

    def likelihood(evidence, *chain):
        rated = np.ones(values.shape, bool)
        return log_likelihood(models.mean.shape[1], evidence, rated, None, None, *chain)

    for name, values, models in _simulated_cases(only):
        evidence = norm.logpdf(values[..., None], models.mean[:, None], models.sd[:, None])
        by_step = models.transition[:, None].repeat(values.shape[1], 1)
        for work, transition in ("fixed", models.transition), ("per-step", by_step):
            arrays = evidence, transition, models.initial
            ours = _as_sampled(likelihood, arrays)
            theirs = _jitted(_evidence_in_jax, map(swapped, arrays))
            yield _gradient_row(
                f"Any emission, {work} transitions", name, "JAX", 4, ours, theirs, swapped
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


def start_up(only=""):
    """The script exits at its first draw. The run that is timed has other data than the
    one before."""
    scripts = (
        "bo.fit_posterior(ratings, states, draws=1, tune=2, chains=1)",
        "import pymc as pm; pm.sample(1, tune=2, chains=1, model=bo.build_model(ratings, states))",
    )
    for name, states in among([(f"{states} states", states) for states in STATES], only):
        ours, theirs = (
            [process(OPENING + script, size, states)[0] for size in (6, 9)][1] for script in scripts
        )
        yield row(
            "Process start to first draw",
            name,
            "pm.sample",
            2,
            ours,
            theirs,
            "the same model",
        )
