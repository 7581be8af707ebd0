"""How far to trust each rater, from how they agree with the rest."""

from typing import NamedTuple

import numpy as np

from bayesord.consensus.bands import BANDS_FOR_A_LOOK, MEMORIES, bands, independent_looks
from bayesord.consensus.survey import Survey, ratio

OD, LG, QW, PR = 0.5, 2, 0.25, 2
ROUNDS = 3  # The rest of the panel is weighed too, and that settles quickly.
MOVES = slice(2, 4)  # The bands of 1 to 7 s, of which even a short recording has many looks.
SPREAD = 0.25  # Of ordinary raters' agreement, as a share of the median rater's.
MOST_AGREEMENT = 0.9  # Past this, raters who agree may only be sharing their errors.
FULL_RANGE = 1.3  # The gain from which using more of the scale earns no more weight.


KINDS = ("keep", "noisy", "reversed")


class Trust(NamedTuple):
    """Each has a row for each rater."""

    weight: np.ndarray
    agreement: np.ndarray  # the correlation with the rest; NaN if there is none to measure
    kind: np.ndarray  # the likeliest, as a position in KINDS
    plain_weight: np.ndarray  # lowered only on clear evidence, and so fit for judging agreement


def weigh_raters(
    survey: Survey,
    common: np.ndarray,
    gain: np.ndarray,
    eventful: np.ndarray,
    flat: np.ndarray,
    moved: np.ndarray,
    known: np.ndarray,
) -> Trust:
    """Weights for raters on a common scale; those with a `known` weight count by it in the rest.

        weight = P(ordinary) * sqrt(min(gain, 1.3)) * r / (1 - r ** 2)

    r is the correlation with the rest, drawn towards the median rater's by its error, for which
    correlated frames count once. The gain is there because a rater who hardly moves the stick
    tends to be a poor one, and scaling them up scales up their noise.
    """
    rater, raters = survey.rater, len(gain)
    present = 1.0 * ~flat[rater]
    shared = survey.duration * (survey.total(present) > present)
    heard = survey.by_rater(shared)
    recordings = np.bincount(survey.timeline.rater, survey.by_trace(shared) > 0, raters)

    def centred(by_point: np.ndarray) -> np.ndarray:
        return by_point - ratio(survey.by_rater(shared * by_point), heard)[rater]

    whole, quick = centred(common), np.zeros(len(common))
    energy = np.empty((raters, len(MEMORIES) + 1))
    for number, band in enumerate(bands(whole, survey.runs)):
        energy[:, number] = survey.by_rater(shared * whole * band).clip(0)
        if MOVES.start <= number < MOVES.stop:
            quick += band
    looks = independent_looks(heard, recordings)
    variance = np.array(
        [_variance_of_z(energy[:, n], looks[:, n], ~flat) for n in (slice(None), MOVES)]
    ) / np.maximum(eventful, 1e-9)

    size = np.sqrt(np.minimum(gain, FULL_RANGE)) * ~flat
    measured = (heard > 0) & ~flat
    trust = Trust(size, np.full(raters, np.nan), np.zeros(raters, int), size)
    for number in range(ROUNDS if measured.any() else 0):
        say = np.where(np.isnan(known), trust.weight, known)[rater] + 1e-6 * present
        r = np.array(
            [
                _correlation(survey, own, centred(survey.others(theirs, say)), shared)
                for own, theirs in ((whole, common), (quick, quick))
            ]
        )
        if number == 0:  # A reversed rater still blurs the rest, so nobody is judged yet.
            trust = trust._replace(weight=size * ((1 + r.mean(0)) / 2) ** 2)
            continue
        z = np.arctanh(r.clip(-0.999, 0.999))
        z -= moved * np.sqrt(np.minimum(variance[1], 0.25))
        usual = np.median(z[:, measured & (eventful >= 0.5 * eventful[measured].max())], axis=1)
        usual = usual.clip(1e-6)[:, None]
        precision = [[1], [QW]] * usual**2 / variance
        share, certainty = np.average(z / usual, 0, precision), precision.sum(0)
        ordinary = 1 / (
            1 + np.exp(np.minimum(LG * (0.5 - share) * np.minimum(certainty, 25) - PR, 50))
        )
        drawn_in = 1 + (share - 1) * certainty / (certainty + SPREAD**-2)
        agreement = np.tanh(drawn_in * usual[0]).clip(0.02, MOST_AGREEMENT)
        trust = Trust(
            weight=size * ordinary * agreement / (1 - agreement**2) ** OD,
            agreement=np.where(measured, r[0], np.nan),
            kind=np.digitize(-share, [-0.5, 0.45]) * (measured & (certainty > 1)),
            plain_weight=size * np.minimum(2 * ordinary, 1),
        )
    return trust


def _correlation(
    survey: Survey, one: np.ndarray, other: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    xy, xx, yy = (
        survey.by_rater(weight * a * b) for a, b in ((one, other), (one, one), (other, other))
    )
    return ratio(xy, np.sqrt(xx * yy))


def _variance_of_z(energy: np.ndarray, looks: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Bartlett's formula by bands: the sum of own share * the panel's share / looks."""
    share = ratio(energy, energy.sum(1, keepdims=True))
    panel = energy[moving].sum(0) * (share > 0)
    overlap = (share * ratio(panel, panel.sum(1, keepdims=True)) / looks).sum(1)
    return np.where(overlap > 0, BANDS_FOR_A_LOOK * overlap, 1)
