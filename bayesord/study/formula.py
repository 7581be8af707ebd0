"""A formula's terms. formulaic expands its operators, and no part of it is ever run as code."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesord.errors import InputError

CATEGORY = "C"
TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "": np.asarray,
    "log": np.log,
    "sqrt": np.sqrt,
    "2": np.square,
    "3": lambda values: values**3,
}
LOWER_POWERS = {"2": [""], "3": ["", "2"]}
_NAME = r"(?P<name>[\w.]+|`[^`]+`)"
_CALLS = (
    rf"(?P<transform>C|log|sqrt)\({_NAME}\)",
    rf"I\({_NAME} ?\*\* ?(?P<transform>[23])\)",
    rf"{_NAME} ?\*\* ?(?P<transform>[23])",  # What formulaic makes of {x**2}.
)
# Expanding takes time that grows exponentially with these, and no study could use more.
MOST_PRODUCTS, HIGHEST_POWER = 8, 4


class Predictor(NamedTuple):
    """A covariate, or a function of one."""

    name: str  # as the formula has it, such as "log(dose)"
    covariate: str
    transform: str = ""  # CATEGORY, or a key of TRANSFORMS


type Term = tuple[Predictor, ...]  # a product; several make an interaction


def parse(formula: str) -> list[Term]:
    """The terms other than the intercept, with main effects first."""
    # formulaic takes a while to import, and most fits have no formula.
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    if not isinstance(formula, str):
        raise InputError(f"transitions must be text such as '~ condition', not {formula!r}.")
    _refuse_endless(formula)
    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        advice = " Leave random effects out: they are added for you." * ("|" in formula)
        reason = str(error).partition("\n")[0]
        raise InputError(f"The formula {formula!r} cannot be read. {reason}{advice}") from None
    if not isinstance(parsed, SimpleFormula):
        raise InputError(
            f"The formula {formula!r} must have one part and nothing before the ~, "
            "as in '~ condition + loudness'."
        )
    if "1" not in map(str, parsed):
        raise InputError(f"The formula {formula!r} must keep its intercept: remove 0 or -1.")
    terms = [
        tuple(_predictor(factor.expr, factor.eval_method.value) for factor in term.factors)
        for term in parsed
        if str(term) != "1"
    ]
    _require_main_effects(terms)
    return terms


def _refuse_endless(formula: str) -> None:
    powers = [int(power[:9]) for power in re.findall(r"(?:\*\*|\^)[\s(]*(\d+)", formula)]
    products = len(re.findall(r"(?<!\*)\*(?!\*)", formula))
    if products > MOST_PRODUCTS or max(powers, default=0) > HIGHEST_POWER:
        raise InputError(
            f"A formula can have {MOST_PRODUCTS} of *, and powers up to {HIGHEST_POWER}."
        )


def _predictor(text: str, kind: str) -> Predictor:
    if kind == "lookup":
        return Predictor(text, text)
    for pattern in _CALLS:
        if match := re.fullmatch(pattern, text):
            covariate, transform = match["name"].strip("`"), match["transform"]
            name = f"{covariate}**{transform}" if transform.isdigit() else text
            return Predictor(covariate if transform == CATEGORY else name, covariate, transform)
    raise InputError(
        f"A formula cannot hold {text!r}. It can hold columns' names, C(x) to make numbers into "
        "categories, log(x), sqrt(x), I(x**2) and I(x**3). Put anything else in a column."
    )


def _require_main_effects(terms: list[Term]) -> None:
    """Without them, an interaction's meaning would hang on where each covariate's zero lies."""
    present = {frozenset(term) for term in [(), *terms]}
    for term in terms:
        names = [predictor.name for predictor in term]
        if any(frozenset(term) - {predictor} not in present for predictor in term):
            raise InputError(
                f"The interaction {':'.join(names)} needs its parts in the formula too. "
                f"Write {' * '.join(names)}."
            )
