"""ArviZ's table and plots of a posterior, the only part of the page that matplotlib draws."""

import base64
import io
import warnings
from typing import NamedTuple

from matplotlib.figure import Figure

from bayesord.report.plots import sampler
from bayesord.report.tables import Table
from bayesord.results.fit import Fit

DOTS_PER_INCH = 130  # Sharp at the page's width, and in print.
HEADINGS = {
    "mean": "mean",
    "eti90_lb": "lower",
    "eti90_ub": "upper",
    "r_hat": "R-hat",
    "ess_bulk": "ESS",
    "ess_tail": "ESS in the tails",
}


class Diagnostics(NamedTuple):
    table: Table
    images: dict[str, str]  # by the name of the plot, as addresses that hold them


def _embedded(figure: Figure) -> str:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="png", dpi=DOTS_PER_INCH)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def of(fit: Fit) -> Diagnostics | None:
    if not (names := sampler.available(fit)):
        return None
    frame = sampler.summary(fit)[list(HEADINGS)].astype(float).rename(columns=HEADINGS)
    frame = frame.reset_index(names="quantity")
    return Diagnostics(
        Table("The quantities that were hardest to sample", frame, {"R-hat": "{:.3f}".format}),
        {name: _embedded(getattr(sampler, name)(fit)) for name in names},
    )
