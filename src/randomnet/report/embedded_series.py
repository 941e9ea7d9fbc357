"""The individual series that the page embeds: their curves and nearest neighbours."""

from collections.abc import Sequence

import numpy as np

from randomnet.estimators.result import Result
from randomnet.neighbours.search import find_nearest, pack_references
from randomnet.preprocessing.resampling import stretch_series
from randomnet.report.cluster_summaries import ClusterSummaries, Panel
from randomnet.report.embedding import compute_row_features, iter_row_chunks
from randomnet.report.payload import JsonObject, PayloadBuilder
from randomnet.report.statistics import (
    VALUES_PER_BLOCK,
    Array,
    decimate_series,
    interpolate_dense_series,
    mask_sparse_series,
)
from randomnet.series.sampling import sample_members
from randomnet.series.statistics import compute_moments

MAX_CURVE_BYTES, _MAX_METADATA_BYTES = 4_000_000, 3_000_000
# A larger collection is sampled, within the two limits below.
_MAX_UNSAMPLED_VALUES = 40_000_000
_MAX_SAMPLE_VALUES, _MAX_SAMPLE_ROWS = 8_000_000, 10_000
_NO_NEIGHBOUR = 2**16 - 1
_CURVE_RESOLUTIONS = (600, 300, 150, 100)
_N_NEIGHBOURS, _MAX_DISTANCE_COUNT = 5, 150_000_000


class EmbeddedSeries:
    """The rows whose curves fit in the page, with their features.

    Parameters
    ----------
    summaries : ClusterSummaries
    log_floors : dict of Panel to float
        The viewer's panels, each with its ``Scale.log_floor``.
    required_rows : array of int
        Rows that the page links to, which are embedded whatever the size limit.
    """

    def __init__(
        self, summaries: ClusterSummaries, log_floors: dict[Panel, float], required_rows: Array
    ) -> None:
        self.summaries = summaries
        self.log_floors: dict[Panel, float] = {}  # By source panel.
        for panel, log_floor in log_floors.items():
            source = get_source_panel(panel)
            self.log_floors[source] = max(log_floor, self.log_floors.get(source, 0))
        self.rows, self.n_points = self._select_rows(required_rows)
        self.is_labelled = summaries.result.labels[self.rows] >= 0
        self.labelled_rows = self.rows[self.is_labelled]
        self.features = compute_row_features(summaries.data, summaries.result, self.labelled_rows)
        n_labelled = len(self.labelled_rows)
        self.n_neighbour_candidates = min(n_labelled, _MAX_DISTANCE_COUNT // n_labelled)

    def add_to_payload(self, payload: PayloadBuilder) -> JsonObject:
        """Add the arrays that viewer.js reads. ``curves`` is in the order of ``log_floors``."""
        channels = sorted({panel.channel for panel in self.log_floors})
        chunks = iter_row_chunks(self.summaries.data, self.rows, 2 * VALUES_PER_BLOCK)
        reduced = [self._reduce_chunk(chunk, channels) for chunk in chunks]
        counts, row_moments, is_sparse, *curves = map(np.concatenate, zip(*reduced, strict=True))
        return {
            "counts": payload.add_array(counts.astype(np.uint32)),
            "moments": {
                channel: payload.add_float_pairs(row_moments[:, index])
                for index, channel in enumerate(channels)
            },
            "curves": [
                payload.add_curves(rows, log_floor, 2 if log_floor else 1)
                for rows, log_floor in zip(curves, self.log_floors.values(), strict=True)
            ],
            "isSparse": [payload.add_array(flags.astype(np.uint8)) for flags in is_sparse.T],
            "neighbours": payload.add_array(self._find_neighbours()),
        }

    def _select_rows(self, required_rows: Array) -> tuple[Array, int]:
        """Return the rows and the points per curve: all rows if they fit, else a sample."""
        data, result = self.summaries.data, self.summaries.result
        n_series, n_channels, n_steps = data.values.shape
        row_size = n_channels * n_steps
        # An embedded series is also in the member table, with its id and attributes.
        tables = data.id_table, data.attributes
        metadata_bytes = sum(table.estimated_size() for table in tables if table is not None) + 1
        if (
            n_series < _NO_NEIGHBOUR
            and n_series * row_size <= _MAX_UNSAMPLED_VALUES
            and metadata_bytes <= _MAX_METADATA_BYTES
        ):
            for n_points in _CURVE_RESOLUTIONS:
                if n_series * self._count_row_bytes(n_points) <= MAX_CURVE_BYTES:
                    return np.arange(n_series), n_points
        for n_points in _CURVE_RESOLUTIONS[1:]:
            if len(required_rows) * self._count_row_bytes(n_points) < MAX_CURVE_BYTES / 2:
                break
        capacity = min(
            MAX_CURVE_BYTES // self._count_row_bytes(n_points),
            _MAX_SAMPLE_VALUES // row_size,
            _MAX_SAMPLE_ROWS,
            int(n_series * _MAX_METADATA_BYTES / metadata_bytes),
        )
        max_outliers = max(capacity - len(required_rows), 0) // 2
        rows = np.union1d(required_rows, rank_outliers(result)[:max_outliers])
        if capacity - len(rows) >= 4 * result.n_clusters:
            members = sample_members(result.labels, result.n_clusters, capacity - len(rows))
            rows = np.union1d(rows, np.concatenate(members))
        return rows, n_points

    def _count_row_bytes(self, n_points: int) -> int:
        curve_bytes = sum(
            9 + min(len(panel.aggregation.timeline.coordinates), n_points) * (2 if log_floor else 1)
            for panel, log_floor in self.log_floors.items()
        )
        moment_bytes = 8 * len({panel.channel for panel in self.log_floors})
        return curve_bytes + moment_bytes + 4 + 2 * _N_NEIGHBOURS

    def _reduce_chunk(self, values: Array, channels: Sequence[int]) -> list[Array]:
        """Return the rows' value counts and moments, and their sparsity and curves by panel."""
        counts = np.count_nonzero(values == values, axis=(1, 2))
        if self.summaries.timeline.kind == "shares":
            values = stretch_series(values, values.shape[2])
        channel_moments = [
            np.column_stack(compute_moments(values[:, channel])) for channel in channels
        ]
        flags, decimated = [], []
        for panel in self.log_floors:
            curves = self.summaries.transform_series(panel, values[:, panel.channel])
            flags.append(mask_sparse_series(curves))
            decimated.append(decimate_series(interpolate_dense_series(curves), self.n_points))
        return [counts, np.stack(channel_moments, axis=1), np.column_stack(flags), *decimated]

    def _find_neighbours(self) -> Array:
        """Return each row's neighbours as indices into ``rows``, padded with ``_NO_NEIGHBOUR``."""
        features = np.ascontiguousarray(self.features, np.float32)
        permutation = np.random.default_rng(0).permutation(len(features))
        candidates = np.sort(permutation[: self.n_neighbour_candidates])
        count = min(_N_NEIGHBOURS + 1, len(candidates))
        indices = candidates[
            find_nearest(features, pack_references(features[candidates]), count)[0]
        ]
        is_self = indices == np.arange(len(indices))[:, None]
        indices = np.take_along_axis(indices, np.argsort(is_self, axis=1, kind="stable"), 1)[:, :-1]
        neighbours = np.full((len(self.rows), _N_NEIGHBOURS), _NO_NEIGHBOUR, np.uint16)
        neighbours[self.is_labelled, : count - 1] = np.flatnonzero(self.is_labelled)[indices]
        return neighbours


def get_source_panel(panel: Panel) -> Panel:
    """Return the panel whose curves are stored. viewer.js derives z-scores from raw values."""
    return panel._replace(units="values") if panel.units == "shape" else panel


def rank_outliers(result: Result) -> Array:
    """Return the rows of the outliers by descending outlier score."""
    if (scores := result.scores) is None:
        return np.empty(0, int)
    rows: Array = scores.explanations["row"]
    return rows[np.argsort(-scores.outlier_score[rows], kind="stable")]
