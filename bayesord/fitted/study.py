"""What a posterior keeps of its study's design, so that its coefficients can be read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesord import dims
from bayesord.fitted.labelling import Labelling
from bayesord.study.coding import Coding
from bayesord.study.matrix import DesignMatrix

# One trace alone says nothing of how its group leaves a state, unless the group is this small.
FEW_TRACES = 10


@dataclass(frozen=True, eq=False)
class Visits:
    """How many traces reach each state, for each combination of dimension, rater and factors."""

    cells: pd.DataFrame
    counts: np.ndarray  # (cells, 1 + states): all the traces, then those that reach each state

    @classmethod
    def of(cls, labelling: Labelling, states: int, factors: Mapping[str, pd.Categorical]) -> Self:
        """Each of `factors` has a level for each trace, or else for each frame."""
        ratings, state = labelling.ratings, labelling.state
        keys = {name: ratings.keys[name] for name in dims.BY_RATER} | dict(factors)
        # A stretch is as much of a trace as has the same levels.
        firsts = ratings.first
        for key in (key for key in keys.values() if len(key) == len(state)):
            firsts = np.union1d(firsts, np.flatnonzero(np.diff(key.codes)) + 1)
        trace = np.searchsorted(ratings.first, firsts, "right") - 1
        cells = pd.DataFrame(
            {name: key[firsts if len(key) == len(state) else trace] for name, key in keys.items()}
        )
        wanted = (state >= 0, *(state == k for k in range(states)))
        reached = pd.DataFrame(np.column_stack([np.logical_or.reduceat(w, firsts) for w in wanted]))
        by_trace = reached.groupby([*(cells[name] for name in cells), trace], observed=True).any()
        return cls._summed(by_trace.droplevel(-1))

    @classmethod
    def _summed(cls, counts: pd.DataFrame) -> Self:
        sums = counts.groupby(counts.index.names, observed=True).sum()
        return cls(sums.index.to_frame(index=False).astype(str), sums.to_numpy())

    def without_raters(self) -> Self:
        cells = self.cells.drop(columns=dims.RATER, errors="ignore")
        return self._summed(pd.DataFrame(self.counts, pd.MultiIndex.from_frame(cells)))

    def matching(self, setting: Mapping[str, Any]) -> np.ndarray:
        """(cells,) Numbers match every cell, and a list of levels any of them."""
        matches = np.ones(len(self.cells), bool)
        for name in self.cells.columns.intersection(list(setting)):
            matches &= self.cells[name].isin([*map(str, np.atleast_1d(setting[name]))]).to_numpy()
        return matches

    def states_seen(self, setting: Mapping[str, Any], dimensions: list[str]) -> np.ndarray:
        """(dimension, state): whether such ratings have enough of it to speak of."""
        rows = (self.matching({**setting, dims.DIMENSION: name}) for name in dimensions)
        counts = np.array([self.counts[own].sum(0) for own in rows])
        return counts[:, 1:] > (counts[:, :1] > FEW_TRACES)


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    coding: Coding
    slopes: dict[str, list[str]]  # for each unit that has random effects, the terms that vary too
    visits: Visits

    @classmethod
    def of(
        cls,
        matrix: DesignMatrix,
        slopes: dict[str, list[str]],
        order: np.ndarray,
        lengths: np.ndarray,
        labelling: Labelling,
        states: int,
    ) -> Self:
        """Row i of `matrix` is trace `order[i]`, and trace j has `lengths[j]` steps."""
        factors, back, ratings = {}, np.argsort(order), labelling.ratings
        for name in matrix.coding.factors:
            _, values, levels = matrix.covariates[name]
            values = values[back]
            if values.ndim == 2:
                trace = ratings.trace_of()
                frame = np.arange(len(trace)) - ratings.first[trace]
                values = values[trace, frame * lengths[trace] // ratings.length[trace]]
            factors[name] = pd.Categorical.from_codes(values, pd.Index(levels))
        visits = Visits.of(labelling, states, factors)
        return cls(coding=matrix.coding, slopes=slopes, visits=visits)

    def for_sharing(self) -> Self:
        """Without which rater is in which group, since that can be a diagnosis."""
        return replace(self, visits=self.visits.without_raters())

    def summary_lines(self) -> list[str]:
        return [f"transitions: {self.coding.formula}"] if self.coding.codes else []

    def methods(self) -> list[str]:
        """Sentences on the formula and the random effects."""
        fixed = f"followed the formula {self.coding.formula}, with" if self.coding.codes else "had"
        units = _and([f"each {unit}" for unit in self.slopes])
        effects = f"random intercepts for {units}"
        text = [
            f"The log odds of each move against staying {fixed} "
            f"{effects if units else 'no random effects'}."
        ]
        text += [
            f"{unit.capitalize()}s had random slopes for {_and(terms)}."
            for unit, terms in self.slopes.items()
            if terms
        ]
        if len(self.coding.covariates) > 1:
            text.append("Each effect is reported at the average of the other covariates.")
        return text

    def settings(self) -> dict[str, Any]:
        return {
            "transitions": self.coding.formula,
            "random_slopes": self.slopes,
            "coding": self.coding.to_json(),
        }

    def to_dataset(self) -> xr.Dataset:
        cells, counts = self.visits.cells, self.visits.counts
        return xr.Dataset(
            {
                "level": (("cell", "key"), cells.to_numpy(object)),
                "traces": (("cell", "count"), counts),
            },
            {"key": list(cells)},
        )

    @classmethod
    def from_saved(cls, dataset: xr.Dataset, settings: Mapping[str, Any]) -> Self:
        cells = pd.DataFrame(dataset["level"].to_numpy(), columns=dataset["key"].to_numpy())
        return cls(
            coding=Coding.from_json(settings["coding"]),
            slopes=settings["random_slopes"],
            visits=Visits(cells, dataset["traces"].to_numpy()),
        )


def _and(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
