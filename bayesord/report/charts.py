"""Descriptions of the page's figures. `charts.js` draws them at the reader's width and theme."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesord.measures import segments
from bayesord.ratings import Ratings
from bayesord.report import segmented
from bayesord.report.captions import rating_label, short
from bayesord.report.evidenced import Evidenced
from bayesord.report.palette import themed

type Chart = dict[str, Any]
type Mark = dict[str, Any]

INK, FAINT = "var(--ink)", "var(--faint)"
DARK, MIDDLE, _ = themed(3)
GOLDEN = (5**0.5 - 1) / 2  # Its multiples scatter dots evenly, and alike on every run.


def mark(kind: str, colour: str, tips: Sequence[str] = (), **places: ArrayLike) -> Mark:
    """`dots` and a `line` have x and y. `rules` and `boxes` also have x2 and y2.

    `boxes` may have an `opacity`. Items with a missing place are left out.
    """
    columns = np.array(np.broadcast_arrays(*map(np.atleast_1d, places.values())), float)
    known = np.isfinite(columns).all(0)
    numbers = [[float(f"{number:.6g}") for number in own] for own in columns[:, known].tolist()]
    kept = [tip for tip, shown in zip(tips, known, strict=False) if shown]
    return {"kind": kind, "colour": colour, "tips": kept, **dict(zip(places, numbers, strict=True))}


def chart(title: str, x: str, y: str | Sequence[str], marks: list[Mark], **options: Any) -> Chart:
    """`y` is the axis's label, or the names of rows 0, 1 and so on.

    The options are `log` for the x axis, a `rowHeight`, and a `key` of (name, colour).
    """
    upright = {"y": y} if isinstance(y, str) else {"rows": list(y)}
    return {"title": title, "x": x, "marks": marks, **upright, **options}


def _rater_dots(title: str, axis: str, by_rater: pd.DataFrame, log: bool = False) -> Chart:
    """A row for each label, with a dot for each rater and a bar at their median."""
    scatter = 0.6 * ((np.arange(len(by_rater)) * GOLDEN + 0.5) % 1 - 0.5)
    marks, rows = [], np.arange(by_rater.shape[1])
    for row, colour in enumerate(themed(len(rows))):
        own = by_rater.iloc[:, row]
        tips = [f"{rater}: {number:.3g}" for rater, number in own.items()]
        marks.append(mark("dots", colour, tips, x=own, y=row + scatter))
    median = by_rater.median()
    marks.append(mark("rules", INK, x=median, x2=median, y=rows - 0.42, y2=rows + 0.42))
    return chart(title, axis, list(by_rater.columns), marks, log=log, rowHeight=48)


def levels(evidenced: Evidenced, dimension: str) -> Chart:
    axis = rating_label(evidenced.fit.ratings, dimension)
    by_rater = evidenced.by_rater(evidenced.levels, dimension)
    return _rater_dots(f"Raters' levels ({dimension})", axis, by_rater)


def stays(evidenced: Evidenced, dimension: str) -> Chart | None:
    by_rater = evidenced.by_rater(evidenced.stays, dimension)
    if by_rater.isna().all(axis=None):
        return None
    return _rater_dots(f"Raters' stays ({dimension})", "Mean stay (s)", by_rater, log=True)


def _bars(edges: np.ndarray, heights: ArrayLike, colour: str) -> Mark:
    return mark("boxes", colour, x=edges[:-1], x2=edges[1:], y=0, y2=heights)


def densities(evidenced: Evidenced, dimension: str) -> Chart:
    ratings, names = evidenced.fit.ratings, evidenced.fit.names[dimension]
    found = evidenced.densities(dimension, np.flatnonzero(ratings.keys["dimension"] == dimension))
    key = list(zip(names, themed(len(names)), strict=True))
    curves = [
        mark("line", colour, x=found.x, y=np.where(curve > 1e-3 * curve.max(), curve, np.nan))
        for curve, (_, colour) in zip(found.curves, key, strict=True)
    ]
    marks = [_bars(found.edges, found.histogram, FAINT), *curves]
    axis, key = rating_label(ratings, dimension), [("ratings", FAINT), *key]
    return chart(f"The model over the ratings ({dimension})", axis, "Share", marks, key=key)


def intervals(
    title: str, axis: str, rows: Sequence[str], table: pd.DataFrame, log: bool = False
) -> Chart:
    """The columns are a centre and its two ends. Intervals are coloured if they exclude no
    change, which is 0, or 1 for factors on a `log` axis."""
    (centre, lower, upper), same = table.to_numpy(float).T, float(log)
    y, clear = np.arange(len(rows)), (lower > same) | (upper < same)
    marks = [mark("rules", FAINT, x=same, x2=same, y=-0.5, y2=len(rows) - 0.5)]
    for own, colour in (clear, MIDDLE), (~clear, "var(--aside)"):
        marks.append(mark("rules", colour, x=lower[own], x2=upper[own], y=y[own], y2=y[own]))
        marks.append(mark("dots", colour, x=centre[own], y=y[own]))
    return chart(title, axis, rows, marks, log=log)


def _by_recording(ratings: Ratings, dimension: str, merged: pd.DataFrame) -> Chart:
    means = segmented.means_by_recording(merged)
    ends = np.array([np.quantile(own, [0, 0.25, 0.75, 1]) for own in means.values()]).T
    y = np.arange(len(means))
    marks = [
        mark("rules", FAINT, x=ends[0], x2=ends[3], y=y, y2=y),
        mark("boxes", MIDDLE, x=ends[1], x2=ends[2], y=y - 0.25, y2=y + 0.25),
        mark("dots", INK, x=[own.mean() for own in means.values()], y=y),
    ]
    axis = f"Mean {rating_label(ratings, dimension)}"
    return chart(f"Each recording ({dimension})", axis, [*map(short, means)], marks, rowHeight=18)


def _heat_map(ratings: Ratings, merged: pd.DataFrame) -> Chart:
    usual = "arousal", "valence"
    y, x = usual if set(usual) <= set(ratings.dimensions) else ratings.dimensions[:2]
    seconds, across, up = segmented.time_at_pairs(ratings, merged, x, y)
    i, j = np.nonzero(seconds)
    tips = [f"{own:,.0f} s" for own in seconds[i, j]]
    opacity = np.sqrt(seconds[i, j] / (seconds.max() or 1))
    cells = mark(
        "boxes", MIDDLE, tips, x=across[i], x2=across[i + 1], y=up[j], y2=up[j + 1], opacity=opacity
    )
    title = f"Time at each pair of ratings (strongest: {seconds.max():,.0f} s)"
    return chart(title, rating_label(ratings, x), rating_label(ratings, y), [cells])


def of_segments(ratings: Ratings, dimensions: Sequence[str]) -> dict[str, list[Chart]]:
    merged, counted = segments.merged_ratings(ratings), segments.distribution(ratings)
    charts: dict[str, list[Chart]] = {"histograms": [], "by_recording": []}
    for name in (name for name in dimensions if name in ratings.dimensions):
        own = counted[counted["dimension"] == name]
        bars = _bars(np.append(own["lower"], own["upper"].iloc[-1]), own["count"], MIDDLE)
        axis = f"Mean {rating_label(ratings, name)}"
        charts["histograms"].append(chart(f"Mean ratings ({name})", axis, "Segments", [bars]))
        charts["by_recording"].append(
            _by_recording(ratings, name, merged[merged["dimension"] == name])
        )
    counts, edges = segmented.length_histogram(ratings, segments.LIMIT)
    limit = mark("rules", INK, x=segments.LIMIT, x2=segments.LIMIT, y=0, y2=counts.max())
    axis, marks = "Length (s); the last bar holds any longer", [_bars(edges, counts, MIDDLE), limit]
    charts["lengths"] = [chart("Lengths of segments", axis, "Segments", marks)]
    if len(ratings.dimensions) > 1:
        charts["lengths"].append(_heat_map(ratings, merged))
    return charts
