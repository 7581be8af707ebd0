"""ArviZ's own diagnostics of a posterior."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayesord.report.plots.style import INK, WIDTH, colours, rating_label, short, styled
from bayesord.results.fit import Fit


def hardest(fit: Fit, count: int) -> xr.DataTree:
    """The levels and the moves with the least effective sample size, each a named variable."""
    from arviz_stats.base import array_stats

    posterior, chosen = fit.posterior("A plot of the sampler"), {}
    for name in "transition", "level_mean":
        draws = posterior[name].transpose(..., "chain", "draw").to_numpy()
        candidates = []
        for d, r, *states in np.ndindex(draws.shape[:-2]):
            dimension, own = posterior["dimension"].item(d), draws[(d, r, *states)]
            names = fit.names.get(dimension, [])
            if (
                max(states) < len(names)
                and len(set(states)) == len(states)
                and own.std() > 1e-10 * abs(own).max()
            ):
                what = " \u2192 ".join(short(names[state]) for state in states)
                title = f"{short(posterior['rater'].item(r))}, {short(dimension)}: {what}".replace(
                    "/", "\u2215"
                )
                candidates.append((float(array_stats.ess(own)), title, own))
        for _, title, own in sorted(candidates, key=lambda entry: entry[0])[: count // 2]:
            chosen[title] = ("chain", "draw"), own
    numbering = {axis: posterior[axis].to_numpy() for axis in ("chain", "draw")}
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
    fit.posterior("The energy plot")
    return _drawn("plot_energy", fit.tree, 2.8, color=colours(2))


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
