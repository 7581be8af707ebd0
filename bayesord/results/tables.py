"""A Fit's labels and parameters as DataFrames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.errors import require_positive
from bayesord.hmm.chains import dwell_steps, restep, stationary
from bayesord.ratings import KEYS
from bayesord.results.labelled import Labelled
from bayesord.threads import in_threads

LONGEST_STAY = 3600.0  # Seconds, where the fitted ratings are not at hand. Raters move sooner.


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """In bits, over the last axis."""
    logarithm = np.log2(np.maximum(probabilities, 1e-30))
    return abs(np.einsum("...k,...k->...", probabilities, logarithm))


def label_columns(
    fit: Labelled, dimension: np.ndarray, state: np.ndarray, probabilities: np.ndarray
) -> dict[str, Any]:
    """`state`, `label` and a `p_` column for each label, given each row's dimension code.

    A state of -1 has no label.
    """
    own = [fit.names[name] for name in fit.ratings.dimensions]
    every = list(dict.fromkeys(name for names in own for name in names))
    if all(names == every for names in own):
        codes, spread = state.copy(), probabilities.copy().T
    else:
        codes, spread = np.empty_like(state), np.zeros((len(every), len(state)), np.float32)
        for code, names in enumerate(own):
            rows, position = np.flatnonzero(dimension == code), np.array([*map(every.index, names)])
            if not len(rows):  # Another dimension's probabilities may have fewer columns.
                continue
            codes[rows] = np.append(position, -1)[state[rows]]
            spread[position[:, None], rows] = probabilities[rows, : len(names)].T
        spread[:, state < 0] = np.nan
    label = pd.Categorical.from_codes(codes, every, ordered=True, validate=False)
    return {"state": state.copy(), "label": label} | {
        f"p_{n}": p for n, p in zip(every, spread, strict=False)
    }


def labels(fit: Labelled, frames: slice = slice(None)) -> pd.DataFrame:
    state, probabilities = fit.state[frames], fit.probabilities[frames]
    dimension = fit.ratings.keys["dimension"].codes.repeat(fit.ratings.frames_within(frames))
    if not (rated := state >= 0).all():
        dimension, state, probabilities = dimension[rated], state[rated], probabilities[rated]
    halves = (
        lambda: dict(fit.ratings.to_frame(frames).reset_index(drop=True).items()),
        lambda: label_columns(fit, dimension, state, probabilities),
    )
    ratings, labelled = in_threads(lambda half: half(), halves)
    return pd.DataFrame(ratings | labelled, copy=False)


def long_table(
    fit: Labelled, keys: pd.DataFrame, axes: Sequence[str], columns: dict[str, Any]
) -> pd.DataFrame:
    """A row for each of `keys` and each state on `axes`; arrays have those shapes."""
    shape = (len(keys), *[fit.states] * len(axes))
    row, *states = (index.ravel() for index in np.indices(shape))
    table = keys.iloc[row].assign(
        **dict(zip(axes, states, strict=True)),
        **{name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()},
    )
    used = table["dimension"].map({name: len(names) for name, names in fit.names.items()})
    return table[np.max(states, axis=0) < used.to_numpy()].reset_index(drop=True)


def at_step(fit: Labelled, transition: np.ndarray, step: float | None) -> tuple[np.ndarray, float]:
    if step is None:
        return transition, fit.step
    require_positive("The step", step)
    return restep(transition, step / fit.step), step


def levels(fit: Labelled, prob: float) -> pd.DataFrame:
    estimates, draws = fit.model.estimates, fit.model.draws
    keys, columns = estimates.keys, {"mean": draws.mean.mean(0), "sd": draws.sd.mean(0)}
    columns |= fit.model.interval(draws.mean, prob)
    if fit.has_ratings and fit.ratings.relative:
        rows = estimates.rows_of(fit.ratings)
        zero, unit = (part[:, None] for part in fit.ratings.stretch)
        columns = {name: zero * (name != "sd") + unit * c[rows] for name, c in columns.items()}
        keys = fit.ratings.traces[KEYS]
    return long_table(fit, keys, [dims.STATE], columns)


def transitions(fit: Labelled, prob: float, step: float | None) -> pd.DataFrame:
    draws, step = at_step(fit, fit.model.draws.transition, step)
    columns = {"step": step, "probability": draws.mean(0)} | fit.model.interval(draws, prob)
    return long_table(fit, fit.model.estimates.keys, dims.MATRIX, columns)


def _longest_stay(fit: Labelled) -> np.ndarray | float:
    """The longest mean stay that each HMM's ratings could show: twice all that they last."""
    if not fit.has_ratings or fit.labelled.predicted:
        return LONGEST_STAY
    rows = fit.model.estimates.rows_of(fit.ratings)
    return 2 * np.bincount(rows, fit.ratings.length * fit.ratings.step)[:, None]


def dwell_times(fit: Labelled, prob: float) -> pd.DataFrame:
    draws = fit.model.draws.transition
    seconds = dwell_steps(draws) * fit.step
    columns = {"seconds": np.median(seconds, axis=0)} | fit.model.interval(seconds, prob)
    columns["share"] = stationary(draws).mean(0)
    if "upper" not in columns:
        # A state that was never left has only a floor for its chance of ending, which would give
        # a stay of days and nearly all of the long run.
        endless = columns["seconds"] > _longest_stay(fit)
        columns["seconds"][endless], columns["share"][endless.any(1)] = np.nan, np.nan
    return long_table(fit, fit.model.estimates.keys, [dims.STATE], columns)


def status(fit: Labelled) -> pd.DataFrame:
    ratings = fit.ratings
    own = fit.model.estimates.take(fit.model.estimates.rows_of(ratings))
    table = ratings.traces[KEYS].assign(
        status=own.status, stopped=own.stopped, iterations=own.iterations
    )
    table.loc[ratings.flat & ~ratings.single, "status"] = (
        "flat trace, one label; " + table["status"]
    )
    table.loc[fit.labelled.sharpening > 1, "status"] = (
        table["status"] + "; decoded more sharply to keep the ratings' order"
    )
    empty = pd.DataFrame(list(ratings.unrated), columns=KEYS)
    empty = empty.assign(status="no ratings, no labels", stopped="not run", iterations=0)
    return pd.concat([table, empty], ignore_index=True) if len(empty) else table
