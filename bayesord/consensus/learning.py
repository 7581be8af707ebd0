"""What one dimension's ratings show about the raters who gave them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.consensus import lags
from bayesord.consensus.agreement import Agreement
from bayesord.consensus.material import Material, copies, material_of, never_moves
from bayesord.consensus.scaling import USUAL_GAINS, Scaling, scale_raters
from bayesord.consensus.spectrum import Measured, Spectrum, evidence, measure
from bayesord.consensus.survey import Survey, ratio
from bayesord.consensus.timeline import Timeline
from bayesord.consensus.weighing import JUDGED_SECONDS, NOISY, REVERSED, Habits, weigh_raters
from bayesord.ratings import Ratings

LATE = 3.0  # Seconds behind the median rater. Attentive raters differ by a second or two.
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


class Learnt(NamedTuple):
    fusion: Fusion
    agreement: Agreement
    material: Material


def learn(ratings: Ratings, dimension: str, known: Fusion | None = None) -> Learnt:
    """Each rater's lag, scale and weight, and what raters have in common.

    With `known`, only new raters are learnt, against the known ones.
    """
    units = (known.centre, known.unit) if known else None
    material, (centre, unit) = material_of(ratings, dimension, units)
    line = material.timeline
    names = pd.Index(line.raters, name="rater")
    fixed = ["offset", "gain", "weight", "shift"]
    given = known.raters[fixed].reindex(names) if known else pd.DataFrame(np.nan, names, fixed)

    survey = material.survey()
    present, still, copy = survey.usual_raters(), never_moves(survey), copies(survey)
    shift, lag = _lags(survey, given["shift"].to_numpy(), still | copy)
    if (late := np.rint(shift / line.step).astype(np.int64)).any():
        survey = material.survey(late)
    scaling, eventful = scale_raters(
        survey, still, Scaling(given["offset"].to_numpy(), given["gain"].to_numpy())
    )
    flat = still & (eventful >= EVENTFUL)
    reach = scaling.gain / np.exp(np.median(np.log(scaling.gain[~still | still.all()])))
    if ratings.relative:
        traces = np.bincount(line.rater, material.usable)
        flat = traces == 0
        reach = np.exp(ratio(np.bincount(line.rater, np.log(material.unit / unit)), traces))
    common = scaling.common(survey)
    habits = Habits(reach, eventful, flat | copy, shifted=shift != 0)
    trust = weigh_raters(survey, common, habits, given["weight"].to_numpy())
    # A rater of a few short or quiet clips was judged on only a small part of the variance.
    seconds = survey.by_rater(survey.duration) * survey.step
    seen = eventful * seconds / (seconds + JUDGED_SECONDS)
    weight = trust.weight if ratings.relative else _tempered(trust.weight, seen)
    weight, advice = _in_raters(survey, weight), _advice(trust.standing, lag, flat, copy)
    columns = scaling._asdict() | {"weight": weight, "agreement": trust.agreement}
    columns |= {"lag": lag, "shift": shift, "advice": advice, "recordings": np.bincount(line.rater)}
    raters = pd.DataFrame(columns, names)
    say = weight[survey.rater] + 1e-9
    moments = survey.duration * say / survey.total(say)  # Each moment counts once.
    mean = float(ratio(moments * common, moments.sum()).sum())
    # A known rater counts by their fitted weight, however they did here.
    plain = given["weight"].fillna(pd.Series(trust.plain_weight, names)).to_numpy() * ~flat
    measured, counted = measure(survey, common, plain), plain > 0.1 * np.minimum(reach, 1)
    choices = np.sum((abs(shift) > lags.NEAR) | ~(counted | flat | copy))
    measured = measured.doubted(evidence(survey, common, counted, choices))
    spectrum, filtered = _as_before_choosing(measured, ratings, dimension)
    worth = survey.total(_in_raters(survey, plain)[survey.rater])
    agreement = Agreement.of(filtered, worth, moments, present)
    if known:
        # Known raters keep their weights, while the advice is about these ratings.
        judged = ["agreement", "advice"]
        updated = pd.concat([known.raters, raters[given["weight"].isna()]])
        updated.loc[names, judged] = raters[judged]
        raters = updated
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


def _advice(
    standing: np.ndarray, lag: np.ndarray, flat: np.ndarray, copy: np.ndarray
) -> np.ndarray:
    """A word for each rater."""
    kinds = {
        "flat": flat,
        "copy": copy,
        "reversed": standing < REVERSED,
        "late": (lag >= LATE) & (standing > NOISY / 2),  # Below that, the lag is a chance match.
        "noisy": standing < NOISY,
    }
    return np.select(list(kinds.values()), list(kinds), "keep").astype(object)


def _as_before_choosing(measured: Measured, ratings: Ratings, dimension: str) -> Measured:
    """Raters who were chosen for agreeing are credited with no more than all the candidates had."""
    for step in ratings.preparation:
        if step.action == "keep_agreeing" and measured.bands.measured:
            if not (before := (step.measured or {}).get(dimension)):  # Format 1 has no record.
                return measured._replace(filtered=measured.filtered._replace(uncertainty=np.nan))
            measured = Measured(
                *(
                    now.with_odds_times(min(odds / now.odds, 1))._replace(uncertainty=uncertainty)
                    for now, (odds, uncertainty) in zip(measured, before, strict=True)
                )
            )
    return measured


def _lags(survey: Survey, known: np.ndarray, ignored: np.ndarray) -> lags.Lags:
    """In seconds, rounded to the ratings' frames. `known` shifts stand, and place the others."""
    line, new = survey.timeline, np.isnan(known)
    if line.spans is not None or not new.any():
        return lags.Lags(*[np.nan_to_num(known)] * 2)
    reach = lags.reach_of(lags.LONGEST, [survey])
    moves = lags.Moves.of([survey], line.raters, reach)
    for rater in np.flatnonzero(ignored):
        moves.values[rater][:] = 0
    found = np.array(lags.against_each_other(moves, survey.step, reach)) * survey.step
    if not new.all():
        found = np.where(new, found + np.median((known - found[0])[~new]), known)
    return lags.Lags(*np.round(np.rint(found / line.step) * line.step, 9) + 0.0)


def _in_raters(survey: Survey, weight: np.ndarray) -> np.ndarray:
    """The weights scaled to add up to the panel's worth in equal raters, (sum w)^2 / sum w^2."""
    heard = survey.by_rater(survey.duration)
    return weight * (float(ratio(heard @ weight, heard @ weight**2)) or 1.0)
