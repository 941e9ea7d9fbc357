"""Transforms of series that have no fitted state: differences, spectra, window means, z-scores.

The random networks take a ``Signal``, which is laid out for SIMD. The similarities that compare
series step by step take arrays of shape (n_series, n_channels, n_steps).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array
from randomnet.compute.blocks import (
    allocate_aligned,
    check_kernel_inputs,
    to_blocks,
    to_float_array,
)
from randomnet.compute.jit import kernel, reduction, subkernel
from randomnet.compute.simd import LANES, broadcast_vector, load, simd_max, simd_sqrt, store
from randomnet.series.statistics import compute_window_starts

# A convolution layer reads one step of zeros before its input, and this many extra steps in total.
PADDING = 6
# Scaled series vary by about 1, so anything below this is float32 rounding error.
NOISE_FLOOR = np.float32(1e-5)
_MAX_SORTED_STEPS = 512


class Signal(NamedTuple):
    """A batch of series in SIMD blocks, with ``margin`` extra steps at each end."""

    blocks: Float32Array  # (n_blocks, length + 2 * margin, n_channels, LANES)
    margin: int
    length: int
    n_channels: int

    @property
    def unpadded(self) -> Float32Array:
        return self.blocks[:, self.margin : self.margin + self.length]


def make_signal(series: Float32Array, margin: int = PADDING, pad: bool = True) -> Signal:
    """Lay out ``series`` of shape (n_series, n_channels, n_steps) in blocks.

    The margins are zeros if ``pad`` is true, and otherwise the first and last steps of ``series``.
    """
    n_series, n_channels, n_steps = series.shape
    rows = series.transpose(0, 2, 1).reshape(n_series, n_steps * n_channels)
    blocks = to_blocks(rows, LANES, margin * n_channels if pad else 0)
    blocks = blocks.reshape(len(blocks), -1, n_channels, LANES)
    return Signal(blocks, margin, blocks.shape[1] - 2 * margin, n_channels)


def compute_differences(signal: Signal, scale: float) -> Signal:
    """Return first differences, divided by ``scale`` times their mean magnitude in each series."""
    blocks, margin, length, n_channels = signal
    output_length = length - (length > 1)
    differences = allocate_aligned(len(blocks), output_length + 2 * margin, n_channels, LANES)
    differences[:, : margin + 1] = differences[:, -margin:] = 0
    _scale_differences(blocks, margin, length - 1, float(scale), differences)
    return Signal(differences, margin, output_length, n_channels)


def compute_paa(signal: Signal, n_windows: int) -> Float32Array:
    """Return the piecewise aggregate approximation (PAA), as blocks of at most ``n_windows`` means
    for each channel."""
    means = allocate_aligned(
        len(signal.blocks), min(n_windows, signal.length), signal.n_channels, LANES
    )
    _pool_windows(signal.blocks, signal.margin, signal.length, means)
    return means.reshape(len(means), -1, LANES)


def compute_distribution(signal: Signal, n_quantiles: int) -> Float32Array:
    """Return blocks of the quantiles of each series' values, and of its normalised differences."""
    stride = -(-signal.length // _MAX_SORTED_STEPS)
    values = signal.unpadded
    differences = values[:, 1::stride] - values[:, :-1:stride] if signal.length > 1 else values * 0
    differences /= abs(differences).mean(axis=1, keepdims=True) + NOISE_FLOOR
    quantiles = allocate_aligned(len(values), 2, n_quantiles, signal.n_channels, LANES)
    for index, sample in enumerate((values[:, ::stride], differences)):
        ranks = (2 * np.arange(n_quantiles) + 1) * sample.shape[1] // (2 * n_quantiles)
        quantiles[:, index] = np.sort(sample, axis=1)[:, ranks]
    return quantiles.reshape(len(values), -1, LANES)


def compute_spectrum(signal: Signal, n_bands: int, padded: bool = True) -> Float32Array:
    """Return blocks of the square root of each z-normalised series' amplitude in ``n_bands`` bands.

    If ``padded`` is true, the series are zero-padded to a fast FFT length.
    """
    normalised = allocate_aligned(len(signal.blocks), signal.length, signal.n_channels, LANES)
    _standardise_blocks(signal.blocks, signal.margin, normalised)
    fft_length = find_fast_fft_length(signal.length) if padded else None
    # Real and imaginary parts alternate along the last axis.
    parts = compute_rfft(normalised, fft_length, axis=1).view(np.float32)
    first_bin = min(1, signal.length - 1)
    n_bins = parts.shape[1] - first_bin
    bands = allocate_aligned(len(parts), min(n_bands, n_bins), *parts.shape[2:])
    _pool_windows(np.square(parts, out=parts), first_bin, n_bins, bands)
    power = (bands[..., ::2] + bands[..., 1::2]).reshape(len(bands), -1, LANES)
    np.sqrt(np.sqrt(power, out=power), out=power)
    return power


def compute_rfft(
    values: Float32Array, length: int | None = None, axis: int = -1
) -> NDArray[np.complex64]:
    """Return the real FFT divided by its length. Without that norm, NumPy computes in float64."""
    return np.asarray(np.fft.rfft(values, length, axis, norm="forward"), np.complex64)


def find_fast_fft_length(min_length: int) -> int:
    """Return a length of at least ``min_length`` that has only small prime factors."""
    odd_factors = (1, 3, 5, 9, 15, 25, 27, 45)
    return min(factor << (-(-min_length // factor) - 1).bit_length() for factor in odd_factors)


def estimate_noise_fraction(series: Float32Array) -> float:
    """Return 1 minus the lag-1 autocorrelation of the residuals from the mean series, at most 1.

    It is 0 for smooth series and 1 for white noise.
    """
    sample = series[: max(16, 100_000 // series[0].size)]
    residuals = (sample - sample.mean(axis=0)).reshape(-1, series.shape[2])
    residuals -= residuals.mean(axis=1, keepdims=True)
    differences = residuals[:, 1:] - residuals[:, :-1]
    ratio = np.vdot(differences, differences) / (2 * np.vdot(residuals, residuals) + 1e-12)
    return min(1.0, float(ratio))


def downsample_mean(series: NDArray[Any], n_steps: int) -> NDArray[Any]:
    """Average series that are longer than ``n_steps`` over that many windows, ignoring NaN."""
    length = series.shape[2]
    if length <= n_steps:
        return series
    series = to_float_array(series)
    means = np.empty((*series.shape[:2], n_steps), series.dtype)
    ends = np.append(compute_window_starts(length, n_steps)[1:], length).astype(np.uint64)
    _downsample_rows(series.reshape(-1, length), ends, means.reshape(-1, n_steps))
    return means


def standardise_series(series: Float32Array, limit: float) -> Float32Array:
    """Return a z-normalised copy, clipped to ``limit``. ``series`` is scaled and has no NaN."""
    result = np.array(series, np.float32, order="C")
    _standardise_rows(result.reshape(-1, result.shape[2]), limit)
    return result


def compute_smoothed_differences(
    series: Float32Array, decay: float, max_gap: int, limit: float
) -> Float32Array:
    """Return ``y[t] = decay * y[t - 1] + d[t]``, where ``d`` is the centred first difference.

    The difference across a gap of up to ``max_gap`` steps is divided evenly among them, and a
    longer gap is NaN. Unless ``limit`` is 0, the result is z-normalised and clipped to it.
    """
    result = np.array(series, np.float32, order="C")
    _smooth_differences(result.reshape(-1, result.shape[2]), decay, max_gap, limit)
    return result


def remove_common_factor(series: Float32Array, factor: Float32Array) -> Float32Array:
    """Replace each series by its residuals from a regression on ``factor``, and NaN by 0."""
    check_kernel_inputs(factor.shape == series.shape[1:] and factor.dtype == np.float32)
    _subtract_factor(series, factor)
    return series


@kernel
def _scale_differences(
    blocks: Float32Array, margin: int, length: int, scale: float, differences: Float32Array
) -> None:
    stride = blocks.shape[2] * LANES
    for block in range(len(blocks)):
        for channel_offset in range(0, stride, LANES):
            source = (block * blocks.shape[1] + margin) * stride + channel_offset
            target = (block * differences.shape[1] + margin) * stride + channel_offset
            # The mean magnitude, because one spike would dominate the standard deviation.
            total = broadcast_vector(0)
            for offset in range(0, length * stride, stride):
                difference = load(blocks, source + offset + stride) - load(blocks, source + offset)
                total += simd_max(difference, 0 - difference)
            gain = 1 / (total * (scale / max(length, 1)) + NOISE_FLOOR)
            for offset in range(0, length * stride, stride):
                difference = load(blocks, source + offset + stride) - load(blocks, source + offset)
                store(differences, target + offset, difference * gain)


@kernel
def _standardise_blocks(blocks: Float32Array, margin: int, normalised: Float32Array) -> None:
    length, stride = normalised.shape[1], blocks.shape[2] * LANES
    for block in range(len(blocks)):
        for channel_offset in range(0, stride, LANES):
            source = (block * blocks.shape[1] + margin) * stride + channel_offset
            target = block * length * stride + channel_offset
            total = square_sum = broadcast_vector(0)
            for offset in range(0, length * stride, stride):
                total += load(blocks, source + offset)
            mean = total / length
            for offset in range(0, length * stride, stride):
                centred = load(blocks, source + offset) - mean
                square_sum += centred * centred
            gain = 1 / (simd_sqrt(square_sum / length) + NOISE_FLOOR)
            for offset in range(0, length * stride, stride):
                store(normalised, target + offset, (load(blocks, source + offset) - mean) * gain)


@kernel
def _pool_windows(blocks: Float32Array, first_step: int, length: int, means: Float32Array) -> None:
    n_windows, stride = means.shape[1], means.shape[2] * means.shape[3]
    for block in range(len(blocks)):
        for window in range(n_windows):
            start, stop = window * length // n_windows, (window + 1) * length // n_windows
            for offset in range(0, stride, LANES):
                total = broadcast_vector(0)
                for step in range(first_step + start, first_step + stop):
                    total += load(blocks, (block * blocks.shape[1] + step) * stride + offset)
                store(means, (block * n_windows + window) * stride + offset, total / (stop - start))


@kernel
def _downsample_rows(rows: NDArray[Any], ends: NDArray[np.uint64], means: NDArray[Any]) -> None:
    for row in range(len(rows)):
        step = np.uint64(0)
        for window in range(len(ends)):
            total, count = 0.0, 0
            while step < ends[window]:
                if rows[row, step] == rows[row, step]:
                    total += rows[row, step]
                    count += 1
                step += np.uint64(1)
            means[row, window] = total / count


@reduction
def _sum_moments(row: Float32Array) -> tuple[float, float, int]:
    """Return the sum, the sum of squares and the count of the values that are not NaN."""
    total, square_sum, count = 0.0, 0.0, 0
    for step in range(len(row)):
        is_present = row[step] == row[step]
        value = np.float64(row[step]) if is_present else 0.0
        total, square_sum, count = total + value, square_sum + value * value, count + is_present
    return total, square_sum, count


@subkernel
def _standardise_row(row: Float32Array, limit: float) -> None:
    total, square_sum, count = _sum_moments(row)
    mean = total / max(count, 1)
    variance = square_sum / max(count, 1) - mean * mean
    # A smaller variance is the float32 rounding error of a constant series.
    gain = np.float32(variance**-0.5 if variance > 1e-12 * mean * mean + 1e-24 else 0.0)
    centre, bound = np.float32(mean), np.float32(limit)
    for step in range(len(row)):
        value = (row[step] - centre) * gain
        row[step] = bound if value > bound else -bound if value < -bound else value


@kernel
def _standardise_rows(rows: Float32Array, limit: float) -> None:
    for row in range(len(rows)):
        _standardise_row(rows[row], limit)


@kernel
def _smooth_differences(rows: Float32Array, decay: float, max_gap: int, limit: float) -> None:
    for index in range(len(rows)):
        row, last_step, last_value = rows[index], -max_gap - 2, np.float32(0)
        total, count = 0.0, 0
        for step in range(len(row)):
            value = row[step]
            if value == value:
                row[step] = np.nan
                if step - last_step <= max_gap + 1:
                    row[step] = value - last_value
                    for gap_step in range(last_step + 1, step + 1 if step > last_step + 1 else 0):
                        row[gap_step] = (value - last_value) / np.float32(step - last_step)
                    total += value - last_value
                    count += step - last_step
                last_step, last_value = step, value
        drift, smoothed = np.float32(total / max(count, 1)), np.float32(0)
        for step in range(len(row)):
            if row[step] == row[step]:
                smoothed = np.float32(decay) * smoothed + (row[step] - drift)
                row[step] = smoothed
        # The second pass restores unit variance to a series whose only jump was clipped.
        for _ in range(2 if limit else 0):
            _standardise_row(row, limit)


@reduction
def _fit_slope(factor: Float32Array, row: Float32Array) -> np.float32:
    product_sum, square_sum = 0.0, 1e-12
    for step in range(len(row)):
        is_present = row[step] == row[step]
        product_sum += row[step] * factor[step] if is_present else 0.0
        square_sum += factor[step] * factor[step] if is_present else 0.0
    return np.float32(product_sum / square_sum)


@kernel
def _subtract_factor(series: Float32Array, factor: Float32Array) -> None:
    for index in range(len(series)):
        for channel in range(len(factor)):
            row, channel_factor = series[index, channel], factor[channel]
            slope = _fit_slope(channel_factor, row)
            for step in range(len(row)):
                residual = row[step] - slope * channel_factor[step]
                row[step] = residual if residual == residual else 0
