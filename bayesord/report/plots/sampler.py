"""ArviZ's own diagnostics of a posterior."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayesord import dims
from bayesord.errors import InputError
from bayesord.fitted.convergence import varies
from bayesord.fitted.sampled import SampledModel, as_sampled
from bayesord.report.captions import rating_label, short
from bayesord.report.palette import colours
from bayesord.report.plots.style import INK, WIDTH, styled
from bayesord.results.fit import Fit

FEWEST_DRAWS = 20  # Fewer cannot be diagnosed by eye, and the checks already say so.


def available(fit: Fit) -> list[str]:
    """The names of the plots here that this fit can give."""
    model = fit.model
    if not isinstance(model, SampledModel) or all(len(n) == 1 for n in fit.names.values()):
        return []
    chains, draws = (model.posterior.sizes[axis] for axis in dims.SAMPLE)
    if draws < FEWEST_DRAWS:
        return []
    optional = {"energy": "energy" in model.sample_stats, "rank": chains > 1}
    return ["sampler_trace", "predictive", *(name for name, can in optional.items() if can)]


def hardest(fit: Fit, count: int) -> xr.DataTree:
    """The levels and the moves with the least effective sample size, each a named variable."""
    from arviz_stats.base import array_stats

    posterior, chosen = as_sampled(fit.model, "A plot of the sampler").reported, {}
    for name in "transition", "level_mean":
        draws = posterior[name].transpose(..., *dims.SAMPLE).to_numpy()
        candidates = []
        for d, r, *states in np.ndindex(draws.shape[:-2]):
            dimension, own = posterior["dimension"].item(d), draws[(d, r, *states)]
            names = fit.names.get(dimension, [])
            if max(states) < len(names) and len(set(states)) == len(states) and varies(own):
                what = " \u2192 ".join(short(names[state]) for state in states)
                title = f"{short(posterior['rater'].item(r))}, {short(dimension)}: {what}".replace(
                    "/", "\u2215"
                )
                candidates.append((float(array_stats.ess(own)), title, own))
        for _, title, own in sorted(candidates, key=lambda entry: entry[0])[: count // 2]:
            chosen[title] = dims.SAMPLE, own
    numbering = {axis: posterior[axis].to_numpy() for axis in dims.SAMPLE}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(chosen, numbering)})


def summary(fit: Fit, count: int = 10) -> pd.DataFrame:
    import arviz as az

    return az.summary(hardest(fit, count), ci_prob=0.9)


def _drawn(plot: str, tree: xr.DataTree, height: float, **options: Any) -> Figure:
    import arviz as az
    from matplotlib import pyplot

    size = {"figsize": (WIDTH, height), "layout": "constrained"}
    # ArviZ warns of its own deprecations, and of ratings with few distinct values.
    with warnings.catch_warnings(action="ignore"):
        collection = getattr(az, plot)(tree, backend="matplotlib", figure_kwargs=size, **options)
    figure = collection.viz["figure"].item()
    pyplot.close(figure)
    return figure


def _by_chain(plot: str, fit: Fit, **options: Any) -> Figure:
    tree = hardest(fit, 4)
    return _drawn(
        plot, tree, 4.2, col_wrap=2, color=colours(tree["posterior"].sizes["chain"]), **options
    )


@styled
def sampler_trace(fit: Fit) -> Figure:
    """The chains of the four quantities that mix most slowly."""
    return _by_chain("plot_trace", fit, visuals={"trace": {"linewidth": 0.4}, "divergence": False})


@styled
def rank(fit: Fit) -> Figure:
    """Their ranks in each chain, against what agreeing chains would give."""
    return _by_chain("plot_rank", fit)


@styled
def energy(fit: Fit) -> Figure:
    if "energy" not in (stats := as_sampled(fit.model, "The energy plot").sample_stats):
        raise InputError("The energy plot needs a sampler that records its energy, as NUTS does.")
    return _drawn(
        "plot_energy", xr.DataTree.from_dict({"sample_stats": stats}), 2.8, color=colours(2)
    )


@styled
def predictive(fit: Fit) -> Figure:
    """The distribution of the ratings against that of ratings simulated from the posterior."""
    visuals = {"predictive_dist": {"color": colours(3)[1]}, "observed_dist": {"color": INK}}
    figure = _drawn(
        "plot_ppc_dist", fit.predictive_tree(20), 3.0, kind="kde", num_samples=20, visuals=visuals
    )
    for axes, dimension in zip(figure.axes, fit.ratings.dimensions, strict=False):
        axes.set(xlabel=rating_label(fit.ratings, dimension), title="")
    return figure
