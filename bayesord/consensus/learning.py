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
    names = pd.Index(material.timeline.raters, name="rater")
    fixed = ["offset", "gain", "weight", "shift"]
    given = known.raters[fixed].reindex(names) if known else pd.DataFrame(np.nan, names, fixed)
    found = _study_raters(material, given, unit if ratings.relative else None)
    raters, survey, weight = found.raters, found.survey, found.raters["weight"].to_numpy()

    say = weight[survey.rater] + 1e-9
    moments = survey.duration * say / survey.total(say)  # Each moment counts once.
    spectrum, filtered = _as_before_choosing(_what_is_shared(found), ratings, dimension)
    worth = survey.total(_in_raters(survey, found.plain_weight)[survey.rater])
    agreement = Agreement.of(filtered, worth, moments, found.usual_raters)
    if known:
        # Known raters keep their weights, while the advice is about these ratings.
        updated = pd.concat([known.raters, raters[given["weight"].isna()]])
        updated.loc[names, ["agreement", "advice"]] = raters[["agreement", "advice"]]
        return Learnt(replace(known, raters=updated), agreement, material)

    mean = float(ratio(moments * found.common, moments.sum()).sum())
    usual = raters[(weight > 0.1) & (abs(np.log(raters["gain"])) < np.log(USUAL_GAINS))]
    offset_variance, gain_variance = (
        float(part.var() / len(usual)) if len(usual) > 1 else 0.0
        for part in (usual["offset"] + usual["gain"] * mean, usual["gain"])
    )
    fusion = Fusion(
        raters=raters,
        centre=centre,
        unit=unit,
        mean=mean,
        spectrum=spectrum,
        step=survey.step,
        offset_variance=offset_variance,
        gain_variance=gain_variance,
    )
    return Learnt(fusion, agreement, material)


class Findings(NamedTuple):
    raters: pd.DataFrame  # as in Fusion
    habits: Habits
    plain_weight: np.ndarray  # as in Trust
    survey: Survey  # with late raters moved
    common: np.ndarray  # its values on the common scale
    usual_raters: float


def _study_raters(material: Material, given: pd.DataFrame, usual_sd: float | None) -> Findings:
    """Align, scale and weigh the raters. What is `given` stands; relative traces have a
    `usual_sd`."""
    line, survey = material.timeline, material.survey()
    present, still, copy = survey.usual_raters(), never_moves(survey), copies(survey)
    shift, lag = _lags(survey, given["shift"].to_numpy(), still | copy)
    if (late := np.rint(shift / line.step).astype(np.int64)).any():
        survey = material.survey(late)

    known = Scaling(given["offset"].to_numpy(), given["gain"].to_numpy())
    scaling, eventful = scale_raters(survey, still, known)
    if usual_sd is None:
        flat = still & (eventful >= EVENTFUL)
        gain = scaling.gain / np.exp(np.median(np.log(scaling.gain[~still | still.all()])))
    else:  # The traces were standardised, so a rater's range shows only in their units.
        traces = np.bincount(line.rater, material.usable)
        flat = traces == 0
        gain = np.exp(ratio(np.bincount(line.rater, np.log(material.unit / usual_sd)), traces))

    common, habits = scaling.common(survey), Habits(gain, eventful, flat | copy, shift != 0)
    trust = weigh_raters(survey, common, habits, given["weight"].to_numpy())
    # A rater of a few short or quiet clips was judged on only a small part of the variance.
    seconds = survey.by_rater(survey.duration) * survey.step
    seen = eventful * seconds / (seconds + JUDGED_SECONDS)
    weight = _tempered(trust.weight, seen) if usual_sd is None else trust.weight
    columns = {
        # A flat rater's offset would be their rating, which a shared fit must not hold.
        "offset": np.where(flat, 0, scaling.offset),
        "gain": np.where(flat, 1, scaling.gain),
        "weight": _in_raters(survey, weight),
        "agreement": trust.agreement,
        "lag": lag,
        "shift": shift,
        "advice": _advice(trust.standing, lag, flat, copy),
        "recordings": np.bincount(line.rater),
    }
    # A known rater counts by their fitted weight, however they did here.
    plain = np.where(given["weight"].isna(), trust.plain_weight, given["weight"]) * ~flat
    return Findings(pd.DataFrame(columns, given.index), habits, plain, survey, common, present)


def _what_is_shared(found: Findings) -> Measured:
    counted = found.plain_weight > 0.1 * np.minimum(found.habits.gain, 1)
    moved_far = abs(found.raters["shift"].to_numpy()) > lags.NEAR
    choices = np.sum(moved_far | ~(counted | found.habits.flat))
    measured = measure(found.survey, found.common, found.plain_weight)
    return measured.doubted(evidence(found.survey, found.common, counted, choices))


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
