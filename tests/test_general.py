"""Any emission, and transitions that vary in time: the kernel, then HiddenMarkov."""

import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayesord as bo
from bayesord import hmm
from bayesord.hmm.chains import normalised, sticky
from bayesord.posterior.distribution import terms_of
from bayesord.posterior.graphs import walk


def random_chains(rng, traces, frames, by_step, states=3):
    return hmm.Chains(
        rng.normal(0, 2, (traces, frames, states)),
        rng.dirichlet(np.ones(states), (traces, *[frames] * by_step, states)),
        rng.dirichlet(np.ones(states), traces),
        rng.integers(1, frames + 1, traces),
    )


def every_path(log_evidence, transition, initial, length):
    paths = np.array(list(itertools.product(range(len(initial)), repeat=length)))
    time = np.arange(length)
    steps = np.broadcast_to(transition, (len(log_evidence), *transition.shape[-2:]))
    moves = steps[time[:-1], paths[:, :-1], paths[:, 1:]].prod(1)
    return paths, initial[paths[:, 0]] * moves * np.exp(log_evidence[time, paths].sum(1))


@pytest.mark.parametrize("by_step", [False, True])
def test_the_kernel_agrees_with_path_enumeration(by_step):
    chains = random_chains(np.random.default_rng(0), 11, 5, by_step)
    chains.log_evidence[2, 0, 1] = -np.inf
    found, best = hmm.smooth(chains, 0.5), hmm.likeliest_states(chains, 0.5)
    for trace, (evidence, transition, initial, length) in enumerate(zip(*chains, strict=True)):
        paths, joint = every_path(evidence / 2, transition, initial, length)
        chosen, weights = np.eye(3)[paths], joint / joint.sum()
        marginal, moves = np.zeros((5, 3)), np.zeros((5, 3, 3))
        marginal[:length] = np.einsum("p,ptk->tk", weights, chosen)
        moves[: length - 1] = np.einsum("p,pti,ptj->tij", weights, chosen[:, :-1], chosen[:, 1:])
        assert found.log_likelihood[trace] == pytest.approx(np.log(joint.sum()), abs=1e-11)
        np.testing.assert_allclose(found.probabilities[trace], marginal, atol=1e-12)
        np.testing.assert_allclose(
            found.moves[trace], moves if by_step else moves.sum(0), atol=1e-12
        )
        np.testing.assert_array_equal(best[trace, :length], paths[joint.argmax()])


def test_path_draws_follow_the_joint_posterior_when_transitions_vary():
    rng, copies = np.random.default_rng(1), 40_000
    one = random_chains(rng, 1, 3, True)._replace(length=np.array([3]))
    _, joint = every_path(*(part[0] for part in one))
    drawn = hmm.draw_states(hmm.Chains(*(part.repeat(copies, 0) for part in one)), rng)
    share, expected = np.bincount(drawn @ [9, 3, 1], minlength=27) / copies, joint / joint.sum()
    assert (abs(share - expected) < 4 * np.sqrt(expected / copies) + 1e-4).all()


def test_varying_transitions_across_blocks_agree_with_a_plain_loop():
    chains = random_chains(np.random.default_rng(2), 2, 4200, True)
    chains.length[:] = 4200, 2049
    found = hmm.smooth(chains)
    for trace, (evidence, steps, alpha, length) in enumerate(zip(*chains, strict=True)):
        total = 0
        for t in range(length):
            joint = alpha * np.exp(evidence[t])
            total, alpha = total + np.log(joint.sum()), joint / joint.sum() @ steps[t]
        assert found.log_likelihood[trace] == pytest.approx(total, rel=1e-11)
        leaving, arriving = (found.moves[trace, : length - 1].sum(axis) for axis in (2, 1))
        np.testing.assert_allclose(leaving, found.probabilities[trace, : length - 1], atol=1e-10)
        np.testing.assert_allclose(arriving, found.probabilities[trace, 1:length], atol=1e-10)


def test_evidence_that_is_not_a_number_is_not_hidden():
    chains = random_chains(np.random.default_rng(3), 3, 4, False)
    chains.log_evidence[0, 0, 1], chains.log_evidence[1, 0] = np.nan, -np.inf
    found = hmm.smooth(chains).log_likelihood
    assert np.isnan(found[0]) and found[1] == -np.inf and np.isfinite(found[2])


@pytest.mark.parametrize(
    ("emission", "moves"),
    [
        ("gaussian", "by step"),
        ("gaussian", "covariates"),
        ("student", "fixed"),
        ("student", "by step"),
        ("drifting", "alike in all traces"),
    ],
)
def test_value_by_enumeration_and_gradient_by_finite_differences(emission, moves):
    rng = np.random.default_rng(4)
    values, covariates = rng.normal(size=(9, 4)), rng.normal(size=(9, 4, 2))
    values[0, 2:] = values[1, 1] = values[2] = np.nan
    shapes = {"fixed": (9,), "by step": (9, 4), "covariates": (), "alike in all traces": (1, 3)}
    point = [
        rng.normal(size=shape)
        for shape in [(9, 3), (3,), (*shapes[moves], 3, 3), (9, 3), (9, 2, 3, 3)]
    ]
    inputs = mean, log_sd, logits, opening, slopes = [pt.tensor(shape=part.shape) for part in point]
    drift = np.arange(4)[:, None] / 3 * (emission == "drifting")
    given = {
        "gaussian": {"mean": mean, "sd": pt.exp(log_sd)},
        "student": {"emission": pm.StudentT.dist(4, mu=mean, sigma=pt.exp(log_sd))},
        "drifting": {"mean": mean[:, None] + drift, "sd": pt.exp(log_sd)},
    }[emission] | ({"covariates": covariates, "slopes": slopes} if moves == "covariates" else {})
    transition, initial = (pt.special.softmax(part, axis=-1) for part in (logits, opening))
    with pm.Model() as model:
        rating = bo.HiddenMarkov(
            "y", transition=transition, initial=initial, observed=values, **given
        )
    logp = pm.logp(rating, np.nan_to_num(values))

    def at(point, *outputs):
        return walk(outputs, dict(zip(inputs, point, strict=True)))

    density = (
        stats.t(4, scale=np.exp(point[1]))
        if emission == "student"
        else stats.norm(0, np.exp(point[1]))
    )
    evidence = np.nan_to_num(density.logpdf(values[..., None] - point[0][:, None] - drift))
    odds = point[2][:, None] if moves == "fixed" else point[2]
    if moves == "covariates":
        odds = odds + np.einsum("ntc,ncij->ntij", covariates, point[4])
    if moves == "alike in all traces":
        odds = odds[:, [0, 1, 2, 2]].repeat(9, 0)
    rows = zip(evidence, normalised(np.exp(odds)), normalised(np.exp(point[3])), strict=True)
    expected = [np.log(every_path(*row, 4)[1].sum()) for row in rows]
    np.testing.assert_allclose(at(point, logp)[0], expected, atol=1e-7)
    terms = terms_of(model, rating)
    chains = hmm.Chains(
        *at(point, terms.log_evidence, terms.transition, terms.initial), np.full(9, 4)
    )
    np.testing.assert_allclose(hmm.smooth(chains).log_likelihood, expected, atol=1e-7)
    np.testing.assert_allclose(at(point, terms.centre)[0], point[0][:, None] + drift)

    cost = logp @ rng.normal(size=9)
    for index, slope in enumerate(
        at(point, *pytensor.grad(cost, inputs, disconnected_inputs="ignore"))
    ):
        direction = rng.normal(size=slope.shape)
        up, down = (
            at([*point[:index], point[index] + step * direction, *point[index + 1 :]], cost)[0]
            for step in (1e-6, -1e-6)
        )
        assert (slope * direction).sum() == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-7)


def test_prior_draws_follow_the_emission_and_each_steps_matrix():
    stay, turn = np.eye(3), np.roll(np.eye(3), 1, axis=1)
    rates = np.array([[1e-9, 400, 4000], [1e-9, 4000, 400]])
    with pm.Model():
        bo.HiddenMarkov(
            "count",
            emission=pm.Poisson.dist(rates * pm.Uniform("scale", 0.99, 1.01)),
            transition=np.array([[turn, stay, turn, turn]]),
            initial=[1, 0, 0],
            observed=np.zeros((2, 5), int),
        )
        prior = pm.sample_prior_predictive(
            50, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    counts = prior["prior_predictive"]["count"].to_numpy()[0]
    np.testing.assert_allclose(counts.mean(0), rates[:, [0, 1, 1, 2, 0]], rtol=0.03, atol=1e-6)
    assert counts[:, 0, 1].std() == pytest.approx(20, rel=0.3)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (
            {"transition": np.tile(sticky(3, 0.1), (20, 1, 1))},
            r"\(20, 3, 3\).*\(1, 20, 3, 3\) to vary",
        ),
        ({"transition": np.ones((5, 12, 3, 3))}, r"`transition` has shape \(5, 12, 3, 3\)"),
        ({"transition": np.ones((2, 3))}, r"`transition`.*\(states, states\)"),
        ({"mean": np.zeros((3, 5))}, r"`mean` has shape \(3, 5\).*\(5, 3\) for each trace"),
        ({"sd": np.ones(5)}, r"`sd` has shape \(5,\)"),
        ({"initial": np.ones(4)}, r"`initial` has shape \(4,\)"),
        ({"rated": np.ones((20, 5))}, r"`rated` has shape \(20, 5\)"),
        ({"mean": pytensor.shared(np.zeros((4, 3)))}, r"`mean` has shape \(4, 3\)"),
        ({"covariates": np.ones((5, 20, 2)), "slopes": np.ones((1, 3, 3))}, "`slopes` has shape"),
        ({"covariates": np.ones((5, 20, 2))}, "both `covariates` and `slopes`"),
        ({"emission": pm.Normal.dist(np.zeros(3))}, "or else `emission`"),
        ({"mean": None, "sd": None, "emission": np.zeros(3)}, r"made with \.dist"),
        ({"mean": None, "sd": None, "emission": pm.Normal.dist()}, r"`emission` has shape \(\)"),
    ],
)
def test_a_bad_argument_is_named(wrong, words):
    good = {"mean": np.arange(3.0), "sd": 0.5, "transition": sticky(3, 0.1)}
    with pm.Model(), pytest.raises(bo.InputError, match=words):
        bo.HiddenMarkov("rating", **good | wrong, observed=np.zeros((5, 20)))
