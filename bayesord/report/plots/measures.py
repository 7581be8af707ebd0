"""The measures of Wu et al., and their comparison matrices."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from bayesord.errors import require_choice
from bayesord.measures.conversion import tolerance
from bayesord.report.captions import short
from bayesord.report.palette import colours
from bayesord.report.plots.style import GREY, INK, chosen_panel, grid, state_legend, styled
from bayesord.results.fit import Fit

LINES = {
    "interval": ("ratings", INK, "^:"),
    "baseline": ("threshold baseline", GREY, "s--"),
    "hmm": ("HMM", colours(2)[0], "o-"),
}
MOST_POINTS = 80  # Along a matrix's side; more cells could not be told apart.


@styled
def measures(evaluation: Mapping[str, pd.DataFrame]) -> Figure:
    """The tables of `evaluate` for continuous traces, against the threshold baseline."""
    require_choice("table", "change_consensus", evaluation)
    errors = dict(list(evaluation["quantisation"].groupby("dimension", sort=False)))
    figure, axes = grid(len(errors), 3, 0.5 + 2.2 * len(errors), width_ratios=[2, 3, 3])
    for (first, *others), (dimension, error) in zip(axes, errors.items(), strict=True):
        bars = first.bar(
            ["baseline", "HMM"], error["rmse"], color=[LINES[name][1] for name in error["labels"]]
        )
        first.bar_label(bars, fmt="%.3g")
        first.set(
            ylabel=f"{short(dimension)}\nRMSE (rating units)",
            title="Quantisation error",
            ymargin=0.15,
        )
        for plot, name, title in zip(
            others,
            ("change_consensus", "inter_rater_agreement"),
            ("Change consensus", "Inter-rater agreement"),
            strict=True,
        ):
            table = evaluation[name][evaluation[name]["dimension"] == dimension]
            for column, (label, colour, form) in LINES.items():
                if column in table:
                    plot.plot(
                        table["span"],
                        table[column],
                        form,
                        color=colour,
                        label=label,
                        ms=7 if column == "baseline" else 4,
                        clip_on=False,
                    )
            plot.set(
                title=title,
                xlabel="Span L (s)",
                ylabel="Share of pairs",
                ylim=(0, 1),
                xticks=table["span"],
            )
    figure.legend(*axes[0, 2].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@styled
def comparison_matrices(
    fit: Fit,
    recording: str | None = None,
    dimension: str | None = None,
    rater: str | None = None,
    start: float | None = None,
    seconds: float = 10.0,
) -> Figure:
    """Their Figure 3: the direction of change between every two times of a short stretch.

    By default the stretch is around the rater's first change of label.
    """
    panel = chosen_panel(fit.ratings, recording, dimension)
    present, state = list(fit.ratings.traces["rater"].iloc[panel.traces]), panel.gather(fit.state)
    changes = abs(np.diff(state, append=np.nan)) > 0
    require_choice("rater", rater := rater or present[changes.any(1).argmax()], present)
    row = present.index(rater)
    if start is None:
        start = max(panel.time[changes[row].argmax()] - seconds / 2, panel.time[0])
    panel = chosen_panel(fit.ratings, panel.recording, panel.dimension, start, start + seconds)
    panel = panel.thinned(len(panel.time) // MOST_POINTS + 1)
    figure, axes = grid(1, 2, 4.2, 7.5, sharey=True)
    for plot, title, values in zip(
        axes[0], ("Ratings", "Labels"), (fit.ratings.comparable, fit.state), strict=True
    ):
        own = panel.gather(values)[row]
        change = own - own[:, None]
        direction = np.sign(change) * (
            abs(change) > min(tolerance(fit.ratings, panel.dimension), 0.5)
        )
        extent = panel.time[0], panel.end[-1], panel.end[-1], panel.time[0]
        plot.imshow(
            direction,
            cmap=ListedColormap(colours(3)),
            vmin=-1,
            vmax=1,
            extent=extent,
            interpolation="nearest",
        )
        plot.set(title=title, xlabel="To this time (s)")
    axes[0, 0].set_ylabel("From this time (s)")
    figure.suptitle(", ".join(map(short, (rater, panel.recording, panel.dimension))), fontsize=10)
    state_legend(figure, ["lower", "equal", "higher"])
    return figure
