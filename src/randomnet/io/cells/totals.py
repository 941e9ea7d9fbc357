"""Check by their values whether a row or column that is labelled as a total is one."""

import numpy as np
import polars as pl

from randomnet.errors import InputError
from randomnet.io.cells.numbers import NumberParser
from randomnet.io.settings import Settings
from randomnet.io.table import Batch
from randomnet.series.storage import Array

_RELATIVE_TOLERANCE = 0.02  # for totals that were computed before their terms were rounded


def parse_cells(frame: pl.DataFrame, names: list[str], settings: Settings) -> Array | None:
    """Return the numbers of shape (n_columns, n_rows), or None if a cell is invalid."""
    try:
        batch = Batch(frame, "", np.arange(frame.height))
        return NumberParser(names, settings, prefers_decimal_comma=False).parse_batch(batch)
    except InputError:
        return None


def is_aggregate(candidate: Array, terms: Array, has_all_terms: bool = True) -> bool:
    """Return whether most of ``candidate`` is the sum or the mean of ``terms``.

    Parameters
    ----------
    candidate : ndarray of shape (n_values,)
    terms : ndarray of shape (n_terms, n_values)
        They may include one level of subtotals.
    has_all_terms : bool
        If False, any value above the sum of ``terms`` may be the sum of all.
    """
    sums, counts = np.nansum(terms, axis=0), np.count_nonzero(~np.isnan(terms), axis=0)
    is_tested = ~np.isnan(candidate) & (counts > 0) & ((candidate != 0) | (sums != 0))
    candidate, sums, counts = candidate[is_tested], sums[is_tested], counts[is_tested]
    matches = [
        np.isclose(candidate, expected, rtol=_RELATIVE_TOLERANCE)
        for expected in (sums, sums / 2, sums / counts)
    ]
    if not has_all_terms:
        matches.append(abs(candidate) >= abs(sums))
    return any(match.sum() >= 0.75 * len(match) for match in matches)
