"""Format numbers, percentages, ids and channel names for display."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

ID_SEPARATOR = " / "
_MAGNITUDE_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"))


class NamedSeries(Protocol):
    """The names in a ``SeriesCollection``, whose module imports this one."""

    @property
    def id_table(self) -> pl.DataFrame | None: ...
    @property
    def channels(self) -> tuple[str, ...]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...


def format_number(value: float, digits: int = 3) -> str:
    """Format with about ``digits`` significant digits: 0.0123, 4.5, 12,345, 6.78M."""
    magnitude = abs(value)
    if not 1e-4 <= magnitude < 1e15:
        return f"{value + 0.0:.{digits}g}"
    for unit, suffix in _MAGNITUDE_SUFFIXES:
        if magnitude >= unit and digits <= 4:
            return format_number(value / unit, digits) + suffix
    decimals = max(0, digits - 1 - math.floor(math.log10(magnitude)))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def format_numbers(*values: float) -> list[str]:
    """Format with enough significant digits to distinguish the smallest from the largest."""
    span, magnitude = max(values) - min(values), max(map(abs, values))
    digits = min(12, max(3, 2 + int(math.log10(magnitude / span)))) if span > 0 else 3
    return [format_number(value, digits) for value in values]


def format_range(low: float, high: float) -> str:
    """Format as "1.5 to 20"; as one number if both format the same, and as "" for NaN."""
    return "" if math.isnan(low) else " to ".join(dict.fromkeys(format_numbers(low, high)))


def format_percent(fraction: float) -> str:
    if 0 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def format_ids(data: NamedSeries, rows: Sequence[int] | NDArray[Any]) -> list[str]:
    """Format the ids of the series at ``rows``, without materialising the others."""
    if data.id_table is None:
        return [str(row) for row in rows]
    return [
        ID_SEPARATOR.join(str(part) for part in parts if part not in ("", None))
        for parts in data.id_table[np.asarray(rows, np.int64)].rows()
    ]


def get_channel_name(data: NamedSeries, channel: int) -> str:
    """Return the channel's display name, which is empty for a single unnamed channel."""
    if data.channels:
        return data.channels[channel]
    return f"channel {channel}" if data.shape[1] > 1 else ""
