"""The one error that unusable input raises."""

from collections.abc import Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """Input or settings that cannot be used. The message names the place and the cause."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def require_choice(what: str, name: object, valid: Iterable[object]) -> None:
    options = list(valid)
    if name not in options:
        raise InputError(f"There is no {what} {name!r}. Choose from: {listed(options, 16)}.")


def require_positive(what: str, number: float) -> None:
    if not (isinstance(number, Real) and 0 < float(number) < float("inf")):
        raise InputError(f"{what} must be a positive number, not {number!r}.")


def require_seed(seed: int) -> None:
    if not (isinstance(seed, Integral) and 0 <= seed < 2**63):
        raise InputError(f"The seed must be a whole number from 0, not {seed}.")
