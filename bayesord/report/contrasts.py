"""What differs between groups, and what covariates do: a sentence, tables and figures for each."""

import math
import re
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.report import charts
from bayesord.report.evidenced import readable_step, within
from bayesord.report.tables import Format, Table, number, percent
from bayesord.results.comparisons import Comparison, Pair, pairs_to_compare
from bayesord.results.fit import Fit
from bayesord.results.summary import counted
from bayesord.study.coding import Coding

MOST_PAIRS = 6  # For each factor: every pair of four groups.
CLEAR = 0.05  # The tail probability, over all of a dimension's moves, of a clear difference.
FEW_RECORDINGS = 5  # With fewer in a group, its rate may be that of the recordings chosen.
ENDS = ["lower", "upper"]


class Contrast(NamedTuple):
    title: str
    findings: list[str]  # a sentence for each dimension in which it is clear
    remarks: list[str]
    tables: list[Table]
    charts: list[charts.Chart]


def _sureness(chance: float) -> str:
    """Draws cannot show certainty."""
    return "over 99%" if chance > 0.99 else f"{chance:.0%}"


def _with_sureness(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(sure=np.maximum(table["p_greater"], 1 - table["p_greater"]))


def _moves(fit: Fit, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows for a change of label, with the move in words and how sure its direction is."""
    moves = cells[cells["from_state"] != cells["to_state"]]
    words = [
        f"{fit.names[dimension][first]} to {fit.names[dimension][second]}"
        for dimension, first, second in moves[["dimension", "from_state", "to_state"]].to_numpy()
    ]
    return _with_sureness(moves.assign(move=words))


def _clearest(moves: pd.DataFrame, tests: pd.DataFrame, centre: str) -> list[pd.Series]:
    """The move that lies furthest from zero, in each dimension whose test is passed."""
    clear = tests["dimension"][tests["tail_probability"] < CLEAR]
    known = moves[moves["dimension"].isin(clear)].dropna(subset=centre)
    clarity = abs(known[centre]) / (known["upper"] - known["lower"])
    return [known.loc[row] for row in clarity.groupby(known["dimension"], sort=False).idxmax()]


def _table(title: str, rows: pd.DataFrame, headings: dict[str, str], written: Format) -> Table:
    """`headings` name the columns that come before the interval."""
    columns = ["dimension", *headings, *ENDS, "sure", *["note"] * bool((rows["note"] != "").any())]
    frame = rows[columns].rename(columns=headings)
    return Table(title, frame, dict.fromkeys(frame.columns, written) | {"sure": _sureness})


def _caution(fit: Fit, comparison: Comparison) -> list[str]:
    if comparison.by != dims.GROUP or not fit.model.groups:
        return []
    ratings = fit.ratings
    sources = ratings.traces.groupby(ratings.groups(fit.model.groups))["source"].nunique()
    one, other = (int(sources.get(name, 0)) for name in (comparison.first, comparison.second))
    few = 0 < min(one, other) < FEW_RECORDINGS
    return [f"This rests on only {one} and {counted(other, 'recording')}."] * few


def _between(fit: Fit, pair: Pair) -> Contrast:
    (first, second, by), step = pair, readable_step(fit)
    comparison, span = fit.compare(*pair, step=step), within(fit, step)
    moves = _moves(fit, comparison.transitions)
    findings = [
        f"{move['dimension']} moves from {move['move']} "
        f"{'more' if move['difference'] > 0 else 'less'} often in {first} than in {second}: "
        f"{percent(move['first'])} against {percent(move['second'])} {span} "
        f"({_sureness(move['sure'])} sure)."
        for move in _clearest(moves, comparison.overall, "difference")
    ]
    title = f"{by.replace('_', ' ')}: " * (by != dims.GROUP) + f"{first} against {second}"

    def sides(what: str) -> dict[str, str]:
        each = {"first": f"{what} in {first}", "second": f"{what} in {second}"}
        return each | {"difference": "difference"}

    headings = {"move": "move"} | sides("rate")
    tables = [_table(f"Rates {span}, {first} minus {second}", moves, headings, "{:z.2%}".format)]
    if (levels := comparison.levels) is not None:
        labels = [fit.names[name][k] for name, k in levels[["dimension", "state"]].to_numpy()]
        levels, headings = _with_sureness(levels).assign(label=labels), {"label": "label"}
        headings |= sides("level")
        clear = levels["sure"] > 1 - CLEAR / 2 / len(levels)  # Both tails, shared among the levels.
        findings += [
            f"The {row.label} level of {row.dimension} is {number(row.first)} in {first}, against "
            f"{number(row.second)} in {second} ({_sureness(row.sure)} sure)."
            for row in levels[clear].itertuples()
        ]
        tables.append(_table(f"Levels, {first} minus {second}", levels, headings, number))
    figures = [
        charts.intervals(
            f"{dimension}: {first} minus {second}",
            f"Difference in rate {span} (% points)",
            own["move"],
            100 * own[["difference", *ENDS]],
        )
        for dimension, own in moves.groupby("dimension", sort=False)
    ]
    return Contrast(title, findings, _caution(fit, comparison) + comparison.notes, tables, figures)


def comparisons(fit: Fit) -> list[Contrast]:
    by_factor = groupby(pairs_to_compare(fit), lambda pair: pair.by)
    return [_between(fit, pair) for _, pairs in by_factor for pair in islice(pairs, MOST_PAIRS)]


def _term_of(effect: str, coding: Coding) -> str:
    """From an effect's name, such as a[x - y]:b, its term of the formula."""

    def fits(term: tuple[str, ...]) -> bool:
        return bool(re.fullmatch(":".join(rf"{re.escape(n)}(\[.*\])?" for n in term), effect))

    longest = max([term for term in coding.terms if fits(term)], key=len)
    return ":".join(longest)


def _along(fit: Fit, name: str, move: pd.Series) -> str:
    """A move's rate at the two ends of a numeric covariate."""
    step, keys = readable_step(fit), ["dimension", "from_state", "to_state"]
    table = fit.along(name, step=step).transitions
    ends = table[(table[keys] == move[keys]).all(axis=1)].iloc[[0, -1]]
    rates = [f"{percent(end.estimate)} at {name} {end.value:.3g}" for end in ends.itertuples()]
    return f" Its rate {within(fit, step)} goes from {rates[0]} to {rates[1]}."


def _effect(
    fit: Fit, coding: Coding, term: tuple[str, ...], moves: pd.DataFrame, tests: pd.DataFrame
) -> Contrast:
    # A number's own unit may be far too small or large to read, so take a power of ten near its SD.
    units = {
        name: 10.0 ** round(math.log10(coding.codes[name].spread))
        for name in term
        if not coding.codes[name].levels
    }
    each = "".join(f" for each {unit:g} more {name}" for name, unit in units.items())
    columns, alone = ["mean", *ENDS], len(term) == 1
    # The model multiplies odds, which for a rare move is to multiply its rate.
    factors = moves.assign(**np.exp(moves[columns] * math.prod(units.values())))
    findings = [
        f"The rate at which {move['dimension']} moves from {move['move']} is multiplied by "
        f"about {factors.loc[move.name, 'mean']:.3g}{each}"
        + ("" if alone else f" in {move['term']}")
        + f" ({_sureness(move['sure'])} sure)."
        + (_along(fit, coding.codes[term[0]].covariate, move) if alone else "")
        for move in _clearest(moves, tests, "mean")
    ]
    title = f"The effect of {term[0]}" if alone else f"{' and '.join(term)} together"
    remarks = [] if alone else ["This is what they do beyond their separate effects."]
    headings = {} if alone else {"term": "term"}
    headings |= {"move": "move", "mean": "factor"}
    table = _table(f"{title}: factors on the rates{each}", factors, headings, number)
    figures = [
        charts.intervals(
            f"{dimension}: {name}", f"Factor on the rate{each}", own["move"], own[columns], log=True
        )
        for (dimension, name), own in factors.groupby(["dimension", "term"], sort=False)
    ]
    return Contrast(title, findings, remarks, [table], figures)


def effects(fit: Fit) -> list[Contrast]:
    """Of numbers and interactions. Those of a factor alone are its comparisons."""
    if fit.model.study is None or fit.labelled.predicted:
        return []
    coding = fit.model.study.coding
    terms = [t for t in coding.terms[1:] if len(t) > 1 or not coding.codes[t[0]].levels]
    if not terms:
        return []
    moves, tests = _moves(fit, fit.effects()), fit.effect_tests()
    belongs = moves["term"].map(lambda effect: _term_of(effect, coding))
    return [
        _effect(fit, coding, term, moves[belongs == name], tests[tests["term"] == name])
        for term, name in zip(terms, map(":".join, terms), strict=True)
    ]
