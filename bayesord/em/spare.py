"""States for which the ratings have no level.

Given more states than there are levels, EM cuts a level in two, and the labels then follow its
noise. But continuous ratings have no levels at all, and there cutting is the whole purpose.
So states are left empty only on evidence that fewer levels are really there:

- the fewer levels are as likely as the many, and they last; or
- they lie apart, with few ratings between them, and each is a single hump that raters return to.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesord.em.clusters import place_on_scale
from bayesord.hmm import Parameters
from bayesord.hmm.chains import normalised

# Cutting a Gaussian in two puts the halves' means 2.7 of their SDs apart, and cutting an even
# spread sqrt(12) = 3.5. States that are further apart than that are different levels.
WIDEST_CUT = 3.5
# Midway between Gaussians that far apart, the density is about half of that at the peaks.
SHALLOWEST_VALLEY = 0.5
STRAY_SDS, MOST_STRAYS = 3.0, 0.01  # A Gaussian has 0.003 of its values beyond 3 SDs.
FEWEST_STAYS = 4  # In each level. Any stick that is held still once or twice leaves a hump.
LEAST_STAY = 0.75  # For each step. Ratings with no order in time give 0.5 or less to some level.
# The chance for each step of entering a spare state. It takes 23 nats of evidence, which noise
# does not give and a few seconds of new ratings at that level do.
ENTRY = 1e-10


class Candidate(NamedTuple):
    """One HMM for all raters."""

    parameters: Parameters  # one row
    pinned: np.ndarray  # (states,)
    frames: np.ndarray  # (states,) expected in each
    log_likelihood: float


type Refit = Callable[[Parameters, np.ndarray], Candidate]


def _gaps(model: Candidate) -> np.ndarray:
    """From each level to the next, in SDs."""
    return np.diff(model.parameters.mean[0]) / model.parameters.sd[0, 0]


def _merged(model: Candidate, lower: int) -> tuple[Parameters, np.ndarray]:
    """A start with this state and the next made one, and which of its states are pinned."""
    states = np.arange(len(model.frames))
    into = np.eye(len(states) - 1)[states - (states > lower)]  # (old, new)
    share = normalised(into.T * (model.frames + 1))  # (new, old)
    old, pinned = model.parameters, model.pinned @ into > 0
    mean = old.mean @ share.T
    mean[:, pinned] = old.mean[:, model.pinned]
    start = Parameters(mean, old.sd @ share.T, share @ old.transition @ into, old.initial @ into)
    return start, pinned


def _as_likely(fewer: Candidate, full: Candidate) -> bool:
    """By Schwarz's criterion, with a mean, an entry and an exit for each further state."""
    parameters = 3 * (len(full.frames) - len(fewer.frames))
    allowed = parameters / 2 * np.log(max(full.frames.sum(), 1))
    lasting = np.diag(fewer.parameters.transition[0]).min() >= LEAST_STAY
    return bool(lasting and full.log_likelihood - fewer.log_likelihood <= allowed)


def _lie_apart(model: Candidate, ordered: np.ndarray) -> bool:
    mean, sd = model.parameters.mean[0], model.parameters.sd[0, 0]
    middles = (mean[:-1] + mean[1:]) / 2

    def near(places: np.ndarray) -> np.ndarray:
        reach = np.diff(mean) / 8
        return np.searchsorted(ordered, places + reach) - np.searchsorted(ordered, places - reach)

    valleys = near(middles) < SHALLOWEST_VALLEY * np.minimum(near(mean[:-1]), near(mean[1:]))
    strays = abs(ordered - mean[np.searchsorted(middles, ordered)]) > STRAY_SDS * sd
    stays = model.frames * (1 - np.diag(model.parameters.transition[0]))
    apart = _gaps(model).min() > WIDEST_CUT and valleys.all() and strays.mean() <= MOST_STRAYS
    return bool(apart and stays.min() >= FEWEST_STAYS)


def _loses_a_level(fewer: Candidate, full: Candidate) -> bool:
    """Whether a well used state of `full` lies in the middle third between two of the levels."""
    levels, used = fewer.parameters.mean[0], full.frames > full.frames.mean() / 2
    place = np.interp(full.parameters.mean[0, used], levels, np.arange(len(levels)))
    return bool((abs(place - np.rint(place)) > 1 / 3).any())


def true_levels(full: Candidate, ordered: np.ndarray, refit: Refit) -> Candidate:
    """The model with a state for each level of the sorted values; `full` if they show none.

    The closest two states are merged and the rest refitted, until no two are close. One level
    alone is never the answer, as it cannot be told from continuous ratings.
    """
    model = chosen = full
    while len(model.frames) > 2:
        # A state with no frames is no level, however far off it lies.
        gaps = _gaps(model) * (np.minimum(model.frames[:-1], model.frames[1:]) >= 1)
        if gaps.min() > WIDEST_CUT:
            break
        model = refit(*_merged(model, int(gaps.argmin())))
        if _as_likely(model, full) or (
            _lie_apart(model, ordered) and not _loses_a_level(model, full)
        ):
            chosen = model
    return chosen


def _places(model: Candidate, states: int, low: float, high: float) -> np.ndarray:
    """Means for all states. Each level takes its part of the scale, and a pinned one the middle."""
    mean = model.parameters.mean[0]
    if not model.pinned.any():
        return place_on_scale(mean, states, low, high)
    rest, side = mean[model.pinned][0], states // 2
    half = max(high - rest, rest - low)

    def outward(distances: np.ndarray) -> np.ndarray:
        part = half / (side + 0.5)
        return place_on_scale(np.append(0, distances), side + 1, -part / 2, half)[1:]

    below, above = outward(rest - mean[mean < rest][::-1]), outward(mean[mean > rest] - rest)
    return np.concatenate([rest - below[::-1], [rest], rest + above])


def with_spare_states(model: Candidate, states: int, low: float, high: float) -> Parameters:
    """The model with empty states added, on a scale from `low` to `high`."""
    found, mean = model.parameters, _places(model, states, low, high)
    used = abs(mean - found.mean.T).argmin(1)
    initial = np.full(states, ENTRY)
    initial[used] = found.initial[0]
    # A spare state that is entered lasts as the others do.
    stay = np.diag(found.transition[0]).mean()
    transition = stay * np.eye(states) + (1 - stay) * initial
    transition[np.ix_(used, used)] = found.transition[0]
    sd = np.full((1, states), found.sd[0, 0])
    return Parameters(mean[None], sd, normalised(transition)[None], normalised(initial)[None])


def is_spare(parameters: Parameters) -> np.ndarray:
    """Which states of a model from `with_spare_states` were added."""
    return parameters.initial[0] <= ENTRY
