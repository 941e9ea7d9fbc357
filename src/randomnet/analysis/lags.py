"""The table of each series' lag and stretch against its cluster."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from randomnet._typing import Float64Array, Int64Array
from randomnet.analysis.alignment import (
    MAX_TEMPLATE_MEMBERS,
    Template,
    create_template,
    estimate_warps,
    fit_template,
)
from randomnet.compute.parallel import CHUNK_VALUES, ThreadPool, make_slices
from randomnet.errors import InputError
from randomnet.io.tables.labels import build_labels_table
from randomnet.series.calendar import to_ticks
from randomnet.series.collection import SeriesCollection
from randomnet.series.lookup import find_series_index
from randomnet.series.sampling import read_rows
from randomnet.series.statistics import compute_quantiles, compute_window_starts
from randomnet.series.time_axis import TimeAxis


def build_lag_table(
    data: SeriesCollection, clusters: Int64Array, reference: Any = None, n_jobs: int | None = -1
) -> pl.DataFrame:
    """Align each series with its cluster's template, or with the series ``reference``.

    Parameters
    ----------
    data : SeriesCollection
    clusters : array of shape (n_series,)
        Cluster numbers. A series with -1 gets nulls.
    reference : id or int, optional
    n_jobs : int or None

    Returns
    -------
    polars.DataFrame
        The ids, ``cluster``, ``lag``, ``lag_time`` if the steps have times, ``stretch`` and
        ``correlation``.
    """
    chunk_size = max(1, CHUNK_VALUES // (data.shape[1] * data.shape[2]))
    warps = np.full((3, len(data)), np.nan)
    shared_template = None
    if reference is not None:
        row = find_series_index(data, reference)
        shared_template = create_template(read_rows(data.values, np.array([row]))[0])
        if not shared_template.curve.any():
            raise InputError(f"The reference {reference!r} is constant or empty. Choose another.")
    with ThreadPool(n_jobs) as threads:
        for cluster in np.unique(clusters[clusters >= 0]):
            rows = np.flatnonzero(clusters == cluster)
            sample_size = min(MAX_TEMPLATE_MEMBERS, max(8, 2 * chunk_size))
            sample_rows = rows[compute_window_starts(len(rows), sample_size)]
            template = shared_template or fit_template(read_rows(data.values, sample_rows))
            tasks = [rows[chunk] for chunk in make_slices(len(rows), chunk_size)]
            estimate = partial(_estimate_row_warps, data, template)
            warps[:, rows] = np.hstack(threads.map(estimate, tasks))
            warps[:2, rows[np.isnan(warps[2, rows])]] = np.nan
            if shared_template is None:  # The template is at the median of a sample only.
                median_lag, median_stretch = compute_quantiles(warps[:2, rows].T, [0.5])[0]
                warps[0, rows] -= median_lag
                warps[1, rows] /= median_stretch
    lags, stretches, correlations = warps
    columns = {"cluster": clusters, "lag": lags.round(2) + 0.0}
    if data.times is not None:
        columns["lag_time"] = convert_lags_to_times(columns["lag"], data.axis)
    columns |= {"stretch": stretches.round(3), "correlation": correlations.round(4)}
    return build_labels_table(data.id_table, columns)


def convert_lags_to_times(lags: Float64Array, axis: TimeAxis) -> Any:
    """Scale steps by the mean interval: to durations, or to the unit of numeric times."""
    times = axis.dates if axis.unit else axis.times
    assert times is not None
    ticks = to_ticks(times)
    offsets = lags * (ticks[-1] - ticks[0]) / max(len(ticks) - 1, 1)
    return offsets.round().astype("m8[us]") if times.dtype.kind in "mM" else offsets


def _estimate_row_warps(data: SeriesCollection, template: Template, rows: Int64Array) -> Any:
    return np.array(estimate_warps(read_rows(data.values, rows), template))
