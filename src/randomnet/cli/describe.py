"""Describe a collection: how it was parsed, its size and its value statistics."""

import numpy as np

from randomnet.io.table import format_name_list
from randomnet.series.collection import SeriesCollection

_VALUES_PER_CHUNK = 4_000_000
_MAX_LISTED_IDS = 5
_MAX_LISTED_CHANNELS = 20
_HEADINGS_OMITTED_FROM_SUMMARY = ("Input", "Range")


def format_summary_line(data: SeriesCollection) -> str:
    """Format the shape and the parsing decisions as one line, without loading the values."""
    n_series, n_channels, n_steps = data.values.shape
    shape = f"{n_series:,} series of {n_steps:,} {'step' if n_steps == 1 else 'steps'}"
    if n_channels > 1:
        shape += f" and {n_channels:,} channels"
    details = [
        f"{heading.lower()}: {text}"
        for heading, text in data.reading
        if heading not in _HEADINGS_OMITTED_FROM_SUMMARY
    ]
    return "; ".join([shape, *details])


def describe_collection(data: SeriesCollection) -> list[tuple[str, str]]:
    """Return (heading, text) rows: parsing decisions, counts, value ranges and missing values.

    The statistics take one pass over the values, in chunks.
    """
    n_series, n_channels, n_steps = data.values.shape
    series_size = n_channels * n_steps
    minima, maxima = np.full(n_channels, np.nan), np.full(n_channels, np.nan)
    sums = np.zeros(n_channels)
    observed_counts = np.zeros(n_series, np.int64)
    chunk_size = max(1, _VALUES_PER_CHUNK // series_size)
    for start in range(0, n_series, chunk_size):
        rows = slice(start, start + chunk_size)
        chunk = np.asarray(data.values[rows], dtype=np.float64)
        minima = np.fmin(minima, np.fmin.reduce(chunk, axis=(0, 2)))
        maxima = np.fmax(maxima, np.fmax.reduce(chunk, axis=(0, 2)))
        sums += np.nansum(chunk, axis=(0, 2))
        observed_counts[rows] = np.count_nonzero(~np.isnan(chunk), axis=(1, 2))

    description = [*data.reading, ("Series", f"{n_series:,}")]
    if data.id_table is not None and (ids := data.id_table.head(_MAX_LISTED_IDS).rows()):
        description.append(("First ids", format_name_list([" / ".join(parts) for parts in ids])))
    description.append(("Steps", f"{n_steps:,}"))

    n_observed = int(observed_counts.sum())
    ranges = [
        f"{minimum:,.8g} to {maximum:,.8g}, sum {total:,.12g}"
        for minimum, maximum, total in zip(minima, maxima, sums, strict=True)
    ]
    if n_channels == 1:
        description.append(("Values", f"{n_observed:,}, from {ranges[0]}"))
    else:
        names = data.channels or [f"Channel {index}" for index in range(n_channels)]
        channel_rows = [(f"  {name}", text) for name, text in zip(names, ranges, strict=True)]
        description += [("Values", f"{n_observed:,}"), *channel_rows[:_MAX_LISTED_CHANNELS]]

    gaps = "none"
    if n_missing := n_series * series_size - n_observed:
        gaps = (
            f"{n_missing:,} ({n_missing / (n_series * series_size):.1%}) in "
            f"{np.count_nonzero(observed_counts < series_size):,} series; "
            f"{np.count_nonzero(observed_counts == 0):,} empty"
        )
    return [*description, ("Gaps", gaps)]
