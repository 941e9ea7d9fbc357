"""Match the rows of a previous labels table to a collection's series by id."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from randomnet._typing import BoolArray, Int64Array
from randomnet.errors import InputError, Parameter
from randomnet.io.tables.keyed import read_keyed_table
from randomnet.io.tables.labels import get_id_table
from randomnet.series.collection import SeriesCollection
from randomnet.series.lookup import match_ids

_REMEDY = t"{Parameter('previous')} must be a labels table of the same kind of series."
_MAX_CLUSTER_LABEL = 2**31 - 2000


@dataclass(frozen=True, eq=False)
class PreviousLabels:
    clusters: Int64Array  # (n_series,): each series' previous cluster, or -1.
    is_matched: BoolArray  # (n_series,): whether the table has a cluster for the series.
    unmatched_rows: pl.DataFrame  # The ids and ``cluster`` of the rows that match no series.


def match_previous(source: Any, data: SeriesCollection) -> PreviousLabels:
    """Read a labels table from a path or a data frame, and match its rows to ``data`` by id."""
    ids = get_id_table(data.id_table, len(data))
    table = read_keyed_table(source, ids, "previous labels")
    missing = [column for column in ids.columns if column not in table.id_columns]
    if (texts := table.find_column("cluster")) is None or missing:
        raise InputError(t"{table.describe_missing_column([*missing, 'cluster'][0])} {_REMEDY}")
    previous_ids, texts = table.ids.filter(texts.is_not_null()), texts.drop_nulls()
    clusters = texts.str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
    is_valid = (clusters >= -1) & (clusters < _MAX_CLUSTER_LABEL) & (clusters % 1 == 0)
    if not is_valid.all():
        raise InputError(
            t"{table.name} has {texts[int(is_valid.argmin())]!r} as a cluster, which is not a "
            t"cluster's number. {_REMEDY}"
        )
    if (is_duplicate := previous_ids.fill_null("").is_duplicated()).any():
        duplicate = ", ".join(previous_ids.fill_null("").filter(is_duplicate).row(0))
        raise InputError(t"{table.name} lists the series {duplicate} more than once. {_REMEDY}")
    positions = match_ids(previous_ids, ids, normalise=True)
    has_series = positions >= 0
    labels, is_matched = np.full(len(data), -1), np.zeros(len(data), bool)
    labels[positions[has_series]], is_matched[positions[has_series]] = clusters[has_series], True
    rows = previous_ids.hstack([pl.Series("cluster", clusters.astype(np.int64))])
    return PreviousLabels(labels, is_matched, rows.filter(~has_series))
