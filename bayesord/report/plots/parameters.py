"""Levels, emission densities, transitions, dwell times and differences between groups."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bayesord.report.captions import rating_label, short
from bayesord.report.evidenced import Evidenced
from bayesord.report.palette import colours
from bayesord.report.plots.style import (
    GREY,
    INK,
    PALETTE,
    chosen_dimension,
    grid,
    name_rows,
    state_legend,
    styled,
)
from bayesord.results.fit import Fit

MOST_RATERS = 100  # A row each already makes a figure two screens tall.


def _models_by_rater(fit: Fit, dimension: str) -> dict[str, np.ndarray]:
    keys = fit.model.estimates.keys
    rows = keys[keys["dimension"] == dimension].groupby("rater").groups
    return dict(
        [(name, np.array(rows[name])) for name in fit.ratings.raters if name in rows][:MOST_RATERS]
    )


@styled
def levels(fit: Fit, dimension: str | None = None) -> Figure:
    """The first 100 raters' levels side by side, less any that a rater never gave."""
    dimension = chosen_dimension(fit.ratings, dimension)
    raters, names = _models_by_rater(fit, dimension), fit.names[dimension]
    mean, given = fit.model.draws.mean, Evidenced(fit).given
    bars = [
        np.where(
            given[rows].any(0),
            [np.median(mean[:, rows], axis=(0, 1)), *fit.model.level_bars(rows)],
            np.nan,
        )
        for rows in raters.values()
    ]
    centre, lower, upper = np.transpose(bars, (1, 2, 0))
    figure, ((axes,),) = grid(1, 1, 1.3 + 0.22 * len(raters), 5.5)
    for k, colour in enumerate(colours(len(names))):
        y = np.arange(len(raters)) + 0.16 * (k % 2 - 0.5)
        axes.hlines(y, lower[k], upper[k], color=colour, lw=1.6)
        axes.plot(centre[k], y, "o", color=colour, ms=4.5)
    name_rows(axes, list(raters))
    axes.set(
        xlabel=rating_label(fit.ratings, dimension), title=f"Levels, with {fit.model.bars_show}"
    )
    state_legend(figure, names)
    return figure


@styled
def densities(fit: Fit, dimension: str | None = None) -> Figure:
    """Each rater's emission densities, weighted by use, over the histogram of their ratings."""
    ratings, dimension = fit.ratings, chosen_dimension(fit.ratings, dimension)
    raters, names = _models_by_rater(fit, dimension), fit.names[dimension]
    evidenced = Evidenced(fit)
    figure, ((axes,),) = grid(1, 1, 1.3 + 0.22 * len(raters) + 0.2 * min(len(raters), 6), 5.5)
    for row, models in enumerate(raters.values()):
        own = evidenced.densities(dimension, np.flatnonzero(np.isin(evidenced.rows, models)))
        top, base = max(own.histogram.max(), own.curves.max()) or 1, row + 0.4
        heights = base - 0.9 * own.histogram / top
        axes.stairs(heights, own.edges, baseline=base, fill=True, color="#d0d0d0")
        for curve, colour in zip(own.curves, colours(len(names)), strict=True):
            heights = np.where(curve > 0.005 * top, base - 0.9 * curve / top, np.nan)
            axes.plot(own.x, heights, color=colour, lw=1.1)
    name_rows(axes, list(raters))
    axes.set(xlabel=rating_label(ratings, dimension), title="Emission densities over the ratings")
    state_legend(figure, names)
    return figure


@styled
def transitions(
    fit: Fit, dimension: str | None = None, rater: str | None = None, step: float | None = None
) -> Figure:
    """A rater's transition matrix, or the mean over raters, for `step` seconds (default
    1, or one segment)."""
    dimension = chosen_dimension(fit.ratings, dimension)
    names = [*map(short, fit.names[dimension])]
    if rater is not None:
        fit.ratings.select(raters=[rater], dimensions=[dimension])
    matrix, span = Evidenced(fit).transitions(dimension, rater, step)
    side = max(3.4, 1.3 + 0.55 * len(names))
    figure, ((axes,),) = grid(1, 1, side, side + 1.1)
    axes.pcolormesh(
        *[np.arange(len(names))] * 2,
        np.sqrt(matrix),
        cmap=PALETTE,
        vmin=0,
        vmax=1,
        shading="nearest",
    )
    for (i, j), probability in np.ndenumerate(matrix):
        axes.text(
            j,
            i,
            "\u2013" if np.isnan(probability) else f"{probability:.3f}",
            ha="center",
            va="center",
            color="white" if probability <= 0.3 else INK,
        )
    slanted = sum(map(len, names)) > 28
    axes.set_xticks(
        range(len(names)), names, rotation=35 * slanted, ha="right" if slanted else "center"
    )
    name_rows(axes, names)
    axes.set(
        xlabel="To",
        ylabel="From",
        title=f"{short(dimension)}: chance {span}",
    )
    axes.spines[:].set_visible(False)
    return figure


@styled
def dwell_times(fit: Fit, dimension: str | None = None) -> Figure:
    """The mean stay in each state: a dot for each rater who left it, and a bar at their median."""
    dimension = chosen_dimension(fit.ratings, dimension)
    names, evidenced = fit.names[dimension], Evidenced(fit)
    stays = evidenced.by_rater(evidenced.stays, dimension)
    by_rater, medians = stays.to_numpy(), stays.median().to_numpy()
    figure, ((axes,),) = grid(1, 1, 3.4, 4.5)
    for k, colour in enumerate(colours(len(names))):
        axes.plot(
            by_rater[:, k],
            k + np.linspace(-0.2, 0.2, len(by_rater)),
            "o",
            color=colour,
            ms=4,
            alpha=0.8,
        )
        axes.vlines(medians[k], k - 0.32, k + 0.32, color=INK)
    name_rows(axes, names)
    shown = by_rater[np.isfinite(by_rater)] if np.isfinite(by_rater).any() else np.ones(1)
    axes.set(
        xscale="log",
        xlim=(shown.min() / 1.7, shown.max() * 1.7),
        xlabel="Mean stay (s)",
        title=f"{short(dimension)}: dwell times",
    )
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if shown.max() < 100 * shown.min() else (1,))
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


@styled
def differences(
    fit: Fit, first: str, second: str | None = None, by: str = "group", prob: float = 0.9
) -> Figure:
    """Each move's difference in probability. Intervals that exclude zero are dark."""
    comparison = fit.compare(first, second, by, prob)
    moves = dict(
        list(
            comparison.transitions.query("from_state != to_state").groupby("dimension", sort=False)
        )
    )
    figure, axes = grid(1, max(len(moves), 1), 1.3 + 0.22 * fit.states * (fit.states - 1))
    for plot, (dimension, cells) in zip(axes[0], moves.items(), strict=False):
        names, y = fit.names[dimension], np.arange(len(cells))
        colour = np.where((cells["lower"] > 0) | (cells["upper"] < 0), colours(2)[0], GREY)
        plot.axvline(0, color=INK, lw=0.6)
        plot.hlines(y, cells["lower"], cells["upper"], colors=colour, lw=2)
        plot.scatter(cells["difference"], y, c=colour, s=20, zorder=3)
        name_rows(
            plot,
            [
                f"{names[i]} \u2192 {names[j]}"
                for i, j in cells[["from_state", "to_state"]].to_numpy()
            ],
        )
        plot.locator_params("x", nbins=5)
        plot.set(title=short(dimension), xlabel=f"Difference in chance within {fit.step:g} s")
    figure.suptitle(
        f"{short(comparison.first)} minus {short(comparison.second)}, with {prob:.0%} intervals",
        fontsize=10,
    )
    return figure
