"""The fused rating of every slot: the raters' weighted mean, less what is only their noise."""

from typing import NamedTuple

import numpy as np

from bayesord.consensus.bands import MEMORIES, Runs, bands, smoothed
from bayesord.consensus.learning import Fusion
from bayesord.consensus.material import Material
from bayesord.consensus.scaling import Scaling
from bayesord.consensus.survey import ratio
from bayesord.consensus.timeline import Timeline
from bayesord.hmm import Traces
from bayesord.hmm.jit import kernel
from bayesord.threads import in_threads

LEAST_WEIGHT = 1e-6  # Counts only where nobody else rated.
TRUSTED_WEIGHT = 0.25  # Of a typical rater's, which an ordinary rater hardly ever falls below.
FUSED_AT_ONCE = 100_000  # Slots: few enough to stay in the processor's cache.
LEVELLING_ROUNDS = 6  # Enough to pass an offset along a chain of partly overlapping traces.
LEVELLING_SECONDS = 5.0  # A departure seen for this long is half believed: about a rater's whim.
LOCAL_MEMORY = 27  # Steps of the survey over which the raters' disagreement is averaged.
USUAL_RATERS = 2.0  # The usual disagreement counts as much as this many raters' here and now.


class Fused(NamedTuple):
    """Each has an entry for each slot, and is NaN where nobody rated."""

    value: np.ndarray
    error: np.ndarray  # its SD, apart from how the panel as a whole uses the scale


def fuse(material: Material, fusion: Fusion) -> Fused:
    """value = mean + the sum over bands of (kept share) * (band of the weighted mean)."""
    line = material.timeline
    raters = fusion.raters.loc[line.raters]
    scaling = Scaling(raters["offset"].to_numpy(), raters["gain"].to_numpy())
    weight = _in_raters(raters["weight"].to_numpy()[line.rater] * material.usable, line)
    late = fusion.late(line)
    gain = scaling.gain[line.rater]
    offset = (scaling.offset[line.rater] + gain * fusion.mean) * material.usable
    sums, rated = np.zeros((3, line.size)), np.zeros(line.size, np.bool_)
    low, high = line.bounds[line.recording], line.bounds[line.recording + 1]
    _add_up(
        material.traces,
        np.column_stack([line.slot, late[line.rater], low, high]),
        material.zero + material.unit * offset,
        material.unit * gain,
        _departures(material, scaling, weight, late, raters["recordings"].to_numpy()[line.rater]),
        weight,
        sums,
        rated,
    )
    time, duration = line.clock()
    fused = Fused(np.empty(line.size), np.empty(line.size, np.float32))

    def finish(recordings: np.ndarray) -> None:
        bounds = line.bounds[recordings[0] : recordings[1] + 1]
        own = slice(bounds[0], bounds[-1])
        runs = Runs(bounds - bounds[0], time[own] * line.step / fusion.step, duration[own])
        value, variance = _filtered(sums[:, own], runs, fusion)
        fused.value[own] = fusion.centre + fusion.unit * (fusion.mean + value)
        fused.error[own] = fusion.unit * np.sqrt(variance)

    opens = np.flatnonzero(np.diff(line.bounds[:-1] // FUSED_AT_ONCE, prepend=-1))
    list(in_threads(finish, list(np.column_stack([opens, [*opens[1:], len(line.opening)]]))))
    fused.value[~rated] = fused.error[~rated] = np.nan
    return fused


def _in_raters(weight: np.ndarray, line: Timeline) -> np.ndarray:
    """Traces' weights, scaled to add up to their recording's worth in equal raters.

    That is (sum w)^2 / sum w^2, and less for a recording that has no trusted rater at all.
    """
    weight = np.maximum(weight, LEAST_WEIGHT)
    opens = line.first_trace - line.rows.start
    total, squares = (np.add.reduceat(weight**power, opens) for power in (1, 2))
    trusted = np.minimum(np.maximum.reduceat(weight, opens) / TRUSTED_WEIGHT, 1)
    return weight * (trusted * total / squares)[line.recording]


def _departures(
    material: Material,
    scaling: Scaling,
    weight: np.ndarray,
    late: np.ndarray,
    recordings: np.ndarray,
) -> np.ndarray:
    """How far each trace lies above its panel, averaging 0 in each recording.

    With that taken off, the mean does not jump when a rater drops out or comes back.
    `recordings` is the number from which each trace's rater was learnt.
    """
    survey, recording = material.survey(late), material.timeline.recording
    common, say = scaling.common(survey), weight[survey.trace]
    in_moment = survey.total(say)
    heard, departure = survey.by_trace(survey.duration), np.zeros(len(weight))
    # Time spent alone shows nothing, and a brief overlap little.
    doubt = heard + LEVELLING_SECONDS / survey.step
    for _ in range(LEVELLING_ROUNDS):
        panel = survey.total(say * (common - departure[survey.trace])) / in_moment
        before, departure = departure, survey.by_trace(survey.duration * (common - panel)) / doubt
        if abs(departure - before).max() < 0.01:
            break
    # One clip cannot show whether its rater is a good judge of how high a recording is.
    share = np.where(weight > 1e-3, weight ** (1 - 1 / recordings), weight) * heard
    return (
        departure
        - ratio(np.bincount(recording, share * departure), np.bincount(recording, share))[recording]
    )


@kernel
def _add_up(
    traces: Traces,
    places: np.ndarray,
    zero: np.ndarray,
    unit: np.ndarray,
    departure: np.ndarray,
    weight: np.ndarray,
    sums: np.ndarray,
    rated: np.ndarray,
) -> None:
    """Sums of weights, weighted values and weighted squares in each slot.

    A row of `places` is a trace's first slot, its lag, and its recording's first and last slots.
    """
    for trace in range(len(zero)):
        slot, late, low, high = places[trace]
        values, above, say = traces.values[traces.first[trace] :], departure[trace], weight[trace]
        for t in range(traces.length[trace]):
            value = (values[t] - zero[trace]) / unit[trace] - above
            if value == value:
                rated[slot + t] = True
                if low <= slot + t - late < high:
                    sums[0, slot + t - late] += say
                    sums[1, slot + t - late] += say * value
                    sums[2, slot + t - late] += say * (value**2 + above**2)
                if late:  # Moving a trace must not leave its end with no rating at all.
                    sums[0, slot + t] += LEAST_WEIGHT
                    sums[1, slot + t] += LEAST_WEIGHT * value
                    sums[2, slot + t] += LEAST_WEIGHT * value**2


def _filtered(sums: np.ndarray, runs: Runs, fusion: Fusion) -> tuple[np.ndarray, np.ndarray]:
    """The fused rating about its mean, and the variance of its error."""
    raters, spectrum = sums[0], fusion.spectrum
    mean = sums[1] / np.maximum(raters, 1e-300)
    runs = runs._replace(weight=runs.weight * (raters > 0))
    # A slow band draws on the raters of a long stretch, however few there are just here.
    steady = np.ptp(raters) < 1e-3
    nearby = [raters[:1] if steady else smoothed(raters, runs, m) for m in MEMORIES]
    opens = np.flatnonzero(np.diff(raters, prepend=np.nan))  # Raters seldom come or go.
    variance = spectrum.errors(raters[opens]).sum(0).repeat(np.diff(opens, append=len(raters)))
    if not spectrum.measured:
        return mean, variance
    # The noise is itself an estimate. Its mean over what it may be is larger than its best guess.
    variance = variance * (1 + min(spectrum.uncertainty, 2) ** 2)
    value = np.zeros(len(mean))
    for number, band in enumerate(bands(mean, runs._replace(weight=runs.weight * raters))):
        value += band * spectrum.kept(number, nearby[min(number, len(nearby) - 1)])
    partners = np.maximum(raters - 1, 0)
    spread = np.minimum(partners, 1) * (sums[2] - mean * sums[1]) / max(spectrum.noise.sum(), 1e-12)
    local = USUAL_RATERS + smoothed(spread.clip(0), runs, LOCAL_MEMORY)
    return value, variance * local / (USUAL_RATERS + smoothed(partners, runs, LOCAL_MEMORY))
