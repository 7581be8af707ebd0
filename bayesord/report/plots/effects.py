"""Effects of covariates, and what the model predicts along one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesord.errors import InputError, require_choice
from bayesord.report.plots.style import (
    GREY,
    INK,
    colours,
    grid,
    name_rows,
    short,
    state_legend,
    styled,
)
from bayesord.results.fit import Fit
from bayesord.study.coding import Setting

MOST_TERMS = 24  # Panels in a column. More would make a picture too tall to show.
DODGE = 0.18  # Of the distance between a factor's levels: how far the states' bars stand apart.


def _forest(axes: Axes, rows: pd.DataFrame, centre: str, names: Sequence[str]) -> None:
    """A bar for each row, dark if it excludes zero."""
    y, clear = np.arange(len(rows)), (rows["lower"] > 0) | (rows["upper"] < 0)
    colour = np.where(clear, colours(2)[0], GREY)
    axes.axvline(0, color=INK, lw=0.6)
    axes.hlines(y, rows["lower"], rows["upper"], colors=list(colour), lw=2)
    axes.scatter(rows[centre], y, c=colour, s=20, zorder=3)
    for at in y[rows[centre].isna()]:
        axes.text(0, at, " no data", va="center", color=GREY)
    name_rows(axes, names)
    axes.locator_params("x", nbins=5)


@styled
def effects(
    fit: Fit, prob: float = 0.9, *, reference: Setting | None = None, raters: str = "all"
) -> Figure:
    """Each term's effect on each move. Intervals that exclude zero are dark."""
    table = fit.effects(prob, reference=reference, raters=raters)
    terms, dimensions = table["term"].unique(), list(fit.names)
    shown = terms[:MOST_TERMS]
    height = len(shown) * (0.8 + 0.17 * fit.states * (fit.states - 1)) + 0.4
    figure, axes = grid(len(shown), len(dimensions), height, 2 + 3.5 * len(dimensions))
    for row, term in zip(axes, shown, strict=True):
        for plot, dimension in zip(row, dimensions, strict=True):
            cells = table[(table["term"] == term) & (table["dimension"] == dimension)]
            names, moves = fit.names[dimension], cells[["from_state", "to_state"]].to_numpy()
            _forest(plot, cells, "mean", [f"{names[i]} \u2192 {names[j]}" for i, j in moves])
            unit = table.loc[table["term"] == term, "unit"].iloc[0]
            plot.set_xlabel(",\n".join(map(short, unit.removeprefix("log odds ").split(", "))))
            plot.set_title(short(dimension) if term == shown[0] else "")
    cut = f" (the first {MOST_TERMS} of {len(terms)})" * (len(terms) > MOST_TERMS)
    figure.suptitle(f"Change in each move's log odds, with {prob:.0%} intervals{cut}", fontsize=10)
    return figure


def _curves(axes: Axes, table: pd.DataFrame, state: str, states: int) -> None:
    """For each state, a band along a number or a bar at each level of a factor."""
    for k, rows in table.groupby(state):
        colour, x = colours(states)[k], rows["value"]
        if pd.api.types.is_numeric_dtype(x):
            axes.fill_between(x, rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0)
            axes.plot(x, rows["estimate"], color=colour)
        else:
            places = np.arange(len(rows)) + DODGE * (k - (states - 1) / 2) * 3 / states
            axes.vlines(places, rows["lower"], rows["upper"], color=colour, lw=2)
            axes.plot(places, rows["estimate"], "o", color=colour, ms=4)
            axes.set_xticks(range(len(rows)), [*map(short, x)], rotation=30 * (len(rows) > 4))
            axes.set_xlim(-0.6, len(rows) - 0.4)


@styled
def along(
    fit: Fit,
    covariate: str,
    dimension: str | None = None,
    values: Sequence[Any] | None = None,
    prob: float = 0.9,
    *,
    at: Setting | None = None,
    raters: str = "all",
) -> Figure:
    """Above, the moves out of each state, coloured by where they lead; below, stays and shares."""
    require_choice("dimension", dimension := dimension or next(iter(fit.names)), fit.names)
    profile, names = fit.along(covariate, values, prob, at=at, raters=raters), fit.names[dimension]
    moves, dwell, shares = (
        table[table["dimension"] == dimension]
        for table in (profile.transitions, profile.dwell, profile.occupancy)
    )
    figure = Figure((9, 5.6), layout="constrained")
    upper, lower = np.array(figure.subfigures(2))
    top = upper.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for k, plot in enumerate(top):
        leaving = moves[(moves["from_state"] == k) & (moves["to_state"] != k)]
        _curves(plot, leaving, "to_state", len(names))
        plot.set_title(f"From {short(names[k])} to \u2026")
    top[0].set(ylim=(0, None), ylabel=f"Chance within {fit.step:g} s")
    stays, time = lower.subplots(1, 2)
    _curves(stays, dwell, "state", len(names))
    _curves(time, shares, "state", len(names))
    stays.set(ylim=(0, None), ylabel="Mean stay (s)")
    time.set(ylim=(0, 1), ylabel="Long-run share of time")
    for plot in *top, stays, time:
        plot.set_xlabel(short(covariate))
    state_legend(figure, names)
    blank = "; blank where there are no data" * bool(dwell["estimate"].isna().any())
    figure.suptitle(f"{short(dimension)}, with {prob:.0%} intervals{blank}", fontsize=10)
    return figure


@styled
def level_differences(
    fit: Fit, first: str, second: str, by: str = "rater_group", prob: float = 0.9
) -> Figure:
    """How far each level of one group of raters lies above that of another."""
    comparison = fit.compare(first, second, by, prob)
    if (table := comparison.levels) is None:
        raise InputError("Levels are compared only between two groups of raters.")
    figure, axes = grid(1, len(fit.names), 1.4 + 0.25 * fit.states, 2 + 3.5 * len(fit.names))
    for plot, (dimension, names) in zip(axes[0], fit.names.items(), strict=True):
        _forest(plot, table[table["dimension"] == dimension], "difference", names)
        plot.set(title=short(dimension), xlabel="Difference in level, in the ratings' units")
    title = f"{short(comparison.first)} minus {short(comparison.second)}"
    figure.suptitle(f"{title}, with {prob:.0%} intervals", fontsize=10)
    return figure
