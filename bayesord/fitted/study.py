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


@dataclass(frozen=True, eq=False)
class Visits:
    """Which states were ever labelled, for each combination of dimension, rater and factors."""

    cells: pd.DataFrame
    seen: np.ndarray  # (cells, states)

    @classmethod
    def of(cls, labelling: Labelling, states: int, factors: Mapping[str, pd.Categorical]) -> Self:
        """Each of `factors` has a level for each trace, or else for each frame."""
        ratings, state = labelling.ratings, labelling.state
        keys = {name: ratings.keys[name] for name in dims.BY_RATER} | dict(factors)
        if all(len(key) == len(ratings.first) for key in keys.values()):
            seen = [np.logical_or.reduceat(state == k, ratings.first) for k in range(states)]
        else:
            seen = [state == k for k in range(states)]
            keys = {
                name: key if len(key) == len(state) else key.repeat(ratings.length)
                for name, key in keys.items()
            }
        rows = pd.DataFrame(np.column_stack(seen)).groupby([*keys.values()], observed=True).any()
        cells = rows.index.set_names(list(keys)).to_frame(index=False)
        return cls(cells.astype(str), rows.to_numpy())

    def matching(self, setting: Mapping[str, Any]) -> np.ndarray:
        """(cells,) Numbers match every cell, and a list of levels any of them."""
        matches = np.ones(len(self.cells), bool)
        for name in self.cells.columns.intersection(list(setting)):
            matches &= self.cells[name].isin([*map(str, np.atleast_1d(setting[name]))]).to_numpy()
        return matches

    def states_seen(self, setting: Mapping[str, Any], dimensions: list[str]) -> np.ndarray:
        """(dimension, state)"""
        rows = (self.matching({**setting, dims.DIMENSION: name}) for name in dimensions)
        return np.array([self.seen[own].any(0) for own in rows])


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
        cells = self.visits.cells.drop(columns=dims.RATER, errors="ignore")
        rows = pd.concat([cells, pd.DataFrame(self.visits.seen)], axis=1).groupby([*cells]).any()
        return replace(self, visits=Visits(rows.index.to_frame(index=False), rows.to_numpy()))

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
        cells, seen = self.visits.cells, self.visits.seen
        return xr.Dataset(
            {
                "level": (("cell", "key"), cells.to_numpy(object)),
                "seen": (("cell", dims.STATE), seen.astype(np.int8)),
            },
            {"key": list(cells)},
        )

    @classmethod
    def from_saved(cls, dataset: xr.Dataset, settings: Mapping[str, Any]) -> Self:
        cells = pd.DataFrame(dataset["level"].to_numpy(), columns=dataset["key"].to_numpy())
        return cls(
            coding=Coding.from_json(settings["coding"]),
            slopes=settings["random_slopes"],
            visits=Visits(cells, dataset["seen"].to_numpy() > 0),
        )


def _and(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
