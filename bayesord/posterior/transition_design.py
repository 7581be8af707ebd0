"""The arrays that transitions are built on: random effects, and how the sampler moves them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import polar, qr

from bayesord import dims
from bayesord.fitted.labelling import Labelling
from bayesord.fitted.study import Study
from bayesord.posterior.arrays import ModelArrays
from bayesord.posterior.parts import Start
from bayesord.posterior.rough_moves import RoughMoves, totals
from bayesord.priors import Prior
from bayesord.study.coding import Names
from bayesord.study.matrix import UNITS, DesignMatrix

SLOPE_VARIANCE = 0.06  # What the sampler expects of random slopes: their prior's median.
MOST_REFLECTED = 1_000_000  # Members times fixed columns. More costs more than it saves.


class Reflection(NamedTuple):
    """`effects - across @ (along @ effects)`, which leaves independent normal effects as they are.

    Some combinations of the members' effects look just like fixed effects, and only the prior
    speaks about them. The reflection gives each such combination to one of the `spare` rows.
    """

    across: np.ndarray  # (member, k)
    along: np.ndarray  # (k, member)
    spare: np.ndarray  # (k,)


class RandomTerm(NamedTuple):
    """How the members of a unit differ in one term. All but `columns` only guide the sampler."""

    term: Names
    columns: np.ndarray  # of the design matrix
    centring: np.ndarray  # (member, dimension, 1, move): near 1 where the data are strong, else 0
    reflection: Reflection | None
    # Fixed columns that are these columns times something that is constant within each member.
    mimicked: np.ndarray  # (k, columns)
    regression: np.ndarray  # (member, dimension, k, move) from effects to those columns, by data
    average: np.ndarray  # (member, dimension, k, 1) the same with members counted equally


class Unit(NamedTuple):
    """Raters, recordings or turns."""

    member: np.ndarray  # (traces,)
    terms: list[RandomTerm]  # the intercept first
    source: np.ndarray  # (members,) a turn's place among the recordings


@dataclass(frozen=True, kw_only=True)
class TransitionDesign:
    coords: dict[str, Any]
    matrix: DesignMatrix
    dimension: np.ndarray  # (traces,)
    usual_logit: np.ndarray  # (move,) the prior's centre
    units: dict[str, Unit]  # those that have effects
    start: Start
    states: int

    @classmethod
    def of(cls, arrays: ModelArrays, matrix: DesignMatrix, priors: dict[str, Prior]) -> Self:
        coding, states = matrix.coding, range(arrays.states)
        coords: dict[str, Any] = {
            dims.MOVE: [f"{i} to {j}" for i in states for j in states if i != j],
            dims.COLUMN: [*map(str, coding.columns)],
            dims.EFFECT: [*map(str, coding.columns[1:])],
        }
        has_turns = len(arrays.coords[dims.RECORDING]) > len(arrays.coords[dims.SOURCE])
        # The model's recordings are the sources, whose turns share their effect.
        named = {name: matrix.members(name) for name in UNITS if name != "turn" or has_turns}
        coords |= {name: list(member.categories) for name, member in named.items()}
        members = {
            name: member.codes.astype(np.int64)
            for name, member in named.items()
            if not priors[f"{name}_scale"].is_zero
        }
        rough, units = RoughMoves.of(arrays, members), {}
        start = {"population_logit": rough.logit}
        for name, member in members.items():
            terms = [()] if priors[f"{name}_slope_scale"].is_zero else matrix.random_terms(name)
            start[f"{name}_scale"] = np.sqrt(rough.variance[name])
            coords[f"{name}_term"] = [":".join(term) for term in terms[1:]]
            own = [_random_term(matrix, name, term, rough, arrays.dimension) for term in terms]
            units[name] = Unit(member, own, arrays.source[np.unique(member, return_index=True)[1]])
        start |= _start_of_effects(units, rough, arrays.dimension)
        return cls(
            coords={name: labels for name, labels in coords.items() if labels},
            matrix=matrix,
            dimension=arrays.dimension,
            usual_logit=rough.usual_logit,
            units=units,
            start=start,
            states=arrays.states,
        )

    @property
    def size(self) -> int:
        """The number of random effects."""
        terms = (term for unit in self.units.values() for term in unit.terms)
        return sum(term.centring.size * len(term.columns) for term in terms)

    def study(self, arrays: ModelArrays, labelling: Labelling) -> Study:
        slopes = {name: self.coords.get(f"{name}_term", []) for name in self.units}
        return Study.of(
            self.matrix, slopes, arrays.order, arrays.seen.length, labelling, self.states
        )


def _random_term(
    matrix: DesignMatrix, unit: str, term: Names, rough: RoughMoves, dimension: np.ndarray
) -> RandomTerm:
    """With information I = moves made * variance, a member is centred by I / (1 + I)."""
    coding, member = matrix.coding, matrix.members(unit).codes.astype(np.int64)
    columns, place = coding.columns_of([term]), {c.parts: at for at, c in enumerate(coding.columns)}
    signal = matrix.signal_of[columns] + 1
    size = (matrix.static[:, columns] ** 2 * matrix.signal_moments[:, signal, signal]).mean(1)
    counts = totals(rough.information[unit] * size[:, None], member, dimension)
    information = counts * (SLOPE_VARIANCE if term else rough.variance[unit][:, None])

    constant, own = matrix.constant_within(unit), [coding.columns[at].parts for at in columns]
    between = {
        at: [place[coding.columns[at].parts | parts] for parts in own]
        for at in coding.columns_of(coding.terms_within(constant))
        if coding.columns[at].parts | own[0] in place
    }
    rows = matrix.by_member(unit, constant)[:, list(between)]
    centring, reflection = information / (1 + information) * (len(rows) > 2), None
    if rows.shape[1] < len(rows) and rows.size <= MOST_REFLECTED:
        reflection = _reflection(rows, information.mean((1, 2)))
        centring[reflection.spare] = 0

    def regression(weights: np.ndarray, ridge: float) -> np.ndarray:
        weighted = rows.T * weights.transpose(1, 2, 0)[:, :, None]
        solved = np.linalg.solve(weighted @ rows + ridge * np.eye(len(between)), weighted)
        return solved.transpose(3, 0, 2, 1)

    rated = totals(np.ones((len(member), 1)), member, dimension) > 0
    return RandomTerm(
        term=term,
        columns=columns,
        centring=centring[:, :, None],
        reflection=reflection,
        mimicked=np.array(list(between.values())),
        regression=regression(counts, ridge=1.0),  # About the precision of a fixed effect's prior.
        average=regression(rated * 1.0, ridge=1e-9),
    )


def _start_of_effects(units: dict[str, Unit], rough: RoughMoves, dimension: np.ndarray) -> Start:
    """The sampler's variables at a draw from the rough fit.

    From effects of 0, each scale would first collapse, and take much of the tuning to recover.
    """
    rng, start, effects = np.random.default_rng(0), {}, {}
    intercept = rough.logit.copy()
    for name, unit in units.items():
        term, variance = unit.terms[0], rough.variance[name][:, None]
        precision = totals(rough.information[name], unit.member, dimension) + 1 / variance
        effects[name] = raw = rng.normal(rough.effects[name], precision**-0.5)
        intercept += (term.regression[:, :, 0] * raw).sum(0)
        if term.reflection is not None:
            across, along, _ = term.reflection
            raw = raw - np.tensordot(across, np.tensordot(along, raw, 1), 1)
        centring = term.centring[:, :, 0]
        if name == "turn" and "recording" in units:
            raw = raw + centring * effects["recording"][unit.source]
        start[f"{name}_raw"] = (raw / variance ** ((1 - centring) / 2))[:, :, None]
    return start | {"population_logit_raw": intercept}


def _reflection(rows: np.ndarray, information: np.ndarray) -> Reflection:
    """A block Householder reflection, which swaps the span of `rows` with the spare axes."""
    basis = np.linalg.qr(rows)[0]
    # A spare member's effect is made of all the others', which matters least if its data are weak.
    spare = qr(basis.T / np.sqrt(1 + information), mode="r", pivoting=True)[1][: basis.shape[1]]
    across = basis.copy()
    across[spare] += polar(basis[spare])[0]
    return Reflection(across, 2 * np.linalg.solve(across.T @ across, across.T), spare)
