"""The data behind the page's trace viewer, packed small enough to send."""

import base64
import zlib
from typing import Any

import numpy as np

from bayesord.report.plots.style import colours
from bayesord.report.plots.traces import consensus_on
from bayesord.results.fit import Fit

MOST_BYTES = 10_000_000  # Before compression.
GAP = 255


def packed(fit: Fit) -> dict[str, Any]:
    """A panel has a row for the consensus, then one for each rater. A slot of a row has a byte
    for its value (the consensus's is its disagreement), its state, and each probability."""
    ratings, panels = fit.ratings, list(fit.ratings.panels())
    size = sum(panel.frame.size + len(panel.time) for panel in panels) * (fit.states + 2)
    if ratings.spans is not None:
        size += sum(8 * len(panel.time) for panel in panels)
    stride = -(-size // MOST_BYTES)
    panels = [panel.thinned(stride) for panel in panels]
    pooled = consensus_on(fit, panels)
    pooled["bits"] = pooled["disagreement"] / np.log2(fit.states) * 254
    levels = fit.model.estimates.for_traces(ratings).mean
    rater = ratings.codes("rater")

    index, blocks, offset, done = [], [], 0, 0
    for panel in panels:
        rated, states = panel.frame >= 0, len(fit.names[panel.dimension])
        values, own = panel.gather(ratings.comparable), levels[panel.traces, :states]
        low, high = np.nanmin(np.append(values, own)), np.nanmax(np.append(values, own))
        high = high if high > low else low + 1
        probabilities = fit.probabilities[panel.frame] * rated[..., None]
        block = np.full((len(rated) + 1, len(panel.time), fit.states + 2), GAP, np.uint8)
        cells = np.dstack(
            [(values - low) / (high - low) * 254, fit.state[panel.frame], 254 * probabilities]
        )
        block[1:][rated] = np.rint(cells[rated])
        heard = rated.any(0)
        own_rows = pooled[done : (done := done + len(heard))][heard]
        block[0, heard, :2] = np.rint(own_rows[["bits", "state"]].to_numpy())
        chances = own_rows[[f"p_{name}" for name in fit.names[panel.dimension]]].to_numpy()
        block[0, heard, 2:] = np.rint(254 * np.pad(chances, [(0, 0), (0, fit.states - states)]))
        entry = {
            "recording": panel.recording,
            "dimension": panel.dimension,
            "raters": rater[panel.traces].tolist(),
            "levels": ((own - low) / (high - low)).round(3).tolist(),
            "range": [low, high],
            "offset": offset,
            "slots": len(panel.time),
            "start": panel.time[0],
            "end": panel.end[-1],
        }
        if ratings.spans is not None:
            entry["times"] = panel.time.round(3).tolist()
        index.append(entry)
        blocks.append(block.tobytes())
        offset += block.size
    return {
        "panels": index,
        "raters": ratings.raters,
        "names": fit.names,
        "colours": {name: colours(len(names)) for name, names in fit.names.items()},
        "width": fit.states + 2,
        "stride": stride,
        "step": stride * ratings.step,
        "bytes": base64.b64encode(zlib.compress(b"".join(blocks), 1)).decode(),
    }
