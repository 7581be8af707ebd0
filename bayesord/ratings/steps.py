"""The steps of preparation, as records from which they can be repeated."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple


class Step(NamedTuple):
    """One call that prepared some ratings. It holds only what JSON can hold."""

    action: str  # resample, smooth, shift, keep_agreeing or cut
    setting: Any  # the call's argument: a number, or a lag for each rater
    measured: Any = None  # what the step makes impossible to measure afterwards


_WORDING = {
    "resample": r"resampled to (\S+) Hz",
    "smooth": r"smoothed over (\S+) s",
    "shift": r"shifted by a lag of (\S+) s",
    "keep_agreeing": r"kept the (\d+) most agreeing raters",
}


def from_history(history: Iterable[str]) -> tuple[Step, ...]:
    """The steps of a format 1 fit, which has them only in words, and not each rater's lag."""
    steps = []
    for text in history:
        if text.startswith("shifted by each rater's lag"):
            steps.append(Step("shift", {}))
        for action, wording in _WORDING.items():
            if match := re.fullmatch(wording, text):
                steps.append(Step(action, float(match[1])))
    return tuple(steps)
