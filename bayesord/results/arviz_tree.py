"""A fit's tree with the groups that ArviZ looks for."""

import xarray as xr

from bayesord import dims
from bayesord.fitted.sampled import SampledModel
from bayesord.results import replicates, storage
from bayesord.results.labelled import Labelled

SIMULATIONS = 50  # As many as ArviZ draws in a predictive plot by default.
MOST_SIMULATED = 8_000_000  # Numbers in each predictive group. A large corpus gets fewer draws.
GROUP_AXIS = "recording_group"  # ArviZ sets prior beside posterior on an axis of its own, "group".


def tree_of(fit: Labelled) -> xr.DataTree:
    """What `save` writes, and for a posterior the real ratings beside simulated ones."""
    tree = storage.to_tree(fit)
    if not isinstance(fit.model, SampledModel):
        return tree
    for name in {"posterior", "prior"} & set(tree.children):
        if dims.GROUP in tree[name].dims:
            tree[name] = tree[name].to_dataset().rename({dims.GROUP: GROUP_AXIS})
    if not fit.has_ratings:
        return tree
    steps = len(fit.ratings.values) * min(fit.ratings.step / fit.step, 1)
    draws = max(min(fit.model.most_replicates or SIMULATIONS, int(MOST_SIMULATED / steps)), 2)
    tree.update(replicates.as_tree(fit, draws, seed=0).children)
    if (prior := fit.model.under_prior()) is not None:
        tree["prior_predictive"] = replicates.as_tree(fit, draws, 0, prior)["posterior_predictive"]
    return tree
