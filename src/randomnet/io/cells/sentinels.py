"""Detect and mask the numbers that denote a missing value, such as -9999."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from randomnet._typing import BoolArray
from randomnet.io.table import BATCH_CELLS
from randomnet.series.storage import Array, Values

_SENTINELS = (
    *(-99, -99.9, -99.99, -999, -999.9, -999.99, -999.25, -9999, -9999.9, -9999.99, -32768),
    *(-99999, -999999, 999, 999.9, 9999, 9999.9, 32767, 65535, 99999, 99999.9, 999999, 1e20),
    *(-6999, -7999, -8888, -9998, -32767, -9999999, -9.99e8, 1e30, -1e30, 1e36),
    # The fill values of netCDF and raster files, as formatted in text.
    *(9.96921e36, 9.969209968386869e36, -3.4e38, -3.4028235e38, -3.4028234663852886e38),
)


class SentinelFilter:
    """The sentinels of one table's value columns, and each column's range without them."""

    def __init__(self, n_columns: int, missing_tokens: Sequence[str]) -> None:
        self._missing_tokens = missing_tokens
        self.extrema = np.full((2, n_columns), np.nan)
        # Both map a number to a mask of the columns that it applies to.
        self._sentinel_candidates: dict[float, BoolArray] = {}
        self._sentinels: dict[float, BoolArray] = {}
        for token in self._missing_tokens:
            with suppress(ValueError):
                self._sentinels[float(token.replace(",", "."))] = np.ones(n_columns, bool)

    def mask_values(self, values: Array) -> Counter[str]:
        """Set the sentinels in ``values`` (n_columns, n_rows) to NaN, and return their counts."""
        counts = Counter[str]()
        for sentinel, column_mask in self._sentinels.items():
            is_sentinel = (values == values.dtype.type(sentinel)) & column_mask[:, None]
            counts[f"{sentinel:g} as a gap"] += int(is_sentinel.sum())
            values[is_sentinel] = np.nan
        self._update_extrema(values)
        return counts

    def detect_sentinels(self, per_column: bool, values: Values) -> bool:
        """Register candidates such as -9999 as missing if they are far outside the data's range.

        Parameters
        ----------
        per_column : bool
            Whether to compare with the range of each column instead of the whole table.
        values : array of shape (n_series, n_channels, n_steps)
            The result of parsing all batches.

        Returns
        -------
        bool
            Whether a sentinel was registered, in which case the table must be parsed again.
        """
        if self._missing_tokens:
            return False
        minima, maxima = self.extrema
        table_range = np.array([[np.fmin.reduce(minima)], [np.fmax.reduce(maxima)]])
        column_ranges = np.where(np.isnan(self.extrema), table_range, self.extrema)
        n_registered = len(self._sentinels)
        for candidate, column_mask in self._sentinel_candidates.items():
            # Small candidates are often real values, so they must be outliers in the whole table.
            is_small = -100 < candidate <= 999
            low, high = column_ranges if per_column and not is_small else table_range
            if candidate < 0:
                is_outlier = column_mask & (candidate < 2 * np.minimum(low, 0))
            else:
                is_outlier = column_mask & (candidate > 5 * abs(high))
            # 999 is also a common price.
            if is_outlier.any() and not (candidate == 999 and _has_series_at_least(values, 999)):
                self._sentinels[candidate] = is_outlier
        return len(self._sentinels) > n_registered

    def _update_extrema(self, values: Array) -> None:
        """Update each column's running minimum and maximum, excluding sentinel candidates."""
        extrema = _compute_extrema(values)
        rounded_sentinels = np.array(_SENTINELS, values.dtype)
        if (has_candidate := np.isin(extrema, rounded_sentinels).any(axis=0)).any():
            remaining = values[has_candidate]
            for sentinel, rounded in zip(_SENTINELS, rounded_sentinels, strict=True):
                if (matches := remaining == rounded).any():
                    self._sentinel_candidates.setdefault(sentinel, np.zeros(len(values), bool))
                    self._sentinel_candidates[sentinel][has_candidate] |= matches.any(axis=1)
                    remaining[matches] = np.nan
            extrema[:, has_candidate] = _compute_extrema(remaining)
        self.extrema = _compute_extrema(np.vstack([self.extrema, extrema]).T)


def _has_series_at_least(values: Values, threshold: float) -> bool:
    """Return whether the minimum of any series and channel is at least ``threshold``."""
    n_series, n_channels, n_steps = values.shape
    size = BATCH_CELLS // (n_channels * n_steps) + 1
    chunks = (np.asarray(values[start : start + size]) for start in range(0, n_series, size))
    return any((np.fmin.reduce(chunk, axis=2) >= threshold).any() for chunk in chunks)


def _compute_extrema(values: Array) -> Array:
    """Return the minimum and maximum of each row, ignoring NaN, with shape (2, len(values))."""
    return np.array([ufunc.reduce(values, axis=1, initial=np.nan) for ufunc in (np.fmin, np.fmax)])
