"""Backend-independent chart specifications, which both charts.js and Matplotlib draw."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from randomnet.report.cluster_summaries import ClusterSummaries, Panel, Profile
from randomnet.report.colours import TEXT_COLOUR, get_colour
from randomnet.report.statistics import Array, compute_column_medians, mask_sparse_series
from randomnet.series.formatting import format_numbers, format_range
from randomnet.series.timeline import Timeline

type Role = Literal["outer", "inner", "median", "member", "exemplar", "series"]
# (line width in points, opacity). A width of 0 fills the band between a layer's two rows.
LAYER_STYLES: dict[Role, tuple[float, float]] = {
    "outer": (0, 0.14),
    "inner": (0, 0.24),
    "median": (1.7, 1),
    "member": (0.9, 0.8),
    "exemplar": (0.6, 0.6),
    "series": (1.2, 1),
}
POINT_SIZE = 3.5  # The diameter of a visit, in points.
MAX_CURVE_POINTS = 600
# The ratio of a cluster's top band to its bottom band above which it needs a log scale.
_LOG_SCALE_RATIO = 20
# The ratio of two clusters' top bands above which their shared scale is logarithmic.
_SHARED_LOG_SCALE_RATIO = 10
_MAX_DECADES = 12
_MAX_ANNOTATIONS = 12


class Layer(NamedTuple):
    role: Role
    rows: Array  # (n_lines, n_steps)
    colour: str
    cluster: int = -1  # The cluster number, in a chart that overlays several clusters.

    @property
    def is_sparse(self) -> bool:
        """Whether the rows are visits of single series, which are drawn as points."""
        is_series = self.role in ("member", "exemplar", "series") and self.cluster < 0
        return is_series and bool(mask_sparse_series(self.rows).all())


class Scale(NamedTuple):
    low: float
    high: float
    log_floor: float = 0  # The axis is logarithmic down to this value, or linear if it is 0.


class Annotation(NamedTuple):
    coordinate: float
    value: float
    text: str
    cluster: int  # Selects the colour.


class Chart(NamedTuple):
    title: str
    note: str
    alt_text: str
    timeline: Timeline
    layers: Sequence[Layer]
    scale: Scale
    annotations: Sequence[Annotation] = ()
    highlight: tuple[float, float] | None = None  # An interval of timeline coordinates.
    own_scale: Scale | None = None  # Where ``scale`` is shared with other clusters' charts.


def compute_scale(*arrays: Array, is_log: bool = False) -> Scale:
    """Compute the scale that spans all values. ``is_log`` needs a decade of nonnegative ones."""
    values = np.concatenate([array.ravel() for array in arrays])
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if np.isnan(low):
        return Scale(0, 1)
    floor = max(values[values > 0].min(initial=high), high / 10**_MAX_DECADES) if is_log else high
    return Scale(low, high, float(floor) if low >= 0 and high >= 10 * floor else 0)


def describe_extrema(values: Array, timeline: Timeline) -> str:
    """Return a predicate such as "is lowest at 03:00 (0.4) and highest at 19:00 (2.1)"."""
    if np.isnan(values).all():
        return "has no values"
    min_step, max_step = int(np.nanargmin(values)), int(np.nanargmax(values))
    low, high = format_numbers(values[min_step], values[max_step])
    if min_step == max_step:
        return f"stays at {low}"
    min_time, max_time = timeline.format_step(min_step), timeline.format_step(max_step)
    return f"is lowest at {min_time} ({low}) and highest at {max_time} ({high})"


def build_cluster_charts(summaries: ClusterSummaries, panel: Panel) -> tuple[list[Chart], Chart]:
    """Build the charts of one panel.

    Parameters
    ----------
    summaries : ClusterSummaries
    panel : Panel

    Returns
    -------
    charts : list of Chart
        Each cluster's quantile bands, on a shared scale.
    overlay : Chart
        The medians of all clusters.
    """
    profiles = [summaries.compute_profile(index, panel) for index in range(summaries.n_clusters)]
    extents = [_get_drawn_values(profile) for profile in profiles]
    is_log = panel.units == "values" and _requires_log_scale(profiles)
    scales = [compute_scale(values, is_log=is_log) for values in extents]
    lows, highs, _ = np.array(scales).T
    is_disparate = lows.min() > 0 and highs.max() > _SHARED_LOG_SCALE_RATIO * highs.min()
    is_log |= panel.units == "values" and bool(is_disparate)
    shared_scale = compute_scale(*extents, is_log=is_log)
    charts = [
        build_profile_chart(summaries, panel, cluster, profile, shared_scale)._replace(
            own_scale=scale
        )
        for cluster, (profile, scale) in enumerate(zip(profiles, scales, strict=True))
    ]
    medians = np.array([profile.bands[2] for profile in profiles])
    return charts, _build_overlay_chart(summaries, panel, medians, is_log)


def build_profile_chart(
    summaries: ClusterSummaries, panel: Panel, cluster: int, profile: Profile, scale: Scale
) -> Chart:
    colour, label = get_colour(summaries.cluster_numbers[cluster]), summaries.format_label(cluster)
    bands, timeline = profile.bands, panel.aggregation.timeline
    notes = [summaries.format_units(panel)]
    if profile.members is None:
        layers = [
            Layer("outer", bands[::4], colour),
            Layer("inner", bands[1::2], colour),
            Layer("median", bands[2:3], colour),
        ]
        alt_text = f"The median of {label} {describe_extrema(bands[2], timeline)}."
    else:
        layers = [Layer("member", profile.members, colour)]
        notes.append(f"{len(profile.members)} members")
        alt_text = f"{notes[-1]} of {label}, from {format_range(scale.low, scale.high)}."
    if profile.visits is not None:
        layers.append(Layer("member", profile.visits, colour))
        notes.append(f"observations of {len(profile.visits)} series")
    if profile.exemplar is not None:
        layers.append(Layer("exemplar", profile.exemplar[None], TEXT_COLOUR))
    note = ", ".join(
        filter(None, [*notes, "gaps filled" * profile.is_imputed, "aligned" * profile.is_aligned])
    )
    return Chart(summaries.format_title(panel), note, alt_text, timeline, layers, scale)


def _build_overlay_chart(
    summaries: ClusterSummaries, panel: Panel, medians: Array, is_log: bool
) -> Chart:
    timeline, cluster_numbers = panel.aggregation.timeline, summaries.cluster_numbers
    scale = compute_scale(medians, is_log=is_log)
    role: Role = "median" if medians.size < 1500 else "series"
    layers = [
        Layer(role, medians[[index]], get_colour(cluster), cluster)
        for index, cluster in enumerate(cluster_numbers)
    ]
    # Greedy label placement: maximise the distance from other lines and from earlier labels.
    y = np.log(np.maximum(medians, scale.log_floor)) if scale.log_floor else medians
    y = y / (np.fmax.reduce(y, axis=None) - np.fmin.reduce(y, axis=None) or 1)
    x, annotations = np.linspace(0, 2, medians.shape[1]), []
    label_points: list[tuple[float, float]] = []
    for index in np.argsort(-summaries.cluster_sizes, kind="stable")[:_MAX_ANNOTATIONS]:
        distances = abs(np.delete(y, index, axis=0) - y[index])
        clearance = np.fmin.reduce(distances, axis=0, initial=0.3) + 0.02 * np.minimum(x, 2 - x)
        for label_x, label_y in label_points:
            clearance -= np.maximum(abs(x - label_x), abs(y[index] - label_y)) < 0.14
        if (present := medians[index] == medians[index]).any():
            step, cluster = np.where(present, clearance, -np.inf).argmax(), cluster_numbers[index]
            label_points.append((x[step], y[index, step]))
            coordinate, value = timeline.coordinates[step], medians[index, step]
            annotations.append(Annotation(coordinate, value, str(cluster), cluster))
    alt_text = (
        f"The medians of all {len(medians)} clusters. Each cluster's own plot describes its line."
    )
    note = ", ".join(filter(None, [summaries.format_units(panel), "aligned" * panel.is_aligned]))
    return Chart(
        summaries.format_title(panel), note, alt_text, timeline, layers, scale, annotations
    )


def _get_drawn_values(profile: Profile) -> Array:
    """Return the values that a chart must span. A line is clipped, but a point would be lost."""
    if profile.visits is None:
        return profile.bands
    exemplar = () if profile.exemplar is None else (profile.exemplar,)
    return np.vstack([profile.bands, profile.visits, *exemplar])


def _requires_log_scale(profiles: Sequence[Profile]) -> bool:
    """Whether a linear scale would hide the small members of at least 30% of the clusters."""
    if any((profile.bands < 0).any() for profile in profiles):
        return False
    is_wide = []
    for bands in (profile.bands for profile in profiles):
        bottom = np.fmax(compute_column_medians(bands[0]), bands[bands > 0].min(initial=np.inf))
        is_wide.append(compute_column_medians(bands[-1]) > _LOG_SCALE_RATIO * bottom)
    return bool(np.mean(is_wide) >= 0.3)
