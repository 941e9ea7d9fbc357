"""The trained LSTM's input: overlapping patches of each series' values and slopes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from randomnet._typing import BoolArray, Float32Array
from randomnet.compute.blocks import check_kernel_inputs
from randomnet.preprocessing.preprocessor import PreprocessedSeries
from randomnet.series.statistics import compute_window_means

# The maximum number of LSTM steps, for a series of any length.
MAX_STEPS = 64
# A patch spans STRIDES_PER_PATCH strides, and at least MIN_PATCH_LENGTH values.
STRIDES_PER_PATCH = 4
MIN_PATCH_LENGTH = 8
# With many channels the overlap is reduced, to limit a patch's values over all channels.
MAX_PATCH_VALUES = 256
# Series beyond this length or this value count are downsampled, which bounds the weight count.
MAX_SERIES_LENGTH = 2048
MAX_SERIES_VALUES = 16_384
# Slopes are clipped to this many deviations.
MAX_SLOPE = 5.0


class Patches(NamedTuple):
    """Overlapping patches, stored without duplication."""

    values: Float32Array  # (n_series, n_values): for each time, every channel's value and slope.
    step_mask: Float32Array  # (n_series, n_steps): 1 if the step adds an observed value, else 0.
    width: int  # The number of values in a patch.
    hop: int  # The number of values between the starts of consecutive patches.

    @property
    def sequences(self) -> Float32Array:
        """A view of shape (n_series, n_steps, width)."""
        return sliding_window_view(self.values, self.width, axis=1)[:, :: self.hop]


@dataclass(frozen=True)
class PatchExtractor:
    """Downsamples series by block means, then extracts a patch every ``stride`` values."""

    downsample_factor: int
    stride: int
    slope_gains: Float32Array  # (n_channels,)
    patch_length: int
    max_slope: float

    def extract_patches(self, preprocessed: PreprocessedSeries) -> Patches:
        n_series, n_channels, length = preprocessed.series.shape
        check_kernel_inputs(
            0 < self.downsample_factor * self.stride <= length and self.downsample_factor > 0
        )
        check_kernel_inputs(
            self.slope_gains.shape == (n_channels,) and self.patch_length >= self.stride
        )
        values = compute_block_means(preprocessed.series, self.downsample_factor)
        slopes = (np.diff(values) * self.slope_gains[:, None]).clip(-self.max_slope, self.max_slope)
        starts = np.arange(0, length, self.downsample_factor * self.stride)
        step_mask = np.logical_or.reduceat(preprocessed.observed.any(axis=1), starts, axis=1)
        # Left padding makes each step's patch end with the values that the step adds.
        padding = self.patch_length - self.stride
        end = padding + values.shape[2]
        shape = (n_series, padding + len(starts) * self.stride, 2, n_channels)
        interleaved = np.zeros(shape, np.float32)
        interleaved[:, padding:end, 0] = values.transpose(0, 2, 1)
        interleaved[:, padding + 1 : end, 1] = slopes.transpose(0, 2, 1)
        return Patches(
            interleaved.reshape(n_series, -1),
            step_mask.astype(np.float32),
            width=self.patch_length * 2 * n_channels,
            hop=self.stride * 2 * n_channels,
        )


def fit_patch_extractor(preprocessed: PreprocessedSeries) -> PatchExtractor:
    """Derive the patch geometry from the series' shape, and scale the slopes to unit RMS."""
    _, n_channels, length = preprocessed.series.shape
    max_length = min(MAX_SERIES_LENGTH, max(MAX_SERIES_VALUES // n_channels, MAX_STEPS))
    factor = -(-length // max_length)
    values = compute_block_means(preprocessed.series, factor)
    is_observed = compute_block_means(preprocessed.observed, factor) > 0
    has_slope = is_observed[..., 1:] & is_observed[..., :-1]
    sum_of_squares = np.square(np.diff(values) * has_slope).sum(axis=(0, 2), dtype=np.float64)
    deviations = np.sqrt(sum_of_squares / np.maximum(has_slope.sum(axis=(0, 2)), 1))
    gains = 1 / np.where(deviations > 1e-6, deviations, np.inf)
    stride = -(-values.shape[2] // MAX_STEPS)
    patch_length = max(STRIDES_PER_PATCH * stride, MIN_PATCH_LENGTH)
    patch_length = max(min(patch_length, MAX_PATCH_VALUES // n_channels), stride)
    return PatchExtractor(factor, stride, gains.astype(np.float32), patch_length, MAX_SLOPE)


def compute_block_means(values: Float32Array | BoolArray, block_size: int) -> Float32Array:
    """Return the mean of each block along the last axis. The last block may be shorter."""
    if block_size == 1:
        return values.astype(np.float32, copy=False)
    starts = np.arange(0, values.shape[-1], block_size)
    return compute_window_means(values, starts, dtype=np.float32, has_gaps=False)
