"""What differs between groups, and what covariates do: a sentence, a table and figures for each."""

from typing import NamedTuple

import pandas as pd

from bayesord.report import charts
from bayesord.report.evidenced import readable_step, within
from bayesord.report.tables import Table, how_sure, percent, sureness
from bayesord.results.comparisons import Comparison, group_pairs
from bayesord.results.fit import Fit
from bayesord.results.summary import counted

MOST_COMPARISONS = 6  # Every pair of four groups.
CLEAR = 0.05  # The tail probability, over all of a dimension's moves, of a clear difference.
FEW_RECORDINGS = 5  # With fewer in a group, its rate may be that of the recordings chosen.


class Contrast(NamedTuple):
    title: str
    sentence: str
    clear: bool
    table: Table
    charts: list[charts.Chart]


def _moves(fit: Fit, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows for a change of label, with the move in words and how sure its sign is."""
    moves = cells[cells["from_state"] != cells["to_state"]]
    words = [
        f"{fit.names[dimension][first]} to {fit.names[dimension][second]}"
        for dimension, first, second in moves[["dimension", "from_state", "to_state"]].to_numpy()
    ]
    return moves.assign(move=words, sure=how_sure(moves["p_greater"]))


def _clearest(moves: pd.DataFrame, centre: str) -> pd.Series:
    return moves.loc[(abs(moves[centre]) / (moves["upper"] - moves["lower"])).idxmax()]


def _caution(fit: Fit, comparison: Comparison) -> str:
    ratings = fit.ratings
    sources = ratings.traces.groupby(ratings.groups(fit.model.groups))["source"].nunique()
    one, other = (int(sources.get(name, 0)) for name in (comparison.first, comparison.second))
    few = 0 < min(one, other) < FEW_RECORDINGS
    return f" This rests on only {one} and {counted(other, 'recording')}." * few


def _between_groups(fit: Fit, first: str, second: str) -> Contrast:
    step = readable_step(fit)
    comparison, span = fit.compare(first, second, step=step), within(fit, step)
    moves, findings = _moves(fit, comparison.transitions), []
    for dimension in comparison.overall.query("tail_probability < @CLEAR")["dimension"]:
        move = _clearest(moves[moves["dimension"] == dimension], "difference")
        findings.append(
            f"In {first}, {dimension} moves from {move['move']} "
            f"{'more' if move['difference'] > 0 else 'less'} often than in {second}: "
            f"{percent(move['first'])} against {percent(move['second'])} {span} "
            f"({sureness(move['sure'])} sure)."
        )
    sentence = " ".join(findings) or "No clear difference."
    title = f"{first} against {second}"
    rates = {"first": f"rate in {first}", "second": f"rate in {second}"}
    headings = rates | {"difference": "difference", "lower": "lower", "upper": "upper"}
    frame = moves[["dimension", "move", *headings, "sure"]].rename(columns=headings)
    formats = dict.fromkeys(headings.values(), "{:z.2%}".format) | {"sure": sureness}
    figures = [
        charts.intervals(
            f"{dimension}: {first} minus {second}",
            f"Difference {span} (percentage points)",
            own["move"],
            100 * own[["difference", "lower", "upper"]],
        )
        for dimension, own in moves.groupby("dimension", sort=False)
    ]
    table = Table(f"{title}: the chance of each move {span}", frame, formats)
    return Contrast(title, sentence + _caution(fit, comparison), bool(findings), table, figures)


def between_groups(fit: Fit) -> list[Contrast]:
    return [_between_groups(fit, *pair) for pair in group_pairs(fit)[:MOST_COMPARISONS]]
