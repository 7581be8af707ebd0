"""A covariate on the transitions: do raters change level more often in louder recordings?"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesord as bo


def build(values, loudness, states=3):
    """values is (traces, time), standardised and about a second apart; loudness is (traces,)."""
    moves = 1 - np.eye(states)
    with pm.Model() as model:
        gaps = pm.LogNormal("gaps", 0, 0.3, shape=states - 1)
        mean = pm.Normal("lowest", -1, 0.5) + pt.concatenate([[0], gaps.cumsum()])
        usual = pm.Normal("usual", -3, 1, shape=(states, states))
        slope = pm.Normal("slope", 0, 1)
        transition = pt.special.softmax(moves * (usual + slope * loudness[:, None, None]), axis=-1)
        bo.HiddenMarkov("rating", mean, pm.LogNormal("sd", -1, 0.5), transition, observed=values)
    return model
