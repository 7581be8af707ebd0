"""Segment ratings and speech predictions: the figures of Cauzinille et al."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesord.errors import InputError, require_choice
from bayesord.measures import segments
from bayesord.ratings import Ratings
from bayesord.report.plots.style import (
    INK,
    PALETTE,
    chosen_dimension,
    chosen_panel,
    colours,
    grid,
    name_rows,
    rating_label,
    short,
    styled,
)
from bayesord.report.plots.traces import as_steps

MOST_RECORDINGS = 40  # More violins would be too thin to read.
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
    merged = merged[
        merged["recording"].isin(merged["recording"].value_counts().index[:MOST_RECORDINGS])
    ]
    values = {
        name: mean.to_numpy() for name, mean in merged.groupby("recording", sort=False)["mean"]
    }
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
    seconds = segments.long_segments(ratings, 0).drop_duplicates(["recording", "start", "end"])[
        "seconds"
    ]
    longest = max(seconds.quantile(0.99), limit) * 1.05
    figure, ((axes,),) = grid(1, 1, 3.0, 4.5)
    axes.hist(seconds.clip(upper=longest), 30, range=(0, longest), color=MIDDLE, edgecolor="white")
    axes.axvline(limit, color=INK, ls="--", lw=1)
    axes.set(xlabel="Length (s); the last bar holds any longer", ylabel="Segments")
    return figure


@styled
def heat_map(
    ratings: Ratings, recording: str | None = None, x: str = "valence", y: str = "arousal"
) -> Figure:
    """Figures 4 and 5: seconds spent at each pair of mean ratings, in one recording or all."""
    chosen = ratings.select(None if recording is None else [recording], dimensions=[x, y])
    merged = segments.merged_ratings(chosen)
    cuts = pd.concat(
        [
            merged[["recording", "start"]],
            merged[["recording", "end"]].rename(columns={"end": "start"}),
        ]
    )
    pieces = cuts.drop_duplicates().sort_values("start", ignore_index=True)
    pieces["seconds"] = pieces.groupby("recording")["start"].shift(-1) - pieces["start"]
    means, edges = [], []
    for name in x, y:
        found = pd.merge_asof(
            pieces,
            merged[merged["dimension"] == name].sort_values("start"),
            on="start",
            by="recording",
        )
        means.append(found["mean"].where(found["start"] < found["end"]).to_numpy())
        width, (low, high) = segments.bin_width(ratings, name), ratings.scales[name]
        edges.append(np.arange(low - width / 2, high + width, width))
    both = ~np.isnan(means).any(0)
    seconds = np.histogram2d(
        means[0][both], means[1][both], edges, weights=pieces["seconds"][both]
    )[0]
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
