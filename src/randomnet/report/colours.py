"""Cluster colours. Colour is never the only encoding: clusters also have numbers and markers."""

_WHITE, _BLACK = "#ffffff", "#000000"
# (fill, text) pairs with a contrast ratio of at least 4.5:1. Fills follow Okabe and Ito, and Tol.
_PALETTE = (
    ("#0072b2", _WHITE), ("#d55e00", _BLACK), ("#009e73", _BLACK), ("#c4689c", _BLACK),
    ("#d6a000", _BLACK), ("#3597cf", _BLACK), ("#882255", _WHITE), ("#332288", _WHITE),
    ("#6b7500", _WHITE), ("#8c510a", _WHITE), ("#8a4fd0", _WHITE), ("#005f5f", _WHITE),
)  # fmt: skip
TEXT_COLOUR, MUTED_COLOUR = "#1c2530", "#566170"
N_MARKERS = 5


def get_colour_pair(cluster: int) -> tuple[str, str]:
    """Return a cluster's fill colour and the colour of text on that fill."""
    return _PALETTE[cluster % len(_PALETTE)] if cluster >= 0 else (MUTED_COLOUR, _WHITE)


def get_colour(cluster: int) -> str:
    return get_colour_pair(cluster)[0]


def format_colour_style(cluster: int) -> str:
    """Return a cluster's colour pair as CSS custom properties."""
    return "--fill:{};--on-fill:{}".format(*get_colour_pair(cluster))
