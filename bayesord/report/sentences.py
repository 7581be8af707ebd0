"""The report's answer and its methods paragraph, in plain sentences drawn from a fit."""

from collections import defaultdict

from bayesord.errors import listed
from bayesord.ratings.raters import screen_raters
from bayesord.results import panel
from bayesord.results.comparisons import Comparison
from bayesord.results.fit import Fit
from bayesord.results.summary import counted

BLOCKING = ("r_hat", "effective_sample_size", "divergences")
RATER_FAULTS = {
    "overlapping_states": "neighbouring levels overlap",
    "rival_mode": "another set of levels fits nearly as well",
    "rater_apart": "levels sit apart from the others'",
}
CITATION = (
    "J. Wu, T. Dang, V. Sethu and E. Ambikairajah, \u201cFrom Interval to Ordinal: A HMM based "
    "Approach for Emotion Label Conversion\u201d"
)


def verdict(fit: Fit) -> tuple[str, str, list[str]]:
    """Whether the labels can be used: a tone, a headline and its reasons."""
    failed = fit.checks().query("not passed")
    reliability = fit.reliability()
    reasons = [panel.reliability_sentence(row) for row in reliability.itertuples()]
    general = failed[failed["raters"].map(len) == 0]
    reasons += [f"{check.message} {check.advice}" for check in general.itertuples()]
    reasons += fit.model.caveats
    if failed["check"].isin(BLOCKING).any():
        return "stop", "Not yet: the sampler has not converged.", reasons
    if fit.ratings.flat.all():
        return "stop", "No: every trace is flat.", reasons
    verdicts = set(reliability["verdict"])
    if "no" in verdicts:
        return "stop", "No: another panel would give quite different labels.", reasons
    if "with care" in verdicts:
        return "care", "With care: the consensus is unsure, so train on its probabilities.", reasons
    if "unknown" in verdicts:
        return "care", "With care: it takes two raters to know how reliable labels are.", reasons
    if len(failed):
        return "care", f"Yes, with {counted(len(failed), 'check')} to look at.", reasons
    return "go", "Yes: every check passed.", reasons


def rater_notes(fit: Fit) -> list[str]:
    notes: dict[str, list[str]] = defaultdict(list)
    for row in screen_raters(fit.ratings).query("flag != ''").itertuples():
        notes[f"{row.flag} on {row.dimension}"].append(row.rater)
    for check in fit.checks().itertuples():
        if check.raters:
            notes[RATER_FAULTS[check.check]] += check.raters
    if silent := {rater for _, rater, _ in fit.ratings.unrated} - set(fit.ratings.raters):
        notes["gave no ratings"] = sorted(silent)
    return [f"{listed(raters, 6)}: {fault}." for fault, raters in notes.items()] or [
        "No rater stands out."
    ]


def group_notes(fit: Fit, comparisons: list[Comparison]) -> list[str]:
    if not comparisons:
        return ["No groups were compared. That takes a posterior fitted with two or more groups."]
    sources = fit.ratings.traces.groupby(fit.ratings.groups(fit.model.groups))["source"].nunique()
    notes = []
    for comparison in comparisons:
        findings = []
        for row in comparison.overall.query("tail_probability < 0.05").itertuples():
            cells = comparison.transitions
            cells = cells[
                (cells["dimension"] == row.dimension) & (cells["from_state"] != cells["to_state"])
            ]
            clarity = abs(cells["difference"]) / (cells["upper"] - cells["lower"])
            cell, names = cells.loc[clarity.idxmax()], fit.names[row.dimension]
            findings.append(
                f"{row.dimension} moves from {names[cell.from_state]} to {names[cell.to_state]} "
                f"{'more' if cell.difference > 0 else 'less'} often in {comparison.first} "
                f"({cell['first']:.1%} against {cell['second']:.1%} within {cell.step:g} s)"
            )
        sizes = [int(sources.get(name, 0)) for name in (comparison.first, comparison.second)]
        caution = f" This rests on {sizes[0]} and {counted(sizes[1], 'recording')}." * (
            0 < min(sizes) < 5
        )
        notes.append(
            f"{comparison.first} against {comparison.second}: "
            f"{'; '.join(findings) or 'no clear difference'}.{caution}"
        )
    return notes


def methods(fit: Fit) -> str:
    ratings = fit.ratings
    kind = (
        "Segment ratings"
        if ratings.spans is not None
        else f"Continuous ratings ({ratings.rate:.4g} Hz)"
    )
    text = [
        f"{kind} of {listed(ratings.dimensions)} by {counted(len(ratings.raters), 'rater')} for "
        f"{counted(len(ratings.recordings), 'recording')} were converted to {fit.states} ordinal "
        f"states with bayesord {fit.versions['bayesord']}, following {CITATION}."
    ]
    if ratings.history:
        text.append(f"Preparation: {'; '.join(ratings.history)}.")
    text += fit.model.methods(fit.labelled)
    if fit.labelled.predicted:
        text.append(
            "The model had been fitted to other ratings, and was applied "
            "to these without refitting."
        )
    libraries = (f"{name} {number}" for name, number in fit.versions.items() if name != "bayesord")
    return " ".join([*text, f"Software: {', '.join(libraries)}."])
