"""One palette and one look, and text that shows as it was typed."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, wraps
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.patches import Patch
from matplotlib.text import Text

from bayesord.errors import require_choice
from bayesord.ratings import Ratings
from bayesord.ratings.panel import Panel
from bayesord.report.captions import short
from bayesord.report.palette import colours

PALETTE = mpl.colormaps["viridis"]
INK, GREY = "#222222", "#b4b4b4"
WIDTH = 9.0  # Inches.
LOOK: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "text.parse_math": False,
}


def grid(
    rows: int, columns: int, height: float, width: float = WIDTH, **sharing: Any
) -> tuple[Figure, np.ndarray]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def state_legend(figure: Figure, names: Sequence[str]) -> None:
    patches = [Patch(color=colour) for colour in colours(len(names))]
    figure.legend(
        patches, [*map(short, names)], loc="outside lower center", ncols=min(len(names), 6)
    )


def name_rows(axes: Axes, names: Sequence[object]) -> None:
    axes.set_yticks(range(len(names)), [*map(short, names)])
    axes.set_ylim(len(names) - 0.4, -0.6)


def chosen_dimension(ratings: Ratings, dimension: str | None) -> str:
    require_choice("dimension", dimension := dimension or ratings.dimensions[0], ratings.dimensions)
    return dimension


def chosen_panel(
    ratings: Ratings,
    recording: str | None,
    dimension: str | None,
    start: float = -np.inf,
    end: float = np.inf,
) -> Panel:
    """One recording's panel, by default the one with the most frames, between two times."""
    dimension = chosen_dimension(ratings, dimension)
    sizes = (
        ratings.traces.iloc[ratings.dimension_rows(dimension)[0]]
        .groupby("recording", sort=False)["length"]
        .sum()
    )
    require_choice("recording", recording := recording or sizes.idxmax(), sizes.index)
    wanted = (ratings.traces["recording"] == recording) & (ratings.traces["dimension"] == dimension)
    panel = ratings.panel(np.flatnonzero(wanted))
    return panel.at((panel.end > start) & (panel.time < end))


@cache
def _letters(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):
        return frozenset()


def _families(texts: Iterable[str]) -> list[str]:
    """The usual font, then installed ones that have the letters it lacks."""
    families = ["DejaVu Sans"]
    lacking = {ord(letter) for text in texts for letter in text if letter.isprintable()}
    lacking -= _letters(font_manager.findfont(families[0]))
    upright = (
        f for f in font_manager.fontManager.ttflist if f.style == "normal" and f.weight == 400
    )
    for font in sorted(upright, key=lambda f: ("Sans" not in f.name, f.name)) if lacking else ():
        if "Last Resort" not in font.name and lacking & _letters(font.fname):
            families.append(font.name)
            if not (lacking := lacking - _letters(font.fname)):
                break
    return [*families, "sans-serif"]


def styled[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(LOOK):
            figure = draw(*args, **kwargs)
            texts = figure.findobj(Text)
        families = _families(text.get_text() for text in texts)
        for text in texts:
            text.set(parse_math=False, fontfamily=families)
        return figure

    return in_style
