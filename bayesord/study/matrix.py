"""The design matrix for some ratings, and the random effects that it calls for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import orth

from bayesord.dims import DIMENSION, GROUP, RATER, RATER_GROUP, RECORDING, SOURCE, TIME
from bayesord.errors import InputError, listed
from bayesord.ratings.names import categorical
from bayesord.study import covariates as tables
from bayesord.study.coding import Code, Coding, Names
from bayesord.study.covariates import Covariate, Source, Steps
from bayesord.study.formula import CATEGORY, LOWER_POWERS, TRANSFORMS, Predictor, Term, parse

# What has random effects, and the column of the traces that names each one's members.
UNITS = {"rater": RATER, "recording": SOURCE, "turn": RECORDING}
MOST_COLUMNS = 200  # Each has a coefficient for every move, and often for every rater too.
ALIKE = 1e-8  # A share of a variance that is only rounding error.


class Request(NamedTuple):
    """The design that the user asked for, as far as it can be checked without the ratings."""

    terms: list[Term] | None  # None if there is no formula
    tables: list[pd.DataFrame]
    has_rater_groups: bool

    @classmethod
    def of(
        cls,
        formula: str | None,
        covariates: Source | Sequence[Source] | None,
        rater_groups: Mapping[str, str] | None,
    ) -> Self:
        terms = None if formula is None else parse(formula)
        predictors = [predictor for term in terms or () for predictor in term]
        numeric = {p.covariate for p in predictors if p.transform != CATEGORY}
        given = tables.read_tables(covariates, numeric)
        if given and terms is None:
            raise InputError(
                "Say how the covariates enter the model, as in transitions='~ condition' "
                "(--transitions)."
            )
        if rater_groups is not None:
            if not isinstance(rater_groups, Mapping | pd.Series):
                raise InputError("rater_groups must give each rater's group: {'p01': 'patient'}.")
            given.append(pd.DataFrame(list(rater_groups.items()), columns=[RATER, RATER_GROUP]))
        return cls(terms, given, rater_groups is not None)


@dataclass(frozen=True, eq=False, kw_only=True)
class DesignMatrix:
    """A column's value at a step is `static[trace, column] * signals[trace, step, its signal]`."""

    coding: Coding
    steps: Steps
    covariates: dict[str, Covariate]

    @classmethod
    def of(cls, request: Request, steps: Steps, groups: pd.Categorical | None) -> Self:
        """`groups` has each trace's group of recordings, if the user gave any."""
        found: dict[str, Covariate] = {}
        if groups is not None:
            if any(GROUP in table for table in request.tables):
                raise InputError(f"With groups=, no covariate can be called {GROUP}. Rename it.")
            found[GROUP] = Covariate([RECORDING], groups.codes, list(groups.categories))
        if request.has_rater_groups:
            table = tables.table_with(RATER_GROUP, request.tables)
            found[RATER_GROUP] = tables.covariate(RATER_GROUP, table, steps, as_factor=True)
        terms = _with_groups(request.terms, found)
        codes: dict[str, Code] = {}
        for (predictor,) in (term for term in terms if len(term) == 1):
            name = predictor.covariate
            if name == TIME:
                if predictor.transform == CATEGORY:
                    raise InputError("time is a number. For phases, give a table of them by time.")
                found[name] = Covariate([TIME], steps.time, [])
            elif name not in found:
                table = tables.table_with(name, request.tables)
                factor = (Predictor(name, name, CATEGORY),) in terms
                found[name] = tables.covariate(name, table, steps, factor)
            codes[predictor.name] = _code(predictor, found[name], steps.rated, terms)
        names = dict.fromkeys(tuple(predictor.name for predictor in term) for term in terms)
        matrix = cls(coding=Coding(codes=codes, terms=[(), *names]), steps=steps, covariates=found)
        # Groups of recordings alone are always compared, however wide the intervals must be.
        if request.terms is not None or request.has_rater_groups:
            matrix._require_room()
            matrix._refuse_collinear()
            matrix._refuse_constant_numbers()
            matrix._refuse_lone_raters()
        return matrix

    @cached_property
    def _coded(self) -> dict[str, np.ndarray]:
        codes = self.coding.codes.items()
        return {name: code.of(self.covariates[code.covariate].values) for name, code in codes}

    @property
    def _in_time(self) -> list[str]:
        return [name for name, code in self.coding.codes.items() if TIME in code.over]

    @cached_property
    def static(self) -> np.ndarray:
        """(traces, columns): each column without its predictors that vary in time."""
        traces = len(self.steps.traces)
        ones = {name: np.ones((traces, self.coding.codes[name].width)) for name in self._in_time}
        return self.coding.matrix(self._coded | ones, traces)

    @cached_property
    def _signal_parts(self) -> list[frozenset[tuple[str, int]]]:
        columns, in_time = self.coding.columns, self._in_time
        return [frozenset(part for part in c.parts if part[0] in in_time) for c in columns]

    @cached_property
    def signal_of(self) -> np.ndarray:
        """(columns,) each one's place among the `signals`, or -1 if it is fixed in time."""
        return pd.factorize(pd.Series(self._signal_parts, dtype=object))[0] - 1

    @cached_property
    def signals(self) -> np.ndarray:
        """(traces, steps, signals): the distinct products of predictors that vary in time."""
        distinct = list(dict.fromkeys(self._signal_parts))[1:]
        signals = np.ones((*self.steps.time.shape, len(distinct)))
        for at, parts in enumerate(distinct):
            for name, place in sorted(parts):
                signals[..., at] *= self._coded[name][..., place]
        return signals

    @cached_property
    def signal_moments(self) -> np.ndarray:
        """(traces, 1 + signals, 1 + signals) mean products over rated steps, of 1 and signals."""
        rated = self.steps.rated
        if not self._in_time:
            return np.ones((len(rated), 1, 1))
        both = np.dstack([rated, self.signals * rated[..., None]])
        moments = both.swapaxes(1, 2) @ both / np.maximum(rated.sum(1), 1)[:, None, None]
        moments[:, 0, 0] = 1
        return moments

    def members(self, unit: str) -> pd.Categorical:
        return categorical(self.steps.traces[UNITS[unit]].astype(str))

    def constant_within(self, unit: str) -> list[str]:
        """The predictors that have one value for each member of `unit`."""
        member = self.members(unit).codes
        first = np.unique(member, return_index=True)[1][member]
        return [
            name
            for name, coded in self._coded.items()
            if name not in self._in_time and np.allclose(coded, coded[first])
        ]

    def random_terms(self, unit: str) -> list[Names]:
        """The intercept, and every term that varies wholly within the members of `unit`."""
        return self.coding.terms_within(set(self.coding.codes) - set(self.constant_within(unit)))

    def by_member(self, unit: str, names: Sequence[str]) -> np.ndarray:
        """(members, columns), with these predictors as each member has them and the rest at 0."""
        first = np.unique(self.members(unit).codes, return_index=True)[1]
        return self.coding.matrix({name: self._coded[name][first] for name in names}, len(first))

    def _require_room(self) -> None:
        codes = self.coding.codes
        sizes = {term: np.prod([codes[name].width for name in term]) for term in self.coding.terms}
        if (total := sum(sizes.values())) > MOST_COLUMNS:
            largest = ":".join(max(sizes, key=sizes.__getitem__))
            raise InputError(
                f"The formula has {total:.0f} columns, most of them for {largest}, and the limit "
                f"is {MOST_COLUMNS}. Merge some categories, or give numbers in their place."
            )

    def _refuse_collinear(self) -> None:
        signal, static, columns = self.signal_of + 1, self.static, self.coding.columns
        products = np.array(
            [
                static[:, at] @ (static * self.signal_moments[:, own, signal])
                for at, own in enumerate(signal)
            ]
        )
        for at in range(1, len(columns)):
            weights = np.linalg.solve(products[:at, :at], products[:at, at])
            if products[at, at] - products[at, :at] @ weights <= ALIKE * len(static):
                term = columns[at].term
                used = (columns[other].term for other in np.flatnonzero(abs(weights) > ALIKE**0.5))
                others = [":".join(own) for own in dict.fromkeys(used) if own not in ((), term)]
                cause = "Some combination of levels may never occur. " * (len(term) > 1)
                raise InputError(
                    f"The term {':'.join(term)} is collinear with "
                    f"{listed(others) or 'the intercept'}, so these ratings cannot tell their "
                    f"effects apart. {cause}Drop one of them from the formula."
                )

    def _refuse_lone_raters(self) -> None:
        """A rater with a leverage of 1 has a term to themself."""
        names, raters = self.constant_within("rater"), self.members("rater").categories
        rows, terms = self.by_member("rater", names), self.coding.terms_within(names)
        for where, traces in self._by_dimension().items():
            own = np.unique(self.members("rater").codes[traces])
            for count in range(2, len(terms) + 1):
                basis = orth(rows[own][:, self.coding.columns_of(terms[:count])], ALIKE)
                if len(alone := raters[own][(basis**2).sum(1) > 1 - ALIKE]) and len(own) > 1:
                    raise InputError(
                        f"The effect of {':'.join(terms[count - 1])}{where} is confounded with one "
                        f"rater ({listed(alone)}): it cannot be told from that person's own ways. "
                        "Each group needs at least two raters."
                    )

    def _refuse_constant_numbers(self) -> None:
        """A factor's missing level is noted in the results. A number's effect would look real."""
        for where, traces in self._by_dimension().items():
            for name in self.coding.numbers:
                values = self.covariates[name].values[traces]
                seen = values[self.steps.rated[traces]] if values.ndim == 2 else values
                if _is_constant(seen):
                    raise InputError(
                        f"The covariate {name} can have no effect{where}, where it is always "
                        f"{seen[0]:g}. Fit that dimension apart, without {name}."
                    )

    def _by_dimension(self) -> dict[str, np.ndarray]:
        """Each dimension has effects of its own: its traces, under the words that name it."""
        traces = self.steps.traces
        if DIMENSION not in traces or traces[DIMENSION].nunique() == 1:
            return {"": np.arange(len(traces))}
        places = traces.groupby(DIMENSION, observed=True).indices
        return {f" on {name}": own for name, own in places.items()}


def _with_groups(terms: list[Term] | None, groups: dict[str, Covariate]) -> list[Term]:
    """Groups are in the model even if no formula names them.

    With no formula, so is the interaction of both kinds, if every combination occurs.
    """
    named = {predictor.covariate for term in terms or () for predictor in term}
    added = [
        Predictor(name, name)
        for name, group in groups.items()
        if name not in named and (name == RATER_GROUP or len(group.levels) > 1)
    ]
    main: list[Term] = [(predictor,) for predictor in added]
    if terms is None and len(added) == 2:
        if pd.crosstab(*(group.values for group in groups.values())).to_numpy().all():
            main.append(tuple(added))
    return sorted([*main, *(terms or ())], key=len)


def _is_constant(values: np.ndarray) -> bool:
    return bool(np.ptp(values) <= ALIKE * abs(values).max())


def _has_lower_powers(predictor: Predictor, terms: list[Term]) -> bool:
    """Then a power can be taken about the number's mean, and the formula spans the same curves.

    About zero, the square of an age or a year is nearly a straight line, and the coefficients'
    prior would forbid the curve that it was meant to allow.
    """
    present = {frozenset((p.covariate, p.transform) for p in term) for term in terms}
    name, power = predictor.covariate, predictor.transform
    return power in LOWER_POWERS and all(
        term - {(name, power)} | {(name, lower)} in present
        for term in present
        if (name, power) in term
        for lower in LOWER_POWERS[power]
    )


def _code(predictor: Predictor, covariate: Covariate, rated: np.ndarray, terms: list[Term]) -> Code:
    over, values, levels = covariate
    name, transform = predictor.covariate, predictor.transform.removeprefix(CATEGORY)
    seen = values[rated] if values.ndim == 2 else values
    if _is_constant(seen):
        only = levels[seen[0]] if levels else f"{seen[0]:g}"
        raise InputError(
            f"The covariate {name} is {only} for all these ratings, so it has no effect."
        )
    if levels:
        if transform:
            raise InputError(f"{predictor.name} needs numbers, and {name} has {listed(levels)}.")
        shares = np.bincount(seen, minlength=len(levels)) / len(seen)
        return Code(covariate=name, over=over, levels=levels, centre=shares.tolist())
    with np.errstate(all="ignore"):
        if not np.isfinite(TRANSFORMS[transform](values)).all():
            raise InputError(f"{predictor.name} does not exist where {name} is {values.min():g}.")
    origin = float(seen.mean()) if _has_lower_powers(predictor, terms) else 0.0
    numbers = TRANSFORMS[transform](seen - origin)
    return Code(
        covariate=name,
        over=over,
        levels=[],
        centre=[float(numbers.mean())],
        transform=transform,
        origin=origin,
        spread=float(numbers.std()) or 1.0,
        ends=[float(seen.min()), float(seen.max())],
    )
