"""Serialisation of the page's table of members, within a size limit."""

from typing import NamedTuple

import numpy as np

from randomnet.estimators.result import Result
from randomnet.report.payload import JsonObject, compress_json
from randomnet.report.statistics import Array
from randomnet.series.collection import SeriesCollection

_MAX_ROWS = 100_000
_MAX_ATTRIBUTES = 8
_NO_PREVIOUS_CLUSTER = -2


class MemberTable(NamedTuple):
    row_count: int
    payload: str  # The columns, from ``compress_json``.


def serialize_member_table(
    data: SeriesCollection,
    result: Result,
    embedded_rows: Array,
    max_bytes: int,
    branches: Array | None = None,
) -> MemberTable:
    """Serialise ``embedded_rows``, the examples, and the first rows that fit in ``max_bytes``.

    ``branches`` holds each series' leaf in the page's tree.
    """
    required_rows = np.union1d(embedded_rows, np.array(result.example_rows, int))
    prefix_length = min(len(data), _MAX_ROWS)
    while True:
        rows = np.union1d(required_rows, np.arange(prefix_length))
        is_embedded = np.isin(rows, embedded_rows).astype(int).tolist()
        columns = _build_columns(data, result, rows) | {"isEmbedded": is_embedded}
        if branches is not None:
            columns["branch"] = branches[rows].tolist()
        payload = compress_json(columns)
        if len(payload) <= max_bytes or not prefix_length:
            return MemberTable(len(rows), payload)
        prefix_length = int(prefix_length * 0.95 * max(max_bytes, 0) / len(payload)) // 1000 * 1000


def _build_columns(data: SeriesCollection, result: Result, rows: Array) -> JsonObject:
    # Delta encoding: nearly every delta is 1, so the column compresses to almost nothing.
    columns = {
        "rowDeltas": np.diff(rows, prepend=0).tolist(),
        "cluster": result.clusters[rows].tolist(),
    }
    for key, table, max_columns in (
        ("ids", data.id_table, None),
        ("attributes", data.attributes, _MAX_ATTRIBUTES),
    ):
        table_columns = [] if table is None else table.get_columns()
        flat_columns = [column for column in table_columns if not column.dtype.is_nested()]
        columns[key] = [
            (column.name, column[rows].cast(str).fill_null("").to_list())
            for column in flat_columns[:max_columns]
        ]
    if scores := result.scores:
        for key, values in (("confidence", scores.confidence), ("outlier", scores.outlier_score)):
            # Fixed point, with -1 for NaN.
            hundredths = np.nan_to_num(values[rows].astype(float) * 100, nan=-1).clip(-1, 1e15)
            columns[key] = hundredths.round().astype(int).tolist()
        columns["reason"] = scores.reason[rows].tolist()
    if result.changes:
        previous = result.changes.previous_cluster[rows]
        columns["previous"] = previous.filled(_NO_PREVIOUS_CLUSTER).tolist()
    return columns
