"""The data behind the page's viewer, packed small enough to send. `series.js` unpacks it."""

import base64
import zlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesord.consensus.learning import material_of
from bayesord.io.csv_text import as_text
from bayesord.ragged import positions
from bayesord.report.captions import fused_label, scale_words
from bayesord.report.evidenced import Evidenced
from bayesord.report.palette import themed
from bayesord.results import targets
from bayesord.results.fit import Fit
from bayesord.threads import in_threads

MOST_BYTES = 10_000_000  # Before compression, which leaves a page that can be sent by e-mail.
STEPS = 2**16 - 1  # Across a series' range: finer than any joystick.
BAND = 1.645  # SDs either side of the fused rating, for 90%.

type Arrays = dict[str, np.ndarray]


class Points(NamedTuple):
    """Series end to end, with a point for each frame or segment that the page keeps."""

    start: np.ndarray  # (series,) the time of each one's first point
    length: np.ndarray  # (series,)
    value: np.ndarray  # NaN in gaps
    state: np.ndarray  # -1 in gaps
    chances: np.ndarray  # (points, states)
    spans: np.ndarray | None  # (points, 2) for segment ratings

    def arrays(self) -> Arrays:
        spans = {} if self.spans is None else {"spans": self.spans}
        return spans | {
            "start": self.start,
            "count": self.length.astype(np.uint32),
            "state": self.state.astype(np.int8),
            "chances": _percent(self.chances),
            **_stepped("value", self.value, self.length),
        }


def _percent(shares: np.ndarray) -> np.ndarray:
    """One state after another, which compresses best."""
    return np.rint(100 * np.fmax(shares.T, 0)).astype(np.uint8)


def _stepped(name: str, values: np.ndarray, count: np.ndarray) -> Arrays:
    """Each value as a whole number of its series' `unit`s above `low`, stored as changes."""
    low, high, filled = np.zeros(len(count)), np.zeros(len(count)), count > 0
    opens = (np.cumsum(count) - count)[filled]
    low[filled], high[filled] = np.fmin.reduceat(values, opens), np.fmax.reduceat(values, opens)
    unit = (high - low) / STEPS
    with np.errstate(invalid="ignore"):
        steps = np.rint(np.fmax((values - low.repeat(count)) / unit.repeat(count), 0))
    changes = np.diff(steps.astype(np.uint16), prepend=np.uint16(0))
    return {f"{name}Low": low, f"{name}Unit": unit, f"{name}Changes": changes}


def stride_of(fit: Fit) -> int:
    """The page keeps one point in every so many."""
    times = 0 if fit.ratings.spans is None else 16
    slots = sum(track.timeline.size for track in fit.tracks.values())
    size = len(fit.state) * (times + 3 + fit.states) + slots * (times + 9 + 2 * fit.states)
    return -(-size // MOST_BYTES)


def _traces(fit: Fit, stride: int) -> Points:
    ratings, skipped = fit.ratings, np.zeros(len(fit.ratings.length), int)
    if ratings.spans is None:  # All raters keep the same moments as the consensus.
        for line in (track.timeline for track in fit.tracks.values()):
            skipped[line.rows] = (line.bounds[line.recording] - line.slot) % stride
    count = -((skipped - ratings.length) // stride)
    frames = (ratings.first + skipped).repeat(count) + stride * positions(count)
    return Points(
        start=ratings.start + skipped * ratings.step,
        length=count,
        value=ratings.values[frames],
        state=fit.state[frames],
        chances=fit.probabilities[frames],
        spans=None if ratings.spans is None else ratings.spans[frames],
    )


def _consensus(fit: Fit, stride: int) -> Arrays:
    lines = {name: track.timeline for name, track in fit.tracks.items()}
    counts = {name: -(-np.diff(line.bounds) // stride) for name, line in lines.items()}
    kept = {
        name: lines[name].bounds[:-1].repeat(count) + stride * positions(count)
        for name, count in counts.items()
    }

    def rows(piece: targets.Piece) -> pd.DataFrame:
        slots, names = kept[piece.dimension], fit.names[piece.dimension]
        slots = slots[slice(*np.searchsorted(slots, [piece.low, piece.high]))]
        table = targets.piece_table(fit, piece, spans=True, slots=slots)
        numbered = {
            f"{kind}{k}": table[f"{kind}_{names[k]}"] if k < len(names) else 0.0
            for kind in ("p", "share")
            for k in range(fit.states)
        }
        return table[["start", "end", "value", "sd", "state", "raters"]].assign(**numbered)

    table = pd.concat(in_threads(rows, targets.pieces(fit, stride * targets.SLOTS_AT_ONCE)))
    count = np.concatenate(list(counts.values()))
    points = Points(
        start=np.concatenate([line.opening for line in lines.values()]),
        length=count,
        value=table["value"].to_numpy(float),
        state=table["state"].to_numpy(),
        chances=table.filter(regex=r"^p\d").to_numpy(np.float32),
        spans=None if fit.ratings.spans is None else table[["start", "end"]].to_numpy(),
    )
    levels = np.full((len(lines), fit.states), np.nan)
    for own, (name, track) in zip(levels, fit.tracks.items(), strict=True):
        if not (fit.votes(name) or fit.ratings.keeps_categories(name, fit.states)):
            own[:] = track.model.levels.chain.mean[0]
    return points.arrays() | {
        "levels": levels.repeat([len(own) for own in counts.values()], axis=0),
        "shares": _percent(table.filter(regex=r"^share\d").to_numpy(np.float32)),
        "raters": table["raters"].to_numpy(np.uint32),
        **_stepped("sd", table["sd"].to_numpy(float), count),
    }


def beside_consensus(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """For each trace, the shift and scale that put it on the fused rating's axis.

    Only relative traces need moving. A flat one has no place there, and gets NaN.
    """
    ratings = fit.ratings
    shift, scale = np.zeros(len(ratings.length)), np.ones(len(ratings.length))
    for name, track in fit.tracks.items() if ratings.relative else ():
        fusion, rows = track.model.fusion, track.timeline.rows
        material, _ = material_of(ratings, name, (fusion.centre, fusion.unit))
        scale[rows] = np.where(material.usable, fusion.unit / material.unit, np.nan)
        shift[rows] = fusion.centre - material.zero * scale[rows]
    return shift, scale


def _compressed(arrays: Arrays) -> dict[str, dict[str, str]]:
    def one(array: np.ndarray) -> dict[str, str]:
        compressed = zlib.compress(array.tobytes(), 1)
        return {"type": array.dtype.name, "bytes": base64.b64encode(compressed).decode()}

    return dict(zip(arrays, in_threads(one, list(arrays.values())), strict=True))


def _dimension(fit: Fit, name: str, raters: pd.DataFrame) -> dict[str, Any]:
    ratings, labels = fit.ratings, fit.names[name]
    own = raters[raters["dimension"] == name].set_index("rater").reindex(ratings.raters)
    known = own[["weight", "agreement", "lag"]].round(6).assign(advice=own["advice"])
    return {
        "name": name,
        "labels": labels,
        "colours": themed(len(labels)),
        "words": scale_words(ratings, name),
        "axis": fused_label(ratings, name),
        "raters": known.astype(object).where(known.notna(), None).to_dict("list"),
    }


def packed(evidenced: Evidenced) -> dict[str, Any]:
    """A panel is one recording and dimension. It has a consensus, and a run of the traces."""
    fit, ratings, stride = evidenced.fit, evidenced.fit.ratings, stride_of(evidenced.fit)
    opens = np.concatenate([track.timeline.first_trace for track in fit.tracks.values()])
    shift, scale = beside_consensus(fit)
    has_levels = np.array([evidenced.has_levels(name) for name in ratings.dimensions])
    traces = _traces(fit, stride).arrays() | {
        "rater": ratings.codes("rater").astype(np.uint32),
        "levels": np.where(
            has_levels[ratings.codes("dimension"), None], evidenced.trace_levels, np.nan
        ),
        "shift": shift,
        "scale": scale,
    }
    panels = {
        "recording": ratings.codes("recording")[opens].astype(np.uint32),
        "dimension": ratings.codes("dimension")[opens].astype(np.uint32),
        "firstTrace": np.append(opens, len(shift)).astype(np.uint32),
        "start": np.minimum.reduceat(ratings.start, opens),
        "end": np.maximum.reduceat(ratings.end, opens),
    }
    raters = fit.raters()
    labels = [label for own in fit.names.values() for label in own]
    names = [*ratings.recordings, *ratings.raters, *ratings.dimensions, *labels]
    return {
        "recordings": ratings.recordings,
        "raters": ratings.raters,
        "dimensions": [_dimension(fit, name, raters) for name in ratings.dimensions],
        "inSpreadsheet": [(name, as_text(name)) for name in names if as_text(name) != name],
        "relative": ratings.relative,
        "states": fit.states,
        "step": stride * ratings.step,
        "band": BAND,
        "panels": _compressed(panels),
        "consensus": _compressed(_consensus(fit, stride)),
        "traces": _compressed(traces),
    }
