"""Correlation of first differences within and between clusters, net of the common movement."""

from typing import NamedTuple

import numpy as np

from randomnet.report.charts import Chart, Layer, compute_scale, describe_extrema
from randomnet.report.cluster_summaries import ClusterSummaries, Panel
from randomnet.report.colours import TEXT_COLOUR
from randomnet.report.facts import Fact
from randomnet.report.statistics import Array, apply_in_blocks
from randomnet.series.statistics import z_normalise
from randomnet.similarity.movement import fit_common_factor

# Differences are clipped to this z-score, so that a jump such as a stock split does not dominate.
_MAX_Z_SCORE = 3
_MIN_CORRELATION_MARGIN = 0.05


class Comovement(NamedTuple):
    channel: int
    # (n_clusters, n_clusters): the mean over pairs of distinct series, or NaN without a pair.
    correlations: Array


def compute_comovement(summaries: ClusterSummaries, channel: int) -> Comovement:
    """Compute the mean correlation of residual differences for each pair of clusters."""
    series = summaries.sample[:, channel]
    is_positive = np.fmin.reduce(series, axis=None) > 0

    def standardise_differences(block: Array) -> Array:
        differences = z_normalise(np.diff(np.log(block) if is_positive else block))
        return z_normalise(differences.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE).astype(np.float32))

    differences = apply_in_blocks(standardise_differences, series)
    residuals = fit_common_factor(np.ascontiguousarray(differences[:, None], np.float32))[0][:, 0]
    norms = np.sqrt(np.einsum("ij,ij->i", residuals, residuals))
    # A smaller norm is rounding error from subtracting the common movement.
    is_nonzero = norms > 1e-3 * residuals.shape[1] ** 0.5
    residuals /= np.where(is_nonzero, norms, np.inf)[:, None]
    slices = summaries.cluster_slices
    sums = np.array([residuals[rows].sum(axis=0, dtype=float) for rows in slices])
    counts = np.add.reduceat(is_nonzero, [rows.start for rows in slices], dtype=int)
    pair_counts = np.outer(counts, counts) - np.diag(counts)
    pair_sums = sums @ sums.T - np.diag(counts)
    return Comovement(channel, pair_sums / np.where(pair_counts, pair_counts, np.nan))


def describe_comovement(
    comovement: Comovement, cluster: int, other_cluster: int, other_label: str
) -> Fact | None:
    """State that the within-cluster correlation exceeds that with ``other_cluster``, if it does."""
    within, across = comovement.correlations[cluster, [cluster, other_cluster]]
    if not within > max(across, 0) + _MIN_CORRELATION_MARGIN:
        return None
    return Fact(
        f"Its members move more with each other than with {other_label}",
        f"beyond the common move, changes correlate at {within:z.2f}, against {across:z.2f}",
    )


def build_common_movement_chart(summaries: ClusterSummaries, channel: int) -> Chart:
    movement, timeline = summaries.get_common_movement(channel), summaries.full_span.timeline
    curve = movement.to_display_units(movement.curve)
    title = summaries.format_title(Panel(channel, "movement", summaries.full_span))
    return Chart(
        title.replace("against the", "the").replace("Against the", "The"),
        "% above or below its usual level" if movement.is_relative else "standardised",
        f"The common move of all series {describe_extrema(curve, timeline)}.",
        timeline,
        [Layer("median", curve[None], TEXT_COLOUR)],
        compute_scale(curve),
    )
