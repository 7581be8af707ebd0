"""Student-t emissions, so that a slip of the hand is not taken for a change of level."""

import numpy as np
import pymc as pm

import bayesord as bo


def simulate():
    """Simulated raters whose stick jumps anywhere in 5% of frames; and their true states."""
    truth, rng = bo.simulate(rate=1, seed=1), np.random.default_rng(0)
    ratings = truth.ratings
    slips = rng.random(len(ratings.values)) < 0.05
    table = ratings.traces.loc[ratings.traces.index.repeat(ratings.length), ["recording", "rater"]]
    table["time"] = ratings.times()
    table["value"] = np.where(slips, rng.uniform(-100, 100, len(slips)), ratings.values)
    return bo.read_ratings(table), truth.states


def build(ratings):
    arrays = bo.model_arrays(ratings)
    with arrays.model() as model:
        # Chains begin at the priors' centres, so EM's levels keep the states in order.
        level = pm.Normal("level", arrays.typical.mean[0], 0.5, dims=("rater", "state"))
        spread = pm.LogNormal("spread", -1.5, 0.7, dims="rater")
        transition = pm.Dirichlet("moves", 1 + 10 * np.eye(3), dims=("from_state", "to_state"))
        bo.HiddenMarkov(
            "rating",
            emission=pm.StudentT.dist(
                nu=3, mu=level[arrays.rater], sigma=spread[arrays.rater, None]
            ),
            transition=transition,
            rated=arrays.rated,
            observed=arrays.values,
        )
    return model


def main(report="student_t.html", **sampling):
    ratings, true_states = simulate()
    model = build(ratings)
    fit = bo.from_draws(model, bo.sample(model, **sampling))
    for name, labelled in ("Student-t", fit), ("Gaussian, by EM", bo.fit_em(ratings)):
        print(f"{name}: {np.mean(labelled.state == true_states):.1%} of labels are right")
    bo.write_report(fit, report)
    return fit


if __name__ == "__main__":
    main()
