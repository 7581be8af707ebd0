"""Transitions in the hierarchical HMM: a mixed model of each move's log odds against staying.

docs/model.md has the equations. Effects have the axes (member, dimension, column, move).
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesord.dims import BY_RATER, COLUMN, DIMENSION, EFFECT, GROUP, MATRIX, MOVE, RATER
from bayesord.posterior.transition_design import RandomTerm, TransitionDesign, Unit
from bayesord.priors import Prior


class TraceTransitions(NamedTuple):
    """Tensors with a row for each trace."""

    logit: Any  # (traces, move) with the covariates that vary in time at their averages
    slopes: Any  # (traces, signal, move) on those covariates; None if there are none
    typical_logit: Any  # (traces, move) for one matrix that makes about as many moves


class _Effects(NamedTuple):
    values: Any  # (member, dimension, column, move)
    member: np.ndarray  # (traces,)
    columns: np.ndarray  # of the design matrix


class _Cells(NamedTuple):
    """A value for each trace, held once for all the traces that share it."""

    values: Any  # (cells, move)
    of_trace: np.ndarray

    def plus(self, other: "_Cells") -> "_Cells":
        first, of_trace = _distinct(self.of_trace, other.of_trace)
        mine, theirs = (side.values[side.of_trace[first]] for side in (self, other))
        return _Cells(mine + theirs, of_trace)


def _distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first trace with each distinct row of these columns, and each trace's row."""
    table = np.column_stack(columns)
    return np.unique(table, return_index=True, return_inverse=True, axis=0)[1:]


def _square(off_diagonal: Any, diagonal: Any, states: int) -> Any:
    """Matrices from (..., move) and (..., state)."""
    source = np.diag(states * (states - 1) + np.arange(states))
    source[~np.eye(states, dtype=bool)] = np.arange(states * (states - 1))
    return pt.concatenate([off_diagonal, diagonal], axis=-1)[..., source]


def matrices(logits: Any, states: int) -> Any:
    """Transition matrices from the log odds of each move against staying, on the last axis."""
    # Each state's first move, then its second, and so on: arrays of one shape need no reordering.
    odds = [pt.exp(logits[..., at :: states - 1]) for at in range(states - 1)]
    stay: Any = 1 / sum(odds, 1)
    moves = pt.concatenate([own * stay for own in odds], axis=-1)
    by_state = np.arange(len(odds) * states).reshape(-1, states).T.ravel()
    return _square(moves[..., by_state], stay, states)


def in_time(design: TransitionDesign, slopes: Any) -> dict[str, Any]:
    """HiddenMarkov's arguments for the covariates that vary in time."""
    if slopes is None:
        return {}
    staying = pt.zeros_like(slopes[..., : design.states])
    return {
        "covariates": pm.Data("signals", design.matrix.signals),
        "slopes": _square(slopes, staying, design.states),
    }


def transitions(design: TransitionDesign, priors: dict[str, Prior]) -> TraceTransitions:
    """Add the transitions' variables to the current model."""
    priors["rater_scale"].variable("rater_scale", (DIMENSION,))  # New raters need it, even if 0.
    drawn: dict[str, list[Any]] = {}
    for name, unit in design.units.items():
        nested = name == "turn" and "recording" in drawn
        drawn[name] = _draw(
            name, unit, priors, drawn["recording"][0][unit.source] if nested else None
        )
    pairs = {name: list(zip(design.units[name].terms, drawn[name], strict=True)) for name in drawn}
    mimicry = [(term, effect, term.regression) for own in pairs.values() for term, effect in own]
    coefficient = _coefficients(design, priors, _as_fixed(design, mimicry))
    _report(design, coefficient, pairs.get("rater", []))

    everyone = np.zeros(len(design.dimension), int)
    layers = {
        "rater": [_Effects(coefficient[None], everyone, np.arange(len(design.coords[COLUMN])))]
    }
    for name, own in pairs.items():
        layers.setdefault("rater" if name == "rater" else "recording", []).extend(
            _Effects(effect, design.units[name].member, term.columns) for term, effect in own
        )

    def of_signal(signal: int) -> Any:
        # Raters and recordings cross, so each side is summed in its own few cells first.
        sides = ([_in_cells(design, part, signal) for part in side] for side in layers.values())
        sums = [reduce(_Cells.plus, parts) for side in sides if (parts := [*filter(None, side)])]
        return reduce(pt.add, (cells.values[cells.of_trace] for cells in sums))

    logit, signals = of_signal(-1), design.matrix.signals.shape[-1]
    if not signals:
        return TraceTransitions(logit, None, logit)
    slopes = pt.stack([of_signal(signal) for signal in range(signals)], axis=1)
    # The mean of exp(slope * x) is about exp(slope * mean + slope**2 * variance / 2).
    moments = design.matrix.signal_moments
    mean = moments[:, 0, 1:, None]
    variance = np.einsum("tss->ts", moments)[:, 1:, None] - mean**2
    return TraceTransitions(logit, slopes, logit + (slopes * (mean + slopes * variance / 2)).sum(1))


def _draw(name: str, unit: Unit, priors: dict[str, Prior], outer: Any) -> list[Any]:
    """Each term's effects: independent, with an SD for each dimension."""
    model, scale = pm.modelcontext(None), f"{name}_scale"
    scales = [model[scale] if scale in model else priors[scale].variable(scale, (DIMENSION,))]
    if len(unit.terms) > 1:
        scale = f"{name}_slope_scale"
        by_term = priors[scale].variable(scale, (DIMENSION, f"{name}_term"))
        scales += [by_term[:, at] for at in range(len(unit.terms) - 1)]
    effects = []
    for at, (term, sd) in enumerate(zip(unit.terms, scales, strict=True)):
        label, log_sd = f"{name}_slope{at}" if at else name, pt.log(sd)[:, None, None]
        model.add_coord(f"{label}_column", term.columns)
        # Normal(0, sd) either way: centred where the data are strong, and not where they are weak.
        centred = term.centring * log_sd
        axes = name, DIMENSION, f"{label}_column", MOVE
        stretch = pt.exp(log_sd - centred)
        # The data fix a turn's effect plus its recording's, so that sum is what is sampled.
        shift = None if at or outer is None else term.centring * outer
        if shift is None:
            effect = pm.Normal(f"{label}_raw", 0, pt.exp(centred), dims=axes) * stretch
        else:
            raw = pm.Normal(f"{label}_raw", shift / stretch, pt.exp(centred), dims=axes)
            effect = raw * stretch - shift
        if term.reflection is not None:
            across, along, _ = term.reflection
            flat = effect.reshape((len(across), -1))
            effect = effect - pt.dot(across, pt.dot(along, flat)).reshape(effect.shape, ndim=4)
        effects.append(effect)
    return effects


def _as_fixed(design: TransitionDesign, parts: list[tuple[RandomTerm, Any, np.ndarray]]) -> Any:
    """(dimension, column, move): what random effects add to the fixed ones, by given weights."""
    sizes = design.dimension.max() + 1, len(design.coords[COLUMN]), len(design.usual_logit)
    total = pt.zeros(sizes)
    for term, effect, weights in parts:
        added = (weights[:, :, :, None] * effect[:, :, None]).sum(0)
        total = total[:, term.mimicked.ravel()].inc(added.reshape((sizes[0], -1, sizes[2])))
    return total


def _coefficients(design: TransitionDesign, priors: dict[str, Prior], mimicry: Any) -> Any:
    """(dimension, column, move). The data fix these plus `mimicry`, so that sum is sampled."""
    coding = design.matrix.coding
    population = priors["population_logit"].shifted(
        "population_logit", (DIMENSION, MOVE), mimicry[:, 0]
    )
    intercept = (design.usual_logit + population)[:, None]
    if len(coding.columns) == 1:
        return intercept
    names = [
        "group_scale" if all(coding.codes[name].levels for name in term) else "covariate_scale"
        for term, _ in coding.columns[1:]
    ]
    scales = {name: priors[name].variable(name, (DIMENSION,)) for name in dict.fromkeys(names)}
    spread = pt.stack([scales[name] for name in names], axis=1)[..., None]
    seen = pm.Normal("effect_raw", mimicry[:, 1:], spread, dims=(DIMENSION, EFFECT, MOVE))
    return pt.concatenate([intercept, seen - mimicry[:, 1:]], axis=1)


def _in_cells(design: TransitionDesign, effects: _Effects, signal: int) -> _Cells | None:
    """These effects' part in each trace's slope on a signal; for -1, in its intercept."""
    own = np.flatnonzero(design.matrix.signal_of[effects.columns] == signal)
    if not len(own):
        return None
    weights = design.matrix.static[:, effects.columns[own]]
    row = effects.member * (design.dimension.max() + 1) + design.dimension
    first, of_trace = _distinct(row, weights)
    by_row = effects.values.reshape((-1, len(effects.columns), len(design.usual_logit)))
    values = by_row[:, own][row[first]]
    if weights.shape[1] == 1 and (weights == 1).all():
        return _Cells(values[:, 0], of_trace)
    return _Cells((values * weights[first, :, None]).sum(1), of_trace)


def _report(
    design: TransitionDesign, coefficient: Any, raters: list[tuple[RandomTerm, Any]]
) -> None:
    """The variables behind the tables. Whatever is not named stands at its average."""
    matrix, model = design.matrix, pm.modelcontext(None)
    coding, axes = matrix.coding, (DIMENSION, COLUMN, MOVE)

    def logits(rows: np.ndarray) -> Any:
        return (rows[:, :, None] * coefficient[:, None]).sum(2)

    pm.Deterministic("coefficient", coefficient, dims=axes)
    panel = _as_fixed(design, [(term, effect, term.average) for term, effect in raters])
    pm.Deterministic("panel_coefficient", coefficient + panel, dims=axes)
    of_raters = [name for name, code in coding.codes.items() if code.over == [RATER]]
    by_rater = logits(matrix.by_member("rater", of_raters))
    if raters:
        by_rater += raters[0][1][:, :, 0].transpose(1, 0, 2)
    grouped = len(model.coords[GROUP]) > 1
    groups = [coding.row({GROUP: name} if grouped else {}) for name in model.coords[GROUP]]
    for name, logit, leading in (
        ("population_transition", coefficient[:, 0], (DIMENSION,)),
        ("group_transition", logits(np.array(groups)), (DIMENSION, GROUP)),
        ("transition", by_rater, BY_RATER),
    ):
        pm.Deterministic(name, matrices(logit, design.states), dims=(*leading, *MATRIX))
