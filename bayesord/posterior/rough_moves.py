"""A rough fit of the transitions to EM's counts of moves, which tells the sampler what to expect.

The counts are taken as Poisson, with an effect of each rater, recording and turn.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from bayesord.hmm import expectations
from bayesord.hmm.chains import normalised
from bayesord.posterior.arrays import ModelArrays

# The prior's centre: people hold a level for some seconds, and mostly move to a neighbour.
USUAL_STAY = 15.0  # Seconds.
USUAL_SEGMENT_ODDS = 0.5  # Of a move against a stay: a level lasts about three segments.
FURTHER_STATE = 0.3  # How much less likely a destination is for each state that lies between.
# Each variance starts near its default prior's median, and leans on that as on this many effects.
USUAL_VARIANCE, PRIOR_EFFECTS = 0.1, 1.0
POPULATION_VARIANCE = 1.5**2  # Its default prior's.
ROUNDS = 30  # Variances are needed to within a factor of two, and settle sooner.


def totals(by_trace: np.ndarray, member: np.ndarray, dimension: np.ndarray) -> np.ndarray:
    """(member, dimension, k) sums of (traces, k)."""
    shape, traces = (member.max() + 1, dimension.max() + 1), np.arange(len(member))
    adding = csr_array(
        (np.ones(len(member)), (member * shape[1] + dimension, traces)),
        (np.prod(shape), len(member)),
    )
    return (adding @ by_trace).reshape(*shape, -1)


@dataclass(frozen=True)
class RoughMoves:
    usual_logit: np.ndarray  # (move,) the prior's centre
    logit: np.ndarray  # (dimension, move) the population's departure from it
    effects: dict[str, np.ndarray]  # (member, dimension, move) for each unit
    variance: dict[str, np.ndarray]  # (dimension,) of each unit's effects
    # (traces, move) what each trace says about its member of a unit, as a number of moves
    information: dict[str, np.ndarray]

    @classmethod
    def of(cls, arrays: ModelArrays, members: dict[str, np.ndarray]) -> Self:
        """`members` has each trace's member of the units that have effects."""
        usual, made, stays = _counts(arrays)
        dimension = arrays.dimension
        members = dict(reversed(members.items())) | {"population": 0 * dimension}
        effects = {name: 0 * totals(made, own, dimension) for name, own in members.items()}
        variance = {name: np.full(dimension.max() + 1, USUAL_VARIANCE) for name in members}
        variance["population"][:] = POPULATION_VARIANCE
        finest, information = next(iter(members)), {}
        finest_first = np.unique(members[finest], return_index=True)[1]
        for _ in range(ROUNDS):
            for name, member in members.items():
                logit = sum(effects[other][own, dimension] for other, own in members.items())
                due, prior = usual * stays * np.exp(logit), 1 / variance[name][:, None]
                # The finest unit's effects take up a share of any change in a unit that holds it.
                within = totals(due, members[finest], dimension) * variance[finest][:, None]
                nested = name != finest and (member == member[finest_first][members[finest]]).all()
                taken = within / (1 + within) * nested
                information[name] = due * (1 - taken[members[finest], dimension])
                known = totals(information[name], member, dimension)
                slope = totals(made - due, member, dimension) - effects[name] * prior
                step = np.clip(slope / (known + prior), -1, 1)  # Newton's, kept from overshooting.
                effects[name] += step
                effects[finest] -= taken * step[member[finest_first]]
                if name != "population":
                    effects["population"] += (mean := effects[name].mean(0))
                    effects[name] -= mean
                    # MacKay's rule: the squares over the number of well-measured effects.
                    measured = (known / (known + prior)).sum((0, 2)) * (1 - 1 / len(known))
                    squares = (effects[name] ** 2).sum((0, 2)) + PRIOR_EFFECTS * USUAL_VARIANCE
                    variance[name] = squares / (measured + PRIOR_EFFECTS)
        return cls(np.log(usual), effects["population"][0], effects, variance, information)


def _counts(arrays: ModelArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each move's usual odds; and (traces, move) the moves made, and the stays in their state."""
    counts = np.concatenate(
        [
            expectations(fit.data.traces, fit.parameters.take(fit.data.rater)).moves
            for fit in arrays.em.values()
        ]
    )[arrays.order]
    distance = abs(np.subtract.outer(*[np.arange(arrays.states)] * 2))
    leaves = distance > 0
    leaving = np.expm1(min(arrays.step / USUAL_STAY, 1))
    if arrays.seen.spans is not None:
        leaving = USUAL_SEGMENT_ODDS
    usual = leaving * normalised(FURTHER_STATE**distance * leaves)[leaves]
    # Half a stay for each departure keeps the odds finite in a state that is left at once.
    stays = np.einsum("tii->ti", counts) + 0.5 * (counts * leaves).sum(-1)
    return usual, counts[:, leaves], stays.repeat(arrays.states - 1, axis=1)
