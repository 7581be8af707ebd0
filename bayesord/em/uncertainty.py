"""How far a rater's levels would move on other recordings.

The HMM treats frames as independent given the states, and so thinks its levels several times
surer than they are. The Bayesian bootstrap makes no such assumption: EM is run again with a
random weight on each whole recording. No weight is 0, so no refit loses a state that the data
have. Each refit has several starts, so another mode that nearly wins is found as often as it wins.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.em.levels import Levels, score
from bayesord.em.tied import earliest_best, fit_tied
from bayesord.hmm import Parameters, Traces, expectations

REPLICATES = 32  # Gives an error to within 1 / sqrt(2 * 32), or 12%, before raters are pooled.
TRIAL_REPLICATES = 8  # A start that wins none of these, for any rater, is dropped to save time.
FEWEST_SOURCES = 3  # Fewer recordings hardly show a spread, so stretches of them are weighted.
STRETCHES = 8  # For each such rater: enough to show a spread, and each still long beside the noise.
BATCH = 20_000  # Traces refitted at once, which bounds the memory.
UNKNOWN = 3.0  # An error that spans the common scale, and so leaves a level to its prior.
TOLERANCE = 1e-4  # Looser than the fit's own: refits differ by far more.
POOLED_WEIGHT = 4  # Degrees of freedom that all raters' spread counts for, beside a rater's own.
LEAST_SD_SHARE = 0.5  # Of a typical rater's SD. A stick that never moved fixes no long-run level.
SAME_MODE = 0.25  # SDs. Starts that end closer have only stopped at different iterations.


class Resampled(NamedTuple):
    """The refits and the errors that they imply, on the common scale."""

    mean: np.ndarray  # (replicates, raters, states)
    log_sd: np.ndarray  # (replicates, raters, states)
    own_error: np.ndarray  # (raters, states) of a level, apart from what all raters share
    shared_error: np.ndarray  # (states,) from having all heard the same few recordings
    log_sd_error: np.ndarray  # (raters, states)

    @property
    def mean_error(self) -> np.ndarray:
        return np.hypot(self.own_error, self.shared_error)


class _Pieces(NamedTuple):
    traces: Traces
    rater: np.ndarray
    unit: np.ndarray  # pieces of one unit get one weight, whoever rated them
    source: np.ndarray


def _pieces(levels: Levels) -> _Pieces:
    data = levels.data
    sources = pd.Series(data.source).groupby(data.rater).nunique().to_numpy()
    frames = np.bincount(data.rater, data.traces.length).astype(int)
    size = np.where(sources >= FEWEST_SOURCES, frames, -(-frames // STRETCHES))
    pieces, trace = data.traces.in_pieces(size[data.rater])
    rater, source = data.rater[trace], pd.factorize(data.source, sort=True)[0][trace]
    middle = data.times()[pieces.first + pieces.length // 2]
    stretch = np.where(sources[rater] >= FEWEST_SOURCES, 0, middle // (size[rater] * data.step))
    unit = pd.Series(stretch).groupby([source, stretch], sort=True).ngroup().to_numpy()
    return _Pieces(pieces, rater, unit, source)


def _starts(levels: Levels) -> list[Parameters]:
    """EM's best and runner-up, and the population's levels moved down and up by half a gap."""
    best, anchor = levels.parameters, levels.anchor
    states = best.mean.shape[1]
    usual, wide = anchor.parameters.mean, np.maximum(best.sd, 1 / states)
    shifted = (usual + shift / states * ~anchor.pinned for shift in (-2, 2))
    other = levels.runner_up._replace(transition=best.transition)
    return [best, other, *(best._replace(mean=mean, sd=wide) for mean in shifted)]


def _refits(levels: Levels, pieces: _Pieces, seed: int) -> np.ndarray:
    """(replicates, raters, 2 * states): the means and then the log SDs of the winning start."""
    raters, states = levels.parameters.mean.shape
    rater, length, anchor = pieces.rater, pieces.traces.length, levels.anchor
    by_unit = np.random.default_rng(seed).exponential(size=(pieces.unit.max() + 1, REPLICATES)).T
    frames, starts = np.bincount(rater, length), _starts(levels)
    size = min(max(BATCH // len(rater), 1), TRIAL_REPLICATES)
    useful, found = np.arange(len(starts)) == 0, []
    for first in range(0, REPLICATES, size):
        weight = by_unit[first : first + size, pieces.unit]
        weight *= (frames / [np.bincount(rater, row * length) for row in weight])[:, rater]
        tried = np.flatnonzero(useful | (first < TRIAL_REPLICATES))
        each_rater = np.tile(np.arange(raters), len(weight))
        copies = Parameters.stacked(starts[at].take(each_rater) for at in tried)
        weights = np.tile(weight, (len(tried), 1))
        outcome = fit_tied(pieces.traces, rater, copies, anchor, TOLERANCE, weights)
        shape = len(tried), len(weight), raters
        mean, sd = (part.reshape(*shape, states) for part in outcome.parameters[:2])
        scores = score(
            outcome.totals.log_likelihood.reshape(shape), mean, sd, anchor, levels.memory
        )
        winner = earliest_best(scores)
        ends = np.concatenate([mean, np.log(sd)], -1)
        found.append(np.take_along_axis(ends, winner[None, ..., None], 0)[0])
        elsewhere = (abs(found[-1][..., :states] - mean[0]) > SAME_MODE * sd[0]).any(-1)
        useful[tried[winner[elsewhere]]] = True
    return np.concatenate(found)


def _concentration(visits: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """For each owner and state, the sum of its rows' squared shares: 1 / the rows that count."""
    rows = pd.DataFrame(visits + 1e-9)
    shares = rows / rows.groupby(owner).transform("sum")
    return (shares**2).groupby(owner).sum().to_numpy()


def _corrected(
    variance: np.ndarray, concentration: np.ndarray, size: np.ndarray, informed: np.ndarray
) -> np.ndarray:
    """The refits' variance as that of the estimate, where few units show the level.

    With concentration h, refits show a share (1 - h) / (1 + h) of the variance, on 1 / h - 1
    degrees of freedom. So each rater's is averaged with h * size * the spread between units
    that all `informed` raters show. That never lowers it, as it may be doubt between modes.
    """
    shown = (1 - concentration) / (1 + concentration)
    spread = (variance / size * informed).sum(0) / np.maximum(
        (concentration * shown * informed).sum(0), 1e-3
    )
    own = variance * (1 + concentration) / concentration
    pooled = POOLED_WEIGHT * spread * concentration * size
    return np.maximum((own + pooled) / (1 / concentration - 1 + POOLED_WEIGHT), variance)


def resample(levels: Levels, seed: int) -> Resampled:
    """A level's error is its SD over the refits, corrected for how few recordings show it.

    It is at least sd / sqrt(frames / memory), and gains UNKNOWN * held**2, where `held` is the
    share of the level's frames that the anchor made up.

    Raters who heard the same recordings err together, so their number does not cancel that
    error. Its variance is a typical rater's times (correlation + 1 / degrees of freedom): the
    correlation that the refits show, and what so few recordings could not have shown.
    """
    pieces, best, anchor = _pieces(levels), levels.parameters, levels.anchor
    mean, log_sd = np.split(_refits(levels, pieces, seed), 2, axis=-1)
    visits = pd.DataFrame(expectations(pieces.traces, best.take(pieces.rater)).visits)
    by_unit = visits.groupby([pieces.rater, pieces.unit]).sum()
    in_units, owner = by_unit.to_numpy(), by_unit.index.get_level_values(0).to_numpy()
    count = by_unit.groupby(owner).sum().to_numpy()
    held = anchor.frames / (anchor.frames + count)
    informed = (held < 0.5) & (count > 1) & ~anchor.pinned

    size = np.maximum(best.sd, LEAST_SD_SHARE * np.median(best.sd)) ** 2
    variance = _corrected(mean.var(0), _concentration(in_units, owner), size, informed)
    worth = np.maximum(count / levels.memory[:, None], np.minimum(count, 1)) + 1e-12
    error = np.sqrt(np.maximum(variance, size / worth)) + UNKNOWN * held**2
    error = np.minimum(error, UNKNOWN)

    raters = np.maximum(informed.sum(0), 1)
    each = (mean.var(0) * informed).sum(0)
    together = (mean * informed).sum(1).var(0)
    correlation = ((together - each) / np.maximum(each * (raters - 1), 1e-300)).clip(0, 1)
    whole = pieces.source if pieces.source.max() + 1 >= FEWEST_SOURCES else pieces.unit
    in_corpus = visits.groupby(whole).sum().to_numpy()
    freedom = np.maximum(1 / _concentration(in_corpus, np.zeros(len(in_corpus)))[0] - 1, 1)
    typical = (np.minimum(error, 1) ** 2 * informed).sum(0) / raters

    if anchor.shared_sd:
        in_units, worth, count = (a.sum(1, keepdims=True) for a in (in_units, worth, count))
    sd_variance = _corrected(log_sd.var(0), _concentration(in_units, owner), np.ones(1), count > 1)
    return Resampled(
        mean=mean,
        log_sd=log_sd,
        own_error=error * np.sqrt(np.maximum(1 - correlation, 1 / raters)),
        shared_error=np.sqrt(typical * (correlation + 1 / freedom)),
        log_sd_error=np.sqrt(np.clip(1 / (worth + count), sd_variance, UNKNOWN)),
    )
