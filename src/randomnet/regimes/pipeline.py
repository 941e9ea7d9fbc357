"""From recordings to a fitted model of their regimes, and from a model to segments."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from randomnet.compute.parallel import ThreadPool, limit_blas_threads, make_slices
from randomnet.errors import InputError, Parameter
from randomnet.regimes.fitting import fit_segmenter
from randomnet.regimes.inputs import Recordings
from randomnet.regimes.model import MAX_WINDOW, SegmentArrays, Segmenter
from randomnet.regimes.recordings import (
    Recording,
    concatenate_recordings,
    fit_recording_scaling,
    select_covered_channels,
)
from randomnet.regimes.tuning import MIN_WINDOW
from randomnet.series.collection import Axes
from randomnet.series.matching import check_step
from randomnet.series.time_axis import TimeAxis
from randomnet.series.windows import count_steps
from randomnet.validation import check_count, make_rng

MAX_REGIMES = 50
# A model stores this many timestamps of its first recording, which suffices to infer the step.
_STORED_STEPS = 256


@dataclass(frozen=True)
class RegimeModel:
    axes: Axes
    segmenter: Segmenter
    channels: tuple[int, ...]  # Those that are used, by their indices when sorted by name.
    parameters: dict[str, Any]  # Of ``Regimes``, without ``n_jobs``.


def fit_regime_model(
    recordings: Recordings,
    n_regimes: int | str = "auto",
    window: int | str = "auto",
    *,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> tuple[RegimeModel, SegmentArrays]:
    """Fit a segmenter, and return it with the segments of the concatenated ``recordings``.

    The parameters are those of :class:`randomnet.Regimes`.
    """
    if n_regimes != "auto":
        check_count('n_regimes, if it is not "auto",', n_regimes, MAX_REGIMES)
    k = None if n_regimes == "auto" else int(n_regimes)
    rng, first = make_rng(random_state), recordings.collections[0]
    axes = Axes(first.channels, first.values.shape[1], _sample_axis(first.axis), first.binning)
    window_steps = None if window == "auto" else _count_window_steps(window, first.axis)

    matched = _match_recordings(recordings, axes)
    channels = select_covered_channels(matched)
    matched = [recording.select_channels(channels) for recording in matched]
    scaling = fit_recording_scaling(matched)
    concatenated = concatenate_recordings(matched, scaling)
    with limit_blas_threads(), ThreadPool(n_jobs, concatenated.values.size) as threads:
        segmenter = fit_segmenter(concatenated, scaling, k, window_steps, rng, threads)
        segments = segmenter.predict_segments(concatenated, threads)
        segmenter, segments = segmenter.sort_regimes_by_size(segments, concatenated)
    parameters = {"n_regimes": n_regimes, "window": window, "random_state": random_state}
    return RegimeModel(axes, segmenter, tuple(channels), parameters), segments


def segment_recordings(
    model: RegimeModel, recordings: Recordings, n_jobs: int | None
) -> SegmentArrays:
    """Return the segments of the concatenated ``recordings`` under a fitted model."""
    matched = [
        recording.select_channels(list(model.channels))
        for recording in _match_recordings(recordings, model.axes)
    ]
    concatenated = model.segmenter.prepare_recordings(matched)
    with limit_blas_threads(), ThreadPool(n_jobs, concatenated.values.size) as threads:
        return model.segmenter.predict_segments(concatenated, threads)


def _sample_axis(axis: TimeAxis) -> TimeAxis:
    """Return the block of timestamps whose median step is nearest to that of ``axis``."""
    blocks = make_slices(axis.n_steps, _STORED_STEPS)[:_STORED_STEPS]
    return min(map(axis.take_steps, blocks), key=lambda block: abs(block.step - axis.step))


def _count_window_steps(window: int | str, axis: TimeAxis) -> int:
    if axis.dates is None and not str(window).isdigit():
        raise InputError(
            t"{Parameter('window', window)} is not a whole number of steps, and the recording has "
            t"no dates or clock times to measure a period by. Give steps: "
            t"{Parameter('window', 200)}."
        )
    n_steps = count_steps(axis, window, Parameter("window"))
    if not MIN_WINDOW <= n_steps <= MAX_WINDOW:
        raise InputError(
            t"{Parameter('window', window)} is {n_steps:,} steps. Give one of "
            t"{MIN_WINDOW} to {MAX_WINDOW:,} steps."
        )
    return n_steps


def _match_recordings(recordings: Recordings, axes: Axes) -> list[Recording]:
    """Check each recording's channels and step against ``axes``, and order its channels."""
    matched, training_axis = [], axes.axis
    for name, data in zip(recordings.ids, recordings.collections, strict=True):
        try:
            order = axes.match_collection(data, allow_any_length=True).channels
            has_times = training_axis.times is not None and data.axis.times is not None
            if has_times and (training_axis.dates is None) == (data.axis.dates is None):
                check_step(training_axis, data.axis)
        except InputError as error:
            if recordings.is_single:
                raise
            raise InputError(t"Recording {name}: {error.message}") from None
        matched.append(Recording(np.asarray(data.values)[0], data.axis, order))
    return matched
