"""Traces with their states, and the consensus: Figures 1 and 2 of Wu et al."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesord.errors import InputError, require_choice
from bayesord.ratings.panel import Panel
from bayesord.report.captions import fused_label, rating_label, short
from bayesord.report.evidenced import Evidenced
from bayesord.report.palette import colours
from bayesord.report.plots.style import GREY, INK, chosen_panel, grid, state_legend, styled
from bayesord.report.viewer import BAND, beside_consensus
from bayesord.results import targets
from bayesord.results.fit import Fit

MOST_POINTS = 4000
MOST_LINES = 100  # Of raters behind the consensus; more would be one grey area.


def _thinned(panel: Panel) -> Panel:
    if not (panel.frame >= 0).any():
        raise InputError(f"{panel.recording} has no ratings between those times.")
    return panel.thinned(len(panel.time) // MOST_POINTS + 1)


def as_steps(panel: Panel, by_slot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points of a line that is level across each slot."""
    return np.column_stack([panel.time, panel.end]).ravel(), by_slot.repeat(2, axis=0)


def _stack(axes: Axes, panel: Panel, probabilities: np.ndarray, states: int) -> None:
    time, heights = as_steps(panel, probabilities[:, :states])
    axes.stackplot(time, heights.T, colors=colours(states), linewidth=0)
    axes.set(ylim=(0, 1), xlim=(time[0], time[-1]))


@styled
def traces(
    fit: Fit,
    recording: str | None = None,
    dimension: str | None = None,
    raters: Sequence[str] | None = None,
    start: float = -np.inf,
    end: float = np.inf,
) -> Figure:
    """Each rater's trace over their states, with their levels and probabilities. By
    default the first six raters."""
    panel = _thinned(chosen_panel(fit.ratings, recording, dimension, start, end))
    present, names = (
        list(fit.ratings.traces["rater"].iloc[panel.traces]),
        fit.names[panel.dimension],
    )
    raters, evidenced = raters or present[:6], Evidenced(fit)
    means = evidenced.levels[evidenced.rows[panel.traces]]
    figure, axes = grid(
        2 * len(raters),
        1,
        1.0 + 1.35 * len(raters),
        sharex=True,
        height_ratios=[4, 1] * len(raters),
    )
    for rater, above, below in zip(raters, axes[::2, 0], axes[1::2, 0], strict=True):
        require_choice("rater", rater, present)
        row = present.index(rater)
        time, state = as_steps(panel, panel.gather(fit.state)[row])
        levels = means[row]
        for k, colour in enumerate(colours(len(names))):
            above.fill_between(
                time,
                0,
                1,
                state == k,
                color=colour,
                alpha=0.3,
                lw=0,
                transform=above.get_xaxis_transform(),
            )
            if np.isfinite(levels[k]):
                above.axhline(levels[k], color=colour, lw=1, ls="--")
        above.plot(*as_steps(panel, panel.gather(fit.ratings.comparable)[row]), color=INK, lw=0.9)
        above.set_title(short(rater), loc="left", pad=2)
        frame = panel.frame[row]
        _stack(below, panel, fit.probabilities[frame] * (frame >= 0)[:, None], len(names))
        below.set(yticks=[], ylabel="P")
    axes[-1, 0].set_xlabel(f"Time in {short(panel.recording)} (s)")
    figure.supylabel(rating_label(fit.ratings, panel.dimension), fontsize=9)
    state_legend(figure, names)
    return figure


def _consensus_of(fit: Fit, panel: Panel) -> pd.DataFrame:
    """A row for each of the panel's slots."""
    line = fit.tracks[panel.dimension].timeline
    recording = line.recording[panel.traces[:1] - line.rows.start]
    slots = line.position(recording, panel.time).astype(int)
    piece = targets.Piece(panel.dimension, slots[0], slots[-1] + 1)
    return targets.piece_table(fit, piece, slots=slots)


@styled
def consensus(
    fit: Fit,
    recording: str | None = None,
    dimension: str | None = None,
    start: float = -np.inf,
    end: float = np.inf,
) -> Figure:
    """The fused rating and its 90% band over the raters' traces. Below are the chance of each
    label, and how the raters' own labels divide."""
    panel = _thinned(chosen_panel(fit.ratings, recording, dimension, start, end))
    names, table = fit.names[panel.dimension], _consensus_of(fit, panel)
    figure, axes = grid(3, 1, 4.4, sharex=True, height_ratios=[5, 1, 1])
    above, *strips = axes[:, 0]
    shift, scale = (part[panel.traces, None] for part in beside_consensus(fit))
    own = (shift + scale * panel.gather(fit.ratings.values))[:: len(shift) // MOST_LINES + 1]
    above.plot(*as_steps(panel, own.T), color=GREY, lw=0.5, alpha=0.6)
    time, fused = as_steps(panel, table[["value", "sd"]].to_numpy())
    value, sd = fused.T
    band = value - BAND * sd, value + BAND * sd
    above.fill_between(
        time, *band, color=colours(3)[1], alpha=0.5, lw=0, zorder=3, label="90% band"
    )
    above.plot(time, value, color=INK, lw=1.2, zorder=4, label="fused rating")
    above.set_ylabel(fused_label(fit.ratings, panel.dimension))
    above.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderpad=0)
    for strip, kind, title in zip(strips, ("p", "share"), ("Chance", "Raters"), strict=True):
        _stack(strip, panel, table[[f"{kind}_{n}" for n in names]].fillna(0).to_numpy(), len(names))
        strip.set(ylabel=title, yticks=[])
    strips[-1].set_xlabel(f"Time in {short(panel.recording)} (s)")
    state_legend(figure, names)
    return figure
