"""The arrays that the hierarchical model is built on, and a point to start from.

All of them become pm.Data. Arrays for each trace are in the order of `ModelArrays`; the others
have the axes (dimension, rater, ...) unless said.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.em.levels import Levels
from bayesord.em.uncertainty import UNKNOWN, standard_errors
from bayesord.hmm import expectations
from bayesord.hmm.chains import normalised
from bayesord.posterior.arrays import ModelArrays

type Start = dict[str, np.ndarray]  # by the name of a free variable

# The prior's centre: people hold a level for some seconds, and mostly move to a neighbour.
USUAL_STAY = 15.0  # Seconds.
USUAL_SEGMENT_ODDS = 0.5  # Of a move against a stay: a level lasts about three segments.
FURTHER_STATE = 0.3  # How much less likely a destination is for each state that lies between.
LEAST_GAP = 0.05  # On the common scale. A start needs a logarithm even where two levels coincide.
VARIANCE_RANGE = (0.02, 1.5)  # Of an effect's start: about what its default prior allows.


class Observations(NamedTuple):
    values: Any  # (traces, time) on the common scale, with spikes pulled in as for EM
    rated: Any
    trace_dimension: Any  # (traces,)
    # (traces,) positions among (dimension, member) pairs, flattened
    trace_rater: Any
    trace_group: Any


class LevelArrays(NamedTuple):
    pinned: Any  # (dimension, state) levels that are given, not fitted
    offset: Any
    gain: Any
    mean_estimate: Any  # EM's, on the common scale
    log_sd_estimate: Any
    precision_share: Any  # each level's share of what the data say about a rater's levels


class Adjustment(NamedTuple):
    """How a parameter that scores the frames is tied to its long-run value, and to EM's."""

    corpus_error: Any  # the SD of its value in these recordings around the long-run one
    mode_width: Any  # the SD of the term that keeps it in EM's best mode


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
    levels: LevelArrays
    adjustments: dict[str, Adjustment]  # of "mean" and "log_sd"; empty for the plain posterior
    transitions: TransitionArrays
    effects: dict[str, Effect]  # of "rater", "recording" and, if there are any, "turn"
    start: Start
    shared_sd: bool

    @property
    def states(self) -> int:
        return len(self.coords[dims.STATE])

    @property
    def adjust(self) -> bool:
        return bool(self.adjustments)

    @classmethod
    def of(cls, arrays: ModelArrays, adjust: bool, seed: int) -> Self:
        shared_sd = next(iter(arrays.em.values())).anchor.shared_sd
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
        adjustments = _adjustments(arrays, shared_sd, seed) if adjust else {}
        levels = _level_arrays(arrays, shared_sd, adjustments)
        moves = _Moves.of(arrays)
        transitions, start = moves.arrays(), _level_start(levels) | moves.start()
        effects = {}
        for name, axis in axes.items():
            effects[name], scale = moves.effect(axis)
            start[f"{name}_scale"] = scale
        states = range(arrays.states)
        coords = arrays.coords | {name: arrays.coords[axis] for name, axis in axes.items()}
        coords |= {
            dims.GAP: states[:-1],
            dims.SD: states[: 1 if shared_sd else None],
            dims.MOVE: [f"{i} to {j}" for i in states for j in states if i != j],
            dims.BLOCK: range(len(transitions.block_size)),
        }
        return cls(
            coords=coords,
            observations=observations,
            levels=levels,
            adjustments=adjustments,
            transitions=transitions,
            effects=effects,
            start=start,
            shared_sd=shared_sd,
        )


def usual_gap(states: int) -> float:
    """The gap between evenly spaced, evenly used levels whose SD is 1: sqrt(12 / (K**2 - 1))."""
    return float(np.sqrt(12 / (states**2 - 1)))


def _within_dimension(arrays: ModelArrays, axis: str) -> np.ndarray:
    return arrays.dimension * len(arrays.coords[axis]) + arrays.index(axis)


def _by_rater(arrays: ModelArrays, own: list[np.ndarray], typical: list[Any]) -> np.ndarray:
    """(dimension, rater, ...). A rater who skipped a dimension is a typical one there."""
    raters = pd.Index(arrays.ratings.raters)
    table = np.empty((len(own), len(raters), *own[0].shape[1:]))
    for row, fit, values, usual in zip(table, arrays.em.values(), own, typical, strict=True):
        row[:] = usual
        row[raters.get_indexer(fit.sample.raters)] = values
    return table


def _level_arrays(
    arrays: ModelArrays, shared_sd: bool, adjustments: dict[str, Adjustment]
) -> LevelArrays:
    fits = list(arrays.em.values())
    populations = [fit.population for fit in fits]
    own, typical = ([side.parameters for side in sides] for sides in (fits, populations))
    mean = _by_rater(arrays, [p.mean for p in own], [p.mean for p in typical])
    sd = _by_rater(arrays, [p.sd for p in own], [p.sd for p in typical])
    precision = adjustments["mean"].corpus_error ** -2.0 if adjustments else np.ones(mean.shape)
    return LevelArrays(
        pinned=np.array([population.pinned for population in populations]),
        offset=_by_rater(arrays, [fit.offset for fit in fits], [p.offset for p in populations]),
        gain=_by_rater(arrays, [fit.gain for fit in fits], [p.gain for p in populations]),
        mean_estimate=mean,
        log_sd_estimate=np.log(sd[..., : 1 if shared_sd else None]),
        precision_share=normalised(precision),
    )


def _level_start(levels: LevelArrays) -> Start:
    mean = levels.mean_estimate
    start = {
        "centre": (levels.precision_share * mean).sum(-1),
        "log_gap": np.log(np.maximum(np.diff(mean), LEAST_GAP) / usual_gap(mean.shape[-1])),
        "log_sd": levels.log_sd_estimate,
    }
    start |= {f"population_{name}": values.mean(1) for name, values in start.items()}
    return start | {"seen_mean": mean, "seen_log_sd": levels.log_sd_estimate}


def _adjustment(error: np.ndarray, plain: np.ndarray) -> Adjustment:
    """From the error that refits show, and the `plain` one that independent frames would give.

    The likelihood and a mode term of the same width leave the variance plain**2 / 2, so
    corpus_error**2 = max(error, plain)**2 - plain**2 / 2 makes up the rest.
    """
    return Adjustment(np.sqrt(np.maximum(error, plain) ** 2 - plain**2 / 2), mode_width=plain)


def _adjustments(arrays: ModelArrays, shared_sd: bool, seed: int) -> dict[str, Adjustment]:
    def of_dimension(fit: Levels) -> dict[str, Adjustment]:
        errors = standard_errors(fit, seed)
        for_mean = errors.visits + fit.anchor.frames + 1
        for_sd = errors.visits.sum(1, keepdims=True) if shared_sd else errors.visits
        return {
            "mean": _adjustment(errors.mean, fit.parameters.sd / np.sqrt(for_mean)),
            "log_sd": _adjustment(errors.log_sd[:, : for_sd.shape[1]], 1 / np.sqrt(2 * for_sd + 2)),
        }

    each = [of_dimension(fit) for fit in arrays.em.values()]
    return {
        name: Adjustment(
            corpus_error=_by_rater(
                arrays, [own[name].corpus_error for own in each], [UNKNOWN] * len(each)
            ),
            mode_width=_by_rater(arrays, [own[name].mode_width for own in each], [1.0] * len(each)),
        )
        for name in each[0]
    }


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
