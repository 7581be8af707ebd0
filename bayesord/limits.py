"""How much data can be held."""

from bayesord.errors import InputError

MOST_FRAMES = 200_000_000


def require_room(frames: float) -> None:
    if frames > MOST_FRAMES:
        raise InputError(
            f"These ratings would take {frames:,.0f} frames; the limit is {MOST_FRAMES:,}. "
            "Check the time stamps, use a lower rate, or convert one dimension at a time."
        )
