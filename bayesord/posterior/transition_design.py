"""The arrays that transitions are built on: random effects, and how the sampler moves them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import polar, qr

from bayesord import dims
from bayesord.fitted.labelling import Labelling
from bayesord.fitted.study import Study
from bayesord.hmm import expectations
from bayesord.hmm.chains import normalised
from bayesord.posterior.arrays import ModelArrays
from bayesord.posterior.parts import Start
from bayesord.priors import Prior
from bayesord.study.coding import Names
from bayesord.study.matrix import UNITS, DesignMatrix

# The prior's centre: people hold a level for some seconds, and mostly move to a neighbour.
USUAL_STAY = 15.0  # Seconds.
USUAL_SEGMENT_ODDS = 0.5  # Of a move against a stay: a level lasts about three segments.
FURTHER_STATE = 0.3  # How much less likely a destination is for each state that lies between.
VARIANCE_RANGE = (0.02, 1.5)  # Of an effect's start: about what its default prior allows.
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
        moves, coding, states = _Moves.of(arrays), matrix.coding, range(arrays.states)
        logit = np.log(moves.odds) - moves.usual_logit
        start = {"population_logit": logit, "population_logit_raw": logit}
        coords: dict[str, Any] = {
            dims.MOVE: [f"{i} to {j}" for i in states for j in states if i != j],
            dims.COLUMN: [*map(str, coding.columns)],
            dims.EFFECT: [*map(str, coding.columns[1:])],
        }
        has_turns = len(arrays.coords[dims.RECORDING]) > len(arrays.coords[dims.SOURCE])
        units = {}
        for name in UNITS:
            if name == "turn" and not has_turns:
                continue
            # The model's recordings are the sources, whose turns share their effect.
            members = matrix.members(name)
            coords[name], member = list(members.categories), members.codes.astype(np.int64)
            if priors[f"{name}_scale"].is_zero:
                continue
            variance = moves.variance(member)
            terms = matrix.random_terms(name)[
                : 1 if priors[f"{name}_slope_scale"].is_zero else None
            ]
            start[f"{name}_scale"] = np.sqrt(variance)
            coords[f"{name}_term"] = [":".join(term) for term in terms[1:]]
            units[name] = Unit(
                member, [_random_term(matrix, name, term, moves, variance) for term in terms]
            )
        return cls(
            coords={name: labels for name, labels in coords.items() if labels},
            matrix=matrix,
            dimension=arrays.dimension,
            usual_logit=moves.usual_logit,
            units=units,
            start=start,
            states=arrays.states,
        )

    def study(self, arrays: ModelArrays, labelling: Labelling) -> Study:
        slopes = {name: self.coords.get(f"{name}_term", []) for name in self.units}
        return Study.of(
            self.matrix, slopes, arrays.order, arrays.seen.length, labelling, self.states
        )


@dataclass(frozen=True)
class _Moves:
    """EM's counts of each move between different states, from which the transitions start."""

    dimension: np.ndarray  # (traces,)
    usual_logit: np.ndarray  # (move,)
    odds: np.ndarray  # (dimension, move) against staying, over all traces
    made: np.ndarray  # (traces, move)
    expected: np.ndarray  # (traces, move) at those odds

    @classmethod
    def of(cls, arrays: ModelArrays) -> Self:
        counts = np.concatenate(
            [
                expectations(fit.sample.traces, fit.parameters.take(fit.sample.rater)).moves
                for fit in arrays.em.values()
            ]
        )[arrays.order]
        distance = abs(np.subtract.outer(*[np.arange(arrays.states)] * 2))
        leaves = distance > 0
        leaving = np.expm1(min(arrays.step / USUAL_STAY, 1))
        if arrays.seen.spans is not None:
            leaving = USUAL_SEGMENT_ODDS
        usual = leaving * normalised(FURTHER_STATE**distance * leaves)[leaves]
        made, dimension = counts[:, leaves], arrays.dimension
        stays = np.einsum("tii->ti", counts).repeat(arrays.states - 1, axis=1) + 1e-3
        all_made, all_stays = (_totals(n, 0 * dimension, dimension)[0] for n in (made, stays))
        # Half a move at the usual odds keeps a move that was never made above 0.
        odds = (all_made + 0.5) / (all_stays + 0.5 / usual)
        return cls(dimension, np.log(usual), odds, made, odds[dimension] * stays)

    def variance(self, member: np.ndarray) -> np.ndarray:
        """(dimension,) of members' effects. Counts of mean m vary by m + that * m**2."""
        due, made = (_totals(n, member, self.dimension) for n in (self.expected, self.made))
        excess = (((made - due) ** 2 - due) / (1 + due) ** 2).sum((0, 2))
        return np.clip(excess / (((due / (1 + due)) ** 2).sum((0, 2)) + 1), *VARIANCE_RANGE)


def _totals(by_trace: np.ndarray, member: np.ndarray, dimension: np.ndarray) -> np.ndarray:
    """(member, dimension, ...) sums over traces."""
    sums = np.zeros((member.max() + 1, dimension.max() + 1, *by_trace.shape[1:]))
    np.add.at(sums, (member, dimension), by_trace)
    return sums


def _random_term(
    matrix: DesignMatrix, unit: str, term: Names, moves: _Moves, variance: np.ndarray
) -> RandomTerm:
    """With information I = moves made * variance, a member is centred by I / (1 + I)."""
    coding, member = matrix.coding, matrix.members(unit).codes
    columns, place = coding.columns_of([term]), {c.parts: at for at, c in enumerate(coding.columns)}
    signal = matrix.signal_of[columns] + 1
    size = (matrix.static[:, columns] ** 2 * matrix.signal_moments[:, signal, signal]).mean(1)
    counts = _totals((moves.expected + moves.made) / 2 * size[:, None], member, moves.dimension)
    information = counts * (SLOPE_VARIANCE if term else variance[:, None])

    constant, own = matrix.constant_within(unit), [coding.columns[at].parts for at in columns]
    between = {
        at: [place[coding.columns[at].parts | parts] for parts in own]
        for at in coding.columns_of(coding.terms_within(constant))
        if coding.columns[at].parts | own[0] in place
    }
    rows = matrix.by_member(unit, constant)[:, list(between)]
    centring, reflection = information / (1 + information) * (len(rows) > 2), None
    # Turns are too many and too short for their mean to be worth a variable of its own.
    if unit != "turn" and rows.shape[1] < len(rows) and rows.size <= MOST_REFLECTED:
        reflection = _reflection(rows, information.mean((1, 2)))
        centring[reflection.spare] = 0

    def regression(weights: np.ndarray, ridge: float) -> np.ndarray:
        weighted = rows.T * weights.transpose(1, 2, 0)[:, :, None]
        solved = np.linalg.solve(weighted @ rows + ridge * np.eye(len(between)), weighted)
        return solved.transpose(3, 0, 2, 1)

    rated = _totals(np.ones((len(member), 1)), member, moves.dimension) > 0
    return RandomTerm(
        term=term,
        columns=columns,
        centring=centring[:, :, None],
        reflection=reflection,
        mimicked=np.array(list(between.values())),
        regression=regression(counts, ridge=1.0),  # About the precision of a fixed effect's prior.
        average=regression(rated * 1.0, ridge=1e-9),
    )


def _reflection(rows: np.ndarray, information: np.ndarray) -> Reflection:
    """A block Householder reflection, which swaps the span of `rows` with the spare axes."""
    basis = np.linalg.qr(rows)[0]
    # A spare member's effect is made of all the others', which matters least if its data are weak.
    spare = qr(basis.T / np.sqrt(1 + information), mode="r", pivoting=True)[1][: basis.shape[1]]
    across = basis.copy()
    across[spare] += polar(basis[spare])[0]
    return Reflection(across, 2 * np.linalg.solve(across.T @ across, across.T), spare)
