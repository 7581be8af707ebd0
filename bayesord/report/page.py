"""The report: one HTML file that needs nothing else."""

import base64
import io
import os
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from bayesord.io.writing import staged
from bayesord.measures.evaluation import evaluate
from bayesord.progress import progress
from bayesord.report import plots, sentences, viewer
from bayesord.report.plots import parameters, sampler, segments
from bayesord.results.comparisons import group_pairs
from bayesord.results.fit import Fit
from bayesord.results.summary import counted
from bayesord.threads import interruptible

MOST_MEASURED = 2_000_000  # Frames.
MOST_COMPARISONS = 6  # Every pair of four groups.
MOST_DIMENSIONS = 6  # Each adds at least four figures to the page.


def _embedded(figure: Figure, kind: str = "svg") -> str:
    """As an image, so that no name in it can act as markup. The browser draws an SVG's text."""
    file = io.BytesIO()
    with (
        mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayesord"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(
            file, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else None
        )
    media = "svg+xml" if kind == "svg" else kind
    return f"data:image/{media};base64,{base64.b64encode(file.getvalue()).decode()}"


def _measured_part(fit: Fit) -> Fit:
    """The fit, or evenly spaced recordings of it when measuring all would take long."""
    ratings = fit.ratings
    stride = min(-(-len(ratings.values) // MOST_MEASURED), len(ratings.recordings))
    if stride == 1:
        return fit
    return fit.of_traces(ratings.codes("recording") % stride == 0)


def _contents(fit: Fit) -> dict[str, Any]:
    ratings, part, packed = fit.ratings, _measured_part(fit), viewer.packed(fit)
    evaluation, pairs = evaluate(part, groups={}, panels=0), group_pairs(fit)
    dimensions = ratings.dimensions[:MOST_DIMENSIONS]

    def for_each_dimension(plot: Any, source: Any) -> list[str]:
        return [_embedded(plot(source, dimension=name)) for name in dimensions]

    figures = {
        name: for_each_dimension(getattr(plots, name), fit)
        for name in ("levels", "densities", "transitions", "dwell_times")
    }
    figures["differences"] = [
        _embedded(plots.differences(fit, *pair)) for pair in pairs[:MOST_COMPARISONS]
    ]
    if ratings.spans is None:
        figures["measures"] = [_embedded(plots.measures(evaluation))]
        figures["matrices"] = [_embedded(plots.comparison_matrices(fit))]
    else:
        figures |= {
            name: for_each_dimension(getattr(plots, name), ratings)
            for name in ("histogram", "violins", "timeline")
        }
        figures["lengths"] = [_embedded(plots.lengths(ratings))]
        if len(dimensions) > 1:
            y, x = (
                ("arousal", "valence")
                if {"arousal", "valence"} <= set(dimensions)
                else dimensions[:2]
            )
            figures["heat_map"] = [_embedded(plots.heat_map(ratings, x=x, y=y))]
    diagnostics = sampler.available(fit)
    figures |= {name: [_embedded(getattr(plots, name)(fit), "png")] for name in diagnostics}

    omissions = {
        f"The viewer shows one point in every {packed['stride']}; labels.csv has them all.": packed[
            "stride"
        ]
        > 1,
        "Agreement and the measures are for "
        f"{len(part.ratings.recordings):,} evenly spaced recordings of "
        f"{len(ratings.recordings):,}; bayesord evaluate uses them all.": part is not fit,
        f"Figures show the first {parameters.MOST_RATERS} raters.": len(ratings.raters)
        > parameters.MOST_RATERS,
        f"Figures show the first {MOST_DIMENSIONS} dimensions.": len(ratings.dimensions)
        > MOST_DIMENSIONS,
        f"Only the {MOST_COMPARISONS} pairs of the largest groups are compared here.": len(pairs)
        > MOST_COMPARISONS,
        f"Violins show the {segments.MOST_RECORDINGS} recordings with the most segments.": "violins"
        in figures
        and len(ratings.recordings) > segments.MOST_RECORDINGS,
    }
    return {
        "subtitle": (
            f"{counted(len(ratings.recordings), 'recording')} and "
            f"{counted(len(ratings.raters), 'rater')}, converted by {fit.model.description}."
        ),
        "verdict": sentences.verdict(fit),
        "rater_notes": sentences.rater_notes(fit),
        "group_notes": sentences.group_notes(
            fit, [fit.compare(*pair) for pair in pairs[:MOST_COMPARISONS]]
        ),
        "omissions": [text for text, applies in omissions.items() if applies],
        "viewer": packed,
        "figures": figures,
        "level_bars": fit.model.bars_show,
        "evaluation": evaluation,
        "checks": fit.checks(),
        "summary": sampler.summary(fit).reset_index(names="quantity") if diagnostics else None,
        "priors": fit.settings.get("priors"),
        "notes": ratings.notes,
        "methods": sentences.methods(fit),
    }


def _cell(value: object) -> object:
    if isinstance(value, float):
        return (
            "undefined"
            if np.isnan(value)
            else f"{value:.0f}"
            if abs(value) >= 100
            else f"{value:#.4g}"
        )
    return value


def write_report(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write the fit's report as one HTML file that opens offline."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesord.report", "assets"), autoescape=True
    )
    environment.filters["cell"] = _cell
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    with progress("Drawing the report"), interruptible():
        page = environment.get_template("page.html").render(_contents(fit))
    with staged(Path(path).parent, fit.ratings.files) as folder:
        (folder / Path(path).name).write_text(page, encoding="utf-8")
