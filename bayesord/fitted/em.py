"""EM's model: one HMM for each rater and dimension."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesord.fitted.labelling import Labelling
from bayesord.fitted.model import Datasets
from bayesord.fitted.raters import RaterModel


@dataclass(frozen=True, eq=False, kw_only=True)
class EMModel(RaterModel):
    kind = method = "em"
    description = "EM, with levels for each rater"
    bars_show = "one SD either side"

    starts: int

    def level_bars(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        own = self.estimates.parameters.take(rows[0])
        return own.mean - own.sd, own.mean + own.sd

    def methods(self, labelling: Labelling) -> list[str]:
        return [
            *self.how_scaled(),
            "Each rater had one Gaussian hidden Markov model over all their recordings, with "
            f"ordered means and one SD, fitted by EM from the best of {self.starts} starts "
            f"(seed {self.seed}). A model of all raters gave the starts, and any level that a "
            "rater's recordings hardly reached.",
            *super().methods(labelling),
        ]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"starts": self.starts}

    @classmethod
    def saved_fields(cls, datasets: Datasets, settings: Mapping[str, Any]) -> dict[str, Any]:
        return super().saved_fields(datasets, settings) | {"starts": settings["starts"]}
