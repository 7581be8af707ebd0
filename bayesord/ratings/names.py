"""The order in which recordings, raters and dimensions are listed."""

import re
from collections.abc import Iterable

import pandas as pd


def in_order(names: Iterable[str]) -> list[str]:
    """Distinct names, with "video2" before "video10"."""
    return sorted(
        set(names), key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name)
    )


def categorical(names: pd.Series) -> pd.Categorical:
    codes, found = pd.factorize(names)
    categories = pd.Index(in_order(found.tolist()))
    return pd.Categorical.from_codes(categories.get_indexer(found)[codes], categories)
