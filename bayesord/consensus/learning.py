"""What one dimension's ratings show about the raters who gave them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.consensus import lags
from bayesord.consensus.agreement import Agreement
from bayesord.consensus.scaling import USUAL_GAINS, Scaling, scale_raters
from bayesord.consensus.spectrum import UNKNOWN, Measured, Spectrum, evidence, measure
from bayesord.consensus.survey import SECONDS, Survey, ratio
from bayesord.consensus.timeline import Timeline
from bayesord.consensus.weighing import NOISY, REVERSED, Habits, weigh_raters
from bayesord.hmm import Traces
from bayesord.ratings import Ratings

LATE = 3.0  # Seconds behind the median rater. Attentive raters differ by a second or two.
STILL = 0.02  # A rater whose SD is under this share of the usual one has only jitter.
EVENTFUL = 0.25  # Staying still is a fault only where others showed this share of their variance.


@dataclass(frozen=True, eq=False)
class Fusion:
    """How to fuse these raters' traces. Offsets, `mean` and `spectrum` are in `unit`s from
    `centre`."""

    raters: pd.DataFrame  # by name: offset gain weight agreement lag shift advice recordings
    centre: float
    unit: float
    mean: float  # what an unsure rating is drawn towards
    spectrum: Spectrum
    step: float  # the survey's, in seconds
    # The variances of the panel's own offset and gain, beside an endless panel's.
    offset_variance: float
    gain_variance: float

    def late(self, timeline: Timeline) -> np.ndarray:
        """By how many slots each rater is moved earlier."""
        shift = self.raters["shift"].loc[timeline.raters].to_numpy()
        return np.rint(shift / timeline.step).astype(np.int64)


class Material(NamedTuple):
    """One dimension's traces, and how to put each in standard units: (value - zero) / unit."""

    timeline: Timeline
    traces: Traces
    zero: np.ndarray
    unit: np.ndarray
    usable: np.ndarray  # A relative trace that never moves has no place on any scale.

    def survey(self, late: np.ndarray | None = None, seconds: float = SECONDS) -> Survey:
        survey = Survey.of(self.timeline, self.traces, late, self.usable, seconds)
        value = (survey.value - self.zero[survey.trace]) / self.unit[survey.trace]
        # Rounding makes what follows identical, bit for bit, in any units.
        return replace(survey, value=np.rint(value * 2**20) / 2**20)


def _moments(survey: Survey, owner: np.ndarray, owners: int) -> tuple[np.ndarray, np.ndarray]:
    """Each owner's mean and SD; NaN and 0 for one who has no point."""
    heard = np.bincount(owner, survey.duration, owners)
    mean = ratio(np.bincount(owner, survey.duration * survey.value, owners), heard)
    squares = np.bincount(owner, survey.duration * (survey.value - mean[owner]) ** 2, owners)
    sd = np.sqrt(ratio(squares, heard))
    return np.where(heard > 0, mean, np.nan), sd * (sd > 1e-9 * abs(mean))


def material_of(
    ratings: Ratings, dimension: str, units: tuple[float, float] | None = None
) -> tuple[Material, tuple[float, float]]:
    """The material, and the centre and unit of a typical rater unless `units` gives them."""
    timeline = Timeline.of(ratings, dimension)
    traces, count = timeline.gathered(ratings.values), len(timeline.rater)
    if units is None or ratings.relative:
        survey = Survey.of(timeline, traces)
        owner = survey.trace if ratings.relative else survey.rater
        mean, sd = _moments(survey, owner, count if ratings.relative else len(timeline.raters))
    if units is None:
        low, high = (end[timeline.rows] for end in ratings.extremes)
        centre = np.nanmedian(mean) if len(survey.value) else np.median(low)
        unit = np.median(sd[sd > 0]) if sd.any() else (high.max() - low.min()) or 1.0
        units = float(centre), float(unit)
    if ratings.relative:
        zero = np.where(sd > 0, mean, ratings.extremes[0][timeline.rows])
        return Material(timeline, traces, zero, np.where(sd > 0, sd, units[1]), sd > 0), units
    zero, unit = (np.full(count, part) for part in units)
    return Material(timeline, traces, zero, unit, np.ones(count, bool)), units


class Learnt(NamedTuple):
    fusion: Fusion
    agreement: Agreement
    material: Material


def learn(ratings: Ratings, dimension: str, known: Fusion | None = None) -> Learnt:
    """Each rater's lag, scale and weight, and what raters have in common.

    With `known`, the fusion gains only the new raters, who are measured against the known ones.
    """
    units = (known.centre, known.unit) if known else None
    material, (centre, unit) = material_of(ratings, dimension, units)
    line = material.timeline
    names = pd.Index(line.raters, name="rater")
    fixed = ["offset", "gain", "weight", "shift"]
    given = known.raters[fixed].reindex(names) if known else pd.DataFrame(np.nan, names, fixed)

    survey = material.survey()
    present = survey.usual_raters()
    as_given = survey
    shift, lag = _lags(survey, given["shift"].to_numpy())
    if (late := np.rint(shift / line.step).astype(np.int64)).any():
        survey = material.survey(late)
    still = _moments(survey, survey.rater, len(names))[1] < STILL
    scaling, eventful = scale_raters(
        survey, still, Scaling(given["offset"].to_numpy(), given["gain"].to_numpy())
    )
    flat, reach = still & (eventful >= EVENTFUL), scaling.gain
    if ratings.relative:
        traces = np.bincount(line.rater, material.usable)
        flat = traces == 0
        reach = np.exp(ratio(np.bincount(line.rater, np.log(material.unit / unit)), traces))
    common = scaling.common(survey)
    habits = Habits(reach, eventful, flat, shifted=shift != 0)
    trust = weigh_raters(survey, common, habits, given["weight"].to_numpy())
    # A rater of a few quiet clips was judged on only a small part of the variance.
    weight = trust.weight if ratings.relative else _tempered(trust.weight, eventful)
    weight, advice = _in_raters(survey, weight), _advice(trust.standing, lag, flat)
    columns = scaling._asdict() | {"weight": weight, "agreement": trust.agreement}
    columns |= {"lag": lag, "shift": shift, "advice": advice, "recordings": np.bincount(line.rater)}
    raters = pd.DataFrame(columns, names)
    say = weight[survey.rater] + 1e-9
    moments = survey.duration * say / survey.total(say)  # Each moment counts once.
    mean = float(ratio(moments * common, moments.sum()).sum())
    measured = measure(survey, common, trust.plain_weight)
    measured = measured.doubted(evidence(as_given, scaling.common(as_given), ~flat))
    spectrum, filtered = _as_before_choosing(measured, ratings, dimension)
    worth = survey.total(_in_raters(survey, trust.plain_weight)[survey.rater])
    agreement = Agreement.of(filtered, worth, moments, present)
    if known:
        raters = pd.concat([known.raters, raters[given["weight"].isna()]])
        return Learnt(replace(known, raters=raters), agreement, material)
    usual = (weight > 0.1) & (abs(np.log(scaling.gain)) < np.log(USUAL_GAINS))
    at_mean = scaling.offset + scaling.gain * mean
    offsets, gains = (
        float(part[usual].var(ddof=1) / usual.sum()) if usual.sum() > 1 else 0.0
        for part in (at_mean, scaling.gain)
    )
    fusion = Fusion(
        raters=raters,
        centre=centre,
        unit=unit,
        mean=mean,
        spectrum=spectrum,
        step=survey.step,
        offset_variance=offsets,
        gain_variance=gains,
    )
    return Learnt(fusion, agreement, material)


def _tempered(weight: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Weights drawn towards the median: all the way by a power of 0, and not at all by 1."""
    counted = weight > 0
    return (weight / np.median(weight[counted])) ** power * counted if counted.any() else weight


def _advice(standing: np.ndarray, lag: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """A word for each rater."""
    kinds = {
        "flat": flat,
        "reversed": standing < REVERSED,
        "late": (lag >= LATE) & ~(standing < NOISY / 2),  # Below that, the lag is a chance match.
        "noisy": standing < NOISY,
    }
    return np.select(list(kinds.values()), list(kinds), "keep").astype(object)


def _as_before_choosing(measured: Measured, ratings: Ratings, dimension: str) -> Measured:
    """Raters who were chosen for agreeing are credited with no more than all the candidates had."""
    for step in ratings.preparation:
        if step.action == "keep_agreeing" and measured.bands.measured:
            # A fit of format 1 did not record it, and then nothing can be vouched for.
            before = (step.measured or {}).get(dimension) or [(np.inf, UNKNOWN)] * 2
            measured = Measured(
                *(
                    now.with_odds_times(min(odds / now.odds, 1))._replace(uncertainty=uncertainty)
                    for now, (odds, uncertainty) in zip(measured, before, strict=True)
                )
            )
    return measured


def _lags(survey: Survey, known: np.ndarray) -> lags.Lags:
    """In seconds, rounded to the ratings' frames. `known` shifts stand, and place the others."""
    line, new = survey.timeline, np.isnan(known)
    if line.spans is not None or not new.any():
        return lags.Lags(*[np.nan_to_num(known)] * 2)
    reach = lags.reach_of(lags.LONGEST, [survey])
    moves = lags.Moves.of([survey], line.raters, reach)
    found = np.array(lags.against_each_other(moves, survey.step, reach)) * survey.step
    if not new.all():
        found = np.where(new, found + np.median((known - found[0])[~new]), known)
    return lags.Lags(*np.round(np.rint(found / line.step) * line.step, 9) + 0.0)


def _in_raters(survey: Survey, weight: np.ndarray) -> np.ndarray:
    """The weights scaled to add up to the panel's worth in equal raters, (sum w)^2 / sum w^2."""
    heard = survey.by_rater(survey.duration)
    return weight * (float(ratio(heard @ weight, heard @ weight**2)) or 1.0)
