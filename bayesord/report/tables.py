"""The page's tables: rounded for reading, and whole as CSV."""

import base64
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

import pandas as pd

from bayesord.io.csv_text import csv_bytes
from bayesord.measures.evaluation import Evaluation
from bayesord.report.evidenced import Evidenced
from bayesord.results import summary
from bayesord.results.fit import Fit

type Format = Callable[[float], str]

MISSING = "\u2013"
UNRATED = "no ratings"
WORST_FIRST = ("reversed", "flat", "noisy", "late", UNRATED, "keep")
MEASURES = {
    "quantisation": "Quantisation error",
    "change_consensus": "Change consensus",
    "inter_rater_agreement": "Agreement on changes",
    "agreement_statistics": "Agreement statistics",
    "segment_lengths": "Lengths of segments, in seconds",
}
HEADINGS = {
    "span": "span (s)",
    "interval": "ratings",
    "baseline": "thresholds",
    "hmm": "labels",
    "within_limit": "within 3 s",
    "reason": "why missing",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def percent(share: float) -> str:
    """With two digits of a small share, down to a hundredth of a per cent."""
    size = abs(share)
    return f"{share:.{0 if size >= 0.0995 or size == 0 else 1 if size >= 0.00995 else 2}%}"


def two_decimals(value: float) -> str:
    return f"{value:z.2f}"


def link_to(rater: str, dimension: str | None = None) -> str:
    """The address at which the viewer shows a rater."""
    return "#" + urlencode({"rater": rater} | ({"dimension": dimension} if dimension else {}))


class Cell(NamedTuple):
    text: str
    number: float | None = None  # to sort by
    link: str | None = None


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    frame: pd.DataFrame
    formats: Mapping[str, Format] = field(default_factory=dict)
    links: list[str | None] | None = None  # for the first column

    @property
    def numeric(self) -> list[bool]:
        return [kind.kind in "fiu" for kind in self.frame.dtypes]

    def _cells(self, name: str) -> list[Cell]:
        column = self.frame[name]
        if column.dtype.kind not in "fiu":
            return [Cell(str(text)) for text in column]
        written = self.formats.get(name, number if column.dtype.kind == "f" else "{:,}".format)
        return [Cell(MISSING) if x != x else Cell(written(x), round(x, 9)) for x in column.tolist()]

    def rows(self) -> Iterator[tuple[Cell, ...]]:
        first, *rest = map(self._cells, self.frame.columns)
        if self.links:
            first = [cell._replace(link=to) for cell, to in zip(first, self.links, strict=True)]
        return zip(first, *rest, strict=True)

    @property
    def csv(self) -> str:
        """As an address that holds the file."""
        return f"data:text/csv;base64,{base64.b64encode(csv_bytes(self.frame, True)).decode()}"


def consensus(fit: Fit) -> Table:
    parts = {name: summary.consensus_levels(fit, name) for name in fit.ratings.dimensions}
    frame = pd.concat(parts, names=["dimension", None]).reset_index(0).dropna(axis=1, how="all")
    frame = frame.rename(columns={"share": "share of the time"})
    formats = {"share of the time": percent, "level": "{:g}".format}
    return Table("The consensus's labels", frame, formats)


def raters(evidenced: Evidenced, dimension: str) -> Table:
    """Everyone who was to rate this dimension, with those who need a look first."""
    fit, ratings = evidenced.fit, evidenced.fit.ratings
    frame = fit.raters().query("dimension == @dimension").set_index("rater")
    frame = frame[["advice", "weight", "agreement", "lag"]].rename(columns={"lag": "lag (s)"})
    frame["recordings"] = ratings.traces.query("dimension == @dimension")["rater"].value_counts()
    formats: dict[str, Format] = {"weight": percent, "agreement": two_decimals}
    formats |= {"lag (s)": "{:z.1f}".format, "recordings": "{:,.0f}".format}
    if evidenced.has_levels(dimension):
        levels = evidenced.by_rater(evidenced.levels, dimension).add_suffix(" level")
        decimals = summary.decimals_for(*ratings.comparable_scale(dimension))
        formats |= dict.fromkeys(levels.columns, f"{{:z.{max(decimals, 0)}f}}".format)
        frame = frame.join(levels)
    if ratings.spans is not None:  # Segments are never moved in time.
        del frame["lag (s)"]
    silent = {rater for _, rater, own in ratings.unrated if own == dimension} - set(frame.index)
    frame = frame.reindex([*frame.index, *sorted(silent)]).fillna({"advice": UNRATED})
    frame = frame.sort_values(
        "advice", key=lambda advice: pd.Index(WORST_FIRST).get_indexer(advice), kind="stable"
    )
    links = [None if name in silent else link_to(name, dimension) for name in frame.index]
    return Table(f"Raters ({dimension})", frame.reset_index(names="rater"), formats, links)


def transitions(evidenced: Evidenced, dimension: str) -> Table:
    matrix, span = evidenced.transitions(dimension)
    names = evidenced.fit.names[dimension]
    frame = pd.DataFrame(matrix, names, [f"to {name}" for name in names]).reset_index(names="from")
    formats = dict.fromkeys(frame.columns, "{:.1%}".format)
    return Table(f"Moves {span} ({dimension})", frame, formats)


def _without_empty_reasons(frame: pd.DataFrame) -> pd.DataFrame:
    return frame if "reason" not in frame or frame["reason"].any() else frame.drop(columns="reason")


def measures(evaluation: Evaluation) -> dict[str, Table]:
    """The tables of `evaluate` that the page shows, by their names there."""
    errors = evaluation["quantisation"].pivot(index="dimension", columns="labels", values="rmse")
    statistics = evaluation["agreement_statistics"]
    reasons = statistics.groupby(["dimension", "of"], sort=False)["reason"].max()
    wide = statistics.pivot(index=["dimension", "of"], columns="statistic", values="value")
    frames = {
        **evaluation,
        "quantisation": errors.reset_index(),
        "agreement_statistics": wide.loc[reasons.index].assign(reason=reasons).reset_index(),
    }
    formats: dict[str, Format] = {"span (s)": "{:g}".format, "within 3 s": percent}
    formats |= dict.fromkeys(wide.columns, two_decimals)
    return {
        name: Table(title, _without_empty_reasons(frames[name]).rename(columns=HEADINGS), formats)
        for name, title in MEASURES.items()
        if name in frames
    }
