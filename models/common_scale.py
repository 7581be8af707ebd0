"""One set of levels for everyone, which each rater shifts and stretches."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesord as bo


def build(values, rater, states=3):
    """values is (traces, time), standardised, with NaN for gaps and padding; rater is (traces,)."""
    with pm.Model(coords={"rater": range(rater.max() + 1)}) as model:
        gaps = pm.LogNormal("gaps", 0, 0.3, shape=states - 1)
        levels = pm.Normal("lowest", -1, 0.5) + pt.concatenate([[0], gaps.cumsum()])
        shift = pm.ZeroSumNormal("shift", 0.3, dims="rater")[rater, None]
        stretch = pt.exp(pm.ZeroSumNormal("log_stretch", 0.3, dims="rater"))[rater, None]
        bo.HiddenMarkov(
            "rating",
            mean=shift + stretch * levels,
            sd=stretch * pm.LogNormal("sd", -1, 0.5),
            transition=pm.Dirichlet("transition", 1 + 10 * np.eye(states)),
            rated=~np.isnan(values),
            observed=np.nan_to_num(values),
        )
    return model
