"""How well a second panel's consensus would agree with this one."""

from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from bayesord.consensus.spectrum import Spectrum
from bayesord.consensus.survey import ratio

SIZES = 16  # Quantiles that stand for how the size of the panel varies over time.
MOST_RATERS = 10_000  # Nobody will hire more.
GOOD = 0.8  # The usual bar for a reliability.
POOR = 0.5  # Under this, most of the consensus's variance belongs to these raters alone.
NO_EVIDENCE = 0.2  # An interval that reaches below this does not show that raters agree at all.


@dataclass(frozen=True, eq=False)
class Agreement:
    spectrum: Spectrum  # of one rater's trace, filtered as the fused rating is
    sizes: np.ndarray  # (SIZES,) the panel's worth in equal raters
    raters: float  # how many rated a moment, on average

    @classmethod
    def of(cls, spectrum: Spectrum, worth: np.ndarray, moments: np.ndarray, raters: float) -> Self:
        """From each point's panel, and its share of its moment."""
        if not len(worth):
            return cls(spectrum, np.ones(SIZES), 1.0)
        shares = (np.arange(SIZES) + 0.5) / SIZES
        sizes = np.quantile(worth, shares, weights=moments, method="inverted_cdf")
        return cls(spectrum, sizes, round(raters, 1))

    def reliability(self, raters: float | None = None, errors: float = 0) -> float:
        """The correlation between two panels' fused ratings.

        By Spearman and Brown it is g = n S / (n S + N) for n raters. Where n varies over time,
        the fused rating shrinks by g too, which gives mean(g^2) / mean(g).

        It is for panels of so many `raters`, with the signal moved by so many standard `errors`.
        """
        if not self.spectrum.measured:
            return np.nan
        spectrum = self.spectrum.with_odds_times(np.exp(errors * self.spectrum.uncertainty))
        sizes = self.sizes * (raters or self.raters) / self.raters
        kept = spectrum.kept(0, sizes)
        return float(ratio(kept @ kept, kept.sum()))

    def interval(self, prob: float) -> tuple[float, float]:
        errors = NormalDist().inv_cdf((1 + prob) / 2)
        return self.reliability(errors=-errors), self.reliability(errors=errors)

    def raters_for(self, reliability: float) -> float:
        """The fewest raters who would reach it; NaN if these show no agreement to build on."""
        if not self.interval(0.9)[0] >= NO_EVIDENCE / max(self.raters, 1):
            return np.nan
        sizes = range(1, MOST_RATERS + 1)
        at = bisect_left(sizes, reliability, key=self.reliability)
        return float(sizes[at]) if at < len(sizes) else np.nan

    @property
    def verdict(self) -> str:
        """Whether to train on the consensus: yes, with care, no or unknown."""
        reliability, (lower, _) = self.reliability(), self.interval(0.9)
        if np.isnan(reliability):
            return "unknown"
        if reliability < POOR or lower < NO_EVIDENCE:
            return "no"
        return "yes" if reliability >= GOOD and lower >= POOR else "with care"
