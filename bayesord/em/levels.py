"""Each rater's ordered levels over all their recordings of one dimension.

Raters are put on a common scale, one HMM is fitted to them all, and each rater's own HMM
starts from it. The search runs on about one frame a second; the last EM run uses them all.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.em.autocorrelation import autocorrelation_time
from bayesord.em.clusters import cluster_means, place_on_scale
from bayesord.em.data import DimensionData
from bayesord.em.linking import cell_moments, link
from bayesord.em.population import PIECE, PooledSearch, Population
from bayesord.em.spare import is_spare
from bayesord.em.tied import FINAL_TOLERANCE, SEARCH_TOLERANCE, Anchor, earliest_best, fit_tied
from bayesord.hmm import Parameters, expectations
from bayesord.ratings import Ratings

STARTS = 8  # Three reasoned and five random. Time grows in proportion.
LEVEL_SPREAD = 0.4  # Of a rater's levels around the population's: a third of a usual gap.
SEARCH_FRAMES = 500  # Of a usual rater, at least, so that the search sees every level.
SEARCH_PIECE = 8 * PIECE  # Frames. Long traces are cut, so that they too fill the kernel's lanes.
LEAST_ANCHOR = 0.01  # Frames. Only keeps an unvisited state's mean defined.
GRAIN = 2.0**-20  # SDs: far finer than any joystick, and far coarser than rounding errors.
# A level is held once a rater's recordings call for it this many times less than the corpus does.
RARELY = 3
# A few raters may be alike by chance, so newcomers are always allowed this much difference.
LEAST_OFFSET_SPREAD, LEAST_GAIN_SPREAD = 0.5, 0.3
MOST_ODDNESS = 3  # SDs from a typical rater's offset and gain, which 1% of raters exceed.
CLEARLY_BETTER = 0.1  # Log-likelihood for each frame. Standardising nearly always gains a little.
LEAST_RIVAL_DISTANCE = 0.2  # Solutions that differ by less, or by less than an SD, are the same.
SPIKE_RARITY = 1000  # Values that are one in this many, or rarer, can be spikes.
FEWEST_FOR_SPIKES = 50  # Values. Fewer do not show what the usual range is.
MOST_FOR_SPIKES = 200_000  # Values that are sorted, which puts 200 in each tail.


class Scales(NamedTuple):
    """Each rater's value is offset + gain * common scale."""

    offset: np.ndarray
    gain: np.ndarray


@dataclass(frozen=True)
class Levels:
    """One dimension's fit. Arrays have a row for each of `data.raters`."""

    data: DimensionData  # on the common scale
    population: Population
    offset: np.ndarray  # a rater's value is offset + gain * common scale
    gain: np.ndarray
    linked: np.ndarray  # whether shared recordings set those
    parameters: Parameters  # on the common scale
    runner_up: Parameters  # the best start that ended elsewhere, at the search's step
    rival_margin: np.ndarray  # how much worse it scored; inf if there was none
    anchor: Anchor
    log_likelihood: np.ndarray
    iterations: np.ndarray
    converged: np.ndarray
    memory: np.ndarray  # autocorrelation time of the residuals, in frames

    def with_own_sds(self) -> "Levels":
        """Continue EM from here with an SD for each state."""
        anchor = self.anchor._replace(shared_sd=False)
        found = fit_tied(
            self.data.traces, self.data.rater, self.parameters, anchor, FINAL_TOLERANCE
        )
        return replace(self, parameters=found.parameters, anchor=anchor)

    def on_scale(self, offset: float, gain: float) -> "Levels":
        """The same fit with one given offset and gain for every rater."""
        shift, ratio = (offset - self.offset) / self.gain, gain / self.gain

        def moved(models: Parameters) -> Parameters:
            mean = (models.mean - shift[:, None]) / ratio[:, None]
            return models._replace(mean=mean, sd=models.sd / ratio[:, None])

        anchor = self.anchor._replace(parameters=moved(self.anchor.parameters))
        typical = anchor.parameters.take(np.argsort(self.gain)[[len(ratio) // 2]])
        return replace(
            self,
            data=self.data.rescaled(shift, ratio),
            population=self.population._replace(parameters=typical, offset=offset, gain=gain),
            offset=np.full(len(ratio), offset),
            gain=np.full(len(ratio), gain),
            parameters=moved(self.parameters),
            runner_up=moved(self.runner_up),
            anchor=anchor,
        )

    def in_own_units(self) -> Parameters:
        offset, gain = self.offset[:, None], self.gain[:, None]
        mean, sd = self.parameters.mean, self.parameters.sd
        return self.parameters._replace(mean=offset + gain * mean, sd=gain * sd)


def score(
    log_likelihood: np.ndarray, mean: np.ndarray, sd: np.ndarray, anchor: Anchor, memory: np.ndarray
) -> np.ndarray:
    """How good a solution is, counting correlated frames once and preferring usual levels.

    With d[k] a level's distance from the anchor's, and a[k] the anchor's frames, it is

        (log_likelihood - sum_k a[k] d[k]**2 / (2 sd**2)) / memory
            - sum_k d[k]**2 / (2 LEVEL_SPREAD**2)
    """
    distance = (mean - anchor.parameters.mean) ** 2 / 2
    anchored = log_likelihood - (anchor.frames * distance / sd**2).sum(-1)
    return anchored / memory - distance.sum(-1) / LEVEL_SPREAD**2


def fit_levels(
    ratings: Ratings, dimension: str, states: int, starts: int, seed: int, step: float = 0
) -> Levels:
    """Fit one dimension, at the ratings' own step or a longer one."""
    data = DimensionData.of(ratings, dimension).at_step(step)
    rest = ratings.middle_level(dimension, states)
    centred = rest is not None
    given = _given_levels(ratings, dimension, states, data)
    fixed = not np.isnan(given).any()
    values = data.traces.values if fixed else _without_spikes(data.traces.values)
    origin = np.nanmean(values) if rest is None else rest
    low, high = ratings.comparable_scale(dimension)
    unit = np.sqrt(np.nanmean((values - origin) ** 2))
    unit = unit if unit > 1e-12 * abs(origin) else (high - low) or 1.0
    # Rounding makes what follows identical, bit for bit, in any units.
    data = data.with_values(np.rint((values - origin) / (unit * GRAIN)) * GRAIN)
    given = np.rint((given - origin) / (unit * GRAIN)) * GRAIN
    ends = ((np.array([low, high]) - origin) / unit).clip(-1 / GRAIN, 1 / GRAIN)
    ends = np.rint(ends / GRAIN) * GRAIN
    population, scales = _fit_population(_for_search(data), given, ends, centred, starts, seed)
    levels = _fit_raters(data, population, scales, starts, seed)
    return replace(
        levels,
        offset=origin + unit * levels.offset,
        gain=unit * levels.gain,
        population=population._replace(
            offset=origin + unit * population.offset, gain=unit * population.gain
        ),
    )


def _fit_population(
    search: DimensionData,
    given: np.ndarray,
    ends: np.ndarray,
    centred: bool,
    starts: int,
    seed: int,
) -> tuple[Population, Scales]:
    """All raters' levels, and their scales, with a NaN offset for a rater who is not linked.

    Raters may already use the scale alike, and then linking would only add noise. So it is
    kept only if it raises sum_traces (log-likelihood on the common scale - frames * log(gain)).
    """
    raters = len(search.raters)
    candidates = [Scales(np.zeros(raters), np.ones(raters))]
    offset, gain = link(cell_moments(search), search.raters, centred)
    linked = ~np.isnan(gain) & np.isnan(given).any()
    if linked.any():
        offset, gain = np.where(linked, offset, 0), np.where(linked, gain, 1)
        common = search.rescaled(offset, gain).traces.values
        shift = 0 if centred else np.nanmean(common)
        spread = np.sqrt(np.nanmean((common - shift) ** 2))
        candidates.append(Scales(offset + gain * shift, gain * spread))
    rated = np.add.reduceat(1.0 * ~np.isnan(search.traces.values), search.traces.first)
    searches = [
        PooledSearch(search.rescaled(*scales), given, starts, seed) for scales in candidates
    ]
    scores = [
        (pooled.found.log_likelihood - rated * np.log(scales.gain[search.rater])).sum()
        for pooled, scales in zip(searches, candidates, strict=True)
    ]
    best = int(np.argmax(scores))
    offset, gain = candidates[best]
    usual_offset, usual_gain = float(np.median(offset)), float(np.median(gain))
    pooled = searches[best].without_split_levels(*(ends - usual_offset) / usual_gain)
    population = Population(
        parameters=pooled.parameters,
        share=pooled.share,
        pinned=~np.isnan(given),
        step=search.step,
        offset=usual_offset,
        gain=usual_gain,
        offset_spread=max(float(offset.std() / usual_gain), LEAST_OFFSET_SPREAD),
        gain_spread=max(float(np.log(gain).std()), LEAST_GAIN_SPREAD),
    )
    return population, Scales(np.where(linked, offset, np.nan), gain)


def fit_newcomers(
    data: DimensionData, population: Population, known: DimensionData | None, seed: int
) -> Levels:
    """Levels for new raters. `known` holds other raters' traces on the common scale."""
    raters = len(data.raters)
    data = data.rescaled(np.full(raters, population.offset), np.full(raters, population.gain))
    cells = [cell_moments(part.at_step(population.step)) for part in (data, known) if part]
    offset, gain = link(pd.concat(cells), data.raters, bool(population.pinned.any()))
    # Newcomers who share recordings only with each other are still adrift as a group.
    if known is None or population.pinned.all():
        offset = np.full(raters, np.nan)
    levels = _fit_raters(
        data, population._replace(offset=0.0, gain=1.0), Scales(offset, gain), STARTS, seed
    )
    return replace(
        levels,
        offset=population.offset + population.gain * levels.offset,
        gain=population.gain * levels.gain,
        population=population,
    )


def _given_levels(ratings: Ratings, dimension: str, states: int, data: DimensionData) -> np.ndarray:
    """Levels that are given rather than fitted, NaN for the rest."""
    low, high = ratings.comparable_scale(dimension)
    if ratings.keeps_categories(dimension, states):
        return low + np.arange(states)
    given = np.full(states, np.nan)
    if (rest := ratings.middle_level(dimension, states)) is not None:
        given[states // 2] = rest
        return given
    values = data.traces.values
    # A thousand values nearly always show at once that there are enough distinct ones.
    if len(np.unique(values[:: len(values) // 1000 + 1])) <= states:
        distinct = cluster_means(np.sort(values[~np.isnan(values)]), states)
        if len(distinct) < states:
            return place_on_scale(distinct, states, low, high)
    return given


def _without_spikes(values: np.ndarray) -> np.ndarray:
    """Pull in the rare values that lie a whole range beyond all the rest."""
    some = values[:: len(values) // MOST_FOR_SPIKES + 1]
    some = np.sort(some[~np.isnan(some)])
    if len(some) < FEWEST_FOR_SPIKES:
        return values
    rare = len(some) // SPIKE_RARITY + 1
    low, high = some[[rare, -rare - 1]]
    return values.clip(2 * low - high, 2 * high - low) if high > low else values


def _for_search(data: DimensionData) -> DimensionData:
    usual = np.median(np.bincount(data.rater, data.traces.length))
    stride = min(usual // SEARCH_FRAMES, round(1 / data.step))
    return data.at_step(stride * data.step)


def _at_step(parameters: Parameters, old: float, new: float) -> Parameters:
    return parameters.restepped(new / old)


def _place_unlinked(search: DimensionData, population: Population, pooled: Parameters) -> Scales:
    """Offsets and gains with no shared recording to go by.

    Such a rater is taken to use the scale as a typical one does, unless standardising them
    fits better and makes them no odder than raters usually are.
    """
    raters, values = len(search.raters), search.traces.values
    rated = ~np.isnan(values)
    rater, values = search.for_frames(search.rater)[rated], values[rated]
    count = np.maximum(np.bincount(rater, minlength=raters), 1)
    mean = np.bincount(rater, values, raters) / count
    if population.pinned.any():
        mean = np.full(raters, population.offset)
    sd = np.maximum(np.sqrt(np.bincount(rater, (values - mean[rater]) ** 2, raters) / count), 1e-9)
    typical = Scales(np.full(raters, population.offset), np.full(raters, population.gain))

    def fit(offset: np.ndarray, gain: np.ndarray) -> np.ndarray:
        models = pooled.take(np.zeros(len(search.rater), int))
        found = expectations(search.rescaled(offset, gain).traces, models)
        return np.bincount(search.rater, found.log_likelihood) - count * np.log(gain)

    oddness = np.hypot(
        (mean - population.offset) / (population.gain * population.offset_spread),
        np.log(sd / population.gain) / population.gain_spread,
    )
    better = fit(mean, sd) > fit(*typical) + CLEARLY_BETTER * count
    own = (oddness < MOST_ODDNESS) & better & ~population.pinned.all()
    return Scales(np.where(own, mean, typical.offset), np.where(own, sd, typical.gain))


def _anchor(search: DimensionData, population: Population, pooled: Parameters) -> Anchor:
    """Hold a rater's level at the population's if their recordings rarely call for it.

    Otherwise EM would move the idle level into the data, and split a calm rater's one level.
    The level gets max(frames * the population's share - RARELY * frames called for, 0) made-up
    frames, where a recording calls for a level in the share that all its raters gave it.
    """
    raters = len(search.raters)
    found = expectations(search.traces, pooled.take(np.zeros(len(search.rater), int)))
    by_trace = pd.DataFrame(found.visits)
    in_recording = by_trace.groupby(search.recording).transform("sum").to_numpy()
    rated = found.visits.sum(1, keepdims=True)
    called_for = rated * in_recording / np.maximum(in_recording.sum(1, keepdims=True), 1e-300)
    shortfall = (
        pd.DataFrame(rated * population.share - RARELY * called_for).groupby(search.rater).sum()
    )
    frames = np.maximum(shortfall.to_numpy(), 0) + LEAST_ANCHOR
    spare = is_spare(population.parameters)
    return Anchor(pooled.take(np.zeros(raters, int)), frames, population.pinned, spare=spare)


def _fit_raters(
    data: DimensionData, population: Population, scales: Scales, starts: int, seed: int
) -> Levels:
    offset, gain = scales
    search = _for_search(data)
    raters, states = len(data.raters), len(population.share)
    pooled = _at_step(population.parameters, population.step, search.step)
    linked = ~np.isnan(offset)
    if not linked.all():
        guessed = _place_unlinked(search, population, pooled)
        offset, gain = (
            np.where(linked, offset, guessed.offset),
            np.where(linked, gain, guessed.gain),
        )
    data, search = data.rescaled(offset, gain), search.rescaled(offset, gain)
    anchor = _anchor(search, population, pooled)

    # Every rater gets the same starts, so that the order of raters cannot matter. Levels
    # are about 4 / states apart, and each jumps by half of that.
    jumps = np.random.default_rng(seed).normal(0, 2 / states, (starts, 1, states))
    jumps[0] = 0
    means = np.sort(anchor.parameters.mean + jumps * ~population.pinned).reshape(-1, states)
    start = pooled.take(np.zeros(len(means), int))._replace(mean=means)
    start.sd[raters:] = np.maximum(start.sd[raters:], 1 / states)
    pieces, trace = search.traces.in_pieces(SEARCH_PIECE)
    found = fit_tied(pieces, search.rater[trace], start, anchor, SEARCH_TOLERANCE)
    memory = autocorrelation_time(
        search.traces, search.rater, found.parameters.take(np.arange(raters))
    )
    mean = found.parameters.mean.reshape(starts, raters, states)
    sd = found.parameters.sd.reshape(mean.shape)
    scores = score(found.totals.log_likelihood.reshape(starts, raters), mean, sd, anchor, memory)
    each = np.arange(raters)
    best = earliest_best(scores)
    elsewhere = abs(mean - mean[best, each]).max(-1) > np.maximum(
        sd[best, each, 0], LEAST_RIVAL_DISTANCE
    )
    rival_scores = np.where(elsewhere, scores, -np.inf)
    runner_up = np.where(elsewhere.any(0), rival_scores.argmax(0), best)

    stride = search.step / data.step
    anchor = anchor._replace(
        parameters=_at_step(anchor.parameters, search.step, data.step),
        frames=(anchor.frames - LEAST_ANCHOR) * stride + LEAST_ANCHOR,
    )
    start = _at_step(found.parameters.take(best * raters + each), search.step, data.step)
    final = fit_tied(data.traces, data.rater, start, anchor, FINAL_TOLERANCE)
    return Levels(
        data=data,
        population=population,
        offset=offset,
        gain=gain,
        linked=linked,
        parameters=final.parameters,
        runner_up=found.parameters.take(runner_up * raters + each),
        rival_margin=scores[best, each] - rival_scores.max(0),
        anchor=anchor,
        log_likelihood=final.totals.log_likelihood,
        iterations=final.iterations,
        converged=final.converged,
        memory=autocorrelation_time(data.traces, data.rater, final.parameters),
    )
