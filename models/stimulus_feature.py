"""A feature of the stimulus that varies in time: do raters move up more when it is loud?"""

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import softmax

import bayesord as bo

UPWARDS = np.triu(np.ones((3, 3)), 1)  # The moves that loudness acts on.
TRUE_SLOPE = 0.8  # On the log odds of such a move against staying.


def simulate(recordings=12, raters=4, seconds=150):
    """Simulated ratings, and a table of loudness by recording and time."""
    rng, rows, features = np.random.default_rng(0), [], []
    for clip in (f"clip{number}" for number in range(recordings)):
        state, period = rng.integers(3, size=raters), rng.uniform(3, 8)
        for time in range(seconds):
            loudness = 1.5 * np.sin(time / period)
            features.append((clip, time, loudness))
            values = rng.normal(50 * (state - 1), 10)
            rows += [(clip, f"rater{n}", time, value) for n, value in enumerate(values)]
            matrix = softmax(3 * np.eye(3) + TRUE_SLOPE * loudness * UPWARDS, axis=1)
            state = rng.multinomial(1, matrix[state]).argmax(1)
    ratings = bo.read_ratings(pd.DataFrame(rows, columns=["recording", "rater", "time", "value"]))
    return ratings, pd.DataFrame(features, columns=["recording", "time", "loudness"])


def build(ratings, features):
    arrays = bo.model_arrays(ratings)
    clips = [features[features["recording"] == name] for name in arrays.traces["recording"]]
    rows = zip(arrays.time, clips, strict=True)
    loudness = np.array([np.interp(time, clip["time"], clip["loudness"]) for time, clip in rows])
    with arrays.model() as model:
        bo.HiddenMarkov(
            "rating",
            mean=pm.Normal("level", arrays.typical.mean[0], 0.3, dims="state"),
            sd=pm.LogNormal("noise", -1.5, 0.5),
            transition=pm.Dirichlet("moves", 1 + 10 * np.eye(3), dims=("from_state", "to_state")),
            covariates=loudness[:, :, None],
            slopes=pm.Normal("slope", 0, 1) * UPWARDS[None],
            rated=arrays.rated,
            observed=arrays.values,
        )
    return model


def main(report="stimulus_feature.html", **sampling):
    model = build(*simulate())
    fit = bo.from_draws(model, bo.sample(model, **sampling))
    slope = fit.tree["posterior"]["slope"].quantile([0.05, 0.95]).to_numpy()
    print(f"The slope's 90% interval is {slope.round(2)}; the simulated one is {TRUE_SLOPE}.")
    bo.write_report(fit, report)
    return fit


if __name__ == "__main__":
    main()
