"""One Gaussian HMM in plain PyMC, with the forward recursion written out as a scan.

It is slow, and shows what bayesord.HiddenMarkov computes. The tests hold the two equal.
"""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def log_likelihood(values, rated, mean, sd, transition, initial):
    """For each trace. values and rated are (traces, time); parameters have a row for each trace."""
    density = pm.logp(pm.Normal.dist(mean, sd), pt.as_tensor(values).T[..., None])
    density = pt.where(pt.as_tensor(rated).T[..., None], density, 0)
    top = density.max(-1, keepdims=True)

    def step(evidence, predicted, transition):
        joint = predicted * evidence
        total = joint.sum(-1, keepdims=True)
        return ((joint / total)[..., None] * transition).sum(-2), total[:, 0]

    _, totals = pytensor.scan(
        step, pt.exp(density - top), [initial, None], [transition], return_updates=False
    )
    return (pt.log(totals) + top[..., 0]).sum(0)


def parameters(states):
    lowest, gaps = pm.Normal("lowest", -1, 1), pm.LogNormal("gaps", 0, 0.5, shape=states - 1)
    mean = pm.Deterministic("mean", lowest + pt.concatenate([[0], gaps.cumsum()]))
    sd = pm.LogNormal("sd", -1, 0.5, shape=states)
    transition = pm.Dirichlet("transition", 1 + 10 * np.eye(states))
    return mean, sd, transition, pm.Dirichlet("initial", np.ones(states))


def build(values, rated, states=3):
    with pm.Model() as model:
        shared = (pt.broadcast_to(p, (len(values), *p.shape)) for p in parameters(states))
        pm.Potential("rating", log_likelihood(values, rated, *shared))
    return model
