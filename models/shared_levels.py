"""One set of levels for all raters, which each of them shifts and stretches."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesord as bo


def simulate():
    return bo.simulate(recordings=6, raters=5, rate=1, seed=2)


def build(ratings):
    # One fixed scaling for everyone, so that the model finds the differences between raters.
    arrays = bo.model_arrays(ratings, scaling=(0, 50))
    with arrays.model() as model:
        middle, gap = pm.Normal("middle", 0, 0.5), pm.LogNormal("gap", 0, 0.5, shape=2)
        shared = pm.Deterministic("shared", middle + pt.stack([-gap[0], 0, gap[1]]), dims="state")
        shift = pm.ZeroSumNormal("shift", 0.3, dims="rater")[arrays.rater, None]
        stretch = pt.exp(pm.ZeroSumNormal("log_stretch", 0.3, dims="rater"))[arrays.rater, None]
        bo.HiddenMarkov(
            "rating",
            mean=shift + stretch * shared,
            sd=stretch * pm.LogNormal("noise", -1.5, 0.5),
            transition=pm.Dirichlet("moves", 1 + 10 * np.eye(3), dims=("from_state", "to_state")),
            rated=arrays.rated,
            observed=arrays.values,
        )
    # An HMM's posterior has many modes, so chains begin at each rater's levels by EM.
    own = arrays.start.mean[np.unique(arrays.rater, return_index=True)[1]]
    log_range = np.log(own[:, -1] - own[:, 0])
    model.set_initval(model["shift"], own[:, 1] - own[:, 1].mean())
    model.set_initval(model["log_stretch"], log_range - log_range.mean())
    model.set_initval(middle, own[:, 1].mean())
    model.set_initval(gap, np.diff(own).mean(0))
    return model


def main(report="shared_levels.html", **sampling):
    truth = simulate()
    model = build(truth.ratings)
    fit = bo.from_draws(model, bo.sample(model, **sampling))
    levels = fit.levels().merge(truth.levels.rename(columns={"mean": "simulated"}))
    print(levels[["rater", "state", "mean", "simulated"]].round(1))
    bo.write_report(fit, report)
    return fit


if __name__ == "__main__":
    main()
