"""Differences in transitions between groups of recordings, or between raters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.errors import InputError, require_choice
from bayesord.fitted.model import interval
from bayesord.fitted.sampled import as_sampled
from bayesord.hmm.chains import dwell_steps, stationary
from bayesord.results.labelled import Labelled
from bayesord.results.tables import at_step, long_table

MOST_PAIRED = 20  # Groups. Their 190 pairs are as many as a table can usefully hold.


@dataclass(frozen=True, repr=False)
class Comparison:
    """Differences are `first` minus `second`, for a typical rater on a typical recording."""

    first: str
    second: str
    transitions: pd.DataFrame
    dwell: pd.DataFrame  # seconds
    occupancy: pd.DataFrame  # long-run share of the time
    # `distance` is the mean total variation between rows. `tail_probability` is the share of
    # draws that lie further from the posterior's centre than "no difference" does.
    overall: pd.DataFrame

    def __repr__(self) -> str:
        titles = {
            "overall": "Overall",
            "transitions": "Transitions",
            "dwell": "Dwell time (s)",
            "occupancy": "Share of time",
        }
        tables = (
            f"{title}\n{getattr(self, name).round(4).to_string(index=False)}"
            for name, title in titles.items()
        )
        return "\n\n".join([f"{self.first} minus {self.second}", *tables])


def group_pairs(fit: Labelled) -> list[tuple[str, str]]:
    """Every two named groups, the largest groups first."""
    if not fit.model.groups:
        return []
    fitted = as_sampled(fit.model, "Comparing groups").reported[dims.GROUP]
    names = [name for name, _ in Counter(fit.model.groups.values()).most_common() if name in fitted]
    return [
        (first, second) for at, second in enumerate(names[:MOST_PAIRED]) for first in names[:at]
    ]


def compare(
    fit: Labelled, first: str, second: str | None, by: str, prob: float, step: float | None
) -> Comparison:
    posterior = as_sampled(fit.model, "Comparing transitions").reported
    require_choice("comparison by", by, ["group", "rater"])
    fitted = fit.model.estimates.keys
    valid = posterior[by].to_numpy().tolist()
    if by == dims.RATER:
        valid = list(fitted[dims.RATER].unique())
    if by == "group" and len(valid) == 1 and first not in valid:
        raise InputError(
            "This fit has no groups. Pass groups= (--groups FILE), or compare by='rater'."
        )
    if second == "population" and second not in valid:
        second = None
    sides = []
    present = pd.Series(True, list(fit.names))
    for name in first, second:
        if name is None:
            draws = posterior["population_transition"]
        else:
            require_choice(by, str(name), valid)
            draws = posterior["group_transition" if by == "group" else "transition"].sel(
                {by: str(name)}
            )
            if by == "rater":
                present &= present.index.isin(
                    fitted.loc[fitted[dims.RATER] == str(name), dims.DIMENSION]
                )
        values = draws.sel(dimension=list(fit.names)).to_numpy()
        sides.append(values.reshape(-1, *values.shape[2:]))
        present &= ~np.isnan(sides[-1][0, :, 0, 0])
    if not present.any():
        raise InputError(f"{first} and {second} rated no dimension in common.")
    one, other = (side[:, present.to_numpy()] for side in sides)
    keys = pd.DataFrame({"dimension": present.index[present]})

    def table(
        a: np.ndarray, b: np.ndarray, axes: Sequence[str], median: bool = False
    ) -> pd.DataFrame:
        centre = np.median if median else np.mean
        columns = {
            "difference": centre(a - b, axis=0),
            **interval(a - b, prob),
            "p_greater": (a > b).mean(0),
        }
        return long_table(
            fit, keys, axes, columns | {"first": centre(a, axis=0), "second": centre(b, axis=0)}
        )

    (a, step), (b, _) = at_step(fit, one, step), at_step(fit, other, step)
    distance = abs(a - b).sum(-1).mean(-1) / 2
    overall = keys.assign(
        step=step,
        distance=distance.mean(0),
        **interval(distance, prob),
        tail_probability=[_tail(one[:, d], other[:, d]) for d in range(len(keys))],
    )
    return Comparison(
        str(first),
        "the population" if second is None else str(second),
        table(a, b, dims.MATRIX).assign(step=step),
        table(
            dwell_steps(one) * fit.step, dwell_steps(other) * fit.step, [dims.STATE], median=True
        ),
        table(stationary(one), stationary(other), [dims.STATE]),
        overall,
    )


def _tail(one: np.ndarray, other: np.ndarray) -> float:
    """A contour probability for the log ratios x of the moves between different states.

    With m and S their mean and covariance, it is the share of draws for which
    (x - m)' S^-1 (x - m) >= m' S^-1 m.
    """
    ratios = np.log(one / other)[:, ~np.eye(one.shape[-1], dtype=bool)]
    centre, precision = ratios.mean(0), np.linalg.pinv(np.cov(ratios.T))
    distances = np.einsum("di,ij,dj->d", ratios - centre, precision, ratios - centre)
    return float((distances >= centre @ precision @ centre).mean())
