"""Segment ratings and speech predictions: the figures of Cauzinille et al."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesord.errors import InputError, require_choice
from bayesord.measures import segments
from bayesord.ratings import Ratings
from bayesord.report import segmented
from bayesord.report.captions import rating_label, short
from bayesord.report.palette import colours
from bayesord.report.plots.style import (
    INK,
    PALETTE,
    chosen_dimension,
    chosen_panel,
    grid,
    name_rows,
    styled,
)
from bayesord.report.plots.traces import as_steps

DARK, MIDDLE, _ = colours(3)


@styled
def histogram(ratings: Ratings, dimension: str | None = None) -> Figure:
    """Figure 1: the distribution of the raters' mean rating."""
    dimension = chosen_dimension(ratings, dimension)
    table = segments.distribution(ratings.select(dimensions=[dimension]))
    figure, ((axes,),) = grid(1, 1, 3.0, 4.5)
    axes.bar(
        table["lower"],
        table["count"],
        table["upper"] - table["lower"],
        align="edge",
        color=MIDDLE,
        edgecolor="white",
    )
    axes.set(xlabel=f"Mean {rating_label(ratings, dimension)}", ylabel="Segments")
    return figure


@styled
def violins(ratings: Ratings, dimension: str | None = None) -> Figure:
    """Figure 2: mean ratings in each recording; the 40 with the most segments."""
    dimension = chosen_dimension(ratings, dimension)
    merged = segments.merged_ratings(ratings.select(dimensions=[dimension]))
    values = segmented.means_by_recording(merged)
    figure, ((axes,),) = grid(1, 1, 1.0 + 0.26 * len(values), 5.5)
    for row, own in enumerate(values.values()):
        if np.ptp(own) > 1e-9:
            axes.violinplot(
                [own],
                [row],
                orientation="horizontal",
                widths=0.85,
                showextrema=False,
                facecolor=(MIDDLE, 0.6),
            )
    axes.plot([own.mean() for own in values.values()], range(len(values)), "o", color=INK, ms=3)
    name_rows(axes, list(values))
    axes.set_xlabel(f"Mean {rating_label(ratings, dimension)}")
    return figure


@styled
def lengths(ratings: Ratings, limit: float = segments.LIMIT) -> Figure:
    """Figure 3: the lengths of segments, with the limit marked."""
    counts, edges = segmented.length_histogram(ratings, limit)
    figure, ((axes,),) = grid(1, 1, 3.0, 4.5)
    axes.bar(edges[:-1], counts, np.diff(edges), align="edge", color=MIDDLE, edgecolor="white")
    axes.axvline(limit, color=INK, ls="--", lw=1)
    axes.set(xlabel="Length (s); the last bar holds any longer", ylabel="Segments")
    return figure


@styled
def heat_map(
    ratings: Ratings, recording: str | None = None, x: str = "valence", y: str = "arousal"
) -> Figure:
    """Figures 4 and 5: seconds spent at each pair of mean ratings, in one recording or all."""
    chosen = ratings.select(None if recording is None else [recording], dimensions=[x, y])
    seconds, *edges = segmented.time_at_pairs(ratings, segments.merged_ratings(chosen), x, y)
    figure, ((axes,),) = grid(1, 1, 3.8, 4.8)
    figure.colorbar(axes.pcolormesh(*edges, seconds.T, cmap=PALETTE), label="Time (s)")
    axes.set(
        xlabel=rating_label(ratings, x),
        ylabel=rating_label(ratings, y),
        title=short(recording or "All recordings"),
    )
    return figure


@styled
def timeline(
    ratings: Ratings,
    recording: str | None = None,
    dimension: str | None = None,
    seconds: float = 600,
) -> Figure:
    """Figures 6 and 7: the mean rating through a recording's first `seconds`, in a band
    from the lowest
    to the highest."""
    panel = chosen_panel(ratings, recording, dimension)
    panel = panel.at(panel.time < panel.time[0] + seconds)
    values = pd.DataFrame(panel.gather(ratings.comparable))
    time, lines = as_steps(panel, np.column_stack([values.min(), values.mean(), values.max()]))
    figure, ((axes,),) = grid(1, 1, 2.8)
    axes.fill_between(time, lines[:, 0], lines[:, 2], color=MIDDLE, alpha=0.3, lw=0)
    axes.plot(time, lines[:, 1], color=DARK, lw=0.9)
    axes.set(
        xlabel=f"Time in {short(panel.recording)} (s)",
        ylabel=rating_label(ratings, panel.dimension),
    )
    return figure


@styled
def predictions(table: pd.DataFrame, fold: str | None = None) -> Figure:
    """Figure 8: a speech model's predictions against the labels, for one left-out fold
    and for all."""
    if not {"fold", "target", "prediction"} <= set(table):
        raise InputError("Expected the predictions of speech.cross_validate.")
    require_choice("fold", fold := fold or table["fold"].iloc[0], table["fold"].unique())
    own = table[table["fold"] == fold]
    figure, ((one, every),) = grid(1, 2, 3.2, sharey=True, width_ratios=[5, 2])
    one.plot(own["target"].to_numpy(), "o-", color=INK, ms=3, lw=0.7, label="label")
    one.plot(own["prediction"].to_numpy(), "s-", color=MIDDLE, ms=3, lw=1, label="prediction")
    one.locator_params("x", integer=True)
    one.set(xlabel="Clip", ylabel="Level (the target's units)", title=f"Left out: {short(fold)}")
    every.plot(table["target"], table["prediction"], "o", color=MIDDLE, ms=3, alpha=0.4)
    every.axline((table["target"].mean(),) * 2, slope=1, color=INK, lw=0.7)
    every.set(xlabel="Label", ylabel="Prediction", title="All folds")
    figure.legend(loc="outside lower center", ncols=2)
    return figure
