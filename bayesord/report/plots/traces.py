"""Traces with their states, and the consensus: Figures 1 and 2 of Wu et al."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesord.errors import InputError, require_choice
from bayesord.ratings.panel import Panel
from bayesord.report.plots.style import (
    INK,
    chosen_panel,
    colours,
    grid,
    rating_label,
    short,
    state_legend,
    styled,
)
from bayesord.results.fit import Fit

MOST_POINTS = 4000


def _thinned(panel: Panel) -> Panel:
    if not (panel.frame >= 0).any():
        raise InputError(f"{panel.recording} has no ratings between those times.")
    return panel.thinned(len(panel.time) // MOST_POINTS + 1)


def consensus_on(fit: Fit, panels: Sequence[Panel]) -> pd.DataFrame:
    """A row of the consensus for each slot of these panels, which are in the ratings' order."""
    sizes = [len(panel.time) for panel in panels]
    asked = pd.DataFrame(
        {
            "recording": np.repeat([panel.recording for panel in panels], sizes),
            "wanted": np.repeat([panel.dimension for panel in panels], sizes),
            "time": np.concatenate([panel.time for panel in panels]),
        }
    )
    table = fit.consensus(at=asked)
    return table[table["wanted"] == table["dimension"].astype(str)].reset_index(drop=True)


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
    raters = raters or present[:6]
    means = fit.model.estimates.for_traces(fit.ratings).mean[panel.traces]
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


@styled
def consensus(
    fit: Fit,
    recording: str | None = None,
    dimension: str | None = None,
    start: float = -np.inf,
    end: float = np.inf,
) -> Figure:
    """The soft label over raters, and how much they disagree."""
    panel = _thinned(chosen_panel(fit.ratings, recording, dimension, start, end))
    names, heard = fit.names[panel.dimension], (panel.frame >= 0).any(0)
    columns = [*(f"p_{name}" for name in names), "disagreement", "uncertainty"]
    values = np.zeros((len(heard), len(columns)))
    values[heard] = consensus_on(fit, [panel])[columns][heard]
    figure, ((above,), (below,)) = grid(2, 1, 3.6, sharex=True, height_ratios=[2, 1])
    _stack(above, panel, values, len(names))
    above.set(ylabel="Probability", title=short(panel.dimension))
    time, bits = as_steps(panel, values[:, -2:])
    below.stackplot(
        time,
        bits.T,
        colors=["#555555", "#cccccc"],
        labels=["raters disagree", "states unsure"],
        linewidth=0,
    )
    below.set(
        xlabel=f"Time in {short(panel.recording)} (s)",
        ylabel="Entropy (bits)",
        ylim=(0, 1.45 * np.log2(fit.states)),
    )
    below.legend(loc="upper right", ncols=2, borderpad=0)
    state_legend(figure, names)
    return figure
