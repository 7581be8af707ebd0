"""The states' colours, for the page and for matplotlib alike."""

import numpy as np

# Viridis at each tenth of its length, so that the page need not import matplotlib.
VIRIDIS = "440154 482475 414487 355f8d 2a788e 21918c 22a884 44bf70 7ad151 bddf26 fde725"
ON_LIGHT, ON_DARK = (0.12, 0.85), (0.3, 1.0)  # The part of it that shows on each background.


def colours(states: int, part: tuple[float, float] = ON_LIGHT) -> list[str]:
    """Ordered from dark to light, so they also read in grey and with any colour vision."""
    known = np.reshape(list(bytes.fromhex(VIRIDIS)), (-1, 3))
    places = np.linspace(*part, states) * (len(known) - 1)
    mixed = np.column_stack([np.interp(places, range(len(known)), part) for part in known.T])
    return [f"#{bytes(colour).hex()}" for colour in np.rint(mixed).astype(np.uint8)]


def themed(states: int) -> list[str]:
    """As CSS colours that follow the page's theme."""
    pairs = zip(colours(states), colours(states, ON_DARK), strict=True)
    return [f"light-dark({light},{dark})" for light, dark in pairs]
