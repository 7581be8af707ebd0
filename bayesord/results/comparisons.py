"""Differences between groups of recordings, groups of raters, raters, or covariates' values."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayesord import dims
from bayesord.errors import InputError, require_choice
from bayesord.fitted.model import interval
from bayesord.fitted.sampled import as_sampled
from bayesord.results import scenarios
from bayesord.results.labelled import Labelled
from bayesord.results.scenarios import Scenario
from bayesord.study.coding import Setting, as_setting

MOST_PAIRED = 20  # Groups. Their 190 pairs are as many as a table can usefully hold.
ROUNDING = 1e-9
POPULATION = "the population"
TITLES = {
    "overall": "Overall",
    "transitions": "Transitions",
    "dwell": "Dwell time (s)",
    "occupancy": "Share of time",
    "levels": "Levels",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """Differences are `first` minus `second`, for a typical rater on a typical recording.

    Where a side was never in a state, how that state is left is NaN, and `note` says why.
    """

    first: str
    second: str
    transitions: pd.DataFrame
    dwell: pd.DataFrame  # seconds
    occupancy: pd.DataFrame  # long-run share of the time
    # `distance` is the mean total variation between rows. `tail_probability` is the share of
    # draws that lie further from the posterior's centre than "no difference" does.
    overall: pd.DataFrame
    by: str = dims.GROUP
    levels: pd.DataFrame | None = None  # in the ratings' units, for two groups of raters

    @property
    def notes(self) -> list[str]:
        noted = self.dwell[self.dwell["note"] != ""]
        return [
            f"For one state of {row.dimension} there are {row.note}. Its stay and moves are left "
            "blank, and the shares of time rest partly on the prior."
            for row in noted.itertuples()
        ]

    def __repr__(self) -> str:
        tables = (
            f"{title}\n"
            + table.drop(columns="note", errors="ignore")
            .round(4)
            .to_string(index=False, na_rep="-")
            for name, title in TITLES.items()
            if (table := getattr(self, name)) is not None
        )
        return "\n\n".join(["\n".join([f"{self.first} minus {self.second}", *self.notes]), *tables])


class Pair(NamedTuple):
    first: str
    second: str
    by: str


def pairs_to_compare(fit: Labelled) -> list[Pair]:
    """Every two named groups of recordings, and every two levels of each other factor.

    The largest come first.
    """
    largest_first, study = {}, fit.model.study
    if fit.model.groups:
        fitted = as_sampled(fit.model, "Comparing groups").reported[dims.GROUP]
        counted = Counter(fit.model.groups.values()).most_common()
        largest_first[dims.GROUP] = [name for name, _ in counted if name in fitted]
    if study is not None and not (fit.labelling and fit.labelling.predicted):
        for name in study.coding.factors:
            code = study.coding.covariates[name]
            order = np.argsort(np.negative(code.centre), kind="stable")
            largest_first.setdefault(name, [code.levels[at] for at in order])
    return [
        Pair(first, second, by)
        for by, names in largest_first.items()
        for at, second in enumerate(names[:MOST_PAIRED])
        for first in names[:at]
    ]


def _is_population(value: Any, valid: list[str]) -> bool:
    return value is None or (str(value) == "population" and value not in valid)


def _scenario(fit: Labelled, value: Any, by: str, at: Setting, raters: str) -> Scenario:
    """One side of a comparison."""
    reported, study = as_sampled(fit.model, "Comparing transitions").reported, fit.model.study
    covariates = list(study.coding.covariates) if study else []
    if isinstance(value, Mapping):
        name = ", ".join(map(scenarios.in_words, value.values()))
        return scenarios.at_setting(fit, name, {**at, **value}, raters)
    if by == dims.RATER_GROUP and by not in covariates:
        raise InputError("This fit has no groups of raters. Pass rater_groups= (--rater-groups).")
    require_choice("comparison by", by, dict.fromkeys([dims.GROUP, dims.RATER, *covariates]))
    if study and by in covariates:
        valid = study.coding.covariates[by].levels
    elif by == dims.RATER:
        valid = list(fit.model.estimates.keys[dims.RATER].unique())
    else:
        valid = reported[by].to_numpy().tolist()
    if _is_population(value, valid):
        if at or raters != "all":
            return scenarios.at_setting(fit, POPULATION, at, raters)
        matrices = scenarios.draws_of(fit, "population_transition")
        return Scenario(POPULATION, matrices, scenarios.states_seen(fit, {}))
    if by in covariates:
        name = scenarios.in_words(value) if valid else f"{by} {scenarios.in_words(value)}"
        return scenarios.at_setting(fit, name, {**at, by: value}, raters)
    name = str(value)
    if by == dims.GROUP and len(valid) == 1 and name not in valid:
        others = " or ".join(f"by={other!r}" for other in [*covariates, dims.RATER])
        raise InputError(
            f"This fit has no groups. Pass groups= (--groups FILE), or compare {others}."
        )
    require_choice(by, name, valid)
    if at or raters != "all":
        raise InputError(f"at= and raters= cannot go with this fit's comparison by {by}.")
    variable = "group_transition" if by == dims.GROUP else "transition"
    matrices = scenarios.draws_of(fit, variable, **{by: name})
    absent = np.isnan(matrices[0, :, 0, 0])
    if by == dims.RATER:
        keys = fit.model.estimates.keys
        absent |= ~np.isin(list(fit.names), keys.loc[keys[by] == name, dims.DIMENSION])
    seen = scenarios.states_seen(fit, {by: name}) & ~absent[:, None]
    return Scenario(name, np.nan_to_num(matrices, nan=1 / fit.states), seen)


def compare(
    fit: Labelled,
    first: Any,
    second: Any,
    by: str,
    prob: float,
    step: float | None,
    at: Setting | None,
    raters: str,
) -> Comparison:
    at = as_setting("at=", at)
    one, other = (_scenario(fit, value, by, at, raters) for value in (first, second))
    both = one.seen & other.seen
    # A rater who skipped a dimension has no row there. A group has one, which says so.
    rated = one.seen.any(1) & other.seen.any(1) | (by != dims.RATER)
    if not rated.any():
        raise InputError(f"{first} and {second} rated no dimension in common.")
    dimensions = np.array(list(fit.names))[rated]
    notes = scenarios.gaps(fit, [(side.name, side.seen) for side in (one, other)])
    ours, theirs = (scenarios.quantities(fit, side, step) for side in (one, other))
    tables = {}
    for name, (a, axes, centre) in ours.items():
        b = theirs[name].draws
        columns = _differences(a - b, prob, centre) | {
            "first": centre(a, 0),
            "second": centre(b, 0),
        }
        tables[name] = scenarios.state_table(fit, axes, columns, notes)
    step = fit.step if step is None else step
    tables["transitions"].insert(len(tables["transitions"].columns) - 1, "step", step)

    apart = abs(ours["transitions"].draws - theirs["transitions"].draws).sum(-1) / 2
    distance = np.nansum(apart, -1) / np.where(both.any(1), both.sum(1), np.nan)
    ratios, moves = np.log(one.transition / other.transition), ~np.eye(fit.states, dtype=bool)
    tables["overall"] = pd.DataFrame({dims.DIMENSION: list(fit.names)}).assign(
        step=step,
        distance=distance.mean(0),
        **interval(distance, prob),
        tail_probability=[
            scenarios.tail_probability(ratios[:, d, moves & known[:, None]])
            for d, known in enumerate(both)
        ],
    )
    if (levels := _levels(fit, first, second, by, at, prob, raters)) is not None:
        tables["levels"] = levels
    kept = {
        name: table[table[dims.DIMENSION].isin(dimensions)].reset_index(drop=True)
        for name, table in tables.items()
    }
    return Comparison(one.name, other.name, by=by, **kept)


def _differences(draws: np.ndarray, prob: float, centre: Any = np.mean) -> dict[str, np.ndarray]:
    return {
        "difference": centre(draws, axis=0),
        **interval(draws, prob),
        "p_greater": scenarios.share_above_zero(draws),
    }


def _levels(
    fit: Labelled, first: Any, second: Any, by: str, at: Setting, prob: float, raters: str
) -> pd.DataFrame | None:
    """The difference between two groups of raters' mean levels.

    For raters in general, each draw gains Welch's error for having sampled so few of them. Raters
    who never reached a state are left out of it, since their level there is the population's.
    """
    study = fit.model.study
    if study is None or by not in study.coding.factors or dims.RATER not in study.visits.cells:
        return None
    visits, coding = study.visits, study.coding
    of_raters = [name for name, code in coding.covariates.items() if code.over == [dims.RATER]]
    valid = coding.covariates[by].levels
    other = (not np.isscalar(side) or _is_population(side, valid) for side in (first, second))
    if by not in of_raters or any(other):
        return None
    among = {name: value for name, value in at.items() if name in of_raters}
    reported = as_sampled(fit.model, "Comparing levels").reported[dims.RATER].to_numpy()
    levels = scenarios.draws_of(fit, "level_mean")
    means, errors, counts = [], [], []
    for name in first, second:
        group = coding.levels_in(among | {by: name})
        seen = [visits.states_seen({**group, dims.RATER: r}, list(fit.names)) for r in reported]
        weight = np.stack(seen, axis=1)
        count = np.where(weight.sum(1) > 1, weight.sum(1), np.nan)
        means.append(mean := (levels * weight).sum(2) / count)
        errors.append(((levels - mean[:, :, None]) ** 2 * weight).sum(2) / (count - 1) / count)
        counts.append(count)
    difference = means[0] - means[1]
    if raters == "all":
        variance = np.maximum(errors[0] + errors[1], 1e-300)
        freedom = 1 / sum(
            (e / variance) ** 2 / (n - 1) + 1e-9 for e, n in zip(errors, counts, strict=True)
        )
        quantile = (np.random.default_rng(0).permutation(len(levels)) + 0.5) / len(levels)
        error = np.sqrt(variance) * stdtrit(freedom, quantile[:, None, None])
        difference = np.concatenate([difference + error, difference - error])
    columns = _differences(difference, prob) | {
        "first": means[0].mean(0),
        "second": means[1].mean(0),
    }
    notes = np.where(np.isnan(difference[0]), "no data: a group has under two raters here", "")
    # A level that is fixed, as at a resting value, differs only by rounding.
    fixed = abs(difference).max(0) < ROUNDING * abs(levels).max()
    columns |= {
        name: np.where(fixed, 0, columns[name]) for name in ("difference", "lower", "upper")
    }
    columns["p_greater"] = np.where(fixed, np.nan, columns["p_greater"])
    notes = np.where(fixed, "this level is fixed for all raters", notes)
    return scenarios.state_table(fit, [dims.STATE], columns, notes.astype(object))
