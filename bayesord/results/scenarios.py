"""Draws of the transition matrix for a typical rater and recording in some circumstances."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.errors import InputError, listed, require_choice
from bayesord.fitted.sampled import as_sampled
from bayesord.fitted.study import Study, Visits
from bayesord.hmm.chains import dwell_steps, normalised, stationary
from bayesord.results.labelled import Labelled
from bayesord.results.tables import at_step, long_table
from bayesord.study.coding import Setting

# Whom a conclusion is about, and the variable that holds the coefficients for them.
COEFFICIENTS = {"all": "coefficient", "these": "panel_coefficient"}


class Scenario(NamedTuple):
    name: str
    transition: np.ndarray  # (draws, dimension, states, states)
    seen: np.ndarray  # (dimension, state): whether such ratings have enough of that label


class Quantity(NamedTuple):
    """One way to read transition matrices."""

    draws: np.ndarray  # (draws, dimension, *axes), NaN where there are no data
    axes: Sequence[str]
    centre: Any = np.mean


def study_of(fit: Labelled, purpose: str) -> Study:
    study = as_sampled(fit.model, purpose).study
    if study is None or not study.coding.codes:
        raise InputError(
            f"{purpose} needs a fit with a design. Give fit_posterior groups=, rater_groups= or "
            "transitions= (--groups, --rater-groups, --transitions)."
        )
    return study


def coefficients(fit: Labelled, raters: str) -> np.ndarray:
    """(draws, dimension, column, move)"""
    require_choice("raters=", raters, COEFFICIENTS)
    return draws_of(fit, COEFFICIENTS[raters])


def draws_of(fit: Labelled, variable: str, **where: str) -> np.ndarray:
    """(draws, dimension, ...) with chains end to end."""
    reported = as_sampled(fit.model, "Comparing transitions").reported
    values = reported[variable].sel(where).sel({dims.DIMENSION: list(fit.names)}).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def states_seen(fit: Labelled, setting: Setting) -> np.ndarray:
    """(dimension, state) among the fitted ratings. All are, where there is no way to tell."""
    visits = fit.model.study.visits if fit.model.study else None
    if visits is None and fit.labelling is not None and not fit.labelling.predicted:
        groups = pd.Categorical(fit.ratings.groups(fit.model.groups))
        visits = Visits.of(fit.labelling, fit.states, {dims.GROUP: groups})
    if visits is None or not (visits.matching(setting).any() or len(setting) > 1):
        return np.ones((len(fit.names), fit.states), bool)
    return visits.states_seen(setting, list(fit.names))


def in_words(value: Any) -> str:
    values = value if isinstance(value, list | tuple) else [value]
    return " and ".join(f"{each:g}" if isinstance(each, float) else str(each) for each in values)


def at_setting(fit: Labelled, name: str, setting: Setting, raters: str) -> Scenario:
    coding = study_of(fit, "Setting covariates").coding
    logits = np.einsum("c,dacm->dam", coding.row(setting), coefficients(fit, raters))
    odds = np.zeros((*logits.shape[:-1], fit.states, fit.states))
    odds[..., ~np.eye(fit.states, dtype=bool)] = logits
    transition = normalised(np.exp(odds - odds.max(-1, keepdims=True)) + 1e-300)
    return Scenario(name, transition, states_seen(fit, {**setting, **coding.levels_in(setting)}))


def quantities(fit: Labelled, scenario: Scenario, step: float | None) -> dict[str, Quantity]:
    """A state that was never seen has only its prior to say how it is left, so that is blanked."""
    matrix, known = scenario.transition, np.where(scenario.seen, 1, np.nan)
    rated = np.where(scenario.seen.any(1, keepdims=True), 1, np.nan)
    return {
        "transitions": Quantity(at_step(fit, matrix, step)[0] * known[..., None], dims.MATRIX),
        # A stay's posterior has a long tail, which would pull a mean about.
        "dwell": Quantity(dwell_steps(matrix) * fit.step * known, [dims.STATE], np.median),
        "occupancy": Quantity(stationary(matrix) * rated, [dims.STATE]),
    }


def gaps(fit: Labelled, sides: Sequence[tuple[str, np.ndarray]]) -> np.ndarray:
    """(dimension, state) a note where any of these names has not `seen` the state, else ""."""
    notes = np.full((len(fit.names), fit.states), "", object)
    for at, labels in enumerate(fit.names.values()):
        for state, label in enumerate(labels):
            if lacking := [name for name, seen in sides if not seen[at, state]]:
                names = listed(dict.fromkeys(lacking))
                notes[at, state] = f"no data: {label} occurs in one trace or none of {names}"
    return notes


def state_table(
    fit: Labelled, axes: Sequence[str], columns: dict[str, Any], notes: np.ndarray
) -> pd.DataFrame:
    """A row for each dimension and state on `axes`, with the note of the first of them."""
    keys, note = pd.DataFrame({dims.DIMENSION: list(fit.names)}), notes
    return long_table(fit, keys, axes, columns | {"note": note[..., None] if axes[1:] else note})


def share_above_zero(draws: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(draws[0]), np.nan, (draws > 0).mean(0))


def tail_probability(draws: np.ndarray) -> float:
    """A contour probability for (draws, k) differences x, of which all being 0 is in question.

    With m and S their mean and covariance, it is the share of draws for which
    (x - m)' S^-1 (x - m) >= m' S^-1 m. It is NaN if there are too few draws to know S.
    """
    if not 0 < draws.shape[1] <= len(draws) / 4:
        return np.nan
    centre, precision = draws.mean(0), np.linalg.pinv(np.atleast_2d(np.cov(draws.T)))
    distances = ((draws - centre) @ precision * (draws - centre)).sum(1)
    return float((distances >= centre @ precision @ centre).mean())
