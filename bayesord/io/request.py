"""What the user asked of the readers, and the refusals that a caller may act on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bayesord.errors import InputError


class NotRatings(InputError):
    """A file of some other kind, which is passed over when it was found in a folder."""


class NeedsRate(InputError):
    """Ratings that are counted in rows or frames, read without a rate."""


class MaybeRatings(NeedsRate, NotRatings):
    """Columns of numbers with no times. Beside files that have times, they are something else."""


@dataclass(frozen=True)
class Request:
    columns: Mapping[str, str] = field(default_factory=dict)  # role: the user's column
    time_unit: str | None = None
    rate: float | None = None  # of rows, frame numbers or timecodes
    split_by: Sequence[str] = ()
    ignore: Sequence[str] = ()
    dimensions: Sequence[str] = ()
    words: frozenset[str] = frozenset()  # declared categories, as word keys
    missing_words: frozenset[str] = frozenset()  # declared codes for no rating, likewise
    rewinds: bool = False  # the tool logs as the rater seeks, so time may go back within a trace
    notes: list[str] = field(default_factory=list)

    def frame_rate(self, cause: str, otherwise: str = "", sure: bool = True) -> float:
        if self.rate is None:
            raise (NeedsRate if sure else MaybeRatings)(
                f"{cause}. Say how many there are in a second with rate= (--frame-rate).{otherwise}"
            )
        return self.rate
