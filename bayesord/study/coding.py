"""How covariates become the columns of a design matrix. It is plain data, which a fit saves.

Every predictor is centred on its average in the data. So the intercept is the typical case, a
covariate that is left unsaid stands at 0, and each effect is an average over the other covariates.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import helmert

from bayesord.errors import InputError, require_choice
from bayesord.study.formula import TRANSFORMS

type Names = tuple[str, ...]  # a term, as its predictors' names; () is the intercept
type Setting = Mapping[str, Any]  # for some covariates, a value or a list of values to average


def _each(value: Any) -> list:
    return [*value] if isinstance(value, list | tuple) and value else [value]


def as_setting(argument: str, given: Setting | None) -> Setting:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{argument} takes values by covariate, as in {{'condition': 'music'}}.")
    return given or {}


class Column(NamedTuple):
    term: Names
    places: tuple[int, ...]  # for each predictor of the term, which of its own columns

    @property
    def parts(self) -> frozenset[tuple[str, int]]:
        return frozenset(zip(self.term, self.places, strict=True))

    def __str__(self) -> str:
        pairs = zip(self.term, self.places, strict=True)
        return ":".join(f"{name}[{place}]" for name, place in pairs) or "intercept"


@dataclass(frozen=True, kw_only=True)
class Code:
    """One predictor's columns: a standardised number, or contrasts between a factor's levels."""

    covariate: str
    over: list[str]  # the keys of its table
    levels: list[str]  # empty for a number
    centre: list[float]  # each level's share of the data, or the number's mean
    transform: str = ""
    origin: float = 0.0  # taken from a number before the transform
    spread: float = 1.0
    ends: list[float] | None = None  # a number's least and greatest value, before the transform

    @property
    def width(self) -> int:
        return max(len(self.levels) - 1, 1)

    def of(self, values: np.ndarray) -> np.ndarray:
        """(..., width) from numbers, or from positions in `levels`."""
        if not self.levels:
            numbers = TRANSFORMS[self.transform](values - self.origin)
            return (numbers[..., None] - self.centre) / self.spread
        # Orthonormal contrasts give every pair of levels the same prior.
        contrasts = helmert(len(self.levels)).T
        return (contrasts - self.centre @ contrasts)[values]

    def level(self, value: Any) -> str:
        """A factor's level by name. Under C(x), 1 and 1.0 are the same level."""
        whole = isinstance(value, float) and value.is_integer() and str(value) not in self.levels
        name = str(int(value) if whole else value)
        require_choice(self.covariate, name, self.levels)
        return name

    def at(self, value: Any) -> np.ndarray:
        """(width,) for a value as a user gives it. A list gives its values' average."""
        values = _each(value)
        if self.levels:
            return self.of(np.array([self.levels.index(self.level(v)) for v in values])).mean(0)
        try:
            with np.errstate(all="ignore"):
                code = self.of(np.array(values, float)).mean(0)
            if code.shape == (1,) and np.isfinite(code).all():
                return code
        except (TypeError, ValueError):
            pass
        raise InputError(f"{self.covariate} needs a number that its formula allows, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Coding:
    codes: dict[str, Code]  # by the predictor's name
    terms: list[Names]  # the intercept first

    @property
    def formula(self) -> str:
        return "~ " + (" + ".join(map(":".join, self.terms[1:])) or "1")

    @cached_property
    def columns(self) -> list[Column]:
        return [
            Column(term, places)
            for term in self.terms
            for places in product(*(range(self.codes[name].width) for name in term))
        ]

    def columns_of(self, terms: Iterable[Names]) -> np.ndarray:
        wanted = set(terms)
        return np.flatnonzero([column.term in wanted for column in self.columns])

    def terms_within(self, names: Iterable[str]) -> list[Names]:
        """Those made of these predictors alone, which the intercept always is."""
        allowed = set(names)
        return [term for term in self.terms if allowed.issuperset(term)]

    @cached_property
    def covariates(self) -> dict[str, Code]:
        """Each covariate's first predictor."""
        first: dict[str, Code] = {}
        for code in self.codes.values():
            first.setdefault(code.covariate, code)
        return first

    @property
    def factors(self) -> list[str]:
        return [name for name, code in self.covariates.items() if code.levels]

    @property
    def numbers(self) -> list[str]:
        return [name for name, code in self.covariates.items() if not code.levels]

    def matrix(self, coded: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """(rows, columns) from some predictors' own (rows, width). The others stand at 0."""

        def times(block: np.ndarray, name: str) -> np.ndarray:
            own = coded.get(name, np.zeros((rows, self.codes[name].width)))
            return (block[:, :, None] * own[:, None]).reshape(rows, -1)

        return np.hstack([reduce(times, term, np.ones((rows, 1))) for term in self.terms])

    def row(self, setting: Setting) -> np.ndarray:
        for covariate in setting:
            require_choice("covariate", covariate, self.covariates)
        coded = {
            name: code.at(setting[code.covariate])[None]
            for name, code in self.codes.items()
            if code.covariate in setting
        }
        return self.matrix(coded, 1)[0]

    def levels_in(self, setting: Setting) -> dict[str, list[str]]:
        """The names of the levels that it gives each of its factors."""
        return {
            name: [*map(self.covariates[name].level, _each(value))]
            for name, value in setting.items()
            if name in self.factors
        }

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(
            codes={name: Code(**code) for name, code in saved["codes"].items()},
            terms=[tuple(term) for term in saved["terms"]],
        )
