"""Each rater's ordered levels over all their recordings of one dimension.

Raters are put on a common scale, one HMM is fitted to them all, and each rater's own HMM
starts from it. The search runs on about one frame a second; the last EM run uses them all.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesord.em.clusters import cluster_means, place_on_scale
from bayesord.em.linking import cell_moments, link
from bayesord.em.memory import autocorrelation_time
from bayesord.em.population import PIECE, Population, fit_pooled
from bayesord.em.sample import Sample
from bayesord.em.tied import Anchor, earliest_best, fit_tied
from bayesord.hmm import Parameters, expectations
from bayesord.hmm.chains import restep
from bayesord.ratings import Ratings

STARTS = 8
LEVEL_SPREAD = 0.4  # Of a rater's levels around the population's, on the common scale.
SEARCH_FRAMES = 500  # The search keeps at least this many frames of a usual rater.
LEAST_ANCHOR = 0.01  # Frames.
GRAIN = 2.0**-20


@dataclass(frozen=True)
class Levels:
    """One dimension's fit. Arrays have a row for each of `sample.raters`."""

    sample: Sample  # on the common scale
    population: Population
    offset: np.ndarray  # a rater's value is offset + gain * common scale
    gain: np.ndarray
    linked: np.ndarray  # whether shared recordings set those
    parameters: Parameters  # on the common scale
    rival: Parameters  # the best start that ended elsewhere, at the search's step
    rival_margin: np.ndarray  # how much worse it scored; inf if there was none
    anchor: Anchor
    log_likelihood: np.ndarray
    iterations: np.ndarray
    converged: np.ndarray
    memory: np.ndarray  # autocorrelation time of the residuals, in frames

    def with_own_sds(self) -> "Levels":
        """Continue EM from here with an SD for each state."""
        anchor = self.anchor._replace(shared_sd=False)
        found = fit_tied(self.sample.traces, self.sample.rater, self.parameters, anchor, 1e-6)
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
            sample=self.sample.rescaled(shift, ratio),
            population=self.population._replace(parameters=typical, offset=offset, gain=gain),
            offset=np.full(len(ratio), offset),
            gain=np.full(len(ratio), gain),
            parameters=moved(self.parameters),
            rival=moved(self.rival),
            anchor=anchor,
        )

    def in_own_units(self) -> Parameters:
        offset, gain = self.offset[:, None], self.gain[:, None]
        mean, sd = self.parameters[:2]
        return self.parameters._replace(mean=offset + gain * mean, sd=gain * sd)


def score(
    log_likelihood: np.ndarray, mean: np.ndarray, sd: np.ndarray, anchor: Anchor, memory: np.ndarray
) -> np.ndarray:
    """How good a solution is, counting correlated frames once and preferring usual levels."""
    distance = (mean - anchor.parameters.mean) ** 2 / 2
    anchored = log_likelihood - (anchor.frames * distance / sd**2).sum(-1)
    return anchored / memory - distance.sum(-1) / LEVEL_SPREAD**2


def fit_levels(
    ratings: Ratings, dimension: str, states: int, starts: int, seed: int, step: float = 0
) -> Levels:
    """Fit one dimension, at the ratings' own step or a longer one."""
    sample = Sample.of(ratings, dimension).at_step(step)
    rest = ratings.middle_level(dimension, states)
    centred = rest is not None
    pins = _pins(ratings, dimension, states, sample)
    fixed = not np.isnan(pins).any()
    values = sample.traces.values if fixed else _without_spikes(sample.traces.values)
    origin = np.nanmean(values) if rest is None else rest
    low, high = ratings.comparable_scale(dimension)
    unit = np.sqrt(np.nanmean((values - origin) ** 2))
    unit = unit if unit > 1e-12 * abs(origin) else (high - low) or 1.0
    # Rounding makes what follows identical, bit for bit, in any units.
    sample = sample.with_values(np.rint((values - origin) / (unit * GRAIN)) * GRAIN)
    pins = np.rint((pins - origin) / (unit * GRAIN)) * GRAIN
    search = _for_search(sample)
    raters = len(sample.raters)

    candidates = [(np.zeros(raters), np.ones(raters))]
    offset, gain = link(cell_moments(search), sample.raters, centred)
    linked = ~np.isnan(gain) & (not fixed)
    if linked.any():
        offset, gain = np.where(linked, offset, 0), np.where(linked, gain, 1)
        common = search.rescaled(offset, gain).traces.values
        shift = 0 if centred else np.nanmean(common)
        candidates.append(
            (offset + gain * shift, gain * np.sqrt(np.nanmean((common - shift) ** 2)))
        )
    # Raters may already use the scale alike, and then linking would only add noise.
    fits, scores = [], []
    rated = np.add.reduceat(1.0 * ~np.isnan(search.traces.values), search.traces.first)
    for offset, gain in candidates:
        fits.append(
            fit_pooled(search.rescaled(offset, gain), pins, starts, np.random.default_rng(seed))
        )
        scores.append((fits[-1][2] - rated * np.log(gain[search.rater])).sum())
    best = int(np.argmax(scores))
    (offset, gain), (pooled, share, _) = candidates[best], fits[best]
    population = Population(
        pooled,
        share,
        ~np.isnan(pins),
        search.step,
        float(np.median(offset)),
        float(np.median(gain)),
        max(float(offset.std() / np.median(gain)), 0.5),
        max(float(np.log(gain).std()), 0.3),
    )
    levels = _fit_raters(sample, population, np.where(linked, offset, np.nan), gain, starts, seed)
    return replace(
        levels,
        offset=origin + unit * levels.offset,
        gain=unit * levels.gain,
        population=population._replace(
            offset=origin + unit * population.offset, gain=unit * population.gain
        ),
    )


def fit_newcomers(
    sample: Sample, population: Population, known: Sample | None, seed: int
) -> Levels:
    """Levels for new raters. `known` holds other raters' traces on the common scale."""
    raters = len(sample.raters)
    sample = sample.rescaled(np.full(raters, population.offset), np.full(raters, population.gain))
    cells = [cell_moments(part.at_step(population.step)) for part in (sample, known) if part]
    offset, gain = link(pd.concat(cells), sample.raters, bool(population.pinned.any()))
    # Newcomers who share recordings only with each other are still adrift as a group.
    if known is None or population.pinned.all():
        offset = np.full(raters, np.nan)
    levels = _fit_raters(
        sample, population._replace(offset=0.0, gain=1.0), offset, gain, STARTS, seed
    )
    return replace(
        levels,
        offset=population.offset + population.gain * levels.offset,
        gain=population.gain * levels.gain,
        population=population,
    )


def _pins(ratings: Ratings, dimension: str, states: int, sample: Sample) -> np.ndarray:
    """Levels that are given rather than fitted, NaN for the rest."""
    low, high = ratings.comparable_scale(dimension)
    if ratings.keeps_categories(dimension, states):
        return low + np.arange(states)
    pins = np.full(states, np.nan)
    if (rest := ratings.middle_level(dimension, states)) is not None:
        pins[states // 2] = rest
        return pins
    values = sample.traces.values
    if len(np.unique(values[:: len(values) // 1000 + 1])) <= states:
        distinct = cluster_means(np.sort(values[~np.isnan(values)]), states)
        if len(distinct) < states:
            return place_on_scale(distinct, states, low, high)
    return pins


def _without_spikes(values: np.ndarray) -> np.ndarray:
    """Pull in the rare values that lie a whole range beyond all the rest."""
    some = values[:: len(values) // 200_000 + 1]
    some = np.sort(some[~np.isnan(some)])
    if len(some) < 50:
        return values
    low, high = some[[len(some) // 1000 + 1, -(len(some) // 1000) - 2]]
    return values.clip(2 * low - high, 2 * high - low) if high > low else values


def _for_search(sample: Sample) -> Sample:
    usual = np.median(np.bincount(sample.rater, sample.traces.length))
    stride = min(usual // SEARCH_FRAMES, round(1 / sample.step))
    return sample.at_step(stride * sample.step)


def _at_step(parameters: Parameters, old: float, new: float) -> Parameters:
    return parameters._replace(transition=restep(parameters.transition, new / old))


def _place_unlinked(
    search: Sample, population: Population, pooled: Parameters
) -> tuple[np.ndarray, np.ndarray]:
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
    typical = np.full(raters, population.offset), np.full(raters, population.gain)

    def fit(offset: np.ndarray, gain: np.ndarray) -> np.ndarray:
        models = pooled.take(np.zeros(len(search.rater), int))
        found = expectations(search.rescaled(offset, gain).traces, models)
        return np.bincount(search.rater, found.log_likelihood) - count * np.log(gain)

    oddness = np.hypot(
        (mean - population.offset) / (population.gain * population.offset_spread),
        np.log(sd / population.gain) / population.gain_spread,
    )
    own = (oddness < 3) & (fit(mean, sd) > fit(*typical) + 0.1 * count) & ~population.pinned.all()
    return np.where(own, mean, typical[0]), np.where(own, sd, typical[1])


def _anchor(search: Sample, population: Population, pooled: Parameters) -> Anchor:
    """Hold a rater's level at the population's if their recordings rarely call for it.

    Otherwise EM would move the idle level into the data, and split a calm rater's one level.
    """
    raters = len(search.raters)
    found = expectations(search.traces, pooled.take(np.zeros(len(search.rater), int)))
    by_trace = pd.DataFrame(found.visits)
    in_recording = by_trace.groupby(search.recording).transform("sum").to_numpy()
    rated = found.visits.sum(1, keepdims=True)
    called_for = rated * in_recording / np.maximum(in_recording.sum(1, keepdims=True), 1e-300)
    shortfall = pd.DataFrame(rated * population.share - 3 * called_for).groupby(search.rater).sum()
    frames = np.maximum(shortfall.to_numpy(), 0) + LEAST_ANCHOR
    return Anchor(pooled.take(np.zeros(raters, int)), frames, population.pinned)


def _fit_raters(
    sample: Sample,
    population: Population,
    offset: np.ndarray,
    gain: np.ndarray,
    starts: int,
    seed: int,
) -> Levels:
    search = _for_search(sample)
    raters, states = len(sample.raters), len(population.share)
    pooled = _at_step(population.parameters, population.step, search.step)
    linked = ~np.isnan(offset)
    if not linked.all():
        guessed = _place_unlinked(search, population, pooled)
        offset, gain = np.where(linked, offset, guessed[0]), np.where(linked, gain, guessed[1])
    sample, search = sample.rescaled(offset, gain), search.rescaled(offset, gain)
    anchor = _anchor(search, population, pooled)

    # Every rater gets the same starts, so that the order of raters cannot matter.
    jumps = np.random.default_rng(seed).normal(0, 2 / states, (starts, 1, states))
    jumps[0] = 0
    means = np.sort(anchor.parameters.mean + jumps * ~population.pinned).reshape(-1, states)
    start = pooled.take(np.zeros(len(means), int))._replace(mean=means)
    start.sd[raters:] = np.maximum(start.sd[raters:], 1 / states)
    pieces, trace = search.traces.in_pieces(8 * PIECE)
    found = fit_tied(pieces, search.rater[trace], start, anchor, 1e-5)
    memory = autocorrelation_time(
        search.traces, search.rater, found.parameters.take(np.arange(raters))
    )
    mean, sd = (field.reshape(starts, raters, states) for field in found.parameters[:2])
    scores = score(found.totals.log_likelihood.reshape(starts, raters), mean, sd, anchor, memory)
    each = np.arange(raters)
    best = earliest_best(scores)
    elsewhere = abs(mean - mean[best, each]).max(-1) > np.maximum(sd[best, each, 0], 0.2)
    rival_scores = np.where(elsewhere, scores, -np.inf)
    rival = np.where(elsewhere.any(0), rival_scores.argmax(0), best)

    stride = search.step / sample.step
    anchor = Anchor(
        _at_step(anchor.parameters, search.step, sample.step),
        (anchor.frames - LEAST_ANCHOR) * stride + LEAST_ANCHOR,
        anchor.pinned,
    )
    start = _at_step(found.parameters.take(best * raters + each), search.step, sample.step)
    final = fit_tied(sample.traces, sample.rater, start, anchor, 1e-6)
    return Levels(
        sample,
        population,
        offset,
        gain,
        linked,
        final.parameters,
        found.parameters.take(rival * raters + each),
        scores[best, each] - rival_scores.max(0),
        anchor,
        final.totals.log_likelihood,
        final.iterations,
        final.converged,
        autocorrelation_time(sample.traces, sample.rater, final.parameters),
    )
