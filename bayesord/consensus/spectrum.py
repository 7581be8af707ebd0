"""How much of each band raters have in common, and what a panel's mean is therefore worth."""

from typing import NamedTuple

import numpy as np

from bayesord.consensus.bands import BANDS_FOR_A_LOOK, MEMORIES, bands, independent_looks
from bayesord.consensus.survey import Survey, dot, ratio

PRIOR_LOOKS = 12.0  # A band with fewer looks than this mostly takes the agreement of all bands.
LEAST_AGREEMENT = 0.01  # So that raters with nothing in common still give a shape to label.
RATER_SPREAD = 0.55  # Of log(signal / noise) between raters: a good one has thrice a poor one's.
CHOICE = 1.0  # Standard errors that one such choice gains by chance, over all bands.
UNKNOWN = 5.0  # An uncertainty that allows any agreement from none to perfect.
LONE_AGREEMENT = 0.5  # Assumed where no two raters overlap: half of a trace is the rater's own.


class Spectrum(NamedTuple):
    """Variances in each band. One rater's trace is signal plus noise."""

    signal: np.ndarray
    noise: np.ndarray
    uncertainty: float  # the standard error of log(signal / noise); NaN if no raters overlap

    @property
    def measured(self) -> bool:
        return not np.isnan(self.uncertainty)

    @property
    def odds(self) -> float:
        """One rater's ratio of signal to noise."""
        return float(self.signal.sum() / max(self.noise.sum(), 1e-12))

    def with_odds_times(self, factor: float) -> "Spectrum":
        signal = self.signal * factor
        stretch = ratio(self.signal + self.noise, signal + self.noise)
        return self._replace(signal=signal * stretch, noise=self.noise * stretch)

    def kept(self, band: int, raters: np.ndarray | float) -> np.ndarray:
        """The share of a band of the panel's mean that is signal: n S / (n S + N)."""
        signal = self.signal[band] * raters
        return signal / np.maximum(signal + self.noise[band], 1e-300)

    def errors(self, raters: np.ndarray) -> np.ndarray:
        """(bands, ...): the variance of what the fused rating misses, S N / (n S + N)."""
        return np.array([s * (1 - self.kept(band, raters)) for band, s in enumerate(self.signal)])


class Measured(NamedTuple):
    bands: Spectrum
    filtered: Spectrum  # one band: all that the fused rating keeps of a trace

    def doubted(self, evidence: float) -> "Measured":
        """A signal that stands only so many standard errors above 0 has a logarithm whose
        standard error is at least 1 / evidence."""
        least = 1 / max(evidence, 1 / UNKNOWN)
        uncertainty = float(np.maximum(self.bands.uncertainty, least))
        return Measured(*(spectrum._replace(uncertainty=uncertainty) for spectrum in self))


def evidence(survey: Survey, common: np.ndarray, counted: np.ndarray, choices: int) -> float:
    """By how many standard errors raters agree more than unrelated traces would.

    Slow drifts often match by chance, so every band has the same say. Each of the `choices`, a
    rater moved in time or left out, helps unrelated traces too, and that much is taken off.
    """
    say = 1.0 * counted[survey.rater]
    partners = (survey.total(say) - say) * say
    pairs = survey.duration * partners
    moments = ratio(pairs, partners * (partners + 1)).sum()
    if not moments:
        return 0.0
    recordings = len(np.unique(survey.timeline.recording[survey.by_trace(pairs) > 0]))
    looks = independent_looks(moments, np.array(recordings - 1)) * pairs.sum() / 2 / moments
    scores, variances = [], []
    for band in bands(common - np.average(common, weights=pairs), survey.runs):
        variances.append(dot(pairs, band**2))
        scores.append(ratio(dot(pairs, band * survey.others(band, say)), variances[-1]))
    # A band is empty where its time constants are longer than the recordings.
    present = np.array(variances) > 1e-3 * max(variances)
    found = (scores * np.sqrt(looks))[present].sum() / max(present.sum(), 1)
    return float(found - CHOICE * choices / np.sqrt(counted.sum()))


def measure(survey: Survey, common: np.ndarray, weight: np.ndarray) -> Measured:
    """The signal is the covariance between different raters, and the noise what each has more."""
    say = weight[survey.rater]
    in_moment = survey.total(say)
    partners = in_moment - say
    pairs = survey.duration * ratio(say * partners, in_moment)
    paired = pairs.sum() > 1e-9
    pairs = pairs / pairs.sum() if paired else ratio(survey.duration, survey.duration.sum())
    common = common - dot(pairs, common)
    parts = np.array([band.astype(np.float32) for band in bands(common, survey.runs)])
    own, theirs = pairs * common, pairs * survey.others(common, say)
    total, shared = np.array([(dot(band, own), dot(band, theirs)) for band in parts]).T
    total = total.clip(0)
    if not paired or total.sum() < 1e-12:
        lone = Spectrum(LONE_AGREEMENT * total, (1 - LONE_AGREEMENT) * total, np.nan)
        return Measured(lone, lone)

    # Each moment counts once, however many rated it.
    moments = survey.duration * ratio(say, in_moment) * (partners > 1e-9)
    recordings = np.unique(survey.timeline.recording[survey.by_trace(moments) > 0])
    looks = independent_looks(moments.sum(), np.array(len(recordings) - 1))
    raters = max(np.average(ratio(in_moment**2, survey.total(say**2)), weights=moments), 1.1)
    overall, count = shared.sum() / total.sum(), looks * (raters - 1)
    agreement = (count * ratio(shared, total) + PRIOR_LOOKS * overall) / (count + PRIOR_LOOKS)
    agreement = agreement.clip(LEAST_AGREEMENT, 1)
    spectrum = Spectrum(agreement * total, (1 - agreement) * total, 0.0)
    kept = np.array([spectrum.kept(band, raters) for band in range(len(parts))])
    uncertainty = _uncertainty(spectrum.signal * kept**2, spectrum.noise * kept**2, looks, raters)

    filtered = np.einsum("b,bp->p", kept / kept.max(), parts)
    variance = max(dot(pairs, filtered**2), 1e-12)
    alike = np.clip(dot(pairs, filtered * survey.others(filtered, say)) / variance, 1e-4, 1)
    return Measured(
        spectrum._replace(uncertainty=uncertainty),
        Spectrum(np.array([alike * variance]), np.array([(1 - alike) * variance]), uncertainty),
    )


def _uncertainty(signal: np.ndarray, noise: np.ndarray, looks: np.ndarray, raters: float) -> float:
    """The standard error of log(signal / noise).

    It comes from the sampling variances of an ANOVA's mean squares, with the material taken as
    fixed, and from which raters happened to be hired.
    """
    looks = looks / BANDS_FOR_A_LOOK
    of_signal = (4 * signal * noise / raters + 2 * noise**2 / (raters * (raters - 1))) / looks
    of_noise = 2 * noise**2 / (raters - 1) / looks
    variance = of_signal.sum() / signal.sum() ** 2 + ratio(of_noise.sum(), noise.sum() ** 2)
    return float(min(np.sqrt(variance + RATER_SPREAD**2 / raters), UNKNOWN))


def covariance(errors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between the mean errors over two windows, each (rows, 2) in steps of the survey.

    In the band between time constants a and b, errors d apart are taken to have the correlation
    (b exp(-d / b) - a exp(-d / a)) / (b - a), as they do in a random walk. That is integrated
    over both windows. The two slowest bands are constant within a recording.
    """
    memories = MEMORIES[:-1]
    each = errors[: len(memories)] / np.diff(memories, prepend=0)
    amounts = memories * (each - np.append(each[1:], 0))
    total = np.zeros(len(first))
    for one, other, sign in (0, 1, 1), (1, 0, 1), (0, 0, -1), (1, 1, -1):
        distance = abs(first[:, one] - second[:, other])
        for memory, amount in zip(memories, amounts, strict=True):
            total += sign * amount * memory**2 * (distance / memory + np.expm1(-distance / memory))
    return total / (np.diff(first) * np.diff(second))[:, 0] + errors[len(memories) :].sum()
