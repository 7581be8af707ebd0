"""The report's answers and its methods paragraph, in plain sentences drawn from a fit."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from bayesord.errors import listed
from bayesord.fitted.sampled import SampledModel
from bayesord.ratings import Ratings
from bayesord.results import panel
from bayesord.results.fit import Fit
from bayesord.results.summary import counted

SAMPLER_CHECKS = ("r_hat", "effective_sample_size", "divergences")  # To fail one is to stop.
UNNAMED = "rating"  # What the reader calls a dimension that has no name.
MOST_NAMED = 3  # In the title.
# The reader's notes that tell of a change to the ratings, rather than of how files were laid out.
CHANGED_BY_READING = ("overlap and conflict", "Joined ", "Averaged ", "value holds")
CITATION = (
    "J. Wu, T. Dang, V. Sethu and E. Ambikairajah, \u201cFrom Interval to Ordinal: A HMM based "
    "Approach for Emotion Label Conversion\u201d"
)


class Verdict(NamedTuple):
    tone: str  # go, care or stop
    headline: str


VERDICTS = {
    "yes": Verdict("go", "Yes: a second panel of raters would give much the same consensus."),
    "with care": Verdict("care", "With care: a second panel of raters would often differ."),
    "unknown": Verdict("care", "With care: it takes two raters to know how reliable labels are."),
    "no": Verdict("stop", "No: a second panel of raters would give quite different labels."),
}


def _source(files: tuple[Path, ...]) -> str:
    """A file with its folder, as so many are called ratings.csv; or the folder of several.

    The home folder is never named, as it is often a person's name.
    """
    common = Path(os.path.commonpath([file.absolute() for file in files]))
    if len(files) > 1:
        return "" if common == Path.home() else common.name
    return common.name if common.parent == Path.home() else "/".join(common.parts[1:][-2:])


def joined(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def title(ratings: Ratings) -> str:
    def few(names: list[str]) -> str:
        return joined(names) if len(names) <= MOST_NAMED else listed(names, MOST_NAMED - 1)

    one_drive = len({file.absolute().anchor for file in ratings.files}) == 1
    data = (one_drive and _source(ratings.files)) or few(ratings.recordings)
    of = "" if ratings.dimensions == [UNNAMED] else f" of {few(ratings.dimensions)}"
    return f"Labels{of} for {data}"


def subtitle(fit: Fit) -> str:
    ratings = fit.ratings
    return (
        f"{counted(len(ratings.recordings), 'recording')} and "
        f"{counted(len(ratings.raters), 'rater')}, converted by {fit.model.description}."
    )


def convergence(fit: Fit) -> Verdict | None:
    """One sentence on whether the sampler can be trusted, if there was one."""
    if not isinstance(fit.model, SampledModel):
        return None
    failed = fit.checks().query("check in @SAMPLER_CHECKS and not passed")
    if failed.empty:
        return Verdict("go", "The sampler converged: its chains agree, and they ran long enough.")
    found = " ".join([*failed["message"], *failed["advice"].unique()])
    return Verdict("stop", f"The sampler has not converged. {found}")


def verdict(fit: Fit) -> Verdict:
    """Whether the labels can be used."""
    if (sampler := convergence(fit)) and sampler.tone == "stop":
        return Verdict("stop", "Not yet: the sampler has not converged.")
    if fit.ratings.flat.all() and fit.ratings.spans is None:
        return Verdict("stop", "No: every trace is flat.")
    dimensions = fit.reliability().groupby("verdict")["dimension"].agg(joined)
    if len(dimensions) == 1:
        return VERDICTS[dimensions.index[0]]
    parts = [f"{word} for {dimensions[word]}" for word in VERDICTS if word in dimensions]
    text = "; ".join(parts)
    return Verdict("care", f"{text[0].upper()}{text[1:]}.")


def reliability(fit: Fit) -> list[str]:
    return [panel.reliability_sentence(row) for row in fit.reliability().itertuples()]


def methods(fit: Fit) -> str:
    ratings = fit.ratings
    kind = "Segment ratings"
    if ratings.spans is None:
        kind = f"Continuous ratings ({ratings.rate:.4g} Hz)"
    if ratings.dimensions != [UNNAMED]:
        kind += f" of {joined(ratings.dimensions)}"
    text = [
        f"{kind} by {counted(len(ratings.raters), 'rater')} for "
        f"{counted(len(ratings.recordings), 'recording')} were converted to {fit.states} ordinal "
        f"states with bayesord {fit.versions['bayesord']}, following {CITATION}."
    ]
    # Only a note's first sentence, as any other is advice.
    notes = (note for note in ratings.notes if any(words in note for words in CHANGED_BY_READING))
    if changes := [note.split(". ")[0].rstrip(".") for note in notes]:
        text.append(f"Reading: {'; '.join(note[0].lower() + note[1:] for note in changes)}.")
    if ratings.history:
        text.append(f"Preparation: {'; '.join(ratings.history)}.")
    if ratings.relative:
        text.append(
            "Values compared only within a trace, so each trace was stretched to run from 0 to 1 "
            "before it was labelled."
        )
    if kept := [name for name in ratings.dimensions if ratings.keeps_categories(name, fit.states)]:
        text.append(f"The labels of {joined(kept)} were the scale's own categories.")
    text += fit.model.methods(fit.labelled)
    text += panel.methods_sentences(fit)
    if fit.labelled.predicted:
        text.append(
            "The model had been fitted to other ratings, and was applied "
            "to these without refitting."
        )
    libraries = (f"{name} {number}" for name, number in fit.versions.items() if name != "bayesord")
    return " ".join([*text, f"Software: {', '.join(libraries)}."])
