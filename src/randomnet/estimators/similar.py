"""The exact nearest neighbours of one series, from one pass over the collection."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.compute.parallel import ThreadPool, map_chunks
from randomnet.errors import InputError
from randomnet.model import ChunkPredictor
from randomnet.series.collection import SeriesCollection
from randomnet.series.lookup import find_series_index

if TYPE_CHECKING:
    import polars as pl

type _Matches = tuple[Int64Array, Float64Array]  # Rows, and their distances.


@dataclass(frozen=True, eq=False)
class Similar:
    """The series that are most similar to a query, the nearest first.

    Attributes
    ----------
    positions : array of int
        Their rows in the data.
    ids : list
        As in ``data.ids``.
    distances : array of float
        Euclidean, between the features that ``transform`` gives.
    """

    positions: Int64Array
    ids: list[Any]
    distances: Float64Array
    id_table: pl.DataFrame | None = field(repr=False)
    attributes: pl.DataFrame | None = field(repr=False)

    def to_frame(self) -> pl.DataFrame:
        """A Polars frame of the ids, ``distance``, then any attributes."""
        import polars as pl

        from randomnet.io.tables.labels import build_labels_table

        ids = pl.DataFrame({"series": self.positions}) if self.id_table is None else self.id_table
        return build_labels_table(ids, {"distance": self.distances}, self.attributes)


def find_similar(
    predictor: ChunkPredictor, data: SeriesCollection, query_id: Any, count: int, n_jobs: int | None
) -> Similar:
    """Find the ``count`` series of ``data`` that are nearest to the series ``query_id``."""
    query_row = find_series_index(data, query_id)
    query = predictor.transform_chunk(np.asarray(data.values[query_row : query_row + 1]), query_row)
    if np.isnan(query).any():
        raise InputError(
            f"The series {query_id!r} has too little data to be compared. Name another."
        )
    search = partial(_search_chunk, predictor, query[0], query_row, count)
    matches: _Matches = np.zeros(0, np.int64), np.zeros(0)
    with ThreadPool(n_jobs) as threads:
        merge = partial(_merge_matches, count)
        for chunk_matches in map_chunks(search, data.values, threads, "Comparing", merge):
            matches = merge([matches, chunk_matches])
    rows, distances = matches
    id_table = None if data.id_table is None else data.id_table[rows]
    ids = rows.tolist() if id_table is None else replace(data, id_table=id_table).ids
    attributes = None if data.attributes is None else data.attributes[rows]
    return Similar(rows, ids, distances, id_table, attributes)


def _search_chunk(
    predictor: ChunkPredictor,
    query: Float32Array,
    query_row: int,
    count: int,
    chunk: NDArray[Any],
    start: int,
) -> _Matches:
    features = predictor.transform_chunk(chunk, start)
    distances = np.linalg.norm(features - query.astype(np.float64), axis=1)
    rows = start + np.arange(len(chunk))
    mask = (rows != query_row) & ~np.isnan(distances)
    return _merge_matches(count, [(rows[mask], distances[mask])])


def _merge_matches(count: int, parts: list[_Matches]) -> _Matches:
    """The parts are in input order, so ties go to the earlier series."""
    rows, distances = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(distances, kind="stable")[:count]
    return rows[order], distances[order]
