"""A Fit's labels and parameters as DataFrames."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesord.errors import InputError, require_positive
from bayesord.hmm.chains import dwell_steps, restep, stationary
from bayesord.ratings import KEYS
from bayesord.results.estimates import draws_of, model_keys, model_of_trace
from bayesord.threads import in_threads

if TYPE_CHECKING:
    from bayesord.results.fit import Fit


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """In bits, over the last axis."""
    logarithm = np.log2(np.maximum(probabilities, 1e-30))
    return abs(np.einsum("...k,...k->...", probabilities, logarithm))


def label_columns(
    fit: Fit, dimension: np.ndarray, state: np.ndarray, probabilities: np.ndarray
) -> dict[str, Any]:
    """`state`, `label` and a `p_` column for each label, given each row's dimension code."""
    own = [fit.names[name] for name in fit.ratings.dimensions]
    every = list(dict.fromkeys(name for names in own for name in names))
    if all(names == every for names in own):
        codes, spread = state.copy(), probabilities.copy().T
    else:
        codes, spread = np.empty_like(state), np.zeros((len(every), len(state)), np.float32)
        for code, names in enumerate(own):
            rows, position = np.flatnonzero(dimension == code), np.array([*map(every.index, names)])
            codes[rows] = position[state[rows]]
            spread[position[:, None], rows] = probabilities[rows, : len(names)].T
    label = pd.Categorical.from_codes(codes, every, ordered=True, validate=False)
    return {"state": state.copy(), "label": label} | {
        f"p_{n}": p for n, p in zip(every, spread, strict=False)
    }


def labels(fit: Fit, frames: slice = slice(None)) -> pd.DataFrame:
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


def interval(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    if not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, not {prob}.")
    lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return {"lower": lower, "upper": upper}


def long_table(
    fit: Fit, keys: pd.DataFrame, axes: list[str], columns: dict[str, Any]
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


def parameter_draws(fit: Fit, name: str) -> np.ndarray:
    """(draws, models, ...); a point estimate is one draw."""
    if "posterior" in fit.parts:
        return draws_of(fit.parts["posterior"], fit.parts["estimates"], name)
    return fit.parts["estimates"][name].to_numpy()[None]


def at_step(fit: Fit, transition: np.ndarray, step: float | None) -> tuple[np.ndarray, float]:
    if step is None:
        return transition, fit.step
    require_positive("The step", step)
    return restep(transition, step / fit.step), step


def levels(fit: Fit, prob: float) -> pd.DataFrame:
    keys, mean = model_keys(fit.parts["estimates"]), parameter_draws(fit, "level_mean")
    columns = {"mean": mean.mean(0), "sd": parameter_draws(fit, "level_sd").mean(0)}
    if "posterior" in fit.parts:
        columns |= interval(mean, prob)
    if fit.ratings.relative:
        model = model_of_trace(fit.parts["estimates"], fit.ratings)
        zero, unit = (part[:, None] for part in fit.ratings.stretch)
        columns = {name: zero * (name != "sd") + unit * c[model] for name, c in columns.items()}
        keys = fit.ratings.traces[KEYS]
    return long_table(fit, keys, ["state"], columns)


def transitions(fit: Fit, prob: float, step: float | None) -> pd.DataFrame:
    draws, step = at_step(fit, parameter_draws(fit, "transition"), step)
    columns = {"step": step, "probability": draws.mean(0)}
    if "posterior" in fit.parts:
        columns |= interval(draws, prob)
    return long_table(fit, model_keys(fit.parts["estimates"]), ["from_state", "to_state"], columns)


def dwell_times(fit: Fit, prob: float) -> pd.DataFrame:
    draws = parameter_draws(fit, "transition")
    seconds = dwell_steps(draws) * fit.step
    columns = {"seconds": np.median(seconds, axis=0)}
    if "posterior" in fit.parts:
        columns |= interval(seconds, prob)
    columns["share"] = stationary(draws).mean(0)
    return long_table(fit, model_keys(fit.parts["estimates"]), ["state"], columns)


def status(fit: Fit) -> pd.DataFrame:
    estimates, ratings = fit.parts["estimates"], fit.ratings
    model = model_of_trace(estimates, ratings)
    table = ratings.traces[KEYS].assign(
        **{name: estimates[name].to_numpy()[model] for name in ("status", "stopped", "iterations")}
    )
    table.loc[ratings.flat, "status"] = "flat trace, one label; " + table["status"]
    if "decoding" in fit.parts:
        sharpened = fit.parts["decoding"]["sharpening"].to_numpy() > 1
        table.loc[sharpened, "status"] = (
            table["status"] + "; decoded more sharply to keep the ratings' order"
        )
    empty = pd.DataFrame(list(ratings.unrated), columns=KEYS)
    empty = empty.assign(status="no ratings, no labels", stopped="not run", iterations=0)
    return pd.concat([table, empty], ignore_index=True) if len(empty) else table
