"""Tapes against PyTensor's own evaluation, and the sampler that runs them."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import stats

import bayesord as bo
from bayesord.fitted.sampled import Sampler
from bayesord.hmm.forward_backward import BLOCK
from bayesord.posterior.graphs import initial_point, plain_logp, walk
from bayesord.posterior.nuts import density_tape, sample_model
from bayesord.posterior.op import log_likelihood
from bayesord.posterior.tape import Runner, record
from bayesord.posterior.tape.calls import hidden_markov
from bayesord.posterior.tape.passes import PIECE
from bayesord.threads import set_threads

PLAIN = pytensor.compile.mode.Mode("py", None)
ROWS = np.array([3, 0, 3, 10, 7])
NATIVE = {
    "arithmetic": lambda x, y: (x * y - 2 / (1 + x**2)) / -pt.exp(y) + x**3 + abs(x) ** y,
    "functions": lambda x, y: pt.sqrt(pt.log1p(pt.sqr(x))) + pt.log(pt.sigmoid(y)) + pt.expm1(x),
    "choices": lambda x, y: pt.where(
        (x > 0) & ~(y <= 0) | (x < -1), pt.maximum(x, y), x.clip(-1, 0)
    ),
    "softmax": lambda x, y: pt.special.softmax(x * y, axis=-1) + pt.softplus(x),
    "sums": lambda x, y: x.sum(0) * y.sum() + x.mean(1, keepdims=True) + x.max(0) + x.min(),
    "indexing": lambda x, y: pt.concatenate([x[ROWS, ::-1].T.ravel(), y[1:], [1.5], x[ROWS, 1]]),
    "updates": lambda x, y: x[ROWS].inc(y * x[:5])[2:4, 1].set(y[0])[ROWS[1:2]].set(7.0),
    "products": lambda x, y: np.eye(4, 11, 1) @ x + (x.T @ x) @ y,
    "unchanged": lambda x, y: x + 0 * y[:0].sum(),
}


def agree(tape, inputs, outputs, values):
    found = Runner(tape)(np.concatenate([value.ravel() for value in values]))
    expected = pytensor.function(inputs, outputs, mode=PLAIN, on_unused_input="ignore")(*values)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", [*NATIVE, "in Python"])
def test_values_and_gradients_at_a_point_that_was_not_recorded(name):
    rng = np.random.default_rng(0)
    inputs = pt.matrix(), pt.vector()
    formula = NATIVE.get(name, lambda x, y: pt.gammaln(pt.exp(x)).cumsum(0) * y[y.argmax()])
    value = formula(*inputs)
    outputs = [value, *pytensor.grad((value**2).sum(), inputs)]
    example, other = ([rng.normal(size=(11, 3)), rng.normal(size=3)] for _ in range(2))
    tape = record(dict(zip(inputs, example, strict=True)), outputs)
    assert bool(tape.functions) == (name not in NATIVE)
    agree(tape, inputs, outputs, other)


@pytest.mark.parametrize("seed", range(12))
def test_random_formulas_on_arrays_of_several_pieces(seed):
    rng, size = np.random.default_rng(seed), 2 * PIECE + 45
    shuffled = rng.permutation(size)
    moves = [
        lambda a, b: a + b,
        lambda a, b: a * pt.sigmoid(b),
        lambda a, b: pt.log(pt.exp(a / 2)) - b,
        lambda a, b: a[shuffled] - b,
        lambda a, b: pt.concatenate([(a + b)[1:] / (1 + (a * b)[:-1] ** 2), b[:1]]),
        lambda a, b: pt.concatenate([(a - b)[:-9] * pt.sigmoid(a)[:-9], b[:9]]),
        lambda a, b: a * b[3] / 2 + a.mean(),
    ]
    inputs = [pt.vector(), pt.vector()]
    made = list(inputs)
    for move in rng.integers(len(moves), size=10):
        made.append(moves[move](made[-1], made[rng.integers(len(made))]))
    outputs = [made[-1], made[5], pytensor.grad((made[-1] ** 2).mean(), inputs[1])]
    example, other = (dict(zip(inputs, rng.normal(size=(2, size)), strict=True)) for _ in range(2))
    evaluate = Runner(record(example, outputs))
    evaluate(np.ones(2 * size))  # What one run leaves in the memory must not reach the next.
    found = evaluate(np.concatenate([*other.values()]))
    np.testing.assert_allclose(found, walk(outputs, other), rtol=1e-9, atol=1e-11)


def test_exp_and_log_at_their_edges():
    x, edges = (
        pt.vector(),
        np.array([0, -1, 1e-300, 1e300, 700, -700, -800, np.inf, -np.inf, np.nan]),
    )
    found = Runner(record({x: np.ones(10)}, [pt.exp(x), pt.log(x)]))(edges)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, [np.exp(edges), np.log(edges)], rtol=1e-12)


def own_model():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(9, 6))
    values[0, 3:] = np.nan
    with pm.Model() as model:
        level, moves = pm.ZeroSumNormal("level", shape=3), pm.Dirichlet("moves", np.ones((3, 3)))
        by_step = pm.Dirichlet("by_step", np.ones((1, 5, 3, 3)))
        noise = pm.StudentT.dist(pm.Gamma("nu", 2, 0.1), mu=level, sigma=pm.HalfNormal("sd"))
        bo.HiddenMarkov("a", emission=noise, transition=by_step, observed=values)
        tilt = {"covariates": rng.normal(size=(1, 6, 2)), "slopes": pm.Normal("s", shape=(2, 3, 3))}
        bo.HiddenMarkov("b", level, 0.5, moves, observed=values, **tilt)
    return model


@pytest.mark.parametrize(
    "build", [own_model, lambda: bo.build_model(bo.simulate(3, seconds=20).ratings)]
)
def test_a_whole_models_gradient(build):
    model, rng = build(), np.random.default_rng(2)
    start = model.initial_point()
    point = {variable: start[variable.name] for variable in model.value_vars}
    logp = model.logp()
    moved = [value + rng.normal(0, 0.1, value.shape) for value in point.values()]
    tape = density_tape(model, point)
    found = Runner(tape)(np.concatenate([value.ravel() for value in moved]))
    expected = walk([logp, *pytensor.grad(logp, list(point))], dict(zip(point, moved, strict=True)))
    flat = np.concatenate([np.ravel(part) for part in expected])
    np.testing.assert_allclose(np.r_[*found], flat, rtol=1e-9, atol=1e-9)
    assert build is own_model or len(tape.functions) == 1, "an Op has fallen back on Python"


@pytest.mark.parametrize("changing", ["never", "with covariates", "at each step"])
@pytest.mark.parametrize("frames", [7, BLOCK + 5])
def test_fixed_levels_give_what_the_gaussian_kernel_gives(frames, changing):
    rng = np.random.default_rng(3)
    values, mean = rng.normal(size=(11, frames)), np.sort(rng.normal(size=(11, 3)))
    values[rng.random(values.shape) < 0.2] = np.nan
    values[1, 3:], values[9], values[4, 2] = np.nan, np.nan, 300.0
    logits = pt.tensor3()
    moves, initial = pt.special.softmax(logits, axis=-1), pt.special.softmax(logits[:, 0], axis=-1)
    covariates, steps_rank = (), 1
    if changing == "with covariates":
        covariates, steps_rank = (rng.normal(size=(11, frames, 1)), logits[:, None] ** 2), 3
    elif changing == "at each step":
        shifted = logits[:, None] + rng.normal(size=(11, frames, 3, 3))
        moves, steps_rank = pt.special.softmax(shifted, axis=-1), 4
    emission = np.nan_to_num(values), ~np.isnan(values), mean, abs(mean) + 0.2
    each = log_likelihood(3, *emission, moves, initial, *covariates)
    outputs = [each, pytensor.grad(each @ rng.normal(size=11), logits)]
    tape = record({logits: np.zeros((11, 3, 3))}, outputs)
    assert tape.functions == [hidden_markov(3, 4, steps_rank)]
    agree(tape, [logits], outputs, [rng.normal(size=(11, 3, 3))])


def test_the_plain_log_probability_is_pymcs_under_bounded_priors():
    priors = {
        "rater_scale": bo.Prior("HalfNormal", sigma=0.4),
        "recording_scale": bo.Prior("Uniform", lower=0.1, upper=2),
        "gap_scale": bo.Prior("TruncatedNormal", mu=0.4, sigma=0.2, lower=0.05),
        "population_logit": bo.Prior("StudentT", nu=4, mu=0, sigma=1),
    }
    model = bo.build_model(bo.simulate(3, seconds=20).ratings, priors=priors, adjust=False)
    rng = np.random.default_rng(4)
    point = {v: at + rng.normal(0, 0.2, at.shape) for v, at in initial_point(model).items()}
    ours, theirs = walk([plain_logp(model), model.logp()], point)
    assert np.isfinite(ours) and ours == pytest.approx(theirs, rel=1e-12)


def test_invalid_parameters_have_no_probability():
    sd = pt.scalar()
    evaluate = Runner(record({sd: np.array(1.0)}, [pm.logp(pm.Normal.dist(0, sd), 0.5)]))
    assert evaluate([2.0])[0] == pytest.approx(stats.norm(0, 2).logpdf(0.5))
    assert evaluate([-2.0])[0] == -np.inf


def test_any_model_is_sampled_alike_on_any_number_of_threads():
    with pm.Model(coords={"coin": ["a", "b"]}) as model:
        chance = pm.Beta("chance", 2, 2, dims="coin")
        pm.Deterministic("odds", chance / (1 - chance))
        pm.Binomial("heads", 20, chance, observed=[3, 15])
    trees = []
    try:
        for threads in 1, 3:
            set_threads(threads)
            trees.append(
                sample_model(model, Sampler(500, 200, 3, 0.8, 10), 0, start={"chance": [0.2, 0.7]})
            )
    finally:
        set_threads(None)
    draws, exact = trees[0]["posterior"], stats.beta([5, 17], [19, 7])
    assert trees[0].equals(trees[1]) and list(draws["coin"]) == ["a", "b"]
    assert len(np.unique(draws["chance"][:, -1, 0])) == 3
    np.testing.assert_allclose(draws["chance"].mean(["chain", "draw"]), exact.mean(), atol=0.012)
    np.testing.assert_allclose(draws["chance"].std(["chain", "draw"]), exact.std(), rtol=0.1)
    np.testing.assert_allclose(draws["odds"], draws["chance"] / (1 - draws["chance"]).to_numpy())


def test_an_ops_own_error_reaches_the_caller():
    @wrap_py([pt.dscalar], [pt.dscalar])
    def fussy(x):
        if x > 1:
            raise OverflowError("too large")
        return np.array(x)

    with pm.Model() as model:
        pm.Deterministic("checked", fussy(pm.Normal("x")))
    with pytest.raises(OverflowError, match="too large"):
        sample_model(model, Sampler(200, 50, 2, 0.8, 10), 0)
    with pytest.raises(bo.InputError, match="Ask for fewer"):
        sample_model(model, Sampler(10**12, 50, 2, 0.8, 10), 0)


def test_a_failure_at_any_early_gradient_ends_the_chain_quietly(capfd):
    """nutpie goes back to a point that it had accepted, and panics if that is then refused."""
    left = [0]

    class Failing(pytensor.graph.Op):
        itypes = otypes = (pt.dscalar,)

        def perform(self, node, inputs, outputs):
            left[0] -= 1
            if left[0] < 0:
                raise OverflowError("spent")
            outputs[0][0] = np.array(inputs[0])

        def pullback(self, inputs, outputs, cotangents):
            return cotangents

    with pm.Model() as model:
        pm.Potential("p", 0 * Failing()(pm.Normal("x", 0, [1, 30]).sum()))
    for gradients in range(4, 40):
        left[0] = gradients
        with pytest.raises(OverflowError, match="spent"):
            sample_model(model, Sampler(500, 50, 1, 0.8, 10), 0)
    assert "panicked" not in capfd.readouterr().err


@pytest.mark.parametrize("accept", [0.8, 0.99])
def test_shallow_early_trees_still_tune_a_posterior_that_needs_deep_ones(accept):
    with pm.Model() as model:
        pm.Normal("follower", pm.Normal("leader"), 0.03)
    tree = sample_model(model, Sampler(1000, 400, 2, accept, 10), 0, starts_close=True)
    statistics = tree["sample_stats"]
    assert statistics["n_steps"].max() > 32 and not statistics["reached_max_treedepth"].any()
    assert statistics["acceptance_rate"].mean() == pytest.approx(accept, abs=0.1)
    assert tree["posterior"]["leader"].std() == pytest.approx(1, rel=0.15)


def test_chains_reach_a_posterior_that_is_far_from_their_start():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 1000) + pm.Normal("b", 0, 100) * x
        pm.Normal("y", mean, pm.Exponential("sd", 1), observed=500 + 20 * x + noise)
    found = bo.sample(model, draws=200)["posterior"]["a"].mean("draw")
    np.testing.assert_allclose(found, np.polyfit(x, 500 + 20 * x + noise, 1)[1], atol=0.05)
    for name, number in ("draws", 10.5), ("seed", -1):
        with pytest.raises(bo.InputError, match=f"{name} must be a whole number"):
            bo.sample(model, **{name: number})
