"""What a fit remembers of the ratings that it was fitted to, and other ratings in those terms."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesord.errors import InputError, listed, require_choice
from bayesord.fitted.estimates import Estimates
from bayesord.fitted.labelling import Names
from bayesord.preparing import repeated
from bayesord.ratings import Ratings
from bayesord.ratings.steps import Step
from bayesord.results.scales import Scale, require_same_scale, rounded_outwards


@dataclass(frozen=True, kw_only=True)
class Training:
    """The fields that `Ratings` also has mean what they do there."""

    names: Names
    segments: bool
    relative: bool
    scales: dict[str, Scale]
    stated: tuple[str, ...]
    categories: dict[str, list[str]]
    neutral: float | None
    preparation: tuple[Step, ...]

    @classmethod
    def of(cls, ratings: Ratings, names: Names) -> Self:
        return cls(
            names=names,
            segments=ratings.spans is not None,
            relative=ratings.relative,
            scales=ratings.scales,
            stated=ratings.stated,
            categories=ratings.categories,
            neutral=ratings.neutral,
            preparation=ratings.preparation,
        )

    def for_sharing(self) -> Self:
        """With nothing measured: the ends of a scale that nobody declared are two ratings."""
        declared = {*self.stated, *self.categories}
        scales = {
            name: scale if name in declared else rounded_outwards(scale)
            for name, scale in self.scales.items()
        }
        steps = tuple(step._replace(measured=None) for step in self.preparation)
        return replace(self, scales=scales, preparation=steps)


def in_terms_of(training: Training, estimates: Estimates, ratings: Ratings) -> Ratings:
    """The ratings prepared, coded and scaled as the training ones were, or else an error."""
    require_ratings(ratings)
    if (ratings.spans is not None, ratings.relative) != (training.segments, training.relative):
        raise InputError(
            "The fit and the new ratings must be of one kind: traces, relative traces or segments."
        )
    for dimension in ratings.dimensions:
        require_choice("fitted dimension", dimension, training.names)
        known = training.categories.get(dimension, [])
        words = [*known, *ratings.categories.get(dimension, [])]
        are_labels = 0 < len(known) <= estimates.parameters.mean.shape[1]
        if are_labels or not all(word.lstrip("-").isdigit() for word in words):
            ratings = _recoded(training, ratings, dimension)
        else:
            ratings = _on_fitted_scale(training, estimates, ratings, dimension)
    return repeated(ratings, training.preparation)


def require_ratings(ratings: object) -> None:
    if not isinstance(ratings, Ratings):
        raise InputError(f"Expected Ratings, from read_ratings, not {type(ratings).__name__}.")


def _require_same_declaration(training: Training, ratings: Ratings, dimension: str) -> bool:
    """Whether both sides declared their scale. Declarations that differ are refused."""
    both = dimension in training.stated and dimension in ratings.stated
    if both and training.scales[dimension] != ratings.scales[dimension]:
        raise InputError(
            f"The fit's {dimension} has the scale {training.scales[dimension]}, and these "
            f"ratings have {ratings.scales[dimension]}."
        )
    return both


def _on_fitted_scale(
    training: Training, estimates: Estimates, ratings: Ratings, dimension: str
) -> Ratings:
    fitted = training.scales[dimension]
    if not (_require_same_declaration(training, ratings, dimension) or ratings.relative):
        require_same_scale(ratings, dimension, fitted, estimates)
    ends = (*ratings.scales[dimension], *fitted)
    return replace(
        ratings,
        scales=ratings.scales | {dimension: (min(ends), max(ends))},
        categories={name: words for name, words in ratings.categories.items() if name != dimension},
    )


def _recoded(training: Training, ratings: Ratings, dimension: str) -> Ratings:
    """Categories numbered as the fit's were: these ratings may lack some of them."""
    _require_same_declaration(training, ratings, dimension)
    known, words = (
        [word.casefold() for word in side.categories.get(dimension, ())]
        for side in (training, ratings)
    )
    if not words or not set(words) <= set(known):
        raise InputError(
            f"The fit's {dimension} has the categories {listed(known) or 'none'}, "
            f"not {listed(words) or 'numbers'}."
        )
    values, frames = ratings.values.copy(), ratings.dimension_rows(dimension)[1]
    ranks = training.scales[dimension][0] + np.array([*map(known.index, words), np.nan])
    code = np.nan_to_num(values[frames] - ratings.scales[dimension][0], nan=-1)
    values[frames] = ranks[code.astype(int)]
    return replace(
        ratings,
        values=values,
        scales=ratings.scales | {dimension: training.scales[dimension]},
        categories=ratings.categories | {dimension: training.categories[dimension]},
    )
