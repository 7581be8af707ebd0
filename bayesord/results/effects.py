"""What each term of the formula does to the transitions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.errors import InputError, require_choice
from bayesord.fitted.model import interval
from bayesord.results import scenarios
from bayesord.results.labelled import Labelled
from bayesord.study.coding import Code, Setting, as_setting

POINTS = 21  # Along a number, by default: enough for a smooth curve.


@dataclass(frozen=True, repr=False)
class Profile:
    """For a typical rater on a typical recording, at each `value` of one covariate."""

    covariate: str
    transitions: pd.DataFrame
    dwell: pd.DataFrame  # seconds; the estimate is a median
    occupancy: pd.DataFrame  # the long-run share of the time, were the value to last

    def __repr__(self) -> str:
        def wide(table: pd.DataFrame) -> str:
            rows = table.pivot(
                index="value", columns=[dims.DIMENSION, dims.STATE], values="estimate"
            )
            return rows.round(2).to_string(na_rep="-")

        return (
            f"Along {self.covariate}\n\nDwell time (s)\n{wide(self.dwell)}\n\n"
            f"Share of time\n{wide(self.occupancy)}"
        )


class _Step(NamedTuple):
    """A change in one predictor: one more of a number, or from the reference to another level."""

    name: str
    words: str
    change: np.ndarray  # in the predictor's columns
    ends: list[dict[str, str]]  # the settings that it lies between


def has_effects(fit: Labelled) -> bool:
    return fit.model.study is not None and bool(fit.model.study.coding.codes)


def _steps(name: str, code: Code, reference: Mapping[str, Any]) -> Iterator[_Step]:
    if not code.levels:
        yield _Step(name, f"per unit of {name}", np.array([1 / code.spread]), [{}])
        return
    base = code.level(reference.get(name, code.levels[0]))
    for level in code.levels:
        if level != base:
            change, ends = code.at(level) - code.at(base), [{name: level}, {name: base}]
            yield _Step(f"{name}[{level} - {base}]", f"for {level} against {base}", change, ends)


def effects(
    fit: Labelled, prob: float, reference: Mapping[str, Any] | None, raters: str
) -> pd.DataFrame:
    coding = scenarios.study_of(fit, "Effects").coding
    reference = as_setting("reference=", reference)
    for name in reference:
        require_choice("factor", name, coding.factors)
    coefficients, tables = scenarios.coefficients(fit, raters), []
    moves = ~np.eye(fit.states, dtype=bool)
    for term in coding.terms[1:]:
        own = coefficients[:, :, coding.columns_of([term])]
        for steps in product(*(_steps(name, coding.codes[name], reference) for name in term)):
            corners = [reduce(dict.__or__, ends) for ends in product(*(s.ends for s in steps))]
            sides = [
                (", ".join(corner.values()) or "these ratings", scenarios.states_seen(fit, corner))
                for corner in corners
            ]
            notes = scenarios.gaps(fit, sides)
            draws = np.zeros((*own.shape[:2], *moves.shape))
            draws[..., moves] = reduce(np.kron, (step.change for step in steps)) @ own
            draws[:, notes != ""] = np.nan
            columns = {"mean": draws.mean(0), **interval(draws, prob)}
            columns["p_greater"] = scenarios.share_above_zero(draws)
            columns["unit"] = np.array("log odds " + ", ".join(step.words for step in steps))
            table = scenarios.state_table(fit, dims.MATRIX, columns, notes)
            table.insert(1, "term", ":".join(step.name for step in steps))
            tables.append(table[table[dims.FROM_STATE] != table[dims.TO_STATE]])
    return _by_dimension(fit, tables)


def _by_dimension(fit: Labelled, tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables)
    order = pd.Index(list(fit.names)).get_indexer(table[dims.DIMENSION])
    return table.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)


def tests(fit: Labelled, raters: str) -> pd.DataFrame:
    coding, rows = scenarios.study_of(fit, "Testing effects").coding, []
    coefficients, seen = scenarios.coefficients(fit, raters), scenarios.states_seen(fit, {})
    for at, dimension in enumerate(fit.names):
        moves = seen[at].repeat(fit.states - 1)
        for term in coding.terms[1:]:
            draws = coefficients[:, at][:, coding.columns_of([term])][..., moves]
            draws = draws.reshape(len(draws), -1)
            rows.append(
                (dimension, ":".join(term), draws.shape[1], scenarios.tail_probability(draws))
            )
    return pd.DataFrame(rows, columns=[dims.DIMENSION, "term", "parameters", "tail_probability"])


def along(
    fit: Labelled,
    covariate: str,
    values: Sequence[Any] | None,
    at: Setting | None,
    prob: float,
    step: float | None,
    raters: str,
) -> Profile:
    coding = scenarios.study_of(fit, "Predicting along a covariate").coding
    require_choice("covariate", covariate, coding.covariates)
    code = coding.covariates[covariate]
    if values is None:
        ends = code.ends
        values = np.linspace(ends[0], ends[1], POINTS).tolist() if ends else code.levels
    if not (values := pd.unique(np.ravel(values)).tolist()):
        raise InputError(f"Give at least one value of {covariate}.")
    tables: dict[str, list[pd.DataFrame]] = {}
    for value in values:
        setting = {**as_setting("at=", at), covariate: value}
        name = ", ".join(scenarios.in_words(setting[n]) for n in coding.factors if n in setting)
        scenario = scenarios.at_setting(fit, name or "these ratings", setting, raters)
        notes = scenarios.gaps(fit, [(scenario.name, scenario.seen)])
        for kind, (draws, axes, centre) in scenarios.quantities(fit, scenario, step).items():
            columns = {"estimate": centre(draws, axis=0), **interval(draws, prob)}
            if kind == "transitions":
                columns["step"] = fit.step if step is None else step
            table = scenarios.state_table(fit, axes, columns, notes)
            table.insert(1, "value", value)
            tables.setdefault(kind, []).append(table)
    return Profile(covariate, **{kind: _by_dimension(fit, own) for kind, own in tables.items()})
