import itertools

import numba
import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy.stats import norm

from bayesord import hmm
from bayesord.hmm import chains, lanes
from bayesord.hmm.running import Batch
from bayesord.threads import set_threads


def random_batch(rng, lengths, states, missing=0.2):
    lengths = np.array(lengths)
    values = rng.normal(size=lengths.sum())
    values[rng.random(len(values)) < missing] = np.nan
    shape = (len(lengths), states)
    return hmm.Traces.packed(values, lengths), hmm.Parameters(
        rng.normal(size=shape),
        rng.uniform(0.4, 1.5, shape),
        rng.dirichlet(np.ones(states), shape),
        rng.dirichlet(np.ones(states), len(lengths)),
    )


def enumerate_paths(values, mean, sd, transition, initial, power=1.0):
    paths = np.array(list(itertools.product(range(len(mean)), repeat=len(values))))
    densities = np.nan_to_num(norm.pdf(values, mean[paths], sd[paths]), nan=1.0) ** power
    moves = transition[paths[:, :-1], paths[:, 1:]]
    return paths, initial[paths[:, 0]] * moves.prod(1) * densities.prod(1)


@pytest.mark.parametrize("power", [1.0, 0.3])
@pytest.mark.parametrize("states", range(2, 10))
def test_kernels_agree_with_path_enumeration(states, power):
    rng = np.random.default_rng(states)
    traces, parameters = random_batch(rng, rng.integers(1, 5, 11), states)
    found = hmm.expectations(traces, parameters, power)
    probabilities = hmm.state_probabilities(traces, parameters, power)
    best = hmm.viterbi(traces, parameters, power)
    for i, (first, length) in enumerate(zip(traces.first, traces.length, strict=True)):
        frames = slice(first, first + length)
        values = traces.values[frames]
        paths, joint = enumerate_paths(values, *parameters.take(i), power)
        chosen = np.eye(states)[paths]
        weights = joint / joint.sum()
        marginal = np.einsum("p,ptk->tk", weights, chosen)
        error = values[:, None] - parameters.mean[i]
        moves = np.einsum("p,pti,ptj->ij", weights, chosen[:, :-1], chosen[:, 1:])
        assert found.log_likelihood[i] == pytest.approx(np.log(joint.sum()), abs=1e-11)
        np.testing.assert_allclose(probabilities[frames], marginal, atol=1e-12)
        np.testing.assert_allclose(found.moves[i], moves, atol=1e-12)
        np.testing.assert_allclose(found.opening[i], marginal[0], atol=1e-12)
        np.testing.assert_allclose(found.error[i], np.nansum(marginal * error, 0), atol=1e-11)
        np.testing.assert_allclose(found.squares[i], np.nansum(marginal * error**2, 0), atol=1e-11)
        assert joint[(paths == best[frames]).all(1)] == pytest.approx(joint.max())


def test_path_draws_follow_the_joint_posterior():
    rng = np.random.default_rng(0)
    traces, parameters = random_batch(rng, [3], 3)
    _, joint = enumerate_paths(traces.values, *parameters.take(0))
    copies = 50_000
    many = hmm.Traces.packed(np.tile(traces.values, copies), np.full(copies, 3))
    drawn = hmm.draw_paths(many, parameters.take(np.zeros(copies, int)), rng).reshape(-1, 3)
    share = np.bincount(drawn @ [9, 3, 1], minlength=27) / copies
    expected = joint / joint.sum()
    assert (abs(share - expected) < 4 * np.sqrt(expected / copies) + 1e-4).all()


def test_traces_of_several_blocks_agree_with_hmmlearn():
    traces, parameters = random_batch(np.random.default_rng(1), [9000, 2048, 2049, 7], 3, 0)
    found = hmm.expectations(traces, parameters)
    probabilities = hmm.state_probabilities(traces, parameters)
    path = hmm.viterbi(traces, parameters)
    for i, (first, length) in enumerate(zip(traces.first, traces.length, strict=True)):
        peer = GaussianHMM(3)
        mean, sd, peer.transmat_, peer.startprob_ = parameters.take(i)
        peer.means_, peer.covars_ = mean[:, None], sd[:, None] ** 2
        frames = slice(first, first + length)
        score, expected = peer.score_samples(traces.values[frames, None])
        assert found.log_likelihood[i] == pytest.approx(score, rel=1e-11)
        assert found.moves[i].sum() == pytest.approx(length - 1)
        np.testing.assert_allclose(probabilities[frames], expected, atol=1e-9)
        np.testing.assert_array_equal(path[frames], peer.predict(traces.values[frames, None]))


def test_a_far_outlier_does_not_underflow():
    traces, parameters = random_batch(np.random.default_rng(2), [50], 3)
    traces.values[20] = 1e6
    assert all(np.isfinite(part).all() for part in hmm.expectations(traces, parameters))


def test_results_are_identical_for_any_threads_and_neighbours():
    rng = np.random.default_rng(3)
    traces, parameters = random_batch(rng, rng.integers(1, 9000, 90), 3)
    try:
        set_threads(1)
        one = hmm.expectations(traces, parameters)
        set_threads(3)
        three = hmm.expectations(traces, parameters)
    finally:
        set_threads(None)
    alone = hmm.expectations(traces.take([5]), parameters.take([5]))
    for a, b, c in zip(one, three, alone, strict=True):
        np.testing.assert_array_equal(a, b)
        np.testing.assert_array_equal(a[[5]], c)


def test_chain_facts_match_a_long_simulation():
    matrix = np.array([[0.9, 0.08, 0.02], [0.1, 0.8, 0.1], [0.0, 0.25, 0.75]])
    model = hmm.Parameters(np.zeros((1, 3)), np.ones((1, 3)), matrix[None], np.ones((1, 3)) / 3)
    path, _ = hmm.draw_traces(np.array([400_000]), model, np.random.default_rng(4))
    visits = np.bincount(path[np.flatnonzero(np.diff(path))])
    np.testing.assert_allclose(chains.stationary(matrix), np.bincount(path) / len(path), atol=0.01)
    np.testing.assert_allclose(chains.dwell_steps(matrix), np.bincount(path) / visits, rtol=0.03)
    np.testing.assert_allclose(chains.restep(matrix, 3), matrix @ matrix @ matrix)
    np.testing.assert_allclose(chains.restep(chains.restep(matrix, 0.1), 10), matrix, atol=0.02)


@pytest.mark.parametrize("memory", ["short", "a gap", "weak evidence", "twin states", "no moves"])
def test_pieces_give_what_the_whole_trace_gives(memory):
    rng = np.random.default_rng(5)
    traces, parameters = random_batch(rng, [30_000, 700, 2049], 3)
    power = 0.002 if memory == "weak evidence" else 1.0
    if memory != "short":
        parameters.transition[:] = chains.sticky(3, 0 if memory == "no moves" else 1e-4)
    if memory == "a gap":
        traces.values[5000:8000] = np.nan
    if memory == "twin states":
        parameters.mean[:, :2], parameters.sd[:, :2] = 0, 1
    expected, probabilities = np.zeros((2, len(traces.values), 3))
    whole = Batch.of(traces, parameters, power).smooth(expected)
    found = hmm.expectations(traces, parameters, power, probabilities)
    close = {"rtol": 1e-9, "atol": 1e-9}
    np.testing.assert_allclose(probabilities, expected, **close)
    np.testing.assert_allclose(found.log_likelihood, whole.log_likelihood, rtol=1e-12)
    np.testing.assert_allclose(found.squares, whole.moments[:, 2], **close)
    np.testing.assert_allclose(found.moves, whole.transition_slope * parameters.transition, **close)
    np.testing.assert_allclose(found.opening, whole.initial_slope * parameters.initial, **close)


def test_the_lanes_exp2_and_log2_match_numpy():
    @numba.njit(fastmath=False)
    def both(numbers):
        return [
            (
                lanes.in_lane(lanes.exp2(lanes.fill(x)), 3),
                lanes.in_lane(lanes.log2(lanes.fill(2**x)), 3),
            )
            for x in numbers
        ]

    numbers = np.random.default_rng(6).uniform(-1, 1, 4000) * np.repeat([1, 1000], 2000)
    powers, logarithms = np.transpose(both(numbers))
    np.testing.assert_allclose(powers, 2**numbers, rtol=1e-13)
    np.testing.assert_allclose(logarithms, numbers, rtol=1e-15, atol=1e-15)


@pytest.mark.parametrize("draws", [1, 8, 19])
def test_draws_in_lanes_add_up_to_each_draw_alone(draws):
    lengths = [1, 5000, 40, 2048, 2049, 40, 20_000]
    batches = [random_batch(np.random.default_rng(seed), lengths, 3) for seed in range(draws)]
    traces, models, power = batches[0][0], [own for _, own in batches], np.linspace(0.2, 1, 7)
    alone = sum(hmm.state_probabilities(traces, own, power) for own in models)
    together = hmm.summed_probabilities(traces, models.__getitem__, draws, power)
    np.testing.assert_allclose(together, alone, atol=1e-9)
