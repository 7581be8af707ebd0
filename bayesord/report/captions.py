"""Names and axis labels, for the page and for matplotlib alike."""

from bayesord.ratings import Ratings

LONGEST_NAME = 40  # Characters. A longer one would squeeze the axes.


def short(name: object) -> str:
    text = str(name)
    return text if len(text) <= LONGEST_NAME else f"{text[:24]}\u2026{text[-15:]}"


def scale_words(ratings: Ratings, dimension: str) -> list[str]:
    """The scale's points from 0 upwards, if they are words."""
    words = ratings.categories.get(dimension, [])
    return words if words and not words[0].lstrip("-").isdigit() else []


def rating_label(ratings: Ratings, dimension: str) -> str:
    """For an axis of `ratings.comparable`."""
    if ratings.relative:
        return f"{short(dimension)} (share of each trace's range)"
    if words := scale_words(ratings, dimension):
        return f"{short(dimension)} (0 = {short(words[0])}, {len(words) - 1} = {short(words[-1])})"
    return "{} (scale {:.4g} to {:.4g})".format(short(dimension), *ratings.scales[dimension])


def fused_label(ratings: Ratings, dimension: str) -> str:
    """For an axis of the consensus's value."""
    if ratings.relative:
        return f"{short(dimension)} (a typical rater's units)"
    return rating_label(ratings, dimension)
