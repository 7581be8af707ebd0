import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from conftest import METHODS, long_table

import bayesord as bo
from bayesord import fitting, hmm
from bayesord.fitted import convergence
from bayesord.posterior.distribution import terms_of

quick = METHODS["posterior"]


def test_it_converges_and_covers_the_truth(simulated, fits):
    fit = fits["posterior"]
    assert fit.checks()["passed"].all(), fit
    assert az.rhat(fit.tree, var_names=["level_mean"])["level_mean"].max() < 1.01
    both = fit.levels(0.99).merge(simulated.levels, on=["rater", "dimension", "state"])
    assert both["mean_y"].between(both["lower"], both["upper"]).mean() > 0.85
    assert (fit.state == simulated.states).mean() > 0.97
    assert set(fit.transitions()["step"]) == {1.0}


def test_intervals_widen_for_correlated_noise(simulated, fits):
    plain = quick(simulated.ratings, adjust=False, sd="state")
    widths = [fit.levels().eval("upper - lower").median() for fit in (fits["posterior"], plain)]
    assert widths[0] > 1.5 * widths[1]
    assert plain.levels().groupby(["rater", "dimension"])["sd"].nunique().eq(3).all()


def corpus(rng, leave, seconds=60):
    flat = np.full((len(leave), 3), 1 / 3)
    model = hmm.Parameters(
        flat * 0 + [0, 1, 2], flat * 0.5, np.array([hmm.chains.sticky(3, p) for p in leave]), flat
    )
    by_rater = [
        hmm.draw_traces(np.full(len(leave), seconds), model, rng)[1].reshape(len(leave), -1)
        for _ in range(3)
    ]
    return bo.read_ratings(
        long_table({(c, r): v for r, own in enumerate(by_rater) for c, v in enumerate(own)}, 1)
    )


def test_a_real_difference_is_found():
    groups = {str(clip): "busy" if clip < 12 else "still" for clip in range(24)}
    fit = quick(corpus(np.random.default_rng(0), [0.24] * 12 + [0.06] * 12), groups=groups)
    comparison = fit.compare("busy", "still")
    stays = comparison.transitions.query("from_state == to_state")
    np.testing.assert_allclose(stays["difference"], -0.18, atol=0.06)
    assert (stays["upper"] < 0).all() and (stays["p_greater"] < 0.01).all()
    assert (comparison.dwell["upper"] < 0).all() and comparison.overall[
        "tail_probability"
    ].item() < 0.01
    np.testing.assert_allclose(comparison.occupancy["difference"].sum(), 0, atol=1e-9)
    np.testing.assert_allclose(
        fit.compare_transitions("still", "busy")["difference"],
        -comparison.transitions["difference"],
    )
    for second in "1", None:
        assert abs(fit.compare_transitions("0", second, by="rater")["difference"]).max() < 0.05


def test_turns_of_one_recording_are_not_independent_recordings():
    turns = corpus(np.random.default_rng(1), [0.1, 0.1], 720).cut(60)
    groups = dict(zip(turns.traces["recording"], turns.traces["source"], strict=True))
    as_recordings = bo.read_ratings(turns.to_frame())
    widths = [
        quick(r, groups=groups).compare_transitions("0", "1").eval("upper - lower").mean()
        for r in (turns, as_recordings)
    ]
    assert widths[0] > 1.3 * widths[1]


def test_the_sampling_tricks_leave_the_prior_as_stated(simulated, groups):
    fixed = {
        name: bo.Prior("Fixed", value=value)
        for name, value in [("rater_scale", 0.7), ("group_scale", 0.5)]
    }
    model = bo.build_model(
        simulated.ratings,
        groups=groups,
        priors=fixed | {"recording_scale": bo.Prior("Fixed", value=1.2)},
    )
    each_trace = terms_of(model, model["rating"]).transition
    wanted = [each_trace, model["group_transition"], model["level_mean"]]
    by_trace, by_group, levels = pm.draw(wanted, 1500, random_seed=0, mode="FAST_COMPILE")
    trace, group = (
        np.log(by_trace[:, 0, 0, 1] / by_trace[:, 0, 0, 0]),
        np.log(by_group[:, 0, 0, 0, 1] / by_group[:, 0, 0, 0, 0]),
    )
    assert group.var() == pytest.approx(1.5**2 + 0.5**2, rel=0.12)
    assert (trace - group).var() == pytest.approx(0.7**2 + 1.2**2, rel=0.12)
    assert (np.diff(levels) > 0).all()
    assert "rater_scale" in model.str_repr()


def test_paths_and_predictive_draws(simulated, fits):
    fit = fits["posterior"]
    share = np.mean([path == 2 for path in fit.paths(300)], axis=0)
    assert abs(share - fit.labels()["p_high"]).mean() < 0.005
    assert fit.entropy().between(0, np.log2(3) + 1e-6).all()
    made = np.concatenate([ratings.values for ratings in fit.posterior_predictive(20)])
    assert made.std() == pytest.approx(simulated.ratings.values.std(), rel=0.1)
    changes = fit.runs()["start"]
    assert (changes % 1 > 0).mean() > 0.5


def test_failed_checks_warn_and_name_the_rater(simulated):
    table = bo.simulate(raters=5, rate=2).ratings.to_frame()
    table["value"] += 300 * (table["rater"] == "rater2")
    with pytest.warns(bo.CheckWarning, match="effective_sample_size"):
        checks = quick(bo.read_ratings(table), draws=30).checks().set_index("check")
    assert checks.loc["rater_apart", "raters"] == ("rater2",)
    assert checks["message"].str.endswith(".").all() and checks["advice"].str.endswith(".").all()


def test_a_crowd_gets_more_draws_unless_the_user_chooses(monkeypatch):
    monkeypatch.setattr(fitting, "CROWD", 2)
    ratings = bo.simulate(2, raters=3, seconds=20).ratings
    fits = (quick(ratings, draws=draws, tune=50, chains=1) for draws in (None, 40))
    assert [fit.tree["posterior"].sizes["draw"] for fit in fits] == [1500, 40]


def test_mistakes_are_named(simulated, fits):
    attempts = {
        "needs a posterior": lambda: fits["em"].compare_transitions("a", "b"),
        "Choose from: a, b": lambda: fits["posterior"].compare_transitions("a", "c"),
        "no prior 'rater_sd'": lambda: bo.fit_posterior(
            simulated.ratings, priors={"rater_sd": bo.Prior("Normal")}
        ),
        "not rated": lambda: bo.fit_posterior(simulated.ratings, groups={"clip 1": "a"}),
        "fitted dimension": lambda: fits["em"].predict(
            bo.read_ratings(pd.DataFrame({"time": [0], "value": [1]}))
        ),
    }
    for message, attempt in attempts.items():
        with pytest.raises(bo.InputError, match=message):
            attempt()


@pytest.mark.filterwarnings("error")
def test_stuck_chains_are_called_stuck():
    stuck = xr.DataArray(np.repeat([[0.1], [0.3]], 10, axis=1), dims=("chain", "draw"))
    r_hat, ess = convergence.checks([stuck], xr.Dataset())
    assert not r_hat.passed and not ess.passed and "stuck" in r_hat.message
    assert "2 chains" in next(convergence.checks([stuck[:1]], xr.Dataset())).message
