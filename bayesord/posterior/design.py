"""The arrays that the hierarchical model is built on, and a point to start from.

All of them become pm.Data. Arrays for each trace are in the order of `ModelArrays`; the others
have the axes (dimension, rater, ...) unless said.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.hmm import expectations
from bayesord.hmm.chains import normalised
from bayesord.posterior.arrays import ModelArrays
from bayesord.posterior.level_design import LevelDesign
from bayesord.posterior.parts import Start

# The prior's centre: people hold a level for some seconds, and mostly move to a neighbour.
USUAL_STAY = 15.0  # Seconds.
USUAL_SEGMENT_ODDS = 0.5  # Of a move against a stay: a level lasts about three segments.
FURTHER_STATE = 0.3  # How much less likely a destination is for each state that lies between.
VARIANCE_RANGE = (0.02, 1.5)  # Of an effect's start: about what its default prior allows.


class Observations(NamedTuple):
    values: Any  # (traces, time) on the common scale, with spikes pulled in as for EM
    rated: Any
    trace_dimension: Any  # (traces,)
    # (traces,) positions among (dimension, member) pairs, flattened
    trace_rater: Any
    trace_group: Any


class TransitionArrays(NamedTuple):
    usual_logit: Any  # (move,) the prior's centre
    group_share: Any  # (dimension, group) of the traces
    trace_weight: Any  # (traces, move) a trace's share of its group's expected moves
    block_of: Any  # (recording,)
    block_size: Any  # (block,)


class Effect(NamedTuple):
    """A random effect on the transitions. `centring` shapes the sampler's path, not its target."""

    member: Any  # (traces,) positions among (dimension, member) pairs, flattened
    centring: Any  # (dimension, member, move): near 1 where the data are strong, else near 0


@dataclass(frozen=True, kw_only=True)
class Design:
    coords: dict[str, Any]
    observations: Observations
    levels: LevelDesign
    transitions: TransitionArrays
    effects: dict[str, Effect]  # of "rater", "recording" and, if there are any, "turn"
    start: Start

    @property
    def states(self) -> int:
        return len(self.coords[dims.STATE])

    @classmethod
    def of(cls, arrays: ModelArrays, adjust: bool, seed: int) -> Self:
        # The model's recordings are the sources, whose turns share their effect.
        axes = {"rater": dims.RATER, "recording": dims.SOURCE}
        if len(arrays.coords[dims.RECORDING]) > len(arrays.coords[dims.SOURCE]):
            axes["turn"] = dims.RECORDING
        values = np.concatenate([fit.sample.traces.values for fit in arrays.em.values()])
        observations = Observations(
            values=np.nan_to_num(arrays.padded(values)),
            rated=arrays.rated,
            trace_dimension=arrays.dimension,
            trace_rater=_within_dimension(arrays, dims.RATER),
            trace_group=_within_dimension(arrays, dims.GROUP),
        )
        levels, moves = LevelDesign.of(arrays, adjust, seed), _Moves.of(arrays)
        transitions, start = moves.arrays(), levels.start | moves.start()
        effects = {}
        for name, axis in axes.items():
            effects[name], scale = moves.effect(axis)
            start[f"{name}_scale"] = scale
        states = range(arrays.states)
        coords = arrays.coords | {name: arrays.coords[axis] for name, axis in axes.items()}
        coords |= levels.coords | {
            dims.MOVE: [f"{i} to {j}" for i in states for j in states if i != j],
            dims.BLOCK: range(len(transitions.block_size)),
        }
        return cls(
            coords=coords,
            observations=observations,
            levels=levels,
            transitions=transitions,
            effects=effects,
            start=start,
        )


def _within_dimension(arrays: ModelArrays, axis: str) -> np.ndarray:
    return arrays.dimension * len(arrays.coords[axis]) + arrays.index(axis)


def _totals(arrays: ModelArrays, by_trace: np.ndarray, axis: str) -> np.ndarray:
    """(dimension, member, ...) sums over the traces of each member of `axis`."""
    sums = np.zeros((len(arrays.em), len(arrays.coords[axis]), *by_trace.shape[1:]))
    np.add.at(sums, (arrays.dimension, arrays.index(axis)), by_trace)
    return sums


@dataclass(frozen=True)
class _Moves:
    """EM's counts of each move between different states, from which the transitions start."""

    source: ModelArrays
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
        made = counts[:, leaves]
        stays = np.einsum("tii->ti", counts).repeat(arrays.states - 1, axis=1) + 1e-3
        all_made, all_stays = (_totals(arrays, n, dims.GROUP).sum(1) for n in (made, stays))
        # Half a move at the usual odds keeps a move that was never made above 0.
        odds = (all_made + 0.5) / (all_stays + 0.5 / usual)
        return cls(arrays, np.log(usual), odds, made, odds[arrays.dimension] * stays)

    def arrays(self) -> TransitionArrays:
        source = self.source
        in_group = _totals(source, self.expected, dims.GROUP)[source.dimension, source.group]
        # The recordings of each group make a block, and so do those whose turns span groups.
        groups = pd.Series(source.group).groupby(source.source).agg(["min", "max"])
        block = pd.factorize(groups["min"].where(groups["min"] == groups["max"], -1))[0]
        return TransitionArrays(
            usual_logit=self.usual_logit,
            group_share=normalised(_totals(source, np.ones(len(self.made)), dims.GROUP)),
            trace_weight=self.expected / in_group,
            block_of=block.astype(np.int64),
            block_size=np.bincount(block) * 1.0,
        )

    def start(self) -> Start:
        logit, groups = np.log(self.odds) - self.usual_logit, len(self.source.coords[dims.GROUP])
        return {"population_logit": logit, "group_baseline": logit[:, None].repeat(groups, 1)}

    def effect(self, axis: str) -> tuple[Effect, np.ndarray]:
        """The effect of each member of `axis`, and an estimate of its scale in each dimension.

        Counts with mean m vary by m + variance * m**2, which gives the variance by moments.
        With information I = count * variance, a member is centred by I / (1 + I).
        """
        due, made = (_totals(self.source, n, axis) for n in (self.expected, self.made))
        excess = (((made - due) ** 2 - due) / (1 + due) ** 2).sum((1, 2))
        variance = np.clip(excess / (((due / (1 + due)) ** 2).sum((1, 2)) + 1), *VARIANCE_RANGE)
        information = (due + made) / 2 * variance[:, None, None]
        centring = information / (1 + information) * (due.shape[1] > 2)
        return Effect(_within_dimension(self.source, axis), centring), np.sqrt(variance)
