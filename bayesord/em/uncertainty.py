"""How far a rater's levels would move on other recordings.

The HMM treats frames as independent given the states, and so thinks its levels several times
surer than they are. Refitting on random halves of the recordings makes no such assumption: a
half's estimate strays from the whole's about as far as the whole's does from the truth. Each
refit has several starts, so a rival solution that nearly wins widens the error too.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.em.levels import Levels, score
from bayesord.em.tied import earliest_best, fit_tied
from bayesord.hmm import Traces, expectations

REPLICATES = 64  # Gives a standard error to within 1 / sqrt(2 * 64), or 9%.
FEWEST_SOURCES = 5  # Fewer recordings have too few halves, so stretches of them are drawn instead.
STRETCHES = 12  # For each such rater: enough halves, and each still long beside the noise.
BATCH = 20_000  # Traces refitted at once, which bounds the memory.
UNKNOWN = 3.0  # An error that spans the common scale, and so leaves a level to its prior.
LEFT_OUT_WEIGHT = 1e-3  # Not 0, so that no rater is ever left with nothing.
TOLERANCE = 1e-4  # Looser than the fit's own: halves differ by far more.


class Errors(NamedTuple):
    """Standard errors on the common scale, for each rater."""

    mean: np.ndarray  # (raters, states)
    log_sd: np.ndarray  # (raters, states)
    visits: np.ndarray  # (raters, states) frames in each state


class _Pieces(NamedTuple):
    traces: Traces
    rater: np.ndarray
    unit: np.ndarray  # pieces of one unit are drawn together


def _units(levels: Levels) -> _Pieces:
    sample = levels.sample
    sources = pd.Series(sample.source).groupby(sample.rater).nunique().to_numpy()
    frames = np.bincount(sample.rater, sample.traces.length).astype(int)
    size = np.where(sources >= FEWEST_SOURCES, frames, -(-frames // STRETCHES))
    pieces, trace = sample.traces.in_pieces(size[sample.rater])
    rater = sample.rater[trace]
    middle = sample.times()[pieces.first + pieces.length // 2]
    stretch = np.where(sources[rater] >= FEWEST_SOURCES, 0, middle // (size[rater] * sample.step))
    keys = pd.DataFrame({"source": sample.source[trace], "stretch": stretch})
    unit = keys.groupby(["source", "stretch"], sort=True).ngroup().to_numpy()
    return _Pieces(pieces, rater, unit)


def standard_errors(levels: Levels, seed: int) -> Errors:
    """A level's error is sqrt(mean over halves of (the half's level - the whole's)**2).

    It is at least sd / sqrt(frames / memory), and gains UNKNOWN * held**2, where `held` is the
    share of the level's frames that the anchor made up.
    """
    pieces, rater, unit = _units(levels)
    best, anchor = levels.parameters, levels.anchor
    raters, states = best.mean.shape
    rival = levels.rival._replace(transition=best.transition)
    usual, wide = anchor.parameters.mean, np.maximum(best.sd, 1 / states)
    shifted = (usual + shift / states * ~anchor.pinned for shift in (0, -2, 2))
    starts = [best, rival, *(best._replace(mean=mean, sd=wide) for mean in shifted)]
    weights = (
        np.random.default_rng(seed).integers(0, 2, (REPLICATES, unit.max() + 1)) + LEFT_OUT_WEIGHT
    )
    frames = np.bincount(rater, pieces.length)

    draws = []
    for batch in np.array_split(weights, min(-(-REPLICATES * len(rater) // BATCH), REPLICATES)):
        weight = batch[:, unit]
        weight *= (frames / [np.bincount(rater, row * pieces.length) for row in weight])[:, rater]
        ends, scores = [], []
        for start in starts:
            copies = start.take(np.tile(np.arange(raters), len(batch)))
            found = fit_tied(pieces, rater, copies, anchor, TOLERANCE, weight)
            mean = found.parameters.mean.reshape(-1, raters, states)
            sd = found.parameters.sd.reshape(mean.shape)
            fit = found.totals.log_likelihood.reshape(-1, raters)
            ends.append(np.concatenate([mean, np.log(sd)], -1))
            scores.append(score(fit, mean, sd, anchor, levels.memory))
        winners = earliest_best(np.array(scores))[None, ..., None]
        draws.append(np.take_along_axis(np.array(ends), winners, 0)[0])
    estimate = np.column_stack([best.mean, np.log(best.sd)])
    variance = ((np.concatenate(draws) - estimate) ** 2).mean(0)

    # Halving cannot see the error of a level that only one unit visits.
    counts = expectations(pieces, best.take(rater)).visits
    count = pd.DataFrame(counts).groupby(rater).sum().to_numpy()
    memory = levels.memory[:, None]
    worth = np.maximum(count / memory, np.minimum(count, 1)) + 1e-12
    mean_variance = np.maximum(variance[:, :states], best.sd**2 / worth)
    held = anchor.frames / (anchor.frames + count)
    for_sd = (worth + count).sum(1, keepdims=True) if anchor.shared_sd else worth + count
    sd_variance = np.clip(1 / for_sd, variance[:, states:], UNKNOWN)
    return Errors(
        np.minimum(np.sqrt(mean_variance) + UNKNOWN * held**2, UNKNOWN), np.sqrt(sd_variance), count
    )
