"""The pattern similarity: compares local shapes and textures, largely regardless of their time.

Each of several feature extractors, mostly untrained networks, gives one view of the series.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array
from randomnet.compute.blocks import check_kernel_inputs, from_blocks
from randomnet.compute.parallel import ThreadPool, make_slices
from randomnet.features.components import Components, fit_components
from randomnet.features.deep import Branches, compute_depth, draw_branches
from randomnet.features.dilated import DilatedFilters, compute_margin, draw_filters
from randomnet.features.signals import (
    PADDING,
    Signal,
    compute_differences,
    compute_distribution,
    compute_paa,
    compute_spectrum,
    estimate_noise_fraction,
    make_signal,
)
from randomnet.preprocessing.preprocessor import Matching, Preprocessor
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import EncodedSeries, FittedEncoder

# Networks grow with the square root of the number of channels, up to this factor.
MAX_CHANNEL_FACTOR = 6
MAX_BRANCH_DEPTH = 11
# Series with more steps than this get smaller networks, down to this fraction: each feature is
# then a mean over more steps, so fewer features carry as much information.
FULL_SIZE_MAX_STEPS = 200
MIN_SIZE_FRACTION = 0.6
# Changes are divided by this multiple of their mean magnitude, for a standard deviation near 1.
CHANGE_SCALE = 1.3
# Noise degrades the networks' features but averages out of window means. So the weight of the
# piecewise aggregate, against 1 for other views, is the first plus the second times the noise
# fraction.
PAA_BASE_WEIGHT = 0.2
PAA_NOISE_WEIGHT = 1.5
# Features are extracted in batches of this many values, which bounds temporary arrays.
BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class PiecewiseAggregate:
    """The piecewise aggregate approximation (PAA): the signal's mean in each window."""

    n_windows: int

    def transform(self, signal: Signal) -> Float32Array:
        return compute_paa(signal, self.n_windows)


@dataclass(frozen=True)
class Spectrum:
    """The signal's amplitude in each frequency band."""

    n_bands: int
    padded: bool = False

    def transform(self, signal: Signal) -> Float32Array:
        return compute_spectrum(signal, self.n_bands, self.padded)


@dataclass(frozen=True)
class Quantiles:
    """The distribution of the signal's values and of its differences."""

    n_quantiles: int

    def transform(self, signal: Signal) -> Float32Array:
        return compute_distribution(signal, self.n_quantiles)


type FeatureExtractor = Branches | DilatedFilters | PiecewiseAggregate | Quantiles | Spectrum


class ViewSpec(NamedTuple):
    extractor_type: type[FeatureExtractor]
    on_changes: bool  # Whether the input is the first differences rather than the values.
    size: int  # The number of filters, branches, bands or windows.
    n_windows: int = 1  # The number of pooling windows of dilated filters.


# The extractors of each view. Only VALUE_SPECS get series with their offsets and amplitudes.
SHAPE_SPECS = (
    ViewSpec(DilatedFilters, on_changes=False, size=24),
    ViewSpec(DilatedFilters, on_changes=False, size=12, n_windows=4),
)
VALUE_SPECS = (
    *SHAPE_SPECS,
    ViewSpec(PiecewiseAggregate, on_changes=False, size=24),
    ViewSpec(Branches, on_changes=False, size=6),
)
STATISTIC_SPECS = (
    ViewSpec(Quantiles, on_changes=False, size=16),
    ViewSpec(Spectrum, on_changes=True, size=64),
)
TEXTURE_SPECS = (
    ViewSpec(DilatedFilters, on_changes=True, size=24),
    ViewSpec(Branches, on_changes=True, size=6),
    ViewSpec(Spectrum, on_changes=False, size=64),
)


@dataclass(frozen=True)
class View:
    extractor: FeatureExtractor
    on_changes: bool
    components: Components
    weight: float


@dataclass(frozen=True)
class PatternEncoder:
    """Concatenates the principal component scores of all views."""

    preprocessor: Preprocessor
    views: tuple[View, ...]
    margin: int  # The zero padding that the networks need at each end of a series.
    change_scale: float

    @property
    def by_shape(self) -> BoolArray:
        return self.preprocessor.scaling.by_series

    @property
    def matching(self) -> Matching:
        return self.preprocessor.matching

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        series, _, usable = self.preprocessor.transform(values)
        check_kernel_inputs(self.margin >= PADDING)
        value_signal = make_signal(series, self.margin)
        signals = [value_signal]
        if any(view.on_changes for view in self.views):
            signals.append(compute_differences(value_signal, self.change_scale))
        scores = [
            view.components.transform(
                view.extractor.transform(signals[view.on_changes]), view.weight
            )
            for view in self.views
        ]
        return EncodedSeries(from_blocks(np.concatenate(scores, axis=1), len(series)), usable)


def fit_pattern(
    preprocessor: Preprocessor,
    series: Float32Array,
    rng: np.random.Generator,
    threads: ThreadPool,
    view_specs: Sequence[ViewSpec],
) -> FittedEncoder:
    """Draw random convolutional feature extractors, and fit principal components for each view.

    Parameters
    ----------
    preprocessor : Preprocessor
    series : array of shape (n_landmarks, n_channels, n_steps)
        The landmarks in random order, transformed by ``preprocessor``.
    rng : numpy.random.Generator
        Each view gets a child generator, so the result does not depend on ``threads``.
    threads : Threads
    view_specs : sequence of ViewSpec

    Returns
    -------
    FittedEncoder
    """
    margin = compute_margin(series.shape[2])
    value_signal = make_signal(series, margin)
    signals = [value_signal]
    if any(spec.on_changes for spec in view_specs):
        signals.append(compute_differences(value_signal, CHANGE_SCALE))
    tasks = [
        (spec, signals[spec.on_changes], series, view_rng)
        for spec, view_rng in zip(view_specs, rng.spawn(len(view_specs)), strict=True)
    ]
    views, scores = zip(*threads.imap(lambda task: _fit_view(*task), tasks), strict=True)
    return FittedEncoder(
        PatternEncoder(preprocessor, views, margin, CHANGE_SCALE),
        from_blocks(np.concatenate(scores, axis=1), len(series)),
        series,
        tuple(view_scores.shape[1] for view_scores in scores),
    )


def _fit_view(
    spec: ViewSpec, signal: Signal, series: Float32Array, rng: np.random.Generator
) -> tuple[View, Float32Array]:
    """Return the fitted view, and the scores of ``series`` in block layout."""
    n_series, weight = len(series), 1.0
    length_factor = max(min(FULL_SIZE_MAX_STEPS / signal.length, 1) ** 0.5, MIN_SIZE_FRACTION)
    size = round(spec.size * min(signal.n_channels**0.5, MAX_CHANNEL_FACTOR) * length_factor)
    extractor: FeatureExtractor
    if spec.extractor_type is DilatedFilters:
        extractor = draw_filters(size, spec.n_windows, signal, n_series, rng)
    elif spec.extractor_type is Branches:
        depth = min(compute_depth(signal.length), MAX_BRANCH_DEPTH)
        channels_per_branch = max(2, -(-signal.n_channels // size))
        extractor = draw_branches(size, signal.n_channels, depth, rng, channels_per_branch)
    elif spec.extractor_type is Spectrum:
        extractor = Spectrum(spec.size, padded=True)
    elif spec.extractor_type is Quantiles:
        extractor = Quantiles(spec.size)
    else:
        extractor = PiecewiseAggregate(spec.size)
        weight = PAA_BASE_WEIGHT + PAA_NOISE_WEIGHT * estimate_noise_fraction(series)

    block_slices = make_slices(len(signal.blocks), max(1, BATCH_VALUES // signal.blocks[0].size))
    batches = [
        extractor.transform(signal._replace(blocks=signal.blocks[block_slice]))
        for block_slice in block_slices
    ]
    features = np.concatenate(batches) if len(batches) > 1 else batches[0]
    components = fit_components(features, n_series, spec.extractor_type is Branches, rng)
    return View(extractor, spec.on_changes, components, weight), components.transform(
        features, weight
    )
