"""How far to trust each rater, from how they agree with the rest.

Agreement is a correlation in Fisher's z, taken twice: of whole traces, and of their quick moves.
A rater's `standing` is their agreement as a share of an ordinary rater's: about 1 for an
ordinary one, 0 for one who rates at random, and -1 for one who has the scale upside down.
"""

from typing import NamedTuple

import numpy as np

from bayesord.consensus.bands import BANDS_FOR_A_LOOK, MEMORIES, bands, independent_looks
from bayesord.consensus.survey import Survey, ratio

ROUNDS = 3  # The rest of the panel is weighed too, and that settles quickly.
MOVES = slice(2, 4)  # The bands of 1 to 7 s, of which even a short recording has many looks.
MOVES_COUNT = 0.25  # Of their precision: good raters differ much more in timing than in level.
ORDINARY = 0.6  # The quantile of raters who are ordinary: above the median, as some are bad.
REVERSED, NOISY = -0.55, 0.5  # Standings about halfway between one kind of rater and the next.
JUDGED = 0.3  # The least precision of a standing that says anything.
JUDGED_SECONDS = 15.0  # Less holds only a move or two, which anyone may miss.
SPREAD = 0.25  # Of ordinary raters' standing.
MOST_AGREEMENT = 0.9  # Past this, raters who agree may only be sharing their errors.
# A rater who hardly moves the stick tends to be a poor one, and scaling them up scales up their
# noise. So weight grows with the gain, but not past a gain that may just be other units.
GAIN_POWER, MOST_GAIN = 0.75, 2.0


class Trust(NamedTuple):
    """Each has a row for each rater."""

    weight: np.ndarray
    plain_weight: np.ndarray  # lowered only on clear evidence, and so fit for judging agreement
    agreement: np.ndarray  # the correlation with the rest; NaN if there is none to measure
    standing: np.ndarray  # NaN if the panel agrees too little, or too briefly, to judge by


class Habits(NamedTuple):
    """What is already known of each rater."""

    gain: np.ndarray
    eventful: np.ndarray  # how much the others moved on their material, as a share of the usual
    flat: np.ndarray
    shifted: np.ndarray  # whether they were moved in time to match the others


def weigh_raters(survey: Survey, common: np.ndarray, habits: Habits, known: np.ndarray) -> Trust:
    """Weights for raters on a common scale; those with a `known` weight count by it in the rest.

        weight = credit * min(gain, 2) ** 0.75 * r / sqrt(1 - r ** 2)

    r is the correlation with the rest, drawn towards an ordinary rater's by its error, for which
    correlated frames count once. `credit` is near 1 unless the rater is random or reversed.
    """
    rater, raters, flat = survey.rater, len(known), habits.flat
    present = 1.0 * ~flat[rater]
    shared = survey.duration * (survey.total(present) > present)
    heard = survey.by_rater(shared)
    measured = (heard > 0) & ~flat
    size = np.minimum(habits.gain, MOST_GAIN) ** GAIN_POWER * ~flat
    trust = Trust(size, size, *np.full((2, raters), np.nan))
    if not measured.any():
        return trust

    def centred(by_point: np.ndarray) -> np.ndarray:
        return by_point - ratio(survey.by_rater(shared * by_point), heard)[rater]

    def correlation(own: np.ndarray, everyone: np.ndarray, say: np.ndarray) -> np.ndarray:
        rest = centred(survey.others(everyone, say))
        spread = survey.by_rater(shared * own**2) * survey.by_rater(shared * rest**2)
        return ratio(survey.by_rater(shared * own * rest), np.sqrt(spread))

    whole = centred(common)
    quick, variance = _moves_and_errors(survey, whole, shared, ~flat)
    variance /= np.maximum(habits.eventful, 1e-9)
    long_enough = heard * survey.step >= JUDGED_SECONDS
    judges = measured & (habits.eventful >= habits.eventful[measured].max() / 2)
    for number in range(ROUNDS):
        say = np.where(np.isnan(known), trust.weight, known)[rater] + 1e-6 * present
        r = np.array([correlation(whole, common, say), correlation(quick, quick, say)])
        if number == 0:  # A reversed rater still blurs the rest, so nobody is judged yet.
            trust = trust._replace(weight=size * ((1 + r.mean(0)) / 2) ** 2)
            continue
        # The best of many lags matches better by chance alone, by about half a standard error.
        z = (
            np.arctanh(r.clip(-0.999, 0.999))
            - habits.shifted * np.sqrt(variance[1]).clip(0, 0.5) / 2
        )
        usual = np.quantile(z[:, judges], ORDINARY, axis=1, keepdims=True).clip(1e-6)
        # Some clips give raters little to agree on, so each is set beside those who heard theirs.
        company = ratio(survey.total(say * z[0][rater]), survey.total(say))
        company = ratio(survey.by_rater(shared * company), heard)
        usual = usual * ratio(company, np.median(company[judges])).clip(0.1, 1)
        precisions = [[1], [MOVES_COUNT]] * usual**2 / variance
        standing, precision = np.average(z / usual, 0, precisions), precisions.sum(0)
        drawn_in = 1 + (standing - 1) * precision / (precision + SPREAD**-2)
        likely = np.tanh(drawn_in * usual[0]).clip(0.02, MOST_AGREEMENT)
        not_random, not_reversed = _credit(standing, precision)
        plain = np.minimum(2 * not_random, 1) * (~(standing < REVERSED) | (precision < JUDGED))
        # Bad raters are a minority. Two camps, as unrelated slow traces form, show no agreement.
        if np.sum(plain[judges] < 0.5) > max(min((judges.sum() - 1) // 2, 2), judges.sum() / 5):
            plain = np.ones(raters)
        trust = Trust(
            weight=size * not_random * not_reversed * likely / np.sqrt(1 - likely**2),
            plain_weight=size * plain,
            agreement=np.where(measured, r[0], np.nan),
            standing=np.where(measured & (precision >= JUDGED) & long_enough, standing, np.nan),
        )
    return trust


def _credit(standing: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two factors, which fall from 1 as a rater looks random, and as they look reversed.

    Keeping a random rater costs about as little as dropping a good one, so that takes clear
    evidence: the odds for a standing of 1 against 0 start at e^3. Keeping a reversed rater costs
    far more, so each standard error below -0.2 leaves a twentieth of the weight.
    """
    # However long the material, ordinary raters' standing still varies by SPREAD.
    log_odds = 3 + 2 * (standing - 0.5) * np.minimum(precision, 1.5 / SPREAD**2)
    below = np.minimum(standing + 0.2, 0) * np.sqrt(precision)
    return (1 + np.tanh(log_odds / 2)) / 2, np.exp(3 * below)


def _moves_and_errors(
    survey: Survey, centred: np.ndarray, shared: np.ndarray, moving: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's quick moves; and the variance of z for each rater, of whole traces and moves.

    That is Bartlett's formula by bands: the sum of own share * the panel's share / looks.
    """
    quick, energy = np.zeros(len(centred)), np.empty((len(moving), len(MEMORIES) + 1))
    for number, band in enumerate(bands(centred, survey.runs)):
        energy[:, number] = survey.by_rater(shared * centred * band).clip(0)
        if MOVES.start <= number < MOVES.stop:
            quick += band
    recordings = np.bincount(survey.timeline.rater, survey.by_trace(shared) > 0, len(moving))
    looks, variances = independent_looks(survey.by_rater(shared), recordings), []
    for some in slice(None), MOVES:
        own = ratio(energy[:, some], energy[:, some].sum(1, keepdims=True))
        panel = energy[moving, some].sum(0) * (own > 0)
        overlap = (own * ratio(panel, panel.sum(1, keepdims=True)) / looks[:, some]).sum(1)
        variances.append(np.where(overlap > 0, BANDS_FOR_A_LOOK * overlap, 1))
    return quick, np.array(variances)
