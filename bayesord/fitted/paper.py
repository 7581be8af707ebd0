"""The paper's model: an HMM for each trace."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesord.em.paper import ITERATIONS
from bayesord.fitted.estimates import Estimates
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.model import FittedModel
from bayesord.hmm import Parameters
from bayesord.ratings import KEYS, Ratings


@dataclass(frozen=True, eq=False, kw_only=True)
class PaperModel(FittedModel):
    kind = method = "paper"
    description = "the method of Wu et al., with a model for each trace"
    bars_show = "the middle 90% of a rater's traces"
    caveats = (
        "This method splits every trace into all the states, so a label means "
        "something only within its own trace.",
    )
    cannot_predict = (
        "The paper's method has a model for each trace: call fit_paper on the new ratings."
    )

    @classmethod
    def of(cls, parameters: Parameters, outcomes: pd.DataFrame, step: float) -> Self:
        """From the results of `em.paper.fit_traces`, which has one start and no common scale."""
        traces = len(outcomes)
        estimates = Estimates(
            keys=outcomes[KEYS],
            parameters=parameters,
            step=step,
            offset=np.zeros(traces),
            gain=np.ones(traces),
            rival_margin=np.full(traces, np.inf),
            **{str(name): outcomes[name].to_numpy() for name in outcomes.columns.drop(KEYS)},
        )
        return cls(estimates=estimates)

    def label(self, ratings: Ratings, names: Names, rule: str) -> Labelling:
        state, probabilities = self.decoder(ratings).decode(rule)
        return Labelling(
            ratings=ratings,
            names=names,
            state=state,
            probabilities=probabilities,
            sharpening=np.ones(len(ratings.traces)),
            rule=rule,
        )

    def methods(self, labelling: Labelling) -> list[str]:
        return [
            f"A Gaussian hidden Markov model was fitted to each trace by at most {ITERATIONS} "
            "Baum-Welch iterations from a Gaussian mixture, and decoded by the "
            f"{labelling.rule} rule."
        ]
