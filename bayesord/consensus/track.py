"""One dimension's consensus: what was fitted, and the rating and label of every slot."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayesord.consensus.agreement import Agreement
from bayesord.consensus.bands import MEMORIES
from bayesord.consensus.fusing import fuse
from bayesord.consensus.learning import Fusion, learn
from bayesord.consensus.levels import Levels
from bayesord.consensus.material import material_of
from bayesord.consensus.spectrum import covariance
from bayesord.consensus.timeline import Timeline
from bayesord.ratings import Ratings


class ConsensusModel(NamedTuple):
    """All that is needed to give other recordings a consensus. It holds no rating."""

    fusion: Fusion
    levels: Levels


@dataclass(frozen=True, eq=False, kw_only=True)
class Track:
    model: ConsensusModel
    agreement: Agreement
    timeline: Timeline
    value: np.ndarray  # (slots,) in the ratings' units; NaN where nobody rated
    error: np.ndarray  # its SD, apart from how the panel as a whole uses the scale
    state: np.ndarray  # -1 where nobody rated

    @classmethod
    def of(
        cls, ratings: Ratings, dimension: str, states: int, seed: int, known: ConsensusModel | None
    ) -> Self:
        """Fuse the raters, then label. With `known`, its weights and levels are used."""
        fusion, agreement, material = learn(ratings, dimension, known.fusion if known else None)
        line, (value, error) = material.timeline, fuse(material, fusion)
        if not ratings.relative:
            value.clip(*ratings.scales[dimension], out=value)
        levels = known.levels if known else Levels.fitted_to(value, line, ratings, states, seed)
        return cls(
            model=ConsensusModel(fusion, levels),
            agreement=agreement,
            timeline=line,
            value=value,
            error=error,
            state=levels.states(value, line),
        )

    def sd(self, value: np.ndarray, error: np.ndarray) -> np.ndarray:
        """The whole error. Another panel would also sit higher or lower, and range more or less
        widely; its levels would move along with it, so labels are spared that part."""
        fusion = self.model.fusion
        from_mean = value - fusion.centre - fusion.unit * fusion.mean
        of_scale = fusion.offset_variance * fusion.unit**2 + fusion.gain_variance * from_mean**2
        return np.sqrt(error**2 + of_scale)

    def gains(self, ratings: Ratings) -> np.ndarray:
        """How far each trace moves when the fused rating moves by 1."""
        fusion, line = self.model.fusion, self.timeline
        dimension = ratings.traces["dimension"].iloc[line.rows.start]
        unit = material_of(ratings, dimension, (fusion.centre, fusion.unit))[0].unit
        return unit / fusion.unit * fusion.raters["gain"].loc[line.raters].to_numpy()[line.rater]

    def error_correlation(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The covariance of two windows' mean errors, as a share of one slot's variance.

        Each is (rows, 2), with starts and ends in seconds.
        """
        fusion = self.model.fusion
        errors = fusion.spectrum.errors(np.median(self.agreement.sizes))
        shares = errors / errors.sum() if errors.any() else np.eye(len(MEMORIES) + 1)[-1]
        return covariance(shares, first / fusion.step, second / fusion.step)
