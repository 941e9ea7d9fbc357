"""The trajectory views: they compare curves that a mixed model estimates from few observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array
from randomnet.errors import InputError
from randomnet.features.components import StepComponents, fit_step_components
from randomnet.features.mixed_model import CurveEstimates, MixedModel
from randomnet.preprocessing.preprocessor import Matching
from randomnet.series.statistics import count_values
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import EncodedSeries, FittedEncoder
from randomnet.similarity.timing import TIMING_NORM_SATURATION

# The curve; the curve minus its mean; that at unit amplitude; the amplitude and the scatter.
TRAJECTORY_VIEWS = ("trajectory", "course", "course_shape", "spread")


@dataclass(frozen=True)
class TrajectoryEncoder:
    model: MixedModel
    axis: TimeAxis  # Of the training series.
    view: str  # One of TRAJECTORY_VIEWS.
    amplitudes: Float64Array  # (n_channels,): the typical deviation of a curve from its mean.
    components: StepComponents
    min_values: int
    are_visits: bool  # New series keep their own times, rather than being matched to ``axis``.

    @property
    def by_shape(self) -> BoolArray:
        return np.full(len(self.amplitudes), self.view == "course_shape")

    @property
    def matching(self) -> Matching:
        return Matching.OWN_TIMES if self.are_visits else Matching.STEPS

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        times, knots = self._get_times(axis), self.model.knots
        # The model knows nothing of times more than half an interval beyond its knots.
        margins = np.diff(knots)[[0, -1]] / 2
        is_inside = (times >= knots[0] - margins[0]) & (times <= knots[-1] + margins[1])
        if not is_inside.any():
            raise InputError(
                "All times of the data lie outside those that the model was fitted on. To count "
                'from each first visit, read the training data and this with align="start".'
            )
        values = values[..., is_inside]
        estimates = self.model.estimate_curves(values, times[is_inside])
        features = self.components.transform(_extract_view(estimates, self.view, self.amplitudes))
        return EncodedSeries(features, count_values(values == values) >= self.min_values)

    def _get_times(self, axis: TimeAxis) -> NDArray[Any]:
        training = self.axis
        if axis.times is None and axis.n_steps == training.n_steps:
            return training.coordinates
        kinds = [
            (item.times is None, item.dates is None, item.is_dated) for item in (axis, training)
        ]
        if kinds[0] != kinds[1]:
            raise InputError(
                "The model compares series at their own times, and the data has another kind of "
                "times than the training data. Read it with read(..., **model.reading_options)."
            )
        return axis.coordinates


def fit_trajectory(
    model: MixedModel,
    estimates: CurveEstimates,
    axis: TimeAxis,
    view: str,
    min_values: int,
    are_visits: bool,
    rng: np.random.Generator,
) -> FittedEncoder:
    """Fit principal components on one view of the landmarks' ``estimates`` under ``model``."""
    amplitudes = estimates.curves.std(axis=2).mean(axis=0) + 1e-6
    rows = _extract_view(estimates, view, amplitudes)
    components = fit_step_components(rows, TIMING_NORM_SATURATION, rng)
    encoder = TrajectoryEncoder(model, axis, view, amplitudes, components, min_values, are_visits)
    features = components.transform(rows)
    curves = estimates.curves.astype(np.float32)
    return FittedEncoder(encoder, features, curves, (features.shape[1],))


def _extract_view(estimates: CurveEstimates, view: str, amplitudes: Float64Array) -> Float32Array:
    curves = estimates.curves
    if view != "trajectory":
        curves = (curves - curves.mean(axis=2, keepdims=True)) / amplitudes[:, None]
        sizes = curves.std(axis=2) + 0.1
        if view == "course_shape":
            curves /= sizes[..., None]
        elif view == "spread":
            curves = np.stack([np.log(sizes), estimates.log_scatter / 2], axis=2)
    return curves.astype(np.float32)
