"""Quantile bands and statistics of each cluster, from one sample that the page and plots share."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from randomnet.analysis.alignment import (
    Template,
    Warps,
    apply_warps,
    estimate_warps,
    fit_template,
    is_out_of_step,
)
from randomnet.estimators.result import Result
from randomnet.preprocessing.resampling import stretch_series
from randomnet.report.aggregation import Aggregation, choose_aggregations
from randomnet.report.series_statistics import SeriesStatistics, compute_series_statistics
from randomnet.report.statistics import (
    Array,
    apply_in_blocks,
    compute_column_medians,
    compute_pooled_quantiles,
    compute_row_means,
    impute_by_median_change,
    interpolate_dense_series,
    interpolate_short_gaps,
    mask_sparse_series,
)
from randomnet.report.summary import format_cluster_label
from randomnet.report.validation import resolve_collection
from randomnet.series.formatting import get_channel_name
from randomnet.series.sampling import read_rows, sample_members
from randomnet.series.statistics import (
    compute_moments,
    compute_nanrange,
    compute_quantiles,
    compute_window_starts,
    has_disparate_amplitudes,
    z_normalise,
)
from randomnet.series.timeline import Timeline

MAX_SAMPLE_VALUES = 4_000_000
_MAX_SAMPLE_PER_CLUSTER = 1000
_BAND_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
# A band is drawn at the steps where at least this fraction of the members have a value.
_MIN_PRESENT_FRACTION = 0.2
# A plot's note mentions imputation above this ratio of imputed to observed values.
_IMPUTATION_NOTE_THRESHOLD = 0.02
_MAX_MEMBER_LINES, _MAX_VISITS = 12, 400
_MAX_PANELS, _MAX_PANELS_PER_CLUSTER = 100, 6
# The weight of the movement similarity from which movement panels are plotted.
_MIN_MOVEMENT_WEIGHT = 1 / 3

# Raw values, z-scores of each series, or offsets from the common movement.
type Units = Literal["values", "shape", "movement"]


class Panel(NamedTuple):
    """The specification of a plot that is drawn for every cluster."""

    channel: int
    units: Units
    aggregation: Aggregation
    is_aligned: bool = False  # The members of clusters that are out of step are aligned.


class Profile(NamedTuple):
    """One cluster's curves in one panel."""

    bands: Array  # (len(_BAND_QUANTILES), n_steps)
    exemplar: Array | None
    members: Array | None = None  # Drawn instead of the bands, which then only set the range.
    is_imputed: bool = False
    visits: Array | None = None  # Some sparse members, drawn as points over the bands.
    is_aligned: bool = False


class Alignment(NamedTuple):
    template: Template
    warps: Warps  # Of a cluster's sampled members.


class CommonMovement(NamedTuple):
    """The median of all centred series of a channel."""

    curve: Array
    is_relative: bool  # In logarithms if true, else in standard deviations.

    @classmethod
    def from_series(cls, series: Array) -> CommonMovement:
        is_relative = bool(np.fmin.reduce(series, axis=None) > 0)
        centred = cls(np.zeros(series.shape[1]), is_relative).compute_residuals(series)
        filled = impute_by_median_change(interpolate_short_gaps(centred))
        return cls(compute_column_medians(filled), is_relative)

    def compute_residuals(self, series: Array) -> Array:
        positive = np.where(series > 0, series, np.nan)
        residuals = (np.log(positive) if self.is_relative else z_normalise(series)) - self.curve
        centred: Array = residuals - compute_row_means(residuals)[:, None]
        return centred

    def to_display_units(self, values: Array) -> Array:
        """Convert logarithms to percentages."""
        return 100 * np.expm1(values.clip(max=50)) if self.is_relative else values


class ClusterSummaries:
    """A stratified sample of the series, with cached statistics of it.

    Methods take a cluster's index from 0, and ``cluster_numbers`` maps it to the displayed number.
    ``sample`` has shape (n_sampled, n_channels, n_steps) and is sorted by cluster.

    Parameters
    ----------
    data : array, list of arrays, data frame or SeriesCollection
    result : Result
        With a label for each series, and no empty cluster.
    """

    def __init__(self, data: Any, result: Result) -> None:
        self.data, self.result = resolve_collection(data, result), result
        _, self.n_channels, n_steps = self.data.values.shape
        self.n_clusters, self.cluster_sizes = result.n_clusters, result.sizes
        self.cluster_numbers: list[int] = result.numbers.tolist()
        self.exemplar_rows = list(result.exemplars) or [np.empty(0, int)] * self.n_clusters
        self.timeline = Timeline.from_axis(self.data.axis, result.is_stretched)

        max_rows = MAX_SAMPLE_VALUES // (self.n_channels * n_steps)
        members = sample_members(result.labels, self.n_clusters, max_rows, _MAX_SAMPLE_PER_CLUSTER)
        self.sample_rows = np.concatenate(members)
        self.sample_counts = np.array(list(map(len, members)))
        self.sample_labels = np.repeat(np.arange(self.n_clusters), self.sample_counts)
        stops = self.sample_counts.cumsum()
        self.cluster_slices = list(map(slice, stops - self.sample_counts, stops, strict=True))
        self.sample = self.read_series(self.sample_rows)

        self.aggregations = choose_aggregations(self.sample, self.timeline, result.folding)
        self.full_span = next(view for view in self.aggregations if not view.cycle)
        self.movement_weight = result.weights.get("movement", 0)
        self.shows_movement = self.movement_weight >= _MIN_MOVEMENT_WEIGHT and n_steps > 3
        self.get_aggregated_sample = cache(self._aggregate_sample)
        self.get_statistics = cache(self._compute_statistics)
        self.get_common_movement = cache(self._compute_common_movement)
        self._get_exemplar_curves = cache(self._compute_exemplar_curves)

    def read_series(self, rows: Array) -> Array:
        """Read rows of the data, resampled to one length if the model compared them so."""
        series: Array = read_rows(self.data.values, rows)
        is_stretched = self.timeline.kind == "shares" and len(rows)
        return stretch_series(series, series.shape[2]) if is_stretched else series

    def transform_series(self, panel: Panel, series: Array) -> Array:
        """Apply a panel's aggregation and units to series of shape (n_series, n_steps)."""
        curves = panel.aggregation.aggregate_series(series)
        if panel.units == "movement":
            movement = self.get_common_movement(panel.channel)
            return movement.to_display_units(movement.compute_residuals(curves))
        return (
            _standardise_rows(curves, *compute_moments(series))
            if panel.units == "shape"
            else curves
        )

    def transform_sample(self, panel: Panel, rows: slice = slice(None)) -> Array:
        """Return ``transform_series`` of a slice of the sample, from cached intermediates."""
        if panel.is_aligned:
            curves = panel.aggregation.aggregate_series(self._aligned_sample[rows, panel.channel])
        else:
            curves = self.get_aggregated_sample(panel.channel, panel.aggregation)[rows]
        if panel.units == "movement":
            movement = self.get_common_movement(panel.channel)
            return movement.to_display_units(movement.compute_residuals(curves))
        row_moments = (moment[rows, panel.channel] for moment in self.sample_moments)
        return _standardise_rows(curves, *row_moments) if panel.units == "shape" else curves

    def compute_profile(self, cluster: int, panel: Panel) -> Profile:
        """Compute a cluster's quantile bands, or select members where bands would mislead."""
        members = self.transform_sample(panel, self.cluster_slices[cluster])
        is_cropped = panel.aggregation.crop is not None
        exemplar = None if is_cropped else self._get_exemplar_curves(panel).get(cluster)
        if np.isnan(members).any() and (is_sparse := mask_sparse_series(members)).mean() > 0.5:
            visit_count = np.count_nonzero(members[is_sparse] == members[is_sparse], axis=1).mean()
            count = int(np.clip(_MAX_VISITS // visit_count, 1, 5 * _MAX_MEMBER_LINES))
            visits = members[is_sparse][compute_window_starts(is_sparse.sum(), count)]
            return Profile(
                compute_pooled_quantiles(members, _BAND_QUANTILES), exemplar, visits=visits
            )
        members, is_aligned = (
            interpolate_short_gaps(members),
            panel.is_aligned and cluster in self.alignments,
        )
        counts = np.count_nonzero(members == members, axis=0)
        is_drawn = counts >= max(_MIN_PRESENT_FRACTION * counts.max(), 1)
        n_sparse_steps = np.count_nonzero(counts[is_drawn] < 0.75 * counts.max())
        is_ragged = n_sparse_steps > 0.2 * np.count_nonzero(is_drawn)
        if (
            is_ragged
            and panel.units == "values"
            and has_disparate_amplitudes(compute_nanrange(members), members.shape[1])
        ):
            lines = members[compute_window_starts(len(members), _MAX_MEMBER_LINES)]
            bands = compute_quantiles(lines, np.linspace(0, 1, len(_BAND_QUANTILES)))
            return Profile(bands, exemplar, lines, is_aligned=is_aligned)
        bands = compute_quantiles(impute_by_median_change(members), _BAND_QUANTILES)
        n_imputed = (counts.max() - counts[is_drawn]).sum()
        is_imputed = bool(n_imputed > _IMPUTATION_NOTE_THRESHOLD * counts.sum())
        return Profile(
            np.where(is_drawn, bands, np.nan),
            exemplar,
            None,
            is_imputed and not is_aligned,
            None,
            is_aligned,
        )

    def select_panels(self, max_panels: int | None = None) -> list[Panel]:
        """Select panels round-robin from the channels that best separate the clusters.

        ``max_panels`` defaults to the number that fits on a cluster's card.
        """
        count = max_panels or min(_MAX_PANELS_PER_CLUSTER, max(1, _MAX_PANELS // self.n_clusters))
        is_limited = count < self.n_channels
        channels = self._ranked_channels[:count] if is_limited else range(self.n_channels)
        panels = {channel: self.list_channel_panels(channel) for channel in channels}
        by_rank = sorted(
            (rank, channel) for channel in panels for rank in range(len(panels[channel]))
        )
        selected = sorted((channel, rank) for rank, channel in by_rank[:count])
        return [panels[channel][rank] for channel, rank in selected]

    def align_panels(self, panels: Sequence[Panel]) -> list[Panel]:
        """Return the variants of ``panels`` in which members that are out of step are aligned."""
        return [panel._replace(is_aligned=bool(self.alignments)) for panel in panels]

    def list_channel_panels(self, channel: int) -> list[Panel]:
        units = self.channel_units[channel]
        panels = [Panel(channel, units, aggregation) for aggregation in self.aggregations]
        if self.shows_movement:
            index = 0 if self.movement_weight > 0.5 else 1
            panels.insert(index, Panel(channel, "movement", self.full_span))
        return panels + [Panel(channel, "values", self.full_span)] * (units == "shape")

    def format_label(self, cluster: int) -> str:
        return format_cluster_label(self.result, cluster)

    def format_heading(self, cluster: int) -> str:
        return "C" + self.format_label(cluster)[1:]

    def format_title(self, panel: Panel) -> str:
        view = panel.aggregation.name
        if panel.units == "movement":
            view = "against the common move"
        elif panel.units == "shape" and not panel.aggregation.cycle:
            view = f"shape of the {view}" if view else "shape"
        name = get_channel_name(self.data, panel.channel) or self._default_channel_name
        if panel.channel in self.data.counter_channels:
            name = f"{name} increments" if name else "Increments"
        if name:
            return ": ".join(filter(None, [name, view]))
        return view.capitalize() or "As measured"

    def format_units(self, panel: Panel) -> str:
        if panel.units == "movement" and self.get_common_movement(panel.channel).is_relative:
            return "% above or below"
        return "" if panel.units == "values" else "standardised"

    @cached_property
    def sample_moments(self) -> tuple[Array, Array]:
        """The sample's means and standard deviations, each of shape (n_sampled, n_channels)."""
        stacked = apply_in_blocks(
            lambda block: np.stack(compute_moments(block), axis=1), self.sample
        )
        return stacked[:, 0], stacked[:, 1]

    @cached_property
    def alignments(self) -> dict[int, Alignment]:
        """The alignment of each cluster whose members are out of step."""
        alignments: dict[int, Alignment] = {}
        # Series that move together do so on the same dates, and a representative has no lag.
        if self.shows_movement or self.result.representatives:
            return alignments
        for cluster, rows in enumerate(self.cluster_slices):
            if is_out_of_step(members := self.sample[rows]):
                template = fit_template(members)
                alignments[cluster] = Alignment(template, estimate_warps(members, template))
        return alignments

    @cached_property
    def _aligned_sample(self) -> Array:
        aligned = self.sample.copy()
        for cluster, (template, warps) in self.alignments.items():
            rows = self.cluster_slices[cluster]
            aligned[rows] = apply_warps(aligned[rows], warps, template)
        return aligned

    @cached_property
    def channel_units(self) -> list[Units]:
        """Per channel, "shape" if only shapes were compared or mixed scales would hide them."""
        units: list[Units] = []
        for channel, ranges in enumerate(compute_nanrange(self.sample).T):
            is_mixed_scale = [
                has_disparate_amplitudes(ranges[rows], self.sample.shape[2])
                for rows in self.cluster_slices
            ]
            mixed_fraction = np.average(is_mixed_scale, weights=self.cluster_sizes)
            is_shape = channel in self.result.by_shape or mixed_fraction > 0.5
            units.append("shape" if is_shape else "values")
        return units

    @cached_property
    def _ranked_channels(self) -> list[int]:
        """The channels by descending ratio of between-cluster to total variance."""
        ratios, starts = [], [rows.start for rows in self.cluster_slices]
        for channel, units in enumerate(self.channel_units):
            series = self.transform_sample(Panel(channel, units, self.aggregations[0]))
            centred = np.nan_to_num(series - compute_row_means(series.T))
            centred /= abs(centred).max() or 1
            sums = np.add.reduceat(centred, starts)
            between_variance = (sums**2 / self.sample_counts[:, None]).sum()
            ratios.append(float(between_variance / ((centred**2).sum() or 1)))
        return sorted(range(self.n_channels), key=lambda channel: -ratios[channel])

    @cached_property
    def _default_channel_name(self) -> str:
        """The name of the single column that was split, or the stem of the single input file."""
        ids = self.data.id_table
        is_split = ids is not None and ids.width == 2 and "split" in self.data.binning
        if ids is not None and is_split and ids[:, 0].n_unique() == 1:
            return "" if (name := str(ids[0, 0])).isdigit() else name
        file_name = dict(self.data.reading).get("Input", "")
        match = re.fullmatch(r"([^,]+?)(\.[A-Za-z]\w{0,7})+", file_name)
        return match[1] if match else ""

    @cached_property
    def _top_exemplars(self) -> Array:
        return self.read_series(np.concatenate([rows[:1] for rows in self.exemplar_rows]))

    def _aggregate_sample(self, channel: int, aggregation: Aggregation) -> Array:
        series, aggregate = self.sample[:, channel], aggregation.aggregate_series
        return apply_in_blocks(aggregate, series) if aggregation.name else aggregate(series)

    def _compute_statistics(self, channel: int, aggregation: Aggregation) -> SeriesStatistics:
        series = self.get_aggregated_sample(channel, aggregation)
        return compute_series_statistics(series, aggregation.timeline)

    def _compute_common_movement(self, channel: int) -> CommonMovement:
        return CommonMovement.from_series(self.get_aggregated_sample(channel, self.full_span))

    def _compute_exemplar_curves(self, panel: Panel) -> dict[int, Array]:
        clusters = [cluster for cluster, rows in enumerate(self.exemplar_rows) if len(rows)]
        series = self._top_exemplars.copy()
        for index, cluster in enumerate(clusters):
            if panel.is_aligned and cluster in self.alignments:
                exemplar, template = series[[index]], self.alignments[cluster].template
                series[index] = apply_warps(exemplar, estimate_warps(exemplar, template), template)
        curves = self.transform_series(panel, series[:, panel.channel])
        return dict(zip(clusters, interpolate_dense_series(curves), strict=True))


def _standardise_rows(series: Array, means: Array, deviations: Array) -> Array:
    z_scores: Array = series - means[:, None]
    z_scores /= np.where(deviations > 0, deviations, np.inf)[:, None]
    return z_scores
