"""Each rater's offset and gain, against how a typical rater rates the same material."""

from typing import NamedTuple

import numpy as np

from bayesord.consensus.survey import Survey, ratio

ROUNDS = 5  # Each leaves well under half of the last one's error.
# A gain is drawn towards 1 as if one more recording, with this share of the usual variance, had
# shown no difference. So a twitch in one still clip is not blown up.
STILLNESS = 0.3
USUAL_GAINS = 3.0  # A rater beyond this factor from the median has no say in the units.


class Scaling(NamedTuple):
    """A rater's value is offset + gain * a typical rater's. Each has a row for each rater."""

    offset: np.ndarray
    gain: np.ndarray

    def common(self, survey: Survey) -> np.ndarray:
        return (survey.value - self.offset[survey.rater]) / self.gain[survey.rater]


class Found(NamedTuple):
    scaling: Scaling
    eventful: np.ndarray  # how much others moved on a rater's material, as a share of the usual


def scale_raters(survey: Survey, still: np.ndarray, known: Scaling) -> Found:
    """Offsets and gains for the raters whose `known` ones are NaN.

        gain ** 2 = (own variance + s / n) / (typical variance on the same material + s / n)
        offset    = n / (n + k) * (own mean - the panels' mean there),  over n recordings

    k is the variance of a trace's mean about its rater's, over the variance between raters.
    A rater of one clip cannot be told from that clip, and so keeps most of their offset.
    Both cautions fade as a rater's share of all the material nears 1: it is then the whole truth.
    """
    line, rater, trace, value = survey.timeline, survey.rater, survey.trace, survey.value
    raters, free = len(line.raters), np.isnan(known.gain)
    in_moment = survey.total(np.ones(len(value)))
    shared = survey.duration * (in_moment > 1)
    heard, in_trace = survey.by_rater(shared), survey.by_trace(shared)
    # A trace that only touches the next rater's says little about either of them.
    overlap = ratio(in_trace, survey.by_trace(survey.duration))
    recordings = np.bincount(line.rater, overlap, raters)
    of_all = ratio(heard, (survey.duration / in_moment).sum())

    def mean(by_point: np.ndarray) -> np.ndarray:
        return ratio(survey.by_rater(shared * by_point), heard)

    def pooled(by_point: np.ndarray) -> np.ndarray:
        return survey.total(by_point) / in_moment

    own_mean = mean(value)
    own_variance = mean((value - own_mean[rater]) ** 2)
    scaling = Scaling(np.where(free, 0, known.offset), np.where(free, 1, known.gain))
    linked = (heard > 0) & ~still
    if not linked.any():
        return Found(scaling, np.zeros(raters))
    for _ in range(ROUNDS):
        common = scaling.common(survey)
        panel = pooled(common)
        level = mean(panel)
        trace_departure = ratio(survey.by_trace(shared * (common - panel)), in_trace)
        # A rater's own variance lacks one recording's worth of the spread of traces' means.
        between = ratio(
            mean(pooled(trace_departure[trace] ** 2)), np.bincount(line.rater, in_trace > 0)
        )
        typical = np.maximum(mean(pooled(common**2)) - level**2 - between, 0)
        usual = np.average(typical[linked], weights=heard[linked])
        prior = usual * ratio(STILLNESS * (1 - of_all) + 1e-6, recordings)
        gain = np.sqrt(ratio(own_variance + prior, typical + prior))
        gain = np.where((heard > 0) & (gain > 0), gain, 1)
        counted = linked & (abs(np.log(gain / np.median(gain[linked]))) <= np.log(USUAL_GAINS))
        counted = counted if counted.any() else linked
        if free.all():
            gain[heard > 0] /= np.average(gain[counted], weights=heard[counted])
        departure = own_mean - level
        departure -= np.average(departure[counted], weights=heard[counted]) * free.all()
        lasting = _lasting_share(survey, (value - panel) * shared, in_trace, counted)
        trust = ratio(recordings * lasting, recordings * lasting + 1 - lasting)
        trust += (1 - trust) * of_all
        trust = np.where(counted, trust, np.maximum(trust, gain > USUAL_GAINS))
        offset = own_mean - gain * (own_mean - trust * departure)
        scaling = Scaling(np.where(free, offset, known.offset), np.where(free, gain, known.gain))
    return Found(scaling, np.minimum(ratio(typical, usual), 1))


def _lasting_share(
    survey: Survey, departure: np.ndarray, in_trace: np.ndarray, counted: np.ndarray
) -> float:
    """The correlation between a rater's mean departures from the panel in two recordings."""
    rater = survey.timeline.rater
    used = counted[rater] & (in_trace > 0)
    mean = ratio(survey.by_trace(departure), in_trace)[used]
    mean -= mean.mean()
    count, total, squares = (np.bincount(rater[used], mean**power) for power in range(3))
    alike = ratio(total**2 - squares, count).sum()
    return float(np.clip(ratio(alike, (count - 1).clip(0).sum() * (mean**2).mean()), 0.02, 0.99))
