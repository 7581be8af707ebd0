"""The report: one HTML file that needs nothing else."""

import base64
import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from bayesord.fitted.sampled import SampledModel
from bayesord.io.writing import staged
from bayesord.measures.conversion import SPANS
from bayesord.measures.evaluation import evaluate
from bayesord.progress import progress
from bayesord.report import charts, contrasts, segmented, sentences, tables, viewer
from bayesord.report.evidenced import Evidenced
from bayesord.results.comparisons import pairs_to_compare
from bayesord.results.fit import Fit
from bayesord.results.panel import FAULTS
from bayesord.threads import interruptible

# The measures compare each frame with those of the next few seconds. These take half a second.
MOST_PAIRS_OF_FRAMES = 160_000_000
MOST_MEASURED_PANELS = 300
MOST_DIMENSIONS = 6  # Each adds several figures to the page.


def _measured_part(fit: Fit) -> Fit:
    """The fit, or evenly spaced recordings of it when measuring all would take long."""
    ratings = fit.ratings
    recordings, later = len(ratings.recordings), max(max(SPANS) / ratings.step, 50)
    by_frames = len(ratings.values) * later / MOST_PAIRS_OF_FRAMES
    by_panels = recordings * len(ratings.dimensions) / MOST_MEASURED_PANELS
    stride = min(int(max(by_frames, by_panels)) + 1, recordings)
    return fit if stride == 1 else fit.of_traces(ratings.codes("recording") % stride == 0)


def _findings(evidenced: Evidenced) -> dict[str, Any]:
    fit = evidenced.fit
    comparisons = contrasts.comparisons(fit)
    flagged = fit.raters().query("advice != 'keep'").groupby(["dimension", "advice"])["rater"]
    return {
        "verdict": sentences.verdict(fit),
        "reliability": sentences.reliability(fit),
        "convergence": sentences.convergence(fit),
        "caveats": fit.model.caveats,
        "checks": list(fit.checks().query("not finding").itertuples()),
        "about_levels": list(fit.checks().query("finding").itertuples()),
        "sampler_checks": sentences.SAMPLER_CHECKS,
        "by_vote": [name for name in fit.ratings.dimensions if fit.votes(name)],
        "consensus": tables.consensus(fit),
        "faults": FAULTS,
        "flagged": flagged.agg(list).to_dict(),
        "raters": [tables.raters(evidenced, name) for name in fit.ratings.dimensions],
        "contrasts": comparisons + contrasts.effects(fit),
        "pairs_left_out": len(pairs_to_compare(fit)) - len(comparisons),
    }


def _background(evidenced: Evidenced) -> dict[str, Any]:
    fit, part = evidenced.fit, _measured_part(evidenced.fit)
    dimensions = fit.ratings.dimensions[:MOST_DIMENSIONS]
    with_levels = [name for name in dimensions if evidenced.has_levels(name)]
    figures = {
        "levels": [charts.levels(evidenced, name) for name in with_levels],
        "densities": [charts.densities(evidenced, name) for name in with_levels],
        "stays": [chart for name in dimensions if (chart := charts.stays(evidenced, name))],
    }
    if fit.ratings.spans is not None:
        figures |= charts.of_segments(part.ratings, dimensions)
    sampler = None
    if isinstance(fit.model, SampledModel):
        from bayesord.report import diagnostics  # matplotlib takes most of a second to import.

        sampler = diagnostics.of(fit)
    return {
        "figures": figures,
        "drawn_dimensions": len(dimensions),
        "drawn_recordings": segmented.MOST_RECORDINGS,
        "transitions": [tables.transitions(evidenced, name) for name in dimensions],
        "measures": tables.measures(evaluate(part, groups={}, panels=0)),
        "measured_recordings": len(part.ratings.recordings),
        "sampler": sampler,
        "methods": sentences.methods(fit),
        "priors": fit.settings.get("priors"),
    }


def _scripts() -> dict[str, str]:
    """An import map that holds each module, so that they import each other with no files."""
    folder = files("bayesord.report") / "scripts"
    return {
        file.name: f"data:text/javascript;base64,{base64.b64encode(file.read_bytes()).decode()}"
        for file in folder.iterdir()
        if file.name.endswith(".js")
    }


def write_report(fit: Fit, path: str | os.PathLike[str], title: str | None = None) -> None:
    """Write the fit's report as one HTML file that opens offline.

    By default its `title` names the dimensions, and the file or recordings that were rated.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesord.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.globals["link_to"] = tables.link_to
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "sort_keys": True}
    ratings, evidenced = fit.ratings, Evidenced(fit)
    with progress("Drawing the report"), interruptible():
        page = environment.get_template("page.html").render(
            title=title or sentences.title(ratings),
            subtitle=sentences.subtitle(fit),
            ratings=ratings,
            method=fit.method,
            viewer=viewer.packed(evidenced),
            stride=viewer.stride_of(fit),
            scripts=_scripts(),
            **_findings(evidenced),
            **_background(evidenced),
        )
    with staged(Path(path).parent, ratings.files) as folder:
        (folder / Path(path).name).write_text(page, encoding="utf-8")
